//! Times for which the store has totals, but no spans.
//!
//! A stored mix still gives the busy time wherever it is the only one on its device. Anywhere else
//! the union cannot be worked out, so the time counts as neither busy nor idle.

use std::collections::BTreeMap;
use std::ops::Range;

use gpucollector_store::rollup::{Mix, MixSweep};
use gpucollector_store::{Detail, Side, Window};
use itertools::Itertools;
use rangemap::RangeSet;

use super::Scope;
use super::mixes::Lane;
use crate::{Result, notes};

impl Scope {
    /// When a device may have done work that a [`sweep`](Self::sweep) does not give.
    pub(super) fn without_spans_on(&self, gpu: usize) -> RangeSet<i64> {
        let mut times = RangeSet::new();
        times.extend(
            self.expired_until_ns[self.cast.gpus[gpu].run]
                .map(|until| i64::MIN..until.max(i64::MIN + 1)),
        );
        if !self.has_rolled_up {
            return times;
        }
        // From one slice of totals to the next is part of it, unless there are spans in between.
        let (mut spans_until, mut totals_until) = (i64::MIN, None);
        for lane in self.lanes().iter().filter(|lane| self.cast.seats[lane.seat].gpu == gpu) {
            let (start, end) = lane.extent;
            if lane.has_spans {
                spans_until = spans_until.max(end);
            } else {
                let joined = totals_until.filter(|&until| spans_until < until);
                let start = joined.map_or(start, |until| start.min(until));
                times.extend((start < end).then_some(start..end));
                totals_until = totals_until.max(Some(end));
            }
        }
        times
    }

    /// Completes the mix of a group's spans, given all its lanes. Returns the times left unknown.
    pub(super) fn add_rolled_up(&self, mix: &mut Mix, lanes: &[&Lane]) -> Result<RangeSet<i64>> {
        let mut unknown = RangeSet::new();
        let Some(first) = lanes.first() else { return Ok(unknown) };
        let seats: foldhash::HashSet<_> = lanes.iter().map(|lane| lane.seat).collect();
        let member = |seat: usize| &self.cast.members[self.cast.seats[seat].member];
        let pauses: RangeSet<_> =
            seats.iter().flat_map(|&seat| member(seat).facts.pauses.iter().cloned()).collect();
        let expired_until = self.expired_until_ns[member(first.seat).run].unwrap_or(i64::MIN);

        let lanes = lanes.iter().sorted_by_key(|lane| lane.extent).collect_vec();
        let mut covered_until = expired_until;
        for (index, lane) in lanes.iter().enumerate() {
            let (start, end) = lane.extent;
            let is_alone = covered_until <= start
                && lanes.get(index + 1).is_none_or(|next| end <= next.extent.0)
                && !pauses.overlaps(&(start..end));
            covered_until = covered_until.max(end);
            if lane.has_spans {
                continue;
            } else if lane.usable && is_alone {
                mix.add(lane.mix);
            } else {
                let times = lane.times.start..end.min(lane.times.end);
                [times.start, times.end].iter().for_each(|&ns| mix.add(&Mix::unobserved(ns, ns)));
                unknown.extend((!times.is_empty()).then_some(times));
            }
        }
        let expired = mix.extent.map(|(first_ns, last_ns)| first_ns..last_ns.min(expired_until));
        unknown.extend(expired.filter(|times| !times.is_empty()));

        for &Range { start: from_ns, end: to_ns } in unknown.iter() {
            let (window, mut seen) = (Window { from_ns, to_ns }, MixSweep::default());
            for work in self.sweep(Side::Gpu, window, Detail::Times) {
                let (item, span) = work?;
                if let Some(class) = item.class.filter(|_| seats.contains(&item.seat)) {
                    let (start, end) = window.clip(&span);
                    seen.add(class, start, end);
                }
            }
            mix.subtract(&seen.finish());
            mix.add(&Mix::unobserved(from_ns, to_ns));
        }
        Ok(unknown)
    }

    pub(super) fn rolled_up_notes(&self) -> Vec<String> {
        let (mut by_reason, mut cut) = (BTreeMap::new(), 0);
        for outline in self.views_in(self.window).map(|view| &view.part.outline) {
            let Some(reason) = outline.rolled_up else { continue };
            let records: u64 = Side::ALL.map(|side| outline.spans(side)).iter().sum();
            *by_reason.entry(reason).or_default() += records;
            cut += if outline.lies_within(self.window) { 0 } else { records };
        }
        let has_expired =
            self.expired_until_ns.iter().flatten().any(|&ns| ns >= self.window.from_ns);
        notes::rolled_up(by_reason, cut, has_expired)
    }
}
