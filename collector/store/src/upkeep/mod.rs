//! What a writer does in the background: sealing, compaction and expiry.
//!
//! All of it only adds commits, some of which replace earlier ones. Any number of writers may do
//! it at once: of two that rewrite the same commit, the second finds out and gives up.

mod compaction;
mod expiry;
mod leftovers;
mod rewrite;
mod rota;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gpuagent_proto::unix_time_ns;

use crate::catalog::{Brief, Catalog};
use crate::error::{Error, Result};
use crate::folder::Store;
use crate::limits::Limits;
use crate::log::Log;
use crate::outline::RolledUp;
use crate::seal::Sealer;
use crate::shelf::Series;
use rewrite::Change;
use rota::Rota;

/// The next log waits for a round to end, so what is left after this waits for the next round.
const ROUND: Duration = Duration::from_secs(2);

pub struct Keeper {
    store: Store,
    sealer: Sealer,
    catalog: Catalog,
    rota: Rota,
    is_failing: bool,
    /// The last round left some of the whole store's upkeep undone.
    is_behind: bool,
    /// Commits have expired since the cubins were last looked through.
    may_have_stray_cubins: bool,
}

impl Keeper {
    pub fn new(store: Store) -> Self {
        Self {
            sealer: Sealer::new(store.clone()),
            catalog: Catalog::read(&store),
            rota: Rota::default(),
            is_failing: false,
            is_behind: false,
            may_have_stray_cubins: store.limits.is_rolling(),
            store,
        }
    }

