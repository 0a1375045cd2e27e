//! One picture of the last few seconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::digest::KernelSums;
use super::{Counters, Glimpse, Live, MEMORY, ReasonRow};
use crate::answer::{percent, weighted_percent};
use crate::reasons;
use crate::report::reason_rows;
use crate::{Name, notes};

const DEFAULT_KERNELS: usize = 10;
const FELL_BEHIND: &str =
    "This view fell behind and skipped some batches. That does not keep them from being stored.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// How far back the rest looks. Consecutive frames overlap.
    pub window_ns: u64,
    pub simulated: bool,
    pub runs: Vec<String>,
    pub devices: Vec<DeviceNow>,
    pub stalls: Vec<ReasonRow>,
    /// The hottest first.
    pub kernels: Vec<KernelNow>,
    /// In all frames so far, each counted once.
    pub total_samples: u64,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceNow {
    pub host: String,
    pub device: u32,
    pub gpu: Option<String>,
    pub uuid: Option<String>,
    /// Of the processes that use it.
    pub ranks: Vec<String>,
    pub busy_pct: Option<f64>,
    pub launches_per_s: Option<f64>,
    pub coverage_pct: Option<f64>,
    /// Hardware counters, which other programs on the device move too.
    pub whole_device: Option<Counters>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelNow {
    pub name: String,
    pub short_name: String,
    /// Of the samples, or of the kernel time where there are none.
    pub share_pct: Option<f64>,
    pub launches: u64,
    pub total_ns: u64,
    pub samples: u64,
    pub top_reason: Option<String>,
    /// As shares of this kernel's samples.
    pub stalls: Vec<ReasonRow>,
}

impl Live {
    /// Of this collector's batches and the glimpses of others, each of which must come once.
    pub fn frame<'a>(&mut self, now: Instant, others: impl Iterator<Item = &'a Glimpse>) -> Frame {
        let own = self.glimpse(now);
        let mut seen = vec![&own];
        others.for_each(|other| seen.push(other));
        let (mut all, mut kernels) = (KernelSums::default(), HashMap::<_, KernelSums>::default());
        for (name, sums) in seen.iter().flat_map(|glimpse| &glimpse.kernels) {
            all.merge(sums);
            kernels.entry(name).or_default().merge(sums);
        }
        let hottest = kernels.into_iter().k_smallest_by_key(
            self.options.selector.limit.unwrap_or(DEFAULT_KERNELS).min(super::MAX_NAMES),
            |(name, sums)| (Reverse((sums.stalls.all.weight, sums.total_ns)), *name),
        );
        let hottest = hottest.filter_map(|(name, sums)| {
            self.name(name).map(|name| KernelNow::new(&name, &sums, &all))
        });
        Frame {
            window_ns: MEMORY.as_nanos() as u64,
            simulated: seen.iter().any(|it| it.simulated),
            runs: seen.iter().map(|it| &it.runs).kmerge().dedup().cloned().collect(),
            devices: devices(&seen),
            stalls: reason_rows(&all.stalls, all.weight),
            kernels: hottest.collect(),
            total_samples: seen.iter().map(|it| it.total_samples).sum(),
            notes: self.notes(&seen, &all),
        }
    }

    fn notes(&self, seen: &[&Glimpse], all: &KernelSums) -> Vec<String> {
        let mut notes = Vec::new();
        if seen.iter().all(|it| it.runs.is_empty()) {
            notes.push("Waiting for GPU work.".into());
        }
        if seen.iter().any(|it| it.simulated) {
            notes.push(notes::SIMULATED.into());
        }
        notes.extend(notes::a_few(seen.iter().map(|it| &it.stuck).kmerge().cloned()));
        notes.extend(notes::a_few(seen.iter().flat_map(|it| &it.remarks).unique().cloned()));
        let mut losses = BTreeMap::<_, u64>::new();
        for &(cause, count) in seen.iter().flat_map(|it| &it.losses) {
            *losses.entry(cause).or_default() += count;
        }
        notes.extend(losses.into_iter().map(|(cause, count)| notes::loss(cause, count)));
        if seen.iter().any(|it| it.fell_behind) {
            notes.push(FELL_BEHIND.into());
        }
        let unseen = self.options.reason.as_deref().filter(|_| all.stalls.all.samples == 0);
        notes.extend(unseen.and_then(reasons::unknown_note));
        notes
    }
}

/// When an agent has moved to another collector, both know its device for a while.
fn devices(seen: &[&Glimpse]) -> Vec<DeviceNow> {
    let all = seen.iter().flat_map(|glimpse| &glimpse.devices);
    let latest_first = all.sorted_by_key(|it| (&it.key, Reverse(it.last_start_ns)));
    let once = latest_first.dedup_by(|one, other| one.key == other.key).map(|it| &it.now);
    once.sorted_by_key(|device| (&device.host, device.device)).cloned().collect()
}

impl KernelNow {
    fn new(name: &Name, sums: &KernelSums, all: &KernelSums) -> Self {
        Self {
            name: name.full().into(),
            short_name: name.short(),
            share_pct: weighted_percent(sums.stalls.all.weight, all.weight)
                .or(percent(sums.total_ns, all.total_ns)),
            launches: sums.launches,
            total_ns: sums.total_ns,
            samples: sums.stalls.all.samples,
            top_reason: sums.stalls.top_reason(),
            stalls: reason_rows(&sums.stalls, sums.weight),
        }
    }
}
