//! Commits: folders of parts that appear whole, or not at all.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use gpuagent_proto::Batch;
use gpuagent_proto::places::private_file;
use tempfile::TempDir;

use crate::error::{At, Result};
use crate::facts::ProcessFacts;
use crate::files::{listed, names_in, nanoseconds};
use crate::folder::Store;
use crate::lanes;
use crate::manifest::{MANIFEST, Manifest, to_checked_json};
use crate::outline::RolledUp;
use crate::part::{Part, table_file};
use crate::part_builder::Builders;
use crate::shelf::Series;

/// Far longer than it takes a writer to lock a draft, or to name a file.
const STAGING_GRACE: Duration = Duration::from_secs(600);
/// Tables that no commit has named for this long are orphans.
pub const UPLOAD_GRACE: Duration = Duration::from_secs(24 * 3600);

/// A commit in the making. Dropping it leaves no trace.
pub struct Draft {
    /// Locked while the draft lives. Closed first, as NFS keeps a folder with an open file.
    manifest_file: File,
    folder: TempDir,
    store: Store,
    pub(crate) manifest: Manifest,
    /// If set, spans are not kept.
    pub(crate) roll_up: Option<RolledUp>,
    builders: Builders,
    parts_made: u32,
    /// When a bucket began to get the tables.
    uploaded: Option<Instant>,
}

impl Store {
    pub fn draft(&self) -> Result<Draft> {
        let folder = TempDir::new_in(self.staging()).at(&self.staging())?;
        let path = folder.path().join(MANIFEST);
        let manifest_file = private_file().open(&path).at(&path)?;
        manifest_file.lock().at(&path)?;
        let stored_ns = match self.shelf.bucket() {
            Some(_) => self.shelf.now_ns()?,
            None => listed(folder.path(), MANIFEST)?.modified_ns,
        };
        Ok(Draft {
            manifest_file,
            folder,
            store: self.clone(),
            manifest: Manifest { stored_ns, ..Manifest::default() },
            roll_up: None,
            builders: Builders::default(),
            parts_made: 0,
            uploaded: None,
        })
    }

    /// Removes what crashed writers left half done.
    pub(crate) fn clear_staging(&self, now_ns: i64) -> Result<()> {
        for name in names_in(&self.staging())? {
            let path = self.staging().join(&name);
            let is_held = || {
                let manifest = private_file().create(false).open(path.join(MANIFEST));
                manifest.is_ok_and(|file| file.try_lock().is_err())
            };
            if listed(&self.staging(), &name)
                .is_ok_and(|file| now_ns - file.modified_ns > nanoseconds(STAGING_GRACE))
                && !is_held()
            {
                let _ =
                    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            }
        }
        Ok(())
    }
}

impl Draft {
    /// The batch must be valid.
    pub fn add(&mut self, process: u64, sequence: u64, batch: &Batch) -> Result<()> {
        self.manifest.add_facts(ProcessFacts::of(process, sequence, batch));
        self.builders.add(process, batch);
        self.end_part_if_full()
    }

    pub(crate) fn add_part(&mut self, part: &Part) -> Result<()> {
        self.builders.add_part(part)?;
        self.end_part_if_full()
    }

    fn end_part_if_full(&mut self) -> Result<()> {
        if self.builders.is_full() { self.end_part().map(drop) } else { Ok(()) }
    }

    /// Returns the number that the next part will have.
    pub(crate) fn end_part(&mut self) -> Result<u32> {
        for (mut outline, tables) in std::mem::take(&mut self.builders).finish(self.roll_up) {
            outline.number = self.parts_made;
            if outline.rolled_up.is_none() {
                outline.shared_lanes =
                    lanes::shared(&tables, &outline.lanes, &self.manifest.processes);
            }
            outline.files = tables.write(self.folder.path(), outline.number)?;
            self.manifest.parts.push(outline);
            self.parts_made += 1;
        }
        Ok(self.parts_made)
    }

    pub(crate) fn discard_parts(&mut self, numbers: Range<u32>) -> Result<()> {
        for part in self.manifest.parts.extract_if(.., |part| numbers.contains(&part.number)) {
            for table in part.files.keys() {
                let path = self.folder.path().join(table_file(part.number, table));
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    pub fn commit(mut self, run: u64) -> Result<()> {
        let series = self.store.series(run, String::new);
        while !self.commit_after(series, self.store.history(series)?.cursor.number)? {}
        Ok(())
    }

    /// False if `last` is no longer the last commit, in which case the draft is unharmed.
    pub(crate) fn commit_after(&mut self, series: Series, last: u64) -> Result<bool> {
        self.end_part()?;
        self.upload(series)?;
        let (path, text) = (self.folder.path().join(MANIFEST), to_checked_json(&self.manifest));
        let file = &self.manifest_file;
        file.write_all_at(&text, 0).and_then(|()| file.set_len(text.len() as u64)).at(&path)?;
        file.sync_data().at(&path)?;
        self.store.shelf.commit(series, last, self.folder.path())
    }

    fn upload(&mut self, series: Series) -> Result<()> {
        let Some(bucket) = self.store.shelf.bucket() else { return Ok(()) };
        if self.manifest.parts.is_empty() {
            self.manifest.upload = None;
        } else if self.uploaded.is_none_or(|began| began.elapsed() > UPLOAD_GRACE / 2) {
            self.uploaded = Some(Instant::now());
            self.manifest.upload = Some(bucket.upload(series, self.folder.path())?);
        }
        Ok(())
    }
}
