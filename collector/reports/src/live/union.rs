//! The union of a device's recent work, kept up as batches come so that a frame need not sweep it.

use std::collections::VecDeque;

use itertools::Itertools;

struct Stretch {
    start_ns: i64,
    end_ns: i64,
    /// The lengths of all stretches up to and with this one, wrapping.
    busy_ns: u64,
}

/// In order, and no two touch.
#[derive(Default)]
pub struct Union(VecDeque<Stretch>);

impl Stretch {
    fn busy_before_ns(&self, time_ns: i64) -> u64 {
        self.busy_ns.wrapping_sub(self.end_ns.abs_diff(self.start_ns.max(time_ns)))
    }
}

impl Union {
    /// Takes starts and ends, in order of their starts.
    pub fn add(&mut self, intervals: &[(i64, i64)]) {
        let Some(&(first_ns, _)) = intervals.first() else { return };
        let later = self.0.split_off(self.0.partition_point(|it| it.end_ns < first_ns));
        let later = later.iter().map(|it| (it.start_ns, it.end_ns));
        let joined = later
            .merge(intervals.iter().copied())
            .coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
        let mut busy_ns = self.0.back().map_or(0, |last| last.busy_ns);
        for (start_ns, end_ns) in joined {
            busy_ns = busy_ns.wrapping_add(end_ns.abs_diff(start_ns));
            self.0.push_back(Stretch { start_ns, end_ns, busy_ns });
        }
    }

    fn first_after(&self, time_ns: i64) -> usize {
        self.0.partition_point(|it| it.end_ns <= time_ns)
    }

    pub fn forget_before(&mut self, time_ns: i64) {
        self.0.drain(..self.first_after(time_ns));
    }

    pub fn busy_since_ns(&self, time_ns: i64) -> u64 {
        let ends = self.0.get(self.first_after(time_ns)).zip(self.0.back());
        ends.map_or(0, |(first, last)| last.busy_ns.wrapping_sub(first.busy_before_ns(time_ns)))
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
        fn it_counts_each_instant_once(batches in vec(vec((-99..99i64, 0..20i64), 0..8), 0..6), from in -99..99i64) {
            let (mut union, mut instants) = (Union::default(), BTreeSet::new());
            for batch in batches {
                let work = batch.iter().map(|&(start, ns)| (start, start + ns)).sorted().collect_vec();
                instants.extend(work.iter().flat_map(|&(start, end)| start..end));
                union.add(&work);
                prop_assert_eq!(union.busy_since_ns(from), instants.range(from..).count() as u64);
                union.forget_before(from - 5);
            }
        }
    }
}
