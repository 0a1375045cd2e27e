//! A device's recent work, from which its busy share and launch rate follow.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gpuagent_proto::Device;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::union::Union;
use super::{DeviceNow, MEMORY};
use crate::answer::{non_empty, percent};
use crate::report::metrics::kernel::interpret;
use crate::report::metrics::means::Means;

/// The agent flushes about this often, so silence that is no longer says nothing of idleness.
const USUAL_DELAY: Duration = Duration::from_millis(800);
/// Up to 64 MiB. A device that does more than this within `MEMORY` is judged on a shorter time.
const MAX_INTERVALS: usize = 2 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceKey {
    pub host: String,
    /// Its UUID, or the process and number if that is unknown.
    pub identity: Result<String, (u64, u32)>,
}

/// What one batch said of a device.
#[derive(Default)]
pub struct Update {
    pub rank: Option<String>,
    /// Starts and ends of all work.
    pub intervals: Vec<(i64, i64)>,
    /// Starts of kernels and graphs.
    pub launches: Vec<i64>,
    pub sampled_ns: u64,
    pub elapsed_ns: u64,
    /// Samples of the whole device's counters.
    pub counters: Means,
}

/// An update whose intervals have gone into the union.
struct Heard {
    at: Instant,
    update: Update,
    intervals: usize,
    first_start_ns: Option<i64>,
    last_start_ns: Option<i64>,
    last_end_ns: Option<i64>,
}

impl Heard {
    /// Few updates straddle a time, so it is not worth sorting them.
    fn launches_since(&self, time_ns: i64) -> usize {
        match self.first_start_ns.zip(self.last_start_ns) {
            Some((first_ns, _)) if time_ns <= first_ns => self.update.launches.len(),
            Some((_, last_ns)) if time_ns <= last_ns => {
                self.update.launches.iter().filter(|&&start_ns| time_ns <= start_ns).count()
            }
            _ => 0,
        }
    }
}

pub struct LiveDevice {
    description: Device,
    /// Nothing is known of the time before this.
    known_from_ns: i64,
    updates: VecDeque<Heard>,
    union: Union,
}

impl LiveDevice {
    pub fn new(description: Device) -> Self {
        Self {
            description,
            known_from_ns: i64::MAX,
            updates: VecDeque::new(),
            union: Union::default(),
        }
    }

    pub fn add(&mut self, at: Instant, mut update: Update) {
        let mut intervals = std::mem::take(&mut update.intervals);
        intervals.sort_unstable_by_key(|&(start_ns, _)| start_ns);
        if self.known_from_ns == i64::MAX {
            self.known_from_ns = intervals.first().map_or(i64::MAX, |first| first.0);
        }
        let last_end_ns = intervals.iter().map(|interval| interval.1).max();
        if let Some(end_ns) = last_end_ns {
            self.forget_before(end_ns - MEMORY.as_nanos() as i64);
        }
        // The union is rebuilt from the first of them on, so what is long past must stay out.
        let past = intervals.iter().take_while(|&&(_, end_ns)| end_ns < self.known_from_ns).count();
        self.union.add(&intervals[past..]);
        self.updates.push_back(Heard {
            at,
            update,
            intervals: intervals.len(),
            first_start_ns: intervals.first().map(|first| first.0),
            last_start_ns: intervals.last().map(|last| last.0),
            last_end_ns,
        });
        while self.updates.iter().map(|heard| heard.intervals).sum::<usize>() > MAX_INTERVALS {
            self.forget_one();
        }
    }

    fn forget_one(&mut self) {
        if let Some(last_ns) = self.updates.pop_front().and_then(|heard| heard.last_start_ns) {
            self.forget_before(last_ns + 1);
        }
    }

    fn forget_before(&mut self, time_ns: i64) {
        self.known_from_ns = self.known_from_ns.max(time_ns);
        self.union.forget_before(self.known_from_ns);
    }

    /// False once nothing is left.
    pub fn forget_the_old(&mut self, now: Instant) -> bool {
        while self
            .updates
            .front()
            .is_some_and(|heard| now.duration_since(heard.at) >= MEMORY + USUAL_DELAY)
        {
            self.forget_one();
        }
        !self.updates.is_empty()
    }

    pub fn now(&self, host: &str, now: Instant) -> DeviceNow {
        let updates = || self.updates.iter().map(|heard| &heard.update);
        let window = self.window(now);
        let busy_ns = |from, to| self.union.busy_since_ns(from) - self.union.busy_since_ns(to);
        let busy_pct = window.and_then(|(from, to)| percent(busy_ns(from, to), to.abs_diff(from)));
        let launches_per_s = window.map(|(from, to)| {
            let launches = self.updates.iter().map(|heard| heard.launches_since(from));
            launches.sum::<usize>() as f64 * 1e9 / to.abs_diff(from) as f64
        });
        let coverage_pct = percent(
            updates().map(|update| update.sampled_ns).sum(),
            updates().map(|update| update.elapsed_ns).sum(),
        );
        let mut means = Means::default();
        updates().for_each(|update| means.merge(&update.counters));
        DeviceNow {
            host: host.into(),
            device: self.description.ordinal,
            gpu: non_empty(&self.description.name),
            uuid: non_empty(&self.description.uuid),
            ranks: updates()
                .filter_map(|update| update.rank.as_ref())
                .unique()
                .sorted()
                .cloned()
                .collect(),
            busy_pct,
            launches_per_s,
            coverage_pct,
            whole_device: (!means.is_empty()).then(|| interpret(&means, &self.description).0),
        }
    }

    /// On the device's own clock.
    pub fn last_start_ns(&self) -> Option<i64> {
        self.updates.iter().filter_map(|heard| heard.last_start_ns).max()
    }

    /// On the device's own clock. Absent if no work has finished lately: a long kernel and an idle
    /// device look the same.
    fn window(&self, now: Instant) -> Option<(i64, i64)> {
        let ends = self.updates.iter().filter_map(|heard| Some((heard.last_end_ns?, heard.at)));
        let (last_end, heard) = ends.max()?;
        let to = last_end + now.duration_since(heard).saturating_sub(USUAL_DELAY).as_nanos() as i64;
        let from = self.known_from_ns.max(to - MEMORY.as_nanos() as i64);
        (from < to).then_some((from, to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_overlaps_across_batches_is_busy_once() {
        let (mut device, now) = (LiveDevice::new(Device::default()), Instant::now());
        for intervals in [vec![(500, 600), (0, 400)], vec![(300, 450), (900, 1000)]] {
            let launches = intervals.iter().map(|interval| interval.0).collect();
            device.add(now, Update { intervals, launches, ..Update::default() });
        }
        let shown = device.now("", now);
        assert_eq!((shown.busy_pct, shown.launches_per_s), (Some(65.0), Some(4e6)));
        assert!(!device.forget_the_old(now + MEMORY + USUAL_DELAY));
    }
}
