//! A commit made from files, none of which is stored twice in a run.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuagent_proto::{Batch, Process, unix_time_ns};

use crate::commit::Draft;
use crate::error::Result;
use crate::facts::ProcessFacts;
use crate::folder::Store;
use crate::history::combine;

/// Dropping it stores nothing.
pub struct Import {
    store: Store,
    draft: Draft,
    /// For the file being read: each of its processes' ids and next sequence numbers.
    reading: BTreeMap<u32, (u64, u64)>,
    parts_before: u32,
    /// The parts that hold each file, by its fingerprint.
    files: BTreeMap<u64, Range<u32>>,
}

impl Store {
    pub fn import(&self) -> Result<Import> {
        Ok(Import {
            store: self.clone(),
            draft: self.draft()?,
            reading: BTreeMap::new(),
            parts_before: 0,
            files: BTreeMap::new(),
        })
    }
}

impl Import {
    /// A valid batch of the file being read, whose processes are numbered from 0.
    pub fn add(&mut self, process: u32, batch: &Batch) -> Result<()> {
        let (id, sequence) = self.reading.entry(process).or_insert_with(|| (fastrand::u64(..), 0));
        *sequence += 1;
        self.draft.add(*id, *sequence - 1, batch)
    }

    /// False if this import already has the file, in which case the second reading is dropped.
    pub fn end_file(&mut self, fingerprint: u64) -> Result<bool> {
        let parts = self.parts_before..self.draft.end_part()?;
        self.parts_before = parts.end;
        self.reading.clear();
        let processes = &mut self.draft.manifest.processes;
        if self.files.contains_key(&fingerprint) {
            processes.retain(|_, facts| facts.origin.is_some());
            return self.draft.discard_parts(parts).map(|()| false);
        }
        processes.values_mut().for_each(|facts| _ = facts.origin.get_or_insert(fingerprint));
        self.files.insert(fingerprint, parts);
        Ok(true)
    }

    /// Sorted.
    pub fn fingerprints(&self) -> impl Iterator<Item = u64> {
        self.files.keys().copied()
    }

    /// Makes the run the latest, and returns the files that it already had.
    pub fn commit(mut self, run: u64, name: &str) -> Result<Vec<u64>> {
        // One series has all of a run's imports, whichever hosts their files name.
        let (series, mut repeated) = (self.store.series(run, String::new), Vec::new());
        // Again if another import commits meanwhile, as it may have had the same files.
        loop {
            let history = self.store.history(series)?;
            for facts in combine(history.commits).0.processes.into_values() {
                repeated.extend(self.drop_repeat(facts)?);
            }
            let started_ns = unix_time_ns();
            for ProcessFacts { process, .. } in self.draft.manifest.processes.values_mut() {
                *process = Process { run_name: name.into(), started_ns, ..std::mem::take(process) };
            }
            if self.draft.commit_after(series, history.cursor.number)? {
                return Ok(repeated);
            }
        }
    }

    /// Drops the file that a stored process came from, if this import has it too.
    fn drop_repeat(&mut self, stored: ProcessFacts) -> Result<Option<u64>> {
        let ProcessFacts { id, origin, process, .. } = stored;
        let Some(parts) = origin.and_then(|origin| self.files.remove(&origin)) else {
            return Ok(None);
        };
        self.draft.manifest.processes.retain(|_, facts| facts.origin != origin);
        self.draft.discard_parts(parts)?;
        self.draft.manifest.add_facts(ProcessFacts {
            id,
            origin,
            process,
            ..ProcessFacts::default()
        });
        Ok(origin)
    }
}
