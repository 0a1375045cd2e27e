//! Counts of durations, from which any percentile follows to within 1%.

use std::ops::RangeInclusive;

use itertools::{EitherOrBoth, Itertools};

use crate::MAX_DURATION_NS;

/// 64 buckets to each doubling, so a bucket's middle is within 1/128 of all that is in it.
const PRECISION_BITS: u32 = 6;

/// Buckets in order, each with a count above zero.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Histogram(pub Vec<(u32, u64)>);

fn values_in(bucket: u32) -> RangeInclusive<u64> {
    let dropped_bits = (bucket >> PRECISION_BITS).saturating_sub(1);
    let first = u64::from(bucket - (dropped_bits << PRECISION_BITS)) << dropped_bits;
    first..=first + ((1 << dropped_bits) - 1)
}

impl Histogram {
    #[inline]
    pub fn bucket_of(value: u64) -> u32 {
        let dropped_bits = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
        (dropped_bits << PRECISION_BITS) + (value >> dropped_bits) as u32
    }

    #[inline]
    pub fn add(&mut self, value: u64) {
        self.add_to(Self::bucket_of(value), 1);
    }

    #[inline]
    pub fn add_to(&mut self, bucket: u32, count: u64) {
        // Durations cluster, so buckets tend to be consecutive and the first guess right.
        let guess = self.0.first().map_or(0, |first| bucket.wrapping_sub(first.0) as usize);
        match self.0.get_mut(guess) {
            Some(entry) if entry.0 == bucket => entry.1 += count,
            _ => match self.0.binary_search_by_key(&bucket, |entry| entry.0) {
                Ok(index) => self.0[index].1 += count,
                Err(index) => self.0.insert(index, (bucket, count)),
            },
        }
    }

    pub fn merge(&mut self, other: &Self) {
        // Once a sum has grown, it mostly has all the buckets of what is added to it.
        let (mut ours, mut rest) = (self.0.iter_mut(), other.0.as_slice());
        while let [(bucket, count), later @ ..] = rest
            && let Some(entry) = ours.find(|entry| entry.0 >= *bucket)
            && entry.0 == *bucket
        {
            (entry.1, rest) = (entry.1 + count, later);
        }
        if rest.is_empty() {
            return;
        }
        let both = self.0.iter().merge_join_by(rest, |ours, theirs| ours.0.cmp(&theirs.0));
        let add = |entries: EitherOrBoth<&(u32, u64)>| {
            entries.map_any(|e| *e, |e| *e).reduce(|a, b| (a.0, a.1 + b.1))
        };
        self.0 = both.map(add).collect();
    }

    /// Trades precision for memory: of each two neighbours, the fuller takes the other's count.
    pub fn halve(&mut self) {
        let join = |pair: &[(u32, u64)]| {
            let fuller = pair.iter().max_by_key(|entry| entry.1)?;
            Some((fuller.0, pair.iter().map(|entry| entry.1).sum()))
        };
        self.0 = self.0.chunks(2).filter_map(join).collect();
    }

    /// `None` unless its buckets are in order and in range.
    pub(super) fn count(&self) -> Option<u64> {
        let is_sound = self.0.is_sorted_by(|a, b| a.0 < b.0)
            && self.0.last().is_none_or(|last| last.0 <= Self::bucket_of(MAX_DURATION_NS));
        self.0.iter().try_fold(0u64, |sum, entry| sum.checked_add(entry.1)).filter(|_| is_sound)
    }

    /// The middle of each bucket, with its count, from the least up.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.0.iter().map(|&(bucket, count)| {
            let values = values_in(bucket);
            (values.start().midpoint(*values.end()), count)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_value_lies_in_its_bucket(bits in 0..64u32, random: u64) {
            let value = random >> bits;
            prop_assert!(values_in(Histogram::bucket_of(value)).contains(&value));
        }
    }
}
