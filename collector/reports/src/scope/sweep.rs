//! Reads the spans of many parts as one sequence in time order, holding little in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use gpuagent_proto::Span;
use gpucollector_store::{Chunks, Columns, Detail, Order, Side, Window};
use itertools::Itertools;
use rayon::prelude::*;

use super::{Item, Scope, View};
use crate::Result;

/// How many chunks are decoded ahead of one sweep, for each thread and at most.
const AHEAD_PER_THREAD: usize = 3;
const MOST_AHEAD: usize = 16;

/// That of a part's next span, as [`Span::order`] gives it, or an earlier one.
type Turn = (i64, Reverse<u64>, i64, i64);

/// What is left of a part.
#[derive(Default)]
struct Cursor<'a> {
    /// Indexed by a span's `shape`.
    items: Vec<Option<&'a Item>>,
    chunks: Chunks<'a>,
    chunk: Option<Arc<Columns>>,
    row: usize,
}

pub struct Sweep<'a> {
    scope: &'a Scope,
    side: Side,
    window: Window,
    detail: Detail,
    order: Order,
    keep: Box<dyn Fn(&Item) -> bool + 'a>,
    takes_stand_ins: bool,
    /// The earliest first.
    views: Vec<&'a View>,
    /// For as many of `views` as have been opened.
    cursors: Vec<Cursor<'a>>,
    /// Positions in `views`, of the parts that have more to give.
    queue: BinaryHeap<Reverse<(Turn, usize)>>,
    /// The part that comes first, and the rows of its chunk that are next in the sequence.
    leader: usize,
    rows: Range<usize>,
}

impl Scope {
    /// The wanted spans that touch `window`, in [`Span::order`]. Some may be missing at the times
    /// that [`pauses_on`](Self::pauses_on) gives.
    pub fn sweep(&self, side: Side, window: Window, detail: Detail) -> Sweep<'_> {
        Sweep::new(self, &self.views, side, window, detail)
    }
}

impl<'a> Sweep<'a> {
    pub(super) fn new(
        scope: &'a Scope,
        views: impl IntoIterator<Item = &'a View>,
        side: Side,
        window: Window,
        detail: Detail,
    ) -> Self {
        let views = views.into_iter().filter(|view| view.has_spans(side, window));
        let views = views.sorted_by_key(|view| view.part.outline.first_ns()).collect_vec();
        let queue = views.iter().enumerate().map(|(index, view)| {
            let order = (view.part.outline.first_ns(), Reverse(u64::MAX), i64::MIN, i64::MIN);
            Reverse((order, index))
        });
        let (keep, cursors, queue) = (Box::new(|_: &Item| true), Vec::new(), queue.collect());
        let (order, leader, rows) = (Order::AcrossProcesses, 0, 0..0);
        Self {
            scope,
            side,
            window,
            detail,
            order,
            keep,
            takes_stand_ins: false,
            views,
            cursors,
            queue,
            leader,
            rows,
        }
    }

    /// Quicker, for a reader that only adds them up.
    pub fn in_any_order(self) -> Self {
        Self { order: Order::WithinProcess, ..self }
    }

    /// Quicker, for a reader of GPU work that asks an item only where it ran: many parts' activities
    /// then stay unread. [`Scope::items`] has the true ones.
    pub(crate) fn with_stand_ins(self) -> Self {
        Self { takes_stand_ins: true, ..self }
    }

    /// Quicker than a filter, as a part with nothing to keep is not read.
    pub fn only(self, keep: impl Fn(&Item) -> bool + 'a) -> Self {
        Self { keep: Box::new(keep), ..self }
    }

