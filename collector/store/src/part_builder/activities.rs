//! Numbers a part's activities, and adds up their spans.

use std::sync::Arc;

use foldhash::fast::RandomState;
use gpuagent_proto::{Batch, Collective, Shape, Span, Stack};
use indexmap::IndexSet;
use itertools::Itertools;

use super::names::{Address, Names, address};
use crate::part::Side;
use crate::rollup::{Histogram, Totals};
use crate::tables::Activity;

/// Several times the buckets that a training step fills, so that few share a slot.
const SLOTS: usize = 1 << 15;

/// Spans that are not yet in their histogram, as finding a bucket there takes a search.
#[derive(Clone, Copy, Default)]
struct Pending {
    activity: u32,
    bucket: u32,
    count: u32,
}

#[derive(Default)]
pub struct Activities {
    rows: Vec<(Activity, Totals)>,
    /// In the order of the rows.
    keys: IndexSet<(u64, Address, Option<Address>, Shape), RandomState>,
    /// Empty until the first span.
    pending: Vec<Pending>,
}

impl Activities {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// By the batch's shapes. `own` are the batch's names, as `names` has them.
    pub fn of_batch(
        &mut self,
        process: u64,
        batch: &Batch,
        own: &[Arc<str>],
        names: &mut Names,
    ) -> Vec<(u32, Side)> {
        let spell_out = |stack: &Stack| {
            stack.frames.iter().map(|&frame| batch.name(frame).replace('\n', " ")).join("\n")
        };
        let stacks = batch.stacks.iter().map(|stack| names.intern(&spell_out(stack))).collect_vec();
        let number = |shape: &Shape| {
            let name =
                shape.stack.map_or(&own[shape.name as usize], |stack| &stacks[stack as usize]);
            let collective = shape.collective.map(|collective| &own[collective.name as usize]);
            let shape = Shape {
                name: 0,
                stack: None,
                collective: shape.collective.map(|collective| Collective { name: 0, ..collective }),
                ..*shape
            };
            let number = self.number(process, name, collective, shape);
            (number, Side::of(&self.rows[number as usize].0))
        };
        batch.shapes.iter().map(number).collect()
    }

    /// The names must be interned.
    pub fn number(
        &mut self,
        process: u64,
        name: &Arc<str>,
        collective: Option<&Arc<str>>,
        shape: Shape,
    ) -> u32 {
        let key = (process, address(name), collective.map(address), shape);
        let (number, is_new) = self.keys.insert_full(key);
        if is_new {
            let (name, collective) = (name.clone(), collective.cloned());
            self.rows.push((Activity { process, name, collective, shape }, Totals::default()));
        }
        number as u32
    }

    /// Adds spans that come as totals.
    pub fn merge(&mut self, number: u32, totals: &Totals) {
        self.rows[number as usize].1.merge(totals);
    }

    /// Adds a span whose `shape` is its activity's number.
    #[inline]
    pub fn add(&mut self, span: &Span) {
        if self.pending.is_empty() {
            self.pending.resize(SLOTS, Pending::default());
        }
        let (activity, bucket) = (span.shape, Histogram::bucket_of(span.duration_ns));
        self.rows[activity as usize].1.add_without_histogram(span);
        // An activity's buckets stay side by side, and so in few cache lines.
        let slot = (activity.wrapping_mul(0x9e37_79b9) >> 16) + bucket;
        let pending = &mut self.pending[slot as usize % SLOTS];
        if (pending.activity, pending.bucket) != (activity, bucket) {
            settle(
                std::mem::replace(pending, Pending { activity, bucket, count: 0 }),
                &mut self.rows,
            );
        }
        pending.count += 1;
    }

    pub fn finish(mut self) -> Vec<(Activity, Totals)> {
        self.pending.into_iter().for_each(|pending| settle(pending, &mut self.rows));
        self.rows
    }
}

fn settle(Pending { activity, bucket, count }: Pending, rows: &mut [(Activity, Totals)]) {
    if count > 0 {
        rows[activity as usize].1.histogram.add_to(bucket, count.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_the_same_when_buckets_outnumber_slots() {
        let (mut activities, name) = (Activities::default(), Arc::from("kernel"));
        let (mut expected, mut random) =
            (vec![Totals::default(); 300], fastrand::Rng::with_seed(1));
        for _ in 0..4 * SLOTS {
            let stream = random.u32(..300);
            let shape = activities.number(0, &name, None, Shape { stream, ..Shape::default() });
            let span = Span { shape, duration_ns: random.u64(..1 << 20), ..Span::default() };
            activities.add(&span);
            expected[stream as usize].add(&span);
        }
        let rows = activities.finish().into_iter().sorted_by_key(|row| row.0.shape.stream);
        assert_eq!(rows.map(|row| row.1).collect_vec(), expected);
    }
}