    pub fn round(&mut self, log: Option<Log>) {
        // Each step goes on after a failure of the one before, as expiry is what frees a full disk.
        let measured = self.measure();
        // A log that fails stays readable, and is unlocked for the next recovery to try again.
        let sealed = log.map_or(Ok(()), |log| self.sealer.seal(&log)).and(self.sealer.recover());
        let tidied = self.store.shelf.now_ns().and_then(|now_ns| self.tidy(now_ns));
        // Last, as an upload that times out makes the next requests fail at once.
        let outcome = measured.and(sealed).and(tidied).and(self.store.shelve_cubins());
        match (&outcome, self.is_failing) {
            (Err(error), false) => tracing::warn!(
                "cannot seal or tidy the store yet, and what is acknowledged stays in {}: {error}",
                self.store.logs().display()
            ),
            (Ok(()), true) => tracing::info!("the store has caught up with the log"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
    }

    fn commits(&self) -> impl Iterator<Item = (Series, Brief)> {
        let entries = self.catalog.entries.iter();
        entries.flat_map(|(&series, entry)| entry.commits.iter().map(move |&it| (series, it)))
    }

    fn cubin_bytes(&self) -> Result<u64> {
        Ok(self.store.shelved_cubins()?.iter().map(|cubin| cubin.bytes).sum())
    }

    /// Decides whether what is sealed next keeps its spans.
    fn measure(&mut self) -> Result<()> {
        let limits = self.store.limits;
        if limits.is_rolling() || limits.raw_bytes == u64::MAX {
            return Ok(());
        }
        let now_ns = self.store.shelf.now_ns()?;
        if !self.store.is_bucket() {
            self.catalog.refresh(&self.store, Some(now_ns))?;
        } else if self.rota.is_due(rota::MEASURING, now_ns) {
            self.catalog = Catalog::read(&self.store);
        } else {
            return Ok(());
        }
        let bytes: u64 = self.commits().map(|(_, commit)| commit.bytes).sum();
        let is_full = bytes + self.cubin_bytes()? >= limits.raw_bytes;
        if is_full && self.sealer.roll_up.is_none() {
            tracing::warn!(
                "{} has reached {}, so new captures are kept as totals only. Make room with \
                 `gpucollector rm`, or give `serve` --raw-size, --max-size or --retain",
                self.store.location().display(),
                ByteSize(limits.raw_bytes)
            );
        }
        self.sealer.roll_up = is_full.then_some(RolledUp::StoreFull);
        Ok(())
    }

    fn tidy(&mut self, now_ns: i64) -> Result<()> {
        let (store, taken) = (self.store.clone(), std::mem::take(&mut self.sealer.taken));
        let Some(bucket) = store.shelf.bucket() else {
            store.clear_staging(now_ns)?;
            let outcome = self.tidy_all(now_ns);
            let has_expired = std::mem::take(&mut self.may_have_stray_cubins);
            return outcome.and(if has_expired {
                store.delete_stray_cubins(now_ns)
            } else {
                Ok(())
            });
        };
        store.clear_staging(unix_time_ns())?;
        let chore = if store.limits.is_rolling() { rota::EXPIRING } else { rota::TIDYING };
        if self.rota.has_turn(bucket, chore, now_ns)? {
            self.catalog = Catalog::read(&store);
        } else if !self.is_behind {
            // Left to one of a series' writers at a time, or all would make the same merge.
            let own =
                taken.into_iter().filter(|(_, number)| number % compaction::FEWEST as u64 == 0);
            return self.tidy_own(&own.map(|(series, _)| series).collect(), now_ns);
        }
        self.tidy_all(now_ns)?;
        if self.rota.has_turn(bucket, rota::ORPHANS, now_ns)? {
            leftovers::delete_orphans(bucket, &self.catalog, now_ns)?;
            if store.limits.is_rolling() {
                store.delete_stray_cubins(now_ns)?;
            }
        }
        Ok(())
    }

    /// Only some series that this writer has just added to, whose share of a size is not known.
    fn tidy_own(&mut self, own: &BTreeSet<Series>, now_ns: i64) -> Result<()> {
        self.catalog.update(&self.store, own.iter().map(|&series| (series, None)).collect())?;
        let limits = Limits { max_bytes: None, ..self.store.limits };
        self.rewrite(|series| own.contains(&series), limits, now_ns).map(drop)
    }

    fn tidy_all(&mut self, now_ns: i64) -> Result<()> {
        self.catalog.refresh(&self.store, Some(now_ns))?;
        let deleted = self.store.delete_leftovers(&self.catalog, now_ns);
        let rewritten = self.rewrite(|_| true, self.store.limits, now_ns);
        self.is_behind = matches!(rewritten, Ok(false));
        deleted.and(rewritten).and(self.catalog.save(&self.store))
    }

    /// Expires and merges the commits of some series. False if time ran out.
    fn rewrite(
        &mut self,
        is_ours: impl Fn(Series) -> bool,
        limits: Limits,
        now_ns: i64,
    ) -> Result<bool> {
        let deadline = Instant::now() + ROUND;
        let cubin_bytes = limits.max_bytes.map_or(Ok(0), |_| self.cubin_bytes())?;
        let commits = self.commits().filter(|&(series, _)| limits.is_rolling() && is_ours(series));
        let mut changes = expiry::plan(commits.collect(), cubin_bytes, &limits, now_ns);
        for (&series, entry) in self.catalog.entries.iter().filter(|(series, _)| is_ours(**series))
        {
            let merges = compaction::plan(&entry.commits, limits.retain);
            changes.extend(merges.into_iter().map(|numbers| (series, numbers, Change::Merge)));
        }
        if self.store.is_bucket() {
            // Writers that are at it together would otherwise all make the same change.
            fastrand::shuffle(&mut changes);
        }
        let mut outcome = Ok(true);
        for (series, numbers, change) in changes {
            if Instant::now() >= deadline {
                return outcome.map(|_| false);
            }
            self.may_have_stray_cubins |= change == Change::Delete;
            match self.store.rewrite(series, &numbers, change) {
                Err(Error::Changed) => self.catalog.doubt(series),
                Err(Error::JustSetAside(file)) => tracing::warn!("{}", Error::Damaged(file)),
                rewritten => outcome = outcome.and(rewritten.map(|()| true)),
            }
        }
        outcome
    }
}
