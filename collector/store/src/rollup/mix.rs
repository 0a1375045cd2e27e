//! How a device's time divides among the combinations of work that were running.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use serde::{Deserialize, Serialize};

use super::Class;

const CLASSES: usize = Class::Memset as usize + 1;
/// Above this many kernels at once, the number is not told apart.
const MAX_KERNELS: usize = 16;

/// What is running at some moment: a bit for each [`Class`], and above them a count of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct State(u16);

impl State {
    pub fn has(self, class: Class) -> bool {
        self.0 & (1 << class as u16) != 0
    }

    pub fn has_any(self, classes: &[Class]) -> bool {
        classes.iter().any(|&class| self.has(class))
    }

    /// A whole graph counts as one.
    pub fn kernels(self) -> usize {
        usize::from(self.0 >> CLASSES)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mix {
    /// From the first start to the last end.
    pub extent: Option<(i64, i64)>,
    /// Within the extent, when it is not known what ran: capture was paused, or spans were not kept.
    #[serde(default)]
    pub unobserved_ns: u64,
    /// Idle time is left out.
    ns_by_state: BTreeMap<State, u64>,
}

impl Mix {
    pub fn unobserved(first_ns: i64, last_ns: i64) -> Self {
        let unobserved_ns = last_ns.abs_diff(first_ns);
        Self { extent: Some((first_ns, last_ns)), unobserved_ns, ..Self::default() }
    }

    /// Busy and idle time together.
    pub fn span_ns(&self) -> u64 {
        self.extent.map_or(0, |(first, last)| last.abs_diff(first)) - self.unobserved_ns
    }

    pub fn busy_ns(&self) -> u64 {
        self.ns_when(|_| true)
    }

    pub fn ns_when(&self, holds: impl Fn(State) -> bool) -> u64 {
        self.states().filter(|&(state, _)| holds(state)).map(|(_, ns)| ns).sum()
    }

    pub fn states(&self) -> impl Iterator<Item = (State, u64)> {
        self.ns_by_state.iter().map(|(&state, &ns)| (state, ns)).filter(|&(_, ns)| ns > 0)
    }

    /// Right only for mixes of different times.
    pub fn add(&mut self, other: &Self) {
        self.extent =
            self.extent.into_iter().chain(other.extent).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.unobserved_ns += other.unobserved_ns;
        other.states().for_each(|(state, ns)| *self.ns_by_state.entry(state).or_default() += ns);
    }

    /// Takes out a share of what was added before. The extent stays.
    pub fn subtract(&mut self, share: &Self) {
        share.states().for_each(|(state, ns)| *self.ns_by_state.entry(state).or_default() -= ns);
    }
}

/// Makes a [`Mix`] from intervals that come in order of their starts.
pub struct MixSweep {
    first: Option<i64>,
    now: i64,
    /// Started at `now`, and counted in nothing below. Most work ends before anything else starts
    /// or ends, and so never needs the heap.
    newest: Option<(i64, Class)>,
    ends: BinaryHeap<Reverse<(i64, u8)>>,
    running: [usize; CLASSES],
    classes: u16,
    ns_by_state: Vec<u64>,
}

impl Default for MixSweep {
    fn default() -> Self {
        Self {
            first: None,
            now: 0,
            newest: None,
            ends: BinaryHeap::new(),
            running: [0; CLASSES],
            classes: 0,
            ns_by_state: vec![0; (MAX_KERNELS + 1) << CLASSES],
        }
    }
}

impl MixSweep {
    #[inline(always)]
    pub fn add(&mut self, class: Class, start_ns: i64, end_ns: i64) {
        if self.first.is_none() {
            (self.first, self.now) = (Some(start_ns), start_ns);
        }
        self.end_what_ends_by(start_ns);
        self.advance_to(start_ns, None);
        self.newest = Some((end_ns, class));
    }

    pub fn finish(mut self) -> Mix {
        self.end_what_ends_by(i64::MAX);
        let busy = (0..).map(State).zip(self.ns_by_state).skip(1).filter(|&(_, ns)| ns > 0);
        Mix {
            extent: self.first.map(|first| (first, self.now)),
            unobserved_ns: 0,
            ns_by_state: busy.collect(),
        }
    }

    #[inline(always)]
    fn end_what_ends_by(&mut self, time_ns: i64) {
        if let Some((end_ns, class)) = self.newest.take() {
            if end_ns <= time_ns && self.ends.peek().is_none_or(|next| end_ns <= next.0.0) {
                self.advance_to(end_ns, Some(class));
            } else {
                self.ends.push(Reverse((end_ns, class as u8)));
                self.running[class as usize] += 1;
                self.classes |= 1 << class as u16;
            }
        }
        while let Some(&Reverse((end_ns, class))) =
            self.ends.peek().filter(|next| next.0.0 <= time_ns)
        {
            self.ends.pop();
            self.advance_to(end_ns, None);
            self.running[usize::from(class)] -= 1;
            self.classes &= !(u16::from(self.running[usize::from(class)] == 0) << class);
        }
    }

    #[inline]
    fn advance_to(&mut self, time_ns: i64, also_running: Option<Class>) {
        let kernels = self.running[Class::Compute as usize]
            + self.running[Class::Communication as usize]
            + usize::from(matches!(also_running, Some(Class::Compute | Class::Communication)));
        let classes = self.classes | also_running.map_or(0, |class| 1 << class as u16);
        self.ns_by_state[kernels.min(MAX_KERNELS) << CLASSES | usize::from(classes)] +=
            time_ns.abs_diff(self.now);
        self.now = time_ns;
    }
}
