//! Chooses what a rolling window lets go: spans first, then whole commits, then their cubins.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::rewrite::Change;
use crate::catalog::Brief;
use crate::commit::UPLOAD_GRACE;
use crate::cubins::cubin_name;
use crate::error::Result;
use crate::files::nanoseconds;
use crate::folder::Store;
use crate::limits::Limits;
use crate::shelf::{CUBINS, Series};

/// An agent sends a cubin when it is loaded, which is before any batch mentions it.
const CUBIN_GRACE: Duration = Duration::from_secs(10);

/// Takes commits, and gives the changes to make: to which series, and which commits.
pub fn plan(
    mut commits: Vec<(Series, Brief)>,
    cubin_bytes: u64,
    limits: &Limits,
    now_ns: i64,
) -> Vec<(Series, BTreeSet<u64>, Change)> {
    commits.sort_by_key(|(_, commit)| commit.stored_ns);
    let remnants: Vec<_> = commits.extract_if(.., |(_, commit)| commit.is_remnant).collect();
    let is_older = |commit: &Brief, windows: i64| {
        let age = now_ns - commit.stored_ns;
        limits.retain.is_some_and(|retain| age / windows > nanoseconds(retain))
    };
    let bytes_with = |has_spans| -> u64 {
        let commits = commits.iter().filter(|(_, commit)| commit.has_spans == has_spans);
        commits.map(|(_, commit)| commit.bytes).sum()
    };
    let (mut raw, mut rolled_up) = (bytes_with(true), bytes_with(false));
    let room =
        limits.max_bytes.map_or(u64::MAX, |max| max.saturating_sub(cubin_bytes).max(max / 2));

    let (mut deletions, mut roll_ups) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    for &(series, commit) in &commits {
        let is_over = raw + rolled_up > room;
        // Totals get half the room at most, or in time they would leave none for new spans.
        if is_older(&commit, 2) || (is_over && !commit.has_spans && rolled_up > room / 2) {
            deletions.entry(series).or_default().insert(commit.number);
        } else if commit.has_spans && (is_over || is_older(&commit, 1)) {
            roll_ups.push((series, [commit.number].into(), Change::RollUp));
        } else {
            continue;
        }
        *(if commit.has_spans { &mut raw } else { &mut rolled_up }) -= commit.bytes;
    }
    for (series, remnant) in remnants {
        deletions.entry(series).and_modify(|numbers| _ = numbers.insert(remnant.number));
    }
    let deletions =
        deletions.into_iter().map(|(series, numbers)| (series, numbers, Change::Delete));
    deletions.chain(roll_ups).collect()
}

impl Store {
    /// Deletes those that no sample points into, unless a process that may yet do so loaded them.
    pub(super) fn delete_stray_cubins(&self, now_ns: i64) -> Result<()> {
        let snapshot = self.snapshot()?.whole()?;
        let (mut wanted, mut horizon_ns) = (BTreeSet::new(), now_ns);
        for (run, _) in snapshot.runs()? {
            let run = snapshot.load(run)?;
            if !run.damage.is_empty() {
                return Ok(());
            }
            for facts in run.processes.into_values() {
                wanted.extend(facts.cubins.iter().map(|&crc| cubin_name(crc)));
                if !facts.ended {
                    horizon_ns = horizon_ns.min(facts.process.started_ns);
                }
            }
        }
        // What is in other hosts' logs cannot be seen in a bucket.
        let grace = nanoseconds(if self.is_bucket() { UPLOAD_GRACE } else { CUBIN_GRACE });
        for cubin in self.shelved_cubins()? {
            if !wanted.contains(&cubin.name) && cubin.modified_ns.saturating_add(grace) < horizon_ns
            {
                self.shelf.delete(&self.location().join(CUBINS).join(cubin.name))?;
            }
        }
        Ok(())
    }
}
