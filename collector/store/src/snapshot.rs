//! A reader's consistent view of the store, whether or not anything is writing to it.

use std::collections::BTreeMap;
use std::fs::File;

use gpuagent_proto::{Envelope, Process, run_id};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::facts::ProcessFacts;
use crate::folder::Store;
use crate::glance::process_of;
use crate::history::combine;
use crate::part::{Part, Source};
use crate::part_builder::Builders;

/// Of the logs that wait for a bucket. A report holds several times as much as it reads of them.
const MOST_BACKLOG_BYTES: u64 = 64 << 20;

pub struct Snapshot {
    store: Store,
    /// What the logs hold of each run, some of which may be in commits as well.
    pub(crate) logged: BTreeMap<u64, Vec<Envelope>>,
    /// Logs that could not be read in full.
    pub damage: Vec<Error>,
}

pub struct Run {
    pub id: u64,
    pub processes: BTreeMap<u64, ProcessFacts>,
    pub parts: Vec<Part>,
    /// What happened before this may have been deleted.
    pub expired_until_ns: Option<i64>,
    /// Files whose contents are left out.
    pub damage: Vec<Error>,
}

impl Store {
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot =
            Snapshot { store: self.clone(), logged: BTreeMap::new(), damage: self.damaged_logs()? };
        let mut bytes = 0;
        // Logs before commits: what leaves the one meanwhile has already entered the other.
        for log in self.open_logs(File::options().read(true))? {
            if self.is_bucket() && bytes >= MOST_BACKLOG_BYTES {
                snapshot.damage.push(Error::Behind(self.logs()));
                break;
            }
            let log = log?;
            let (runs, is_damaged) = match log.by_run() {
                Err(error) if error.is_gone() => continue,
                read => read?,
            };
            for (run, mut envelopes) in runs {
                bytes += envelopes.iter().map(|it| it.batch.len() as u64).sum::<u64>();
                snapshot.logged.entry(run).or_default().append(&mut envelopes);
            }
            snapshot.damage.extend(is_damaged.then_some(Error::Damaged(log.path)));
        }
        Ok(snapshot)
    }
}

impl Snapshot {
    /// Fails if logs were left unread.
    pub(crate) fn whole(mut self) -> Result<Self> {
        self.damage.pop_if(|damage| matches!(damage, Error::Behind(_))).map_or(Ok(self), Err)
    }

    /// Each run's id with the newest of its processes, the latest run first.
    pub fn runs(&self) -> Result<Vec<(u64, Process)>> {
        let mut catalog = Catalog::read(&self.store);
        catalog.refresh(&self.store, None)?;
        let sealed = catalog
            .entries
            .into_iter()
            .filter_map(|(series, entry)| Some((series.run, entry.newest?)));
        let logged = self
            .logged
            .values()
            .flatten()
            .filter_map(|envelope| Some((envelope.run, process_of(envelope)?)));
        let mut runs: Vec<_> = sealed.chain(logged).collect();
        runs.sort_by_key(|(_, process)| std::cmp::Reverse(process.started_ns));
        let mut seen = foldhash::HashSet::default();
        runs.retain(|(id, _)| seen.insert(*id));
        Ok(runs)
    }

    /// In a bucket, the run with just this name or id, found without a look at any other.
    pub fn find_quickly(&self, wanted: &str) -> Result<Option<u64>> {
        let id = u64::from_str_radix(wanted, 16).ok().filter(|_| wanted.len() == 16);
        let id = id.unwrap_or_else(|| run_id(wanted));
        Ok((self.store.is_bucket() && !self.store.shelf.series_of(id)?.is_empty()).then_some(id))
    }

    pub fn load(&self, id: u64) -> Result<Run> {
        let (store, mut commits, mut damage) = (&self.store, Vec::new(), Vec::new());
        for history in store.each(store.shelf.series_of(id)?, |series| store.history(series)) {
            let mut history = history?;
            commits.append(&mut history.commits);
            damage.append(&mut history.damage);
        }
        commits.sort_by_key(|commit| commit.manifest.stored_ns);
        let (mut all, mut parts) = combine(commits);
        let mut unsealed = Builders::default();
        for envelope in self.logged.get(&id).into_iter().flatten() {
            // Sealing names an invalid batch, and keeps its file. Until then it is a missing one.
            if !all.has_batch(envelope.stream, envelope.sequence)
                && let Ok(batch) = envelope.open()
            {
                all.add_facts(ProcessFacts::of(envelope.stream, envelope.sequence, &batch));
                unsealed.add(envelope.stream, &batch);
            }
        }
        let unsealed = unsealed.finish(None);
        parts.extend(
            unsealed
                .map(|(outline, tables)| Part { outline, source: Source::Memory(tables.into()) }),
        );
        let expired_until_ns = all.expired_until_ns;
        Ok(Run { id, processes: all.processes, parts, expired_until_ns, damage })
    }
}

impl Run {
    pub fn name(&self) -> &str {
        let newest = self.processes.values().max_by_key(|facts| facts.process.started_ns);
        newest.map_or("", |facts| &facts.process.run_name)
    }

    /// From the first thing recorded to the last.
    pub fn extent(&self) -> Option<(i64, i64)> {
        self.parts
            .iter()
            .filter_map(|part| part.outline.extent)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}