    /// As a loop over the sweep, and quicker.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(&'a Item, Span)) -> Result<()> {
        self.try_each(|_, item, span| {
            visit(item, span);
            Ok(())
        })
    }

    /// `visit` is also told each span's part.
    #[inline]
    pub(crate) fn try_each(
        mut self,
        visit: impl FnMut(&'a View, &'a Item, Span) -> Result<()>,
    ) -> Result<()> {
        self.each_until(i64::MAX, visit)
    }

    /// Stops before the first span that starts later, and can go on from there.
    #[inline]
    pub(crate) fn each_until(
        &mut self,
        time_ns: i64,
        mut visit: impl FnMut(&'a View, &'a Item, Span) -> Result<()>,
    ) -> Result<()> {
        let window = self.window;
        while !self.rows.is_empty() || self.advance()? {
            let (cursor, view) = (&self.cursors[self.leader], self.views[self.leader]);
            let chunk = cursor.chunk.as_deref().expect("the leader has rows");
            let items = cursor.items.as_slice();
            for (row, &start_ns) in self.rows.clone().zip(&chunk.starts()[self.rows.clone()]) {
                if start_ns > time_ns {
                    self.rows.start = row;
                    return Ok(());
                }
                if let Some(item) = items[chunk.shapes()[row] as usize]
                    && let span = chunk.span(row)
                    && window.touches(&span)
                {
                    visit(view, item, span)?;
                }
            }
            self.rows = 0..0;
        }
        Ok(())
    }

    fn open_next_part(&mut self) -> Result<()> {
        let unopened = &self.views[self.cursors.len()..];
        unopened.iter().take(MOST_AHEAD).for_each(|view| view.part.fetch_ahead(self.side));
        let view = unopened[0];
        let items = match self.takes_stand_ins.then(|| self.scope.stand_in(view)).flatten() {
            Some(item) => vec![Some(item); view.part.activity_count()],
            None => self.items_of_first(unopened)?,
        };
        let mut cursor = Cursor { items, ..Cursor::default() };
        if cursor.items.iter().any(Option::is_some) {
            cursor.chunks = view.part.spans_in(self.order, self.side, self.window, self.detail)?;
        }
        self.cursors.push(cursor);
        Ok(())
    }

    fn items_of_first(&self, unopened: &[&'a View]) -> Result<Vec<Option<&'a Item>>> {
        let (scope, view) = (self.scope, unopened[0]);
        if !view.has_items() {
            // More at a time as it goes on, so that a reader who stops early pays for few.
            let at_once =
                (self.cursors.len() + 1).min(rayon::current_num_threads()).min(MOST_AHEAD);
            unopened.par_iter().take(at_once).try_for_each(|view| scope.items(view).map(drop))?;
        }
        let is_kept = |item: &&Item| item.wanted && item.side() == self.side && (self.keep)(item);
        Ok(scope.items(view)?.iter().map(|item| item.as_deref().filter(is_kept)).collect())
    }

    /// Gives a part its next chunk. False if it has no more.
    #[cold]
    fn refill(&mut self, index: usize) -> Result<bool> {
        while self.cursors.len() <= index {
            self.open_next_part()?;
        }
        let ahead = (rayon::current_num_threads() * AHEAD_PER_THREAD).min(MOST_AHEAD);
        let others = self.queue.len() - 1 - (self.views.len() - self.cursors.len());
        let short = self.cursors[index].chunks.decode_ahead(1 + ahead.div_ceil(others.max(1)));
        if short > 0 && index + 1 < self.views.len() {
            if self.cursors.len() == index + 1 {
                self.open_next_part()?;
            }
            self.cursors[index + 1].chunks.decode_ahead(short);
        }
        let cursor = &mut self.cursors[index];
        (cursor.chunk, cursor.row) = (cursor.chunks.next().transpose()?, 0);
        if cursor.chunk.is_none() {
            *cursor = Cursor::default();
        }
        Ok(cursor.chunk.is_some())
    }

    /// Finds the next `leader` and `rows`. False at the end.
    #[inline(never)]
    fn advance(&mut self) -> Result<bool> {
        while let Some(&Reverse((order, index))) = self.queue.peek() {
            let cursor = self.cursors.get_mut(index);
            let cursor = cursor.and_then(|it| Some((it.chunk.as_deref()?, &mut it.row)));
            let Some((chunk, row)) = cursor.filter(|it| *it.1 < it.0.starts().len()) else {
                if !self.refill(index)? {
                    self.queue.pop();
                }
                continue;
            };
            let mut next = chunk.span(*row).order();
            let is_leading = next == order;
            if is_leading {
                // In a binary heap, the second is one of the first's two children.
                let rivals = self.queue.as_slice().iter().skip(1).take(2);
                let rival_ns = rivals.map(|Reverse((order, _))| order.0).min().unwrap_or(i64::MAX);
                let end = *row + 1 + count_below(&chunk.starts()[*row + 1..], rival_ns);
                (self.leader, self.rows) = (index, std::mem::replace(row, end)..end);
                next = chunk.span(end.min(chunk.starts().len() - 1)).order();
            }
            self.queue.peek_mut().into_iter().for_each(|mut first| first.0.0 = next);
            if is_leading {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Either nearly all of them are, or very few.
fn count_below(starts: &[i64], time_ns: i64) -> usize {
    match starts.last() {
        Some(&last) if last < time_ns => starts.len(),
        _ => starts.iter().take_while(|&&start| start < time_ns).count(),
    }
}

impl<'a> Iterator for Sweep<'a> {
    type Item = Result<(&'a Item, Span)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(Cursor { items, chunk: Some(chunk), .. }) = self.cursors.get(self.leader) {
                for row in &mut self.rows {
                    if let Some(item) = items[chunk.shapes()[row] as usize]
                        && let span = chunk.span(row)
                        && self.window.touches(&span)
                    {
                        return Some(Ok((item, span)));
                    }
                }
            }
            match self.advance() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
