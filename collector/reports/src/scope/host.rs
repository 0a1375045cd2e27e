//! Follows the host's threads through their calls, operators and ranges.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use foldhash::fast::RandomState;
use gpuagent_proto::{Kind, Span};
use indexmap::IndexMap;

use super::recent::Recent;
use super::{Item, Launched, PerItem, place_of};

/// The kinds of span that make a [`Frame`].
pub const FRAMES: [Kind; 2] = [Kind::Range, Kind::Operator];
/// Ranges that are never closed would otherwise nest without end.
const MAX_DEPTH: usize = 256;

/// One occurrence of an operator or range.
pub struct Frame<'a> {
    pub item: &'a Item,
    pub start_ns: i64,
    end_ns: i64,
    /// Tells this occurrence from the others of its process.
    pub serial: u64,
    pub parent: Option<Rc<Frame<'a>>>,
    /// The frame that it first had, if it has outlived its parent since.
    original: Option<Rc<Frame<'a>>>,
    seen: Cell<bool>,
    place: OnceCell<usize>,
}

impl<'a> Frame<'a> {
    /// From this frame outwards.
    pub fn ancestry(&self) -> impl Iterator<Item = &Frame<'a>> {
        std::iter::successors(Some(self), |frame| frame.parent.as_deref())
    }

    /// Where its one reader keeps this occurrence: the first place that was offered.
    pub fn place(&self, offered: usize) -> usize {
        *self.occurrence().place.get_or_init(|| offered)
    }

    /// True once for each occurrence, for a reader that counts them.
    pub fn is_first_sight(&self) -> bool {
        !self.occurrence().seen.replace(true)
    }

    fn occurrence(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }

    #[inline]
    fn has_closed_by(&self, next: &Span) -> bool {
        self.end_ns <= next.start_ns && self.end_ns < next.end_ns()
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub item: &'a Item,
    pub start_ns: i64,
    pub duration_ns: u64,
    /// How many pieces of work it had launched before this one.
    pub position: u32,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(item: &'a Item, &Span { start_ns, duration_ns, .. }: &Span) -> Self {
        Self { item, start_ns, duration_ns, position: 0 }
    }

    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.start_ns + self.duration_ns as i64
    }
}

#[derive(Default)]
pub struct Host<'a> {
    /// By process and thread, the outermost first.
    open: IndexMap<(usize, u64), Vec<Rc<Frame<'a>>>, RandomState>,
    thread_of: PerItem<usize>,
    /// By correlation, with the innermost frame around each.
    calls: Recent<(Call<'a>, Option<Rc<Frame<'a>>>)>,
    stacks: Recent<(&'a Item, u64)>,
    /// By operator id.
    operators: Recent<Rc<Frame<'a>>>,
    serial: u64,
}

impl<'a> Host<'a> {
    /// Takes calls, operators, ranges and stacks, in time order.
    #[inline(always)]
    pub fn enter(&mut self, item: &'a Item, span: Span) {
        let kind = item.kind();
        if kind == Kind::Stack {
            return self.stacks.insert((item.member, span.correlation), (item, span.bytes));
        }
        let thread = || place_of(&mut self.open, (item.member, item.shape.thread));
        let thread = *self.thread_of.get_or(item, thread);
        let open = &mut self.open[thread];
        close_before(open, &span);
        let parent = open.last().cloned();
        if kind == Kind::Api {
            if span.correlation != 0 {
                self.calls
                    .insert((item.member, span.correlation), (Call::new(item, &span), parent));
            }
        } else if open.len() < MAX_DEPTH && (span.duration_ns > 0 || kind == Kind::Operator) {
            self.serial += 1;
            let frame = Rc::new(Frame {
                item,
                start_ns: span.start_ns,
                end_ns: span.end_ns(),
                serial: self.serial,
                parent,
                original: None,
                seen: Cell::new(false),
                place: OnceCell::new(),
            });
            if span.operator != 0 {
                self.operators.insert((item.member, span.operator), frame.clone());
            }
            open.push(frame);
        }
    }

    #[inline]
    pub fn join(&mut self, item: &'a Item, span: Span) -> Launched<'a> {
        let (call, frame) = match self.calls.get_mut((item.member, span.correlation)) {
            Some((call, frame)) => (
                Some(std::mem::replace(call, Call { position: call.position + 1, ..*call })),
                frame.clone(),
            ),
            None => (None, None),
        };
        let frame = frame.or_else(|| self.operators.get_mut((item.member, span.operator)).cloned());
        let stack = self.stacks.get_mut((item.member, span.correlation)).copied();
        Launched { item, span, call, frame, stack }
    }
}

/// Start/end ranges need not nest, so one may close under others, which then get new parents.
#[inline]
fn close_before(open: &mut Vec<Rc<Frame>>, next: &Span) {
    while open.pop_if(|frame| frame.has_closed_by(next)).is_some() {}
    let Some(first_closed) = open.iter().position(|it| it.has_closed_by(next)) else { return };
    for frame in open.split_off(first_closed).into_iter().filter(|it| !it.has_closed_by(next)) {
        let original = Some(frame.original.clone().unwrap_or_else(|| frame.clone()));
        let (parent, (seen, place)) = (open.last().cloned(), Default::default());
        open.push(Rc::new(Frame { parent, original, seen, place, ..*frame }));
    }
}
