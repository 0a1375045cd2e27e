//! A little about every run, in one file, so that finding a run does not read them all.
//!
//! It is only a cache: an entry holds while its series has not changed, so any writer may
//! replace the file, and anyone may delete it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpuagent_proto::Process;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::folder::Store;
use crate::history::{Commit, Cursor};
use crate::manifest::{read_checked_json, to_checked_json};
use crate::shelf::Series;

/// What a manifest takes for each process, and a folder for itself.
const OVERHEAD_BYTES: u64 = 1 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    pub entries: BTreeMap<Series, Entry>,
    #[serde(skip)]
    has_news: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    /// Of the series, once it has settled.
    stamp: Option<u64>,
    cursor: Cursor,
    pub newest: Option<Process>,
    /// Those that count, the oldest contents first.
    pub commits: Vec<Brief>,
    /// The first of those that have been replaced, but are still on the shelf.
    pub first_leftover: Option<u64>,
}

/// What upkeep needs to know of a commit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Brief {
    pub number: u64,
    pub stored_ns: i64,
    pub bytes: u64,
    pub weight: u64,
    pub has_spans: bool,
    /// It only records that earlier ones have expired.
    pub is_remnant: bool,
    pub upload: Option<u64>,
}

impl Brief {
    fn of(Commit { number, manifest, .. }: &Commit) -> Self {
        let overhead = (1 + manifest.processes.len() as u64) * OVERHEAD_BYTES;
        let parts = || manifest.parts.iter();
        let files = parts().flat_map(|part| part.files.values());
        Self {
            number: *number,
            stored_ns: manifest.stored_ns,
            bytes: overhead + files.map(|file| file.bytes).sum::<u64>(),
            weight: overhead + parts().map(|part| part.weight).sum::<u64>(),
            has_spans: parts().any(|part| part.rolled_up.is_none()),
            is_remnant: manifest.expired_until_ns.is_some() && manifest.parts.is_empty(),
            upload: manifest.upload,
        }
    }
}

fn path(store: &Store) -> PathBuf {
    store.location().join("catalog.json")
}

impl Catalog {
    pub fn read(store: &Store) -> Self {
        read_checked_json(&*store.shelf, &path(store)).unwrap_or_default()
    }

    pub fn save(&mut self, store: &Store) -> Result<()> {
        if std::mem::take(&mut self.has_news) {
            store.shelf.write(&path(store), to_checked_json(self).into())?;
        }
        Ok(())
    }

    /// Entries are trusted later only if the store's time is given.
    pub fn refresh(&mut self, store: &Store, now_ns: Option<i64>) -> Result<()> {
        let (all, mut stale) = (store.shelf.all_series()?, Vec::new());
        let mut known = std::mem::take(&mut self.entries);
        for (series, stamp, settled_ns) in all {
            let entry = known.remove(&series).unwrap_or_default();
            if entry.stamp != Some(stamp) {
                let stamp = now_ns.filter(|&now| now > settled_ns).map(|_| stamp);
                self.has_news |= stamp.is_some();
                stale.push((series, stamp));
            }
            self.entries.insert(series, entry);
        }
        self.has_news |= !known.is_empty();
        self.update(store, stale)
    }

    /// Reads what is new in these, each with the stamp that it had before, if that is known.
    pub fn update(&mut self, store: &Store, stale: Vec<(Series, Option<u64>)>) -> Result<()> {
        let take = |(series, stamp)| (series, stamp, self.entries.remove(&series));
        let stale = stale.into_iter().map(take).collect();
        let updated = store.each(stale, |(series, stamp, entry): (_, _, Option<Entry>)| {
            let mut entry = entry.unwrap_or_default();
            entry.update(store, series).map(|()| (series, Entry { stamp, ..entry }))
        });
        itertools::process_results(updated, |entries| self.entries.extend(entries))
    }

    /// Has the next refresh look at a series again, whatever its stamp says.
    pub fn doubt(&mut self, series: Series) {
        self.entries.entry(series).and_modify(|entry| entry.stamp = None);
        self.has_news = true;
    }
}

impl Entry {
    fn update(&mut self, store: &Store, series: Series) -> Result<()> {
        let mut history = store.history_beyond(series, self.cursor)?;
        if history.is_whole {
            *self = Self::default();
        }
        self.cursor = history.cursor;
        self.commits.retain(|commit| {
            history.listed.contains(&commit.number) && !history.replaced.contains(&commit.number)
        });
        self.commits.extend(history.commits.iter().map(Brief::of));
        self.commits.sort_by_key(|commit| (commit.stored_ns, commit.number));
        self.commits.iter().for_each(|commit| _ = history.listed.remove(&commit.number));
        self.first_leftover = history.listed.first().copied();

        let facts = history.commits.into_iter().flat_map(|c| c.manifest.processes.into_values());
        let processes = self.newest.take().into_iter().chain(facts.map(|facts| facts.process));
        // A run with nothing but damage is still listed, so that a report can name the damage.
        let nameless = (!history.damage.is_empty()).then(Process::default);
        self.newest = processes.max_by_key(|process| process.started_ns).or(nameless);
        if !self.commits.is_empty() && self.commits.iter().all(|commit| commit.is_remnant) {
            self.newest = None;
        }
        Ok(())
    }
}
