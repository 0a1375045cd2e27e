//! Knows which batches the store already has, so that one sent twice is counted once.

use foldhash::HashMap;
use gpuagent_proto::Envelope;
use rangemap::RangeInclusiveSet;

use crate::error::Result;
use crate::folder::Store;
use crate::history::Cursor;
use crate::shelf::Series;

/// Past this it starts again from the files, so that a collector's memory does not grow with age.
const MAX_ENTRIES: usize = 200_000;

/// A cache of what the manifests say, for one series of each run.
#[derive(Default)]
pub struct Ledger {
    /// By run and stream.
    sequences: HashMap<(u64, u64), RangeInclusiveSet<u64>>,
    cursors: HashMap<u64, Cursor>,
}

impl Ledger {
    pub fn knows(&self, run: u64) -> bool {
        self.cursors.contains_key(&run)
    }

    /// The number of the last commit that it has read.
    pub fn last(&self, run: u64) -> u64 {
        self.cursors.get(&run).map_or(0, |cursor| cursor.number)
    }

    pub fn has(&self, envelope: &Envelope) -> bool {
        let sequences = self.sequences.get(&(envelope.run, envelope.stream));
        sequences.is_some_and(|sequences| sequences.contains(&envelope.sequence))
    }

    pub fn record(&mut self, envelope: &Envelope) {
        self.forget_if_full();
        let sequences = self.sequences.entry((envelope.run, envelope.stream)).or_default();
        sequences.insert(envelope.sequence..=envelope.sequence);
    }

    fn forget_if_full(&mut self) {
        if self.sequences.len() + self.cursors.len() > MAX_ENTRIES {
            *self = Self::default();
        }
    }

    /// Learns what any writer has committed, and returns the last commit's number.
    pub fn catch_up(&mut self, store: &Store, series: Series) -> Result<u64> {
        self.forget_if_full();
        let run = series.run;
        let cursor = self.cursors.entry(run).or_default();
        let history = store.history_after(series, *cursor)?;
        if history.is_whole && cursor.number > 0 {
            // The run may have been removed, and what comes now must not be taken for a repeat.
            self.sequences.retain(|&(other, _), _| other != run);
        }
        *cursor = history.cursor;
        for (stream, facts) in history.commits.into_iter().flat_map(|c| c.manifest.processes) {
            self.sequences.entry((run, stream)).or_default().extend(facts.batches);
        }
        Ok(cursor.number)
    }
}
