//! Sorts CUPTI's list of sampling counters into stall reasons, their twins and totals.

use std::sync::Arc;

use itertools::Itertools;

const PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
const TWIN_SUFFIX: &str = "_not_issued";
/// Sums over the reasons, which would count every sample again.
const TOTALS: [&str; 2] = ["smsp__pcsamp_sample_count", "smsp__pcsamp_samples_data_dropped"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counter {
    pub reason: u8,
    /// It counts a part of the reason's samples, not more of them.
    pub not_issued: bool,
}

#[derive(Default)]
pub struct Reasons {
    /// In order, so that contexts agree on them however CUPTI numbers each one's counters.
    pub(crate) names: Arc<[String]>,
    by_index: Vec<Option<Counter>>,
}

impl Reasons {
    /// CUPTI has 40 today.
    pub const MAX_COUNTERS: usize = u64::BITS as usize;

    /// Takes each counter's index and name.
    ///
    /// # Panics
    /// If there are more than [`MAX_COUNTERS`](Self::MAX_COUNTERS).
    pub fn new(counters: &[(u16, String)]) -> Self {
        assert!(counters.len() <= Self::MAX_COUNTERS);
        let stalls = counters.iter().filter(|(_, name)| !TOTALS.contains(&name.as_str()));
        let stalls = stalls.map(|(index, name)| {
            let name = name.strip_prefix(PREFIX).unwrap_or(name);
            let base = name.strip_suffix(TWIN_SUFFIX);
            (base.unwrap_or(name), usize::from(*index), base.is_some())
        });
        let (mut names, mut by_index) = (Vec::<String>::new(), Vec::new());
        for (name, index, not_issued) in stalls.sorted() {
            if names.last().is_none_or(|last| last != name) {
                names.push(name.into());
            }
            by_index.resize(by_index.len().max(index + 1), None);
            by_index[index] = Some(Counter { reason: (names.len() - 1) as u8, not_issued });
        }
        Self { names: names.into(), by_index }
    }

    pub fn name(&self, reason: u8) -> &str {
        &self.names[usize::from(reason)]
    }

    /// `None` for a total.
    #[inline]
    pub fn counter(&self, index: u32) -> Option<Counter> {
        *self.by_index.get(index as usize)?
    }

    /// How many samples a record's counts, by index, stand for.
    pub fn samples(&self, counts: impl Iterator<Item = (u32, u32)>) -> u64 {
        let is_base = |index| self.counter(index).is_some_and(|counter| !counter.not_issued);
        counts.filter(|&(index, _)| is_base(index)).map(|(_, count)| u64::from(count)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_left_out_and_unknown_names_pass_through() {
        let names =
            [TOTALS[0], &format!("{PREFIX}wait"), &format!("{PREFIX}wait_not_issued"), "novel"];
        let reasons = Reasons::new(&(10..).zip(names.map(String::from)).collect_vec());
        let counter = |reason, not_issued| Some(Counter { reason, not_issued });
        assert_eq!(*reasons.names, ["novel", "wait"]);
        assert_eq!(
            [10, 11, 12, 13, 14].map(|index| reasons.counter(index)),
            [None, counter(1, false), counter(1, true), counter(0, false), None]
        );
        assert_eq!(reasons.samples([(10, 7), (11, 5), (12, 3), (13, 2)].into_iter()), 7);
    }
}
