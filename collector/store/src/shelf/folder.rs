//! A shelf in the data folder, where a commit appears and goes by one rename.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use gpuagent_proto::places::{create_private_folder, private_file};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use tempfile::NamedTempFile;

use super::{Bucket, DAMAGED, FORMAT, Listed, Listing, RUNS, Series, Shelf};
use crate::error::{At, Error, Result};
use crate::files::{listed, names_in, publish, sync_name};
use crate::folder::STAGING;
use crate::manifest::MANIFEST;

/// File times can be this coarse, so a folder that changed since may change again unseen.
const SETTLING_NS: i64 = 2_000_000_000;

#[derive(Debug)]
pub struct Folder(pub PathBuf);

fn unless_gone(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error: Error| if error.is_gone() { Ok(()) } else { Err(error) })
}

impl Shelf for Folder {
    fn root(&self) -> &Path {
        &self.0
    }

    fn now_ns(&self) -> Result<i64> {
        // Setting both times to now leaves the reading to the file server, and needs no room.
        let (path, now) = (self.0.join(FORMAT), TimeSpec::UTIME_NOW);
        utimensat(AT_FDCWD, &path, &now, &now, UtimensatFlags::FollowSymlink).at(&path)?;
        Ok(listed(&self.0, FORMAT)?.modified_ns)
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        fs::read(path).map(Bytes::from).at(path)
    }

    fn write(&self, path: &Path, contents: Bytes) -> Result<()> {
        let mut file = NamedTempFile::new_in(self.0.join(STAGING)).at(path)?;
        file.write_all(&contents).at(path)?;
        publish(file, path).map(drop)
    }

    fn delete(&self, path: &Path) -> Result<()> {
        unless_gone(fs::remove_file(path).at(path))
    }

    fn files_in(&self, folder: &Path) -> Result<Vec<Listed>> {
        Ok(names_in(folder)?.iter().filter_map(|name| listed(folder, name).ok()).collect())
    }

    fn all_series(&self) -> Result<Vec<(Series, u64, i64)>> {
        let stamped = |Listed { name, version, modified_ns, .. }| {
            Some((name.try_into().ok()?, version, modified_ns.saturating_add(SETTLING_NS)))
        };
        Ok(self.files_in(&self.0.join(RUNS))?.into_iter().filter_map(stamped).collect())
    }

    fn series_of(&self, run: u64) -> Result<Vec<Series>> {
        Ok(vec![Series::whole(run)])
    }

    fn list(&self, series: Series, first: u64) -> Result<Listing> {
        let (folder, mut listing) = (self.series_folder(series), Listing::default());
        for name in names_in(&folder)? {
            if let Some(number) = name.parse().ok().filter(|&number| number >= first) {
                listing.commits.insert(number, listed(&folder.join(name), MANIFEST).ok());
            } else if name.ends_with(DAMAGED) {
                listing.damaged.push(name);
            }
        }
        Ok(listing)
    }

    fn commit(&self, series: Series, last: u64, staged: &Path) -> Result<bool> {
        sync_name(&staged.join(MANIFEST))?;
        let folder = self.series_folder(series);
        if last == 0 {
            create_private_folder(&folder).at(&folder)?;
        }
        if !self.ends_with(series, last)? {
            return Ok(false);
        }
        sync_name(&folder)?;
        let commit = self.commit_folder(series, last + 1);
        let taken = [ErrorKind::DirectoryNotEmpty, ErrorKind::AlreadyExists];
        match fs::rename(staged, &commit) {
            Err(error) if taken.contains(&error.kind()) => Ok(false),
            renamed => renamed.at(&commit).and_then(|()| sync_name(&commit)).map(|()| true),
        }
    }

    fn settle(&self, series: Series) -> Result<()> {
        unless_gone(sync_name(&self.commit_folder(series, 0)))
    }

    fn discard(&self, series: Series, numbers: &BTreeSet<u64>) -> Result<()> {
        numbers.iter().try_for_each(|&number| self.throw_away(&self.commit_folder(series, number)))
    }

    fn discard_run(&self, run: u64) -> Result<()> {
        self.throw_away(&self.series_folder(Series::whole(run)))
    }

    fn close(&self, series: Series) -> Result<()> {
        let folder = self.series_folder(series);
        for name in self.list(series, 0)?.damaged {
            self.delete(&folder.join(name))?;
        }
        // Fails, as it should, if the run has just had another commit.
        let _ = fs::remove_dir(folder);
        Ok(())
    }

    fn set_aside(&self, path: &Path, aside: &Path) -> Result<()> {
        // An empty file stands for one that is missing.
        private_file().open(aside).map(|_| _ = fs::rename(path, aside)).at(aside)
    }

    fn bucket(&self) -> Option<&Bucket> {
        None
    }
}

impl Folder {
    /// Moves a folder away before deleting it, so that no reader sees half of it.
    fn throw_away(&self, folder: &Path) -> Result<()> {
        // A rename needs no new block, so this works on a full disk too.
        let bin = self.0.join(STAGING).join(format!("removed-{:016x}", fastrand::u64(..)));
        unless_gone(fs::rename(folder, &bin).at(folder).and_then(|()| sync_name(folder)))?;
        // What cannot go yet, such as a file that is open over NFS, goes with the next clearing.
        let _ = fs::remove_dir_all(bin);
        Ok(())
    }
}
