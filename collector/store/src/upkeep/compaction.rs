//! Chooses small commits to merge.
//!
//! Only neighbours in time are merged, as parts that overlap are slower to report on.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::catalog::Brief;
use crate::files::nanoseconds;
use crate::part_builder::FULL_BYTES;

const SMALL_WEIGHT: u64 = FULL_BYTES as u64 / 4;
/// Fewer are not worth merging while more may follow.
pub const FEWEST: usize = 8;
const MOST: usize = 1024;
/// A commit expires as a whole, so none covers more than this.
const PERIOD: Duration = Duration::from_secs(24 * 3600);
/// A time window cannot cut totals, so they are kept finer.
const ROLLED_UP_PERIOD: Duration = Duration::from_secs(3600);

/// Takes a run's commits, the oldest first, and gives the numbers of each set to merge.
pub fn plan(commits: &[Brief], retain: Option<Duration>) -> Vec<BTreeSet<u64>> {
    let stretch_of = |commit: &Brief| {
        let period = if commit.has_spans { PERIOD } else { ROLLED_UP_PERIOD };
        let period = nanoseconds(retain.map_or(period, |retain| period.min(retain / 8))).max(1);
        (commit.weight < SMALL_WEIGHT && !commit.is_remnant)
            .then_some((commit.has_spans, commit.stored_ns / period))
    };
    let stretches =
        commits.chunk_by(|a, b| stretch_of(a).is_some() && stretch_of(a) == stretch_of(b));
    let mut stretches = stretches.peekable();
    let mut merges = Vec::new();
    while let Some(stretch) = stretches.next() {
        let stretch = if stretches.peek().is_some() { stretch } else { worth_merging(stretch) };
        let mut weight = 0;
        let fitting = stretch.iter().take(MOST).take_while(|commit| {
            weight += commit.weight;
            weight <= FULL_BYTES as u64
        });
        let numbers: BTreeSet<_> = fitting.map(|commit| commit.number).collect();
        merges.extend((numbers.len() > 1).then_some(numbers));
    }
    merges
}

/// Leaves out a commit until those after it weigh as much, so that each is rewritten only as
/// often as it doubles.
fn worth_merging(mut stretch: &[Brief]) -> &[Brief] {
    while let [first, rest @ ..] = stretch
        && first.weight > rest.iter().map(|commit| commit.weight).sum()
    {
        stretch = rest;
    }
    if stretch.len() >= FEWEST { stretch } else { &[] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_of_small_commits_leaves_few_and_rewrites_little() {
        let (mut commits, mut rewritten) = (Vec::<Brief>::new(), 0);
        let count = 30 * 24 * 60;
        for number in 0..count {
            let stored_ns = number as i64 * 60_000_000_000;
            commits.push(Brief {
                number,
                stored_ns,
                weight: 1,
                has_spans: true,
                ..Brief::default()
            });
            for numbers in plan(&commits, None) {
                let merged = commits.extract_if(.., |commit| numbers.contains(&commit.number));
                let merged =
                    merged.reduce(|a, b| Brief { weight: a.weight + b.weight, ..b }).unwrap();
                rewritten += merged.weight;
                commits.push(merged);
                commits.sort_by_key(|commit| commit.stored_ns);
            }
        }
        assert!(commits.len() < 30 + 2 * FEWEST, "{} commits", commits.len());
        assert!(rewritten < 8 * count, "each was rewritten {} times", rewritten / count);
    }
}
