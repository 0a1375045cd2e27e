//! Deletes what no longer counts: commits that were replaced, and uploads that never became one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::catalog::{Catalog, Entry};
use crate::commit::UPLOAD_GRACE;
use crate::error::Result;
use crate::files::nanoseconds;
use crate::folder::Store;
use crate::manifest::{MANIFEST, Manifest, read_checked_json};
use crate::shelf::{Bucket, Series, Shelf};

/// How long a report has to read a commit that was replaced after it began.
const GRACE: Duration = Duration::from_secs(600);
const GRACE_WHEN_SHORT_OF_ROOM: Duration = Duration::from_secs(10);

impl Store {
    /// Deletes the commits that were replaced long enough ago, and runs that have wholly expired.
    pub(super) fn delete_leftovers(&self, catalog: &Catalog, now_ns: i64) -> Result<()> {
        let before_ns = now_ns - nanoseconds(self.grace()?);
        let first_untidy = |(&series, entry): (_, &Entry)| {
            Some((series, if entry.newest.is_none() { 0 } else { entry.first_leftover? }))
        };
        let untidy = catalog.entries.iter().filter_map(first_untidy).collect();
        let living = catalog.entries.iter().filter(|(_, entry)| entry.newest.is_some());
        let living: BTreeSet<_> = living.map(|(series, _)| series.run).collect();
        let tidy = |(series, first): (Series, _)| {
            self.delete_replaced(series, first, before_ns, living.contains(&series.run))
        };
        self.each(untidy, tidy).into_iter().collect()
    }

    fn grace(&self) -> Result<Duration> {
        // There it is also what keeps a slow put from taking a number that was freed.
        if self.is_bucket() {
            return Ok(GRACE);
        }
        let (free, reserve) = self.free_space()?;
        let is_short = self.limits.max_bytes.is_some() || free / 2 < reserve;
        let wanted = if is_short { Duration::ZERO } else { self.limits.retain.unwrap_or(GRACE) };
        Ok(wanted.clamp(GRACE_WHEN_SHORT_OF_ROOM, GRACE))
    }

    /// While any shard of a run lives, the others keep the remnants that say what has expired.
    fn delete_replaced(
        &self,
        series: Series,
        first: u64,
        before_ns: i64,
        run_lives: bool,
    ) -> Result<()> {
        let history = self.history_from(series, first)?;
        let old =
            history.commits.iter().filter(|it| it.committed_ns.is_some_and(|at| at < before_ns));
        let doomed = old.clone().flat_map(|it| it.manifest.replaces.intersection(&history.listed));
        let doomed: BTreeSet<_> = doomed.copied().collect();
        if !doomed.is_empty() {
            self.shelf.discard(series, &doomed)?;
        }
        // Last of all, so that none outlives the commit that says it was replaced.
        let empty = old.filter(|it| it.manifest.processes.is_empty()).map(|it| it.number);
        let (empty, left): (BTreeSet<_>, _) = (empty.collect(), &history.listed - &doomed);
        // An interrupted removal can leave a stamp and no commit.
        let is_bare = self.is_bucket() && first == 0 && left.is_empty();
        if is_bare || (left.len() == 1 && left == empty && !run_lives) {
            self.shelf.discard(series, &left)?;
            self.shelf.close(series)?;
        }
        Ok(())
    }
}

/// Deletes the tables of writers that died or lost a race after they had uploaded them.
pub fn delete_orphans(bucket: &Bucket, catalog: &Catalog, now_ns: i64) -> Result<()> {
    let briefs = catalog.entries.values().flat_map(|entry| &entry.commits);
    let named: BTreeSet<_> = briefs.filter_map(|commit| commit.upload).collect();
    let mut suspects = BTreeMap::<_, BTreeSet<_>>::new();
    for (series, upload, file) in bucket.uploaded()? {
        if now_ns - file.modified_ns > nanoseconds(UPLOAD_GRACE) && !named.contains(&upload) {
            suspects.entry(series).or_default().insert(upload);
        }
    }
    for (series, mut uploads) in suspects {
        // The catalog is only a cache, and leaves out the commits that were replaced.
        let acquit = |number| {
            let path = bucket.commit_folder(series, number).join(MANIFEST);
            let manifest = read_checked_json::<Manifest>(bucket, &path);
            manifest.map(|manifest| uploads.retain(|&upload| Some(upload) != manifest.upload))
        };
        if bucket.list(series, 0)?.commits.into_keys().try_for_each(acquit).is_ok() {
            bucket.delete_uploads(series, &Vec::from_iter(uploads))?;
        }
    }
    Ok(())
}
