//! Turns logs into commits, and removes runs.

use std::collections::BTreeMap;
use std::fs;

use gpuagent_proto::places::private_file;
use gpuagent_proto::{Batch, Envelope, InvalidBatch};
use itertools::Itertools;

use crate::error::{At, Error, Result};
use crate::files::sync_name;
use crate::folder::Store;
use crate::glance::process_of;
use crate::ledger::Ledger;
use crate::log::{DAMAGED_EXTENSION, Log};
use crate::outline::RolledUp;
use crate::shelf::Series;

type Open = fn(&Envelope) -> std::result::Result<Batch, InvalidBatch>;

/// Lets a batch into a commit only if no other commit has it, whichever logs it is in.
pub struct Sealer {
    store: Store,
    /// By shard, so that a run's series can be committed to at once.
    ledgers: BTreeMap<Option<u8>, Ledger>,
    pub roll_up: Option<RolledUp>,
    /// The number that it last took in each series.
    pub taken: BTreeMap<Series, u64>,
}

impl Sealer {
    pub fn new(store: Store) -> Self {
        Self { store, ledgers: BTreeMap::new(), roll_up: None, taken: BTreeMap::new() }
    }

    /// Seals the logs that no living writer holds. One that fails does not hold up the others.
    pub fn recover(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for log in self.store.open_logs(private_file().create(false))? {
            // A log that is gone by the time we hold its lock has just been sealed by someone else.
            let log = log?;
            if log.file.try_lock().is_ok() && log.path.exists() {
                match self.seal(&log) {
                    outage @ Err(Error::Unreachable { .. }) => return outage,
                    sealed => outcome = outcome.and(sealed),
                }
            }
        }
        outcome
    }

    /// Can be repeated after a crash at any point.
    pub fn seal(&mut self, log: &Log) -> Result<()> {
        let (runs, mut is_damaged) = log.by_run()?;
        let open = if log.is_own { Envelope::reopen } else { Envelope::open };
        for (run, envelopes) in runs {
            is_damaged |= self.seal_run(run, envelopes, open)?;
        }
        if is_damaged {
            let aside = log.path.with_extension(DAMAGED_EXTENSION);
            fs::rename(&log.path, &aside).at(&log.path)?;
            tracing::warn!("{}; what could be read of it is stored", Error::Damaged(aside));
        } else {
            fs::remove_file(&log.path).at(&log.path)?;
        }
        sync_name(&log.path)
    }

    /// True if any of the batches was invalid.
    fn seal_run(&mut self, run: u64, envelopes: Vec<Envelope>, open: Open) -> Result<bool> {
        let shares = envelopes.into_iter().into_group_map_by(|envelope| {
            self.store.series(run, || process_of(envelope).unwrap_or_default().host)
        });
        let mut ledger_of = |series: Series| self.ledgers.remove(&series.shard).unwrap_or_default();
        let shares = shares.into_iter().map(|(it, share)| (it, share, ledger_of(it))).collect();
        let outcomes = self.store.each(shares, |(series, envelopes, mut ledger)| {
            let mut has_invalid = false;
            while !self.commit(series, &mut ledger, &envelopes, open, &mut has_invalid)? {}
            Ok((series, ledger, has_invalid))
        });
        // After a failure it is not known what was committed, so the ledgers start again.
        outcomes.into_iter().fold_ok(false, |any, (series, ledger, has_invalid)| {
            self.taken.insert(series, ledger.last(run) + 1);
            self.ledgers.insert(series.shard, ledger);
            any || has_invalid
        })
    }

    /// False if another writer committed some of the same batches meanwhile.
    fn commit(
        &self,
        series: Series,
        ledger: &mut Ledger,
        envelopes: &[Envelope],
        open: Open,
        has_invalid: &mut bool,
    ) -> Result<bool> {
        let mut last = ledger.catch_up(&self.store, series)?;
        let new: Vec<_> = envelopes.iter().filter(|envelope| !ledger.has(envelope)).collect();
        if new.is_empty() {
            // The log is about to go on the strength of another writer's commit.
            return self.store.shelf.settle(series).map(|()| true);
        }
        let mut draft = self.store.draft()?;
        draft.roll_up = self.roll_up;
        for envelope in &new {
            match open(envelope) {
                Ok(_) if draft.manifest.has_batch(envelope.stream, envelope.sequence) => {}
                Ok(batch) => draft.add(envelope.stream, envelope.sequence, &batch)?,
                Err(_) => *has_invalid = true,
            }
        }
        if draft.manifest.processes.is_empty() {
            return Ok(true);
        }
        while !draft.commit_after(series, last)? {
            last = ledger.catch_up(&self.store, series)?;
            if new.iter().any(|envelope| ledger.has(envelope)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Store {
    /// Seals the logs that no living writer holds.
    pub fn recover(&self) -> Result<()> {
        Sealer::new(self.clone()).recover()
    }

    /// Refuses while a living writer's log holds some of the run, which would bring it back.
    pub fn remove_run(&self, run: u64) -> Result<()> {
        self.recover()?;
        if self.snapshot()?.whole()?.logged.contains_key(&run) {
            return Err(Error::StillRecording(run));
        }
        self.shelf.discard_run(run)
    }
}
