//! A running union of intervals that arrive in any order.

use itertools::Itertools;

/// A start and an end.
pub type Interval = (i64, i64);

pub struct Busy {
    pub total_ns: u64,
    /// The latest of the time that is counted: sorted, and with no two touching.
    covered: Vec<Interval>,
    /// What was counted before this is forgotten, so work there is left out, never counted twice.
    known_from_ns: i64,
}

impl Default for Busy {
    fn default() -> Self {
        Self { total_ns: 0, covered: Vec::new(), known_from_ns: i64::MIN }
    }
}

fn length_ns(intervals: &[Interval]) -> u64 {
    intervals.iter().map(|&(start, end)| end.abs_diff(start)).sum()
}

impl Busy {
    /// Afterwards it remembers at least `keep` intervals, and at most twice as many.
    pub fn add(&mut self, mut work: Vec<Interval>, keep: usize) {
        work.retain_mut(|(start, end)| {
            *start = self.known_from_ns.max(*start);
            start < end
        });
        work.sort_by_key(|work| work.0);
        let (Some(&(from, _)), Some(to)) = (work.first(), work.iter().map(|work| work.1).max())
        else {
            return;
        };
        let touched = self.covered.partition_point(|known| known.1 < from)
            ..self.covered.partition_point(|known| known.0 <= to);
        let before = &self.covered[touched.clone()];
        let after: Vec<_> = before
            .iter()
            .copied()
            .merge(work)
            .coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) })
            .collect();
        self.total_ns = self.total_ns.saturating_add(length_ns(&after) - length_ns(before));
        self.covered.splice(touched, after);

        if self.covered.len() > 2 * keep {
            let excess = self.covered.len() - keep;
            self.known_from_ns = self.covered[excess - 1].1;
            self.covered = self.covered.split_off(excess);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_is_the_union_and_never_more_once_it_forgets(
            batches in vec(vec((-200..200i64, 0..20i64), 0..12), 0..8),
        ) {
            let (mut exact, mut forgetful) = (Busy::default(), Busy::default());
            let mut instants = BTreeSet::new();
            for batch in batches {
                let work = batch.iter().map(|&(start, ns)| (start, start + ns)).collect_vec();
                instants.extend(work.iter().flat_map(|&(start, end)| start..end));
                exact.add(work.clone(), 100);
                forgetful.add(work, 2);
                prop_assert_eq!(exact.total_ns, instants.len() as u64);
                prop_assert!(forgetful.total_ns <= exact.total_ns && forgetful.covered.len() <= 4);
            }
        }
    }
}
