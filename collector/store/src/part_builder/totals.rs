//! Adds up spans by activity.

use gpuagent_proto::Span;

use crate::rollup::{Histogram, Totals};

/// Several times the buckets that a training step fills, so that few share a slot.
const SLOTS: usize = 1 << 15;
/// A rollup takes the bytes of six spans, and as long to read as forty.
const LEAST_SPANS_TO_AN_ACTIVITY: usize = 64;
/// The rollups of this many cost little, however few spans they have.
const FEW_ACTIVITIES: usize = 2 << 10;

/// Spans that are not yet in their histogram, as finding a bucket there takes a search.
#[derive(Clone, Copy, Default)]
struct Pending {
    activity: u32,
    bucket: u32,
    count: u32,
}

impl Pending {
    fn settle(self, totals: &mut [Totals]) {
        if self.count > 0 {
            totals[self.activity as usize].histogram.add_to(self.bucket, self.count.into());
        }
    }
}

pub fn are_worth_storing(activities: usize, spans: usize) -> bool {
    activities <= FEW_ACTIVITIES || spans >= activities * LEAST_SPANS_TO_AN_ACTIVITY
}

/// A span's `shape` is its place in `totals`.
pub fn add_spans<'a>(totals: &mut [Totals], lists: impl Iterator<Item = &'a Vec<Span>>) {
    let mut slots = vec![Pending::default(); SLOTS];
    for spans in lists {
        for span in spans {
            let (activity, bucket) = (span.shape, Histogram::bucket_of(span.duration_ns));
            totals[activity as usize].add_without_histogram(span);
            // An activity's buckets stay side by side, and so in few cache lines.
            let slot = (activity.wrapping_mul(0x9e37_79b9) >> 16) + bucket;
            let pending = &mut slots[slot as usize % SLOTS];
            if (pending.activity, pending.bucket) != (activity, bucket) {
                std::mem::replace(pending, Pending { activity, bucket, count: 0 }).settle(totals);
            }
            pending.count += 1;
        }
    }
    slots.into_iter().for_each(|pending| pending.settle(totals));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_the_same_when_buckets_outnumber_slots() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut span = |_| Span {
            shape: random.u32(..300),
            duration_ns: random.u64(..1 << 20),
            ..Span::default()
        };
        let spans: Vec<_> = (0..4 * SLOTS).map(&mut span).collect();
        let [mut totals, mut expected] = [(); 2].map(|()| vec![Totals::default(); 300]);
        add_spans(&mut totals, [&spans].into_iter());
        spans.iter().for_each(|span| expected[span.shape as usize].add(span));
        assert_eq!(totals, expected);
    }
}
