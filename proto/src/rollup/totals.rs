//! Exact statistics of a set of spans.

use super::Histogram;
use crate::{MAX_DURATION_NS, Span};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub squares: u128,
    pub histogram: Histogram,
    pub bytes: u64,
    /// The start and duration of the earliest span, which is often slow from warming up.
    pub first: (i64, u64),
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            count: 0,
            total_ns: 0,
            min_ns: u64::MAX,
            max_ns: 0,
            squares: 0,
            histogram: Histogram::default(),
            bytes: 0,
            first: (i64::MAX, 0),
        }
    }
}

impl Totals {
    #[inline]
    pub fn add(&mut self, span: &Span) {
        self.add_without_histogram(span);
        self.histogram.add(span.duration_ns);
    }

    /// For a caller that has a quicker way to fill the histogram.
    #[inline]
    pub fn add_without_histogram(&mut self, span: &Span) {
        let duration = span.duration_ns;
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(duration);
        self.min_ns = self.min_ns.min(duration);
        self.max_ns = self.max_ns.max(duration);
        self.squares = self.squares.saturating_add(u128::from(duration).pow(2));
        self.bytes = self.bytes.saturating_add(span.bytes);
        self.first = self.first.min((span.start_ns, duration));
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.squares = self.squares.saturating_add(other.squares);
        self.histogram.merge(&other.histogram);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.first = self.first.min(other.first);
    }

    /// Whether some spans could have these totals. What is read from outside must pass.
    pub fn is_consistent(&self) -> bool {
        let times = |ns| u128::from(self.count) * u128::from(ns);
        let in_range = (self.min_ns..=self.max_ns).contains(&self.first.1)
            && self.max_ns <= MAX_DURATION_NS
            && u128::from(self.total_ns) <= times(self.max_ns);
        self.histogram.count() == Some(self.count) && (self.count == 0 || in_range)
    }

    pub fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.count as f64
    }

    /// The sample standard deviation, which one span does not have.
    pub fn deviation_ns(&self) -> Option<f64> {
        let (count, total) = (u128::from(self.count), u128::from(self.total_ns));
        if count < 2 {
            return None;
        }
        // About the whole part of the mean, in integers: floats would cancel to noise.
        let (whole, remainder) = (total / count, total % count);
        let about_whole = self.squares.saturating_sub(whole * (total + remainder));
        let about_mean = about_whole as f64 - remainder.pow(2) as f64 / count as f64;
        Some((about_mean / (count - 1) as f64).sqrt())
    }

    /// The least duration that `percent` of the spans do not exceed, to within 1%.
    pub fn percentile_ns(&self, percent: u64) -> u64 {
        self.nth_ns((self.count * percent).div_ceil(100))
    }

    /// The duration of this rank, from 1 for the shortest, to within 1%.
    pub fn nth_ns(&self, rank: u64) -> u64 {
        let mut below = 0;
        let middle = self.histogram.buckets().find(|&(_, count)| {
            below += count;
            below >= rank
        });
        match middle {
            Some((middle, _)) if rank < self.count => middle.clamp(self.min_ns, self.max_ns),
            _ => self.max_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn totals(durations: &[u64]) -> Totals {
        let mut totals = Totals::default();
        durations
            .iter()
            .for_each(|&duration_ns| totals.add(&Span { duration_ns, ..Span::default() }));
        totals
    }

    #[test]
    fn a_small_deviation_survives_a_huge_mean() {
        let long = 1 << 49;
        assert_eq!(totals(&[long, long + 1, long + 2]).deviation_ns(), Some(1.0));
        assert_eq!(totals(&[long]).deviation_ns(), None);
    }

    proptest! {
        #[test]
        fn merged_totals_match_the_sorted_values(mut values in vec((0..40u32, any::<u32>()).prop_map(|(bits, n)| (u64::from(n) << 8) >> bits), 2..300), cut in 0..300usize) {
            let (left, right) = values.split_at(cut % values.len());
            let mut merged = totals(left);
            merged.merge(&totals(right));
            prop_assert_eq!(&merged, &totals(&values));

            values.sort_unstable();
            for percent in [1, 50, 99, 100] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                prop_assert!(merged.percentile_ns(percent as u64).abs_diff(exact) * 100 <= exact);
            }
            let squares: f64 = values.iter().map(|&value| (value as f64 - merged.mean_ns()).powi(2)).sum();
            let exact = (squares / (values.len() - 1) as f64).sqrt();
            prop_assert!((merged.deviation_ns().unwrap() - exact).abs() <= exact * 1e-9);
        }
    }
}
