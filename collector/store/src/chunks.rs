//! The spans of a part in pieces, which other threads can decode before they are needed.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use gpuagent_proto::Span;

use crate::error::{Error, Result};
use crate::part::{Detail, Window};
use crate::tables::{Columns, Group, ROW_GROUP_ROWS, RowGroup, groups};

#[derive(Clone, Copy)]
pub enum Order {
    /// Each process's spans are in [`Span::order`]. This is how they are stored.
    WithinProcess,
    /// Those of different processes are in that order as well.
    AcrossProcesses,
}

impl Order {
    fn arrange(self, columns: Columns) -> Arc<Columns> {
        Arc::new(match self {
            Self::WithinProcess => columns,
            Self::AcrossProcesses => columns.sorted(),
        })
    }
}

/// Whichever thread comes first decodes it, so a reader never waits for a busy pool.
type Decoding = LazyLock<Option<Arc<Columns>>, Box<dyn FnOnce() -> Option<Arc<Columns>> + Send>>;

/// Pieces of a table, in order.
pub struct Chunks<'a> {
    in_memory: std::vec::IntoIter<Group<'a>>,
    order: Order,
    stored: VecDeque<Arc<Decoding>>,
    /// How many of `stored` have been offered to other threads.
    offered: usize,
    on_damage: Box<dyn Fn() -> Error + Send + 'a>,
}

impl Default for Chunks<'_> {
    fn default() -> Self {
        Self::in_memory(&[], Window::ALL, Order::WithinProcess)
    }
}

impl<'a> Chunks<'a> {
    pub(crate) fn in_memory(by_process: &'a [Vec<Span>], window: Window, order: Order) -> Self {
        let near = by_process.iter().map(|spans| {
            let spans = &spans[..spans.partition_point(|span| span.start_ns < window.to_ns)];
            &spans[spans.iter().position(|span| window.touches(span)).unwrap_or(spans.len())..]
        });
        Self {
            in_memory: Vec::from_iter(groups(near.collect(), ROW_GROUP_ROWS)).into_iter(),
            order,
            stored: VecDeque::new(),
            offered: 0,
            on_damage: Box::new(|| Error::Changed),
        }
    }

    pub(crate) fn stored(
        groups: Vec<RowGroup>,
        detail: Detail,
        order: Order,
        activities: u64,
        on_damage: impl Fn() -> Error + Send + 'a,
    ) -> Self {
        let decoding = |group: RowGroup| {
            let decode = move || group.decode(detail, activities).map(|it| order.arrange(it));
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
            return self.in_memory.next().map(|group| Ok(self.order.arrange(Columns::of(&group))));
        };
        self.offered = self.offered.saturating_sub(1);
        Some(LazyLock::force(&decoding).clone().ok_or_else(&self.on_damage))
    }
}
