//! A shelf in an object store, where a commit appears by a conditional put of its manifest.
//!
//! ```text
//! runs/SERIES/N/manifest.json          as in a folder, and naming an UPLOAD
//! parts/SERIES/UPLOAD/PART.TABLE.parquet
//! stamps/SERIES                        rewritten after each change, as a folder's time would be
//! turns/CHORE/N                        whoever creates one does that chore
//! ```

use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use itertools::Itertools;
use rayon::prelude::*;

use super::fetched::Fetched;
use super::objects::Objects;
use super::{DAMAGED, Listed, Listing, RUNS, Series, Shelf};
use crate::error::{At, Error, Result};
use crate::files::{names_in, nanoseconds};
use crate::manifest::{MANIFEST, Manifest, read_checked_json};

const CLOCK_READ_EVERY: Duration = Duration::from_secs(600);
/// Well within the time for which a commit that was replaced keeps its number.
const CLAIM_WITHIN: Duration = Duration::from_secs(240);

#[derive(Debug)]
pub struct Bucket {
    objects: Objects,
    /// The service's time, and when that was.
    clock: Mutex<Option<(i64, Instant)>>,
    pub fetched: Fetched,
}

/// Seeded by the system, so that no two hosts agree.
fn unique() -> u64 {
    RandomState::new().hash_one(()) >> 1
}

impl Bucket {
    pub fn new(objects: Objects) -> Self {
        Self { objects, clock: Mutex::default(), fetched: Fetched::default() }
    }

    fn uploads_folder(&self, series: Series) -> PathBuf {
        self.root().join(format!("parts/{series}"))
    }

    pub fn upload_folder(&self, series: Series, upload: u64) -> PathBuf {
        self.uploads_folder(series).join(upload.to_string())
    }

    fn stamp(&self, series: Series) -> PathBuf {
        self.root().join(format!("stamps/{series}"))
    }

    /// Copies a draft's tables under a new name, which it returns.
    pub fn upload(&self, series: Series, staged: &Path) -> Result<u64> {
        let upload = unique();
        names_in(staged)?.par_iter().filter(|name| *name != MANIFEST).try_for_each(|name| {
            let contents = fs::read(staged.join(name)).at(staged)?;
            self.objects.put(&self.upload_folder(series, upload).join(name), contents.into())
        })?;
        Ok(upload)
    }

    /// Every uploaded file, whether or not a commit names it.
    pub fn uploaded(&self) -> Result<Vec<(Series, u64, Listed)>> {
        let parse = |file: Listed| {
            let (_, upload, series) = file.name.rsplitn(3, '/').collect_tuple()?;
            Some((series.to_owned().try_into().ok()?, upload.parse().ok()?, file))
        };
        let files = self.objects.list(&self.root().join("parts"), None)?;
        Ok(files.into_iter().filter_map(parse).collect())
    }

    pub fn delete_uploads(&self, series: Series, uploads: &[u64]) -> Result<()> {
        let files_of = |&upload: &u64| {
            let folder = self.upload_folder(series, upload);
            Ok(self.files_in(&folder)?.into_iter().map(move |file| folder.join(file.name)))
        };
        let files: Vec<_> = uploads.par_iter().map(files_of).collect::<Result<_>>()?;
        self.objects.delete(files.into_iter().flatten())
    }

    pub fn modified_ns(&self, path: &Path) -> Result<Option<i64>> {
        match self.objects.head(path) {
            Err(error) if error.is_gone() => Ok(None),
            found => found.map(|file| Some(file.modified_ns)),
        }
    }

    /// A commit that is newer than a later one has taken a number that was used and freed.
    fn is_out_of_turn(&self, series: Series, number: u64) -> Result<bool> {
        let mut commits = self.list(series, number)?.commits;
        let Some(ours) = commits.remove(&number).flatten() else { return Ok(false) };
        Ok(commits.values().flatten().any(|later| later.modified_ns < ours.modified_ns))
    }

    /// True for one of those who ask for the same turn. This only saves work: nothing relies on it.
    pub fn take_turn(&self, chore: &str, turn: i64) -> Result<bool> {
        let folder = self.root().join("turns").join(chore);
        if !self.objects.create(&folder.join(turn.to_string()), Bytes::new())? {
            return Ok(false);
        }
        let is_past = |file: &Listed| file.name.parse().is_ok_and(|other: i64| other < turn - 1);
        let past = self.files_in(&folder)?.into_iter().filter(is_past);
        self.objects.delete(past.map(|file| folder.join(file.name))).map(|()| true)
    }

    /// Reads the service's clock off a new object, and checks that it cannot be created twice.
    fn probe(&self) -> Result<i64> {
        self.check_format()?;
        let path = self.root().join(format!("probes/{}", unique()));
        self.objects.create(&path, Bytes::new())?;
        let is_overwritten = self.objects.create(&path, Bytes::new())?;
        let now_ns = self.objects.head(&path)?.modified_ns;
        self.delete(&path)?;
        if is_overwritten { Err(Error::Unconditional(self.root().into())) } else { Ok(now_ns) }
    }
}

