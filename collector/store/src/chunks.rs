//! The spans of a part in pieces, which other threads can decode before they are needed.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use gpuagent_proto::Span;

use crate::error::{Error, Result};
use crate::part::{Detail, Window};
use crate::tables::{Columns, RowGroup};

/// Of spans that are in memory: few enough that their columns stay in cache.
const COPIED_AT_ONCE: usize = 8 << 10;

/// Whichever thread comes first decodes it, so a reader never waits for a busy pool.
type Decoding = LazyLock<Option<Arc<Columns>>, Box<dyn FnOnce() -> Option<Arc<Columns>> + Send>>;

/// Pieces of a table, in order.
pub struct Chunks<'a> {
    in_memory: std::slice::Chunks<'a, Span>,
    stored: VecDeque<Arc<Decoding>>,
    /// How many of `stored` have been offered to other threads.
    offered: usize,
    on_damage: Box<dyn Fn() -> Error + Send + 'a>,
}

impl Default for Chunks<'_> {
    fn default() -> Self {
        Self::in_memory(&[], Window::ALL)
    }
}

impl<'a> Chunks<'a> {
    pub(crate) fn in_memory(spans: &'a [Span], window: Window) -> Self {
        let spans = &spans[..spans.partition_point(|span| span.start_ns < window.to_ns)];
        let first = spans.iter().position(|span| window.touches(span)).unwrap_or(spans.len());
        Self {
            in_memory: spans[first..].chunks(COPIED_AT_ONCE),
            stored: VecDeque::new(),
            offered: 0,
            on_damage: Box::new(|| Error::Changed),
        }
    }

    pub(crate) fn stored(
        groups: Vec<RowGroup>,
        detail: Detail,
        activities: u64,
        on_damage: impl Fn() -> Error + Send + 'a,
    ) -> Self {
        let decoding = |group: RowGroup| {
            let decode = move || group.decode(detail, activities).map(Arc::new);
            Arc::new(Decoding::new(Box::new(decode)))
        };
        let stored = groups.into_iter().map(decoding).collect();
        Self { stored, on_damage: Box::new(on_damage), ..Self::default() }
    }

    /// Has idle threads decode the next `count`. Returns by how many the table falls short of that.
    pub fn decode_ahead(&mut self, count: usize) -> usize {
        for decoding in self.stored.iter().take(count).skip(self.offered) {
            let decoding = Arc::downgrade(decoding);
            rayon::spawn_fifo(move || {
                _ = decoding.upgrade().map(|it| LazyLock::force(&it).is_some())
            });
            self.offered += 1;
        }
        count.saturating_sub(self.stored.len())
    }
}

impl Iterator for Chunks<'_> {
    type Item = Result<Arc<Columns>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(decoding) = self.stored.pop_front() else {
            return self.in_memory.next().map(|spans| Ok(Columns::of(spans).into()));
        };
        self.offered = self.offered.saturating_sub(1);
        Some(LazyLock::force(&decoding).clone().ok_or_else(&self.on_damage))
    }
}
