//! Finds the rank that the others wait for.
//!
//! All ranks leave a collective together, so the one whose kernel is shortest came last, and the
//! others' extra time was spent waiting for it. Launches are matched by their order and only their
//! durations are compared, so it does not matter how far the hosts' clocks differ.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

/// A straggler costs the others at least this share of the span...
const LEAST_DELAY_PCT: u64 = 1;
/// ...and this many times what the next rank costs them.
const LEAD_FACTOR: f64 = 1.5;
/// Among many ranks, luck gives one of them such a lead. So it must also cause this share of all
/// the waiting...
const LARGE_SHARE: f64 = 0.25;
/// ...or come last so often that luck would bring any rank there in at most this share of runs.
const BY_LUCK: f64 = 0.01;

/// One seat's launches of one collective, or an even sample of them.
pub struct Launches<'a> {
    pub seat: usize,
    /// Seats with the same `first + index` are in the same collective.
    pub first: usize,
    pub durations: &'a [u64],
}

#[derive(Clone, Copy, Default)]
struct Delay {
    ns: u64,
    times_last: u64,
    /// How often it would have been, had all ranks been alike.
    fair_times: f64,
}

/// By seat: the median wait of the others, summed over the collectives to which it came last.
#[derive(Default)]
pub struct Delays(BTreeMap<usize, Delay>);

impl Delays {
    /// Each duration stands for `stride` launches. A launch that half of the seats lack is left out.
    pub fn add(&mut self, seats: &[Launches], stride: u64) {
        let ends = seats.iter().flat_map(|it| [it.first, it.first + it.durations.len()]);
        let Some((from, to)) = ends.minmax().into_option() else { return };
        let last_comers = (from..to).into_par_iter().map_init(Vec::new, |durations, launch| {
            let of =
                |it: &Launches| Some((*it.durations.get(launch.checked_sub(it.first)?)?, it.seat));
            durations.clear();
            durations.extend(seats.iter().filter_map(of));
            let present = Some(durations.len()).filter(|present| 2 * present > seats.len())?;
            let (shorter, &mut (median, _), _) = durations.select_nth_unstable(present / 2);
            let &(shortest, seat) = shorter.iter().min()?;
            Some((seat, median - shortest))
        });
        let last_comers: Vec<_> = last_comers.flatten().collect();
        for it in seats.iter().filter(|_| !last_comers.is_empty()) {
            self.0.entry(it.seat).or_default().fair_times +=
                last_comers.len() as f64 / seats.len() as f64;
        }
        for (seat, wait_ns) in last_comers {
            let delay = self.0.entry(seat).or_default();
            delay.ns += wait_ns * stride;
            delay.times_last += u64::from(wait_ns > 0);
        }
    }

    /// How many have a collective in common with another.
    pub fn seats(&self) -> usize {
        self.0.len()
    }

    pub fn caused_ns(&self, seat: usize) -> Option<u64> {
        self.0.get(&seat).map(|delay| delay.ns)
    }

    /// Whether it costs the others much, and more than luck explains.
    pub fn is_late(&self, seat: usize, span_ns: u64) -> bool {
        let Some(delay) = self.0.get(&seat).filter(|it| it.ns > span_ns / 100 * LEAST_DELAY_PCT)
        else {
            return false;
        };
        let all_ns: u64 = self.0.values().map(|delay| delay.ns).sum();
        // Chernoff's bound on the chance of that many.
        let (times, fair) = (delay.times_last as f64, delay.fair_times);
        let chance =
            if times > fair { (times - fair + times * (fair / times).ln()).exp() } else { 1.0 };
        delay.ns as f64 >= all_ns as f64 * LARGE_SHARE || chance * self.seats() as f64 <= BY_LUCK
    }

    /// With the delay that it caused.
    pub fn straggler(&self, span_ns: u64) -> Option<(usize, u64)> {
        let ((&seat, worst), (_, next)) =
            self.0.iter().k_largest_by_key(2, |(_, delay)| delay.ns).collect_tuple()?;
        (worst.ns as f64 >= next.ns as f64 * LEAD_FACTOR && self.is_late(seat, span_ns))
            .then_some((seat, worst.ns))
    }
}