impl Shelf for Bucket {
    fn root(&self) -> &Path {
        &self.objects.url
    }

    fn now_ns(&self) -> Result<i64> {
        let mut clock = self.clock.lock().expect("no holder panics");
        let (then_ns, at) = match clock.filter(|(_, at)| at.elapsed() < CLOCK_READ_EVERY) {
            Some(reading) => reading,
            None => *clock.insert((self.probe()?, Instant::now())),
        };
        Ok(then_ns.saturating_add(nanoseconds(at.elapsed())))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        self.objects.get(path)
    }

    fn write(&self, path: &Path, contents: Bytes) -> Result<()> {
        self.objects.put(path, contents)
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.objects.delete([path.into()])
    }

    fn files_in(&self, folder: &Path) -> Result<Vec<Listed>> {
        self.objects.list(folder, None)
    }

    fn all_series(&self) -> Result<Vec<(Series, u64, i64)>> {
        let stamps = self.files_in(&self.root().join("stamps"))?.into_iter();
        Ok(stamps.filter_map(|it| Some((it.name.try_into().ok()?, it.version, i64::MIN))).collect())
    }

    fn series_of(&self, run: u64) -> Result<Vec<Series>> {
        let run = Series::whole(run).to_string();
        let shards = self.objects.folders_in(&self.root().join(RUNS).join(&run))?;
        Ok(shards.iter().filter_map(|shard| format!("{run}/{shard}").try_into().ok()).collect())
    }

    fn list(&self, series: Series, first: u64) -> Result<Listing> {
        // All of the commit before sorts before this, and all of the first one after it.
        let after = first.checked_sub(1).map(|before| format!("{before:08}_"));
        let mut listing = Listing::default();
        for file in self.objects.list(&self.series_folder(series), after)? {
            let number = file.name.strip_suffix(MANIFEST).and_then(|name| name.strip_suffix('/'));
            if let Some(number) = number.and_then(|number| number.parse().ok()) {
                listing.commits.insert(number, Some(file));
            } else if file.name.ends_with(DAMAGED) {
                listing.damaged.push(file.name);
            }
        }
        Ok(listing)
    }

    fn commit(&self, series: Series, last: u64, staged: &Path) -> Result<bool> {
        // Not an `Instant`, which stands still while the host is suspended.
        let checked = SystemTime::now();
        if !self.ends_with(series, last)? {
            return Ok(false);
        }
        let path = self.commit_folder(series, last + 1).join(MANIFEST);
        let manifest = Bytes::from(fs::read(staged.join(MANIFEST)).at(staged)?);
        if !self.objects.create(&path, manifest.clone())? {
            match self.read(&path) {
                Ok(winner) if winner == manifest => {}
                Err(error) if !error.is_gone() => return Err(error),
                _ => return Ok(false),
            }
        }
        if checked.elapsed().is_ok_and(|time| time > CLAIM_WITHIN) {
            if self.is_out_of_turn(series, last + 1)? {
                self.delete(&path)?;
            }
            return Err("it took too long to be sure that it counts").at(&path);
        }
        self.settle(series).map(|()| true)
    }

    fn settle(&self, series: Series) -> Result<()> {
        self.write(&self.stamp(series), unique().to_string().into())
    }

    fn discard(&self, series: Series, numbers: &BTreeSet<u64>) -> Result<()> {
        let manifests: Vec<_> =
            numbers.iter().map(|&it| self.commit_folder(series, it).join(MANIFEST)).collect();
        // The tables of one that cannot be read are left as orphans.
        let upload_of = |path: &PathBuf| read_checked_json::<Manifest>(self, path).ok()?.upload;
        let uploads: Vec<_> = manifests.par_iter().filter_map(upload_of).collect();
        self.objects.delete(manifests)?;
        self.settle(series).and(self.delete_uploads(series, &uploads))
    }

    fn discard_run(&self, run: u64) -> Result<()> {
        self.series_of(run)?.into_par_iter().try_for_each(|series| {
            // Meanwhile upkeep may merge those that were listed into a new one.
            while let numbers = BTreeSet::from_iter(self.list(series, 0)?.commits.into_keys())
                && !numbers.is_empty()
            {
                self.discard(series, &numbers)?;
            }
            self.close(series)
        })
    }

    fn close(&self, series: Series) -> Result<()> {
        // The stamp first, so that a commit made meanwhile is either listed or stamps again.
        self.delete(&self.stamp(series))?;
        let Listing { commits, damaged } = self.list(series, 0)?;
        if !commits.is_empty() {
            return self.settle(series);
        }
        self.objects.delete(damaged.iter().map(|name| self.series_folder(series).join(name)))
    }

    fn set_aside(&self, _: &Path, aside: &Path) -> Result<()> {
        self.write(aside, Bytes::new())
    }

    fn bucket(&self) -> Option<&Bucket> {
        Some(self)
    }
}
