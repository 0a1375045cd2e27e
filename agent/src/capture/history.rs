//! What was being captured when. Records come late, so each is judged by its own time.

use gpuagent_proto::{Interval, Parts};

/// Older changes no longer matter to any record that is still to come.
const CHANGES_KEPT: usize = 256;

/// `None` while paused.
pub type State = Option<Parts>;

/// Each state with the time at which it began, in order. Never empty.
#[derive(Clone)]
pub struct History(Vec<(i64, State)>);

#[inline]
fn has(state: State, parts: Parts) -> bool {
    state.is_some_and(|on| on.contains(parts))
}

impl History {
    pub fn new(now_ns: i64, state: State) -> Self {
        Self(vec![(now_ns, state)])
    }

    pub fn change(&mut self, now_ns: i64, state: State) {
        let &(since_ns, current) = self.0.last().expect("never empty");
        if state != current {
            self.0.drain(..self.0.len().saturating_sub(CHANGES_KEPT));
            self.0.push((now_ns.max(since_ns), state));
        }
    }

    pub fn is_paused(&self) -> bool {
        self.0.last().is_some_and(|change| change.1.is_none())
    }

    /// Whether these parts were on at any moment from `from_ns` to `to_ns`.
    #[inline]
    pub fn was_on(&self, parts: Parts, from_ns: i64, to_ns: i64) -> bool {
        match self.0.last() {
            // Nearly every record is later than the last change.
            Some(&(since_ns, state)) if since_ns <= from_ns => has(state, parts),
            _ => self.was_on_earlier(parts, from_ns, to_ns),
        }
    }

    fn was_on_earlier(&self, parts: Parts, from_ns: i64, to_ns: i64) -> bool {
        let index_at = |time_ns| self.0[1..].partition_point(|change| change.0 <= time_ns);
        self.0[index_at(from_ns)..=index_at(to_ns.max(from_ns))]
            .iter()
            .any(|change| has(change.1, parts))
    }

    /// Those that lasted beyond `after_ns`, with one that is still on reaching up to `now_ns`.
    pub fn pauses(&self, after_ns: i64, now_ns: i64) -> Vec<Interval> {
        let ends = self.0[1..].iter().map(|change| change.0).chain([now_ns]);
        let pauses =
            self.0.iter().zip(ends).filter(|&(&(from_ns, state), to_ns)| {
                state.is_none() && to_ns > after_ns.max(from_ns)
            });
        pauses.map(|(&(from_ns, _), to_ns)| Interval { from_ns, to_ns }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_judged_by_the_state_at_its_own_time() {
        let mut history = History::new(10, Some(Parts::empty()));
        for (time, state) in
            [(20, Some(Parts::API)), (30, None), (40, Some(Parts::empty())), (50, None)]
        {
            history.change(time, state);
        }
        let at = |parts, time| history.was_on(parts, time, time);
        assert_eq!(
            [5, 29, 30, 40, 55].map(|time| at(Parts::empty(), time)),
            [true, true, false, true, false]
        );
        assert_eq!([19, 20, 40].map(|time| at(Parts::API, time)), [false, true, false]);
        assert!(history.was_on(Parts::API, 0, 99));
        let pauses = |after| {
            history
                .pauses(after, 60)
                .iter()
                .map(|pause| (pause.from_ns, pause.to_ns))
                .collect::<Vec<_>>()
        };
        assert_eq!((pauses(0), pauses(40)), (vec![(30, 40), (50, 60)], vec![(50, 60)]));
    }
}
