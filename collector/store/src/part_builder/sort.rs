//! Sorts spans, which arrive nearly in order within a batch, and in batches that may overlap.
//!
//! The standard sorts gain nothing from order unless it comes in long runs, and concurrent streams
//! break it often.

use gpuagent_proto::Span;

/// A span that belongs no further back than this is put in its place at once.
const NEAR: usize = 32;

/// Spans that tie stay in the order in which they came.
#[derive(Default)]
pub struct Sorter {
    /// Sorted runs, one after the other. The last is still open.
    spans: Vec<Span>,
    run_ends: Vec<usize>,
    open_from: usize,
    /// Those that belong far back in the open run.
    late: Vec<Span>,
}

impl Sorter {
    pub fn len(&self) -> usize {
        self.spans.len() + self.late.len()
    }

    /// Takes room for `in_the_end` spans, if it has none for `more`.
    pub fn reserve(&mut self, more: usize, in_the_end: usize) {
        if self.spans.capacity() - self.spans.len() < more {
            // mimalloc reuses the last part's memory for a new block, but not to resize a large one.
            let len = self.spans.len();
            let room = Vec::with_capacity(in_the_end.max(2 * len).max(len + more));
            let spans = std::mem::replace(&mut self.spans, room);
            self.spans.extend(spans);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, span: Span) {
        let run = &self.spans[self.open_from..];
        let Some(&last) = run.last().filter(|last| precedes(&span, last)) else {
            return self.spans.push(span);
        };
        if run.len() > NEAR && precedes(&span, &run[run.len() - 1 - NEAR]) {
            return self.late.push(span);
        }
        let mut place = self.spans.len() - 1;
        self.spans.push(last);
        while place > self.open_from && precedes(&span, &self.spans[place - 1]) {
            self.spans[place] = self.spans[place - 1];
            place -= 1;
        }
        self.spans[place] = span;
    }

    /// Call where the order is likely to break, as between batches.
    pub fn end_run(&mut self) {
        self.late.sort_by_key(Span::order);
        let mut unmoved = self.spans.len() - self.open_from;
        self.spans.extend_from_slice(&self.late);
        let run = &mut self.spans[self.open_from..];
        for (earlier, span) in self.late.drain(..).enumerate().rev() {
            let place = run[..unmoved].partition_point(|other| !precedes(&span, other));
            run.copy_within(place..unmoved, place + earlier + 1);
            run[place + earlier] = span;
            unmoved = place;
        }
        if self.spans.len() > self.open_from {
            self.open_from = self.spans.len();
            self.run_ends.push(self.open_from);
        }
    }

    pub fn finish(mut self) -> Vec<Span> {
        self.end_run();
        merge_runs(&mut self.spans, 0, &self.run_ends);
        self.spans
    }
}

#[inline]
fn precedes(span: &Span, other: &Span) -> bool {
    span.start_ns <= other.start_ns && span.order() < other.order()
}

fn merge_runs(spans: &mut [Span], from: usize, run_ends: &[usize]) {
    if let (left @ [.., middle], right @ [.., end]) = run_ends.split_at(run_ends.len() / 2) {
        merge_runs(spans, from, left);
        merge_runs(spans, *middle, right);
        merge(&mut spans[from..*end], middle - from);
    }
}

/// Of the sorted halves either side of `middle`, only what overlaps is touched.
fn merge(spans: &mut [Span], middle: usize) {
    if let (left @ [.., last], right @ [first, ..]) = spans.split_at(middle) {
        let from = left.partition_point(|span| !precedes(first, span));
        let to = middle + right.partition_point(|span| precedes(span, last));
        spans[from..to].sort_by_key(Span::order);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_the_standard_stable_sort(runs in vec(vec((0..20i64, 0..3u64), 0..3 * NEAR), 0..6)) {
            let (mut sorter, mut standard) = (Sorter::default(), Vec::new());
            for run in runs {
                for (start_ns, duration_ns) in run {
                    let span = Span { shape: standard.len() as u32, start_ns, duration_ns, ..Span::default() };
                    sorter.push(span);
                    standard.push(span);
                }
                sorter.end_run();
            }
            standard.sort_by_key(Span::order);
            prop_assert_eq!(sorter.finish(), standard);
        }
    }
}
