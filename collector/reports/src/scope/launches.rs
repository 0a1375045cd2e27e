//! Joins GPU work to the call that launched it, and to the operators and ranges around that call.

use std::rc::Rc;

use gpuagent_proto::{Kind, Span};
use gpucollector_store::{Detail, Side, Window};
use itertools::Itertools;

use super::host::Host;
use super::sweep::Sweep;
use super::{Call, Frame, Item, Scope, Strand};
use crate::Result;

/// Work can be recorded as starting before its launch, as the two clocks differ a little.
const CLOCK_SLACK_NS: i64 = 100_000_000;
/// How long before a window its work may have been launched.
const LONGEST_QUEUE_NS: i64 = 600_000_000_000;
/// Ids that differ by more than this have wrapped around.
const HALF_OF_ALL_IDS: u64 = 1 << 31;

pub struct Launched<'a> {
    pub item: &'a Item,
    pub span: Span,
    pub call: Option<Call<'a>>,
    /// The innermost.
    pub frame: Option<Rc<Frame<'a>>>,
    /// If this launch was sampled: its call stack, and how many launches it stands for.
    pub stack: Option<(&'a Item, u64)>,
}

/// What a reader wants to know of each launch. The less, the fewer of the host's spans are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Launcher {
    Call,
    /// And the call.
    Frames,
    Stack,
    Everything,
}

impl Launcher {
    fn needs(self, item: &Item) -> bool {
        match item.kind() {
            Kind::Api => self != Self::Stack,
            Kind::Range | Kind::Operator => matches!(self, Self::Frames | Self::Everything),
            Kind::Stack => matches!(self, Self::Stack | Self::Everything),
            _ => false,
        }
    }
}

/// Reads the host's spans a little ahead of the GPU's.
struct Joiner<'a> {
    spans: Sweep<'a>,
    host: Host<'a>,
}

impl<'a> Joiner<'a> {
    fn new(strand: &Strand<'a>, wanted: Launcher) -> Result<Self> {
        let window =
            Window { from_ns: strand.first_launch_ns()?, ..strand.scope.launching_window() };
        let spans = strand.sweep(Side::Host, window, Detail::Everything);
        let spans = spans.only(move |item| wanted.needs(item));
        Ok(Self { spans, host: Host::default() })
    }

    #[inline]
    fn join(&mut self, item: &'a Item, span: Span) -> Result<Launched<'a>> {
        let until_ns = span.start_ns.saturating_add(CLOCK_SLACK_NS);
        self.spans.each_until(until_ns, |_, item, span| {
            self.host.enter(item, span);
            Ok(())
        })?;
        Ok(self.host.join(item, span))
    }
}

impl Scope {
    /// When the work that touches the window may have been launched.
    pub(crate) fn launching_window(&self) -> Window {
        Window {
            from_ns: self.window.from_ns.saturating_sub(LONGEST_QUEUE_NS),
            to_ns: self.window.to_ns.saturating_add(CLOCK_SLACK_NS),
        }
    }

    /// False if no work in the window can have a launcher of one of these kinds.
    pub fn has_launchers(&self, kinds: &[Kind]) -> Result<bool> {
        let has = |window| self.has(Side::Host, window, |item| kinds.contains(&item.kind()));
        Ok(has(self.window)? || has(self.launching_window())?)
    }

    /// As [`launches`](Self::launches), without the work that was running when the window opened.
    pub fn launches_that_start(
        &self,
        wanted: Launcher,
    ) -> Result<impl Iterator<Item = Result<Launched<'_>>>> {
        Ok(self.launches(wanted)?.filter_ok(|work| self.window.holds(work.span.start_ns)))
    }

    /// The wanted GPU work that touches the window, in time order.
    pub fn launches(&self, wanted: Launcher) -> Result<impl Iterator<Item = Result<Launched<'_>>>> {
        let mut joiner = Joiner::new(&self.whole(), wanted)?;
        let work = self.sweep(Side::Gpu, self.window, Detail::Everything);
        Ok(work.map(move |work| work.and_then(|(item, span)| joiner.join(item, span))))
    }
}

impl<'a> Strand<'a> {
    /// Visits what [`Scope::launches`] gives.
    #[inline]
    pub fn each_launch(
        &self,
        wanted: Launcher,
        mut visit: impl FnMut(&Launched<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut joiner = Joiner::new(self, wanted)?;
        let work = self.sweep(Side::Gpu, self.scope.window, Detail::Everything);
        work.try_each(|_, item, span| visit(&joiner.join(item, span)?))
    }

    /// A time before all the window's work was launched. A process numbers its calls in order, so
    /// this looks back until each has made a call that is no later than those of its work.
    fn first_launch_ns(&self) -> Result<i64> {
        let (window, around) = (self.scope.window, self.scope.launching_window());
        let earlier = Window { to_ns: window.from_ns.saturating_sub(2 * CLOCK_SLACK_NS), ..around };
        if !self.views.iter().any(|view| view.has_spans(Side::Host, earlier)) {
            return Ok(around.from_ns);
        }
        let mut sought = self.first_correlations()?;
        let mut left = sought.iter().flatten().count();
        let (mut stretch, mut reach_ns) = (around, CLOCK_SLACK_NS);
        loop {
            stretch.from_ns = window.from_ns.saturating_sub(reach_ns).max(around.from_ns);
            let calls = self.sweep(Side::Host, stretch, Detail::Everything);
            let mut calls = calls.only(|item| matches!(item.kind(), Kind::Api | Kind::Stack));
            while left > 0
                && let Some((item, call)) = calls.next().transpose()?
            {
                let is_early = |&mut first: &mut i64| {
                    (1..=first).contains(&call.correlation)
                        && first.abs_diff(call.correlation) < HALF_OF_ALL_IDS
                };
                if stretch.holds(call.start_ns) {
                    left -= usize::from(sought[item.member].take_if(is_early).is_some());
                }
            }
            if left == 0 || stretch.from_ns == around.from_ns {
                return Ok(stretch.from_ns.saturating_sub(CLOCK_SLACK_NS).max(around.from_ns));
            }
            (stretch.to_ns, reach_ns) = (stretch.from_ns, reach_ns * 4);
        }
    }

    /// By process, the least of its work in the window. 0 if that says nothing of its launches.
    fn first_correlations(&self) -> Result<Vec<Option<i64>>> {
        let mut ranges = vec![None; self.scope.cast.members.len()];
        self.sweep(Side::Gpu, self.scope.window, Detail::Everything).each(|item, span| {
            if span.correlation != 0 || span.operator != 0 {
                let id = span.correlation;
                let (least, most) = ranges[item.member].get_or_insert((id, id));
                (*least, *most) = (id.min(*least), id.max(*most));
            }
        })?;
        let first =
            |(least, most): (i64, i64)| least * i64::from(most.abs_diff(least) < HALF_OF_ALL_IDS);
        Ok(ranges.into_iter().map(|range| range.map(first)).collect())
    }
}
