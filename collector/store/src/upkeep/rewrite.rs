//! Replaces commits of a run with one.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::folder::Store;
use crate::history::combine;
use crate::outline::RolledUp;
use crate::shelf::Series;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Delete,
    RollUp,
    Merge,
}

impl Store {
    /// Fails with [`Error::Changed`] if another writer has replaced or removed any of them.
    pub(super) fn rewrite(
        &self,
        series: Series,
        numbers: &BTreeSet<u64>,
        change: Change,
    ) -> Result<()> {
        // Only later commits can have replaced them, but any may share a process with them.
        let first = numbers.first().filter(|_| change != Change::Delete);
        let history = self.history_from(series, first.map_or(0, |&first| first))?;
        let (chosen, others): (Vec<_>, Vec<_>) =
            history.commits.into_iter().partition(|commit| numbers.contains(&commit.number));
        if chosen.len() < numbers.len() {
            return Err(Error::Changed);
        }
        // What they replaced must stay replaced for as long as it is on disk.
        let inherited = chosen.iter().flat_map(|commit| &commit.manifest.replaces);
        let inherited = inherited.filter(|number| history.listed.contains(number));
        let replaces = inherited.chain(numbers).copied().collect();

        let (mut draft, (manifest, parts)) = (self.draft()?, combine(chosen));
        draft.manifest = manifest;
        draft.manifest.replaces = replaces;
        if change == Change::Delete {
            let last_ns = parts.iter().filter_map(|part| Some(part.outline.extent?.1)).max();
            let manifest = &mut draft.manifest;
            manifest.expired_until_ns = manifest.expired_until_ns.max(last_ns).or(Some(i64::MIN));
            // The batches of a process that goes on are remembered, or they would seem missing.
            manifest.processes.retain(|id, facts| {
                others.iter().any(|other| !facts.ended || other.manifest.processes.contains_key(id))
            });
        } else {
            draft.roll_up = (change == Change::RollUp).then_some(RolledUp::Expired);
            parts.iter().try_for_each(|part| draft.add_part(part))?;
        }

        let mut cursor = history.cursor;
        while !draft.commit_after(series, cursor.number)? {
            let news = self.history_after(series, cursor)?;
            if news.is_whole || !news.replaced.is_disjoint(numbers) {
                return Err(Error::Changed);
            }
            cursor = news.cursor;
        }
        Ok(())
    }
}
