//! One picture of the last few seconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::digest::KernelSums;
use super::{Counters, Live, MEMORY, ReasonRow};
use crate::answer::{percent, weighted_percent};
use crate::reasons::{self, Stalls};
use crate::report::reason_rows;
use crate::{Name, notes};

const DEFAULT_KERNELS: usize = 10;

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

impl KernelSums {
    fn merge(&mut self, other: &Self) {
        self.launches += other.launches;
        self.total_ns += other.total_ns;
        self.stalls.merge(&other.stalls);
        self.weight += other.weight;
    }
}

impl Live {
    pub fn frame(&mut self, now: Instant) -> Frame {
        self.forget_the_old(now);
        let (mut all, mut kernels) =
            (KernelSums::default(), HashMap::<&str, (&Name, KernelSums)>::default());
        for (name, sums) in self.digests.iter().flat_map(|digest| &digest.kernels) {
            all.merge(sums);
            kernels.entry(&name.raw).or_insert_with(|| (name, KernelSums::default())).1.merge(sums);
        }
        let hottest = kernels.into_values().k_smallest_by_key(
            self.options.selector.limit.unwrap_or(DEFAULT_KERNELS).min(super::MAX_NAMES),
            |(name, sums)| (Reverse((sums.stalls.all.weight, sums.total_ns)), name.raw.clone()),
        );
        let kernel_now = |(name, sums): (&Name, KernelSums)| KernelNow {
            name: name.full().into(),
            short_name: name.short(),
            share_pct: weighted_percent(sums.stalls.all.weight, all.weight)
                .or(percent(sums.total_ns, all.total_ns)),
            launches: sums.launches,
            total_ns: sums.total_ns,
            samples: sums.stalls.all.samples,
            top_reason: sums.stalls.top_stall().map(|(reason, _)| reason.into()),
            stalls: reason_rows(&sums.stalls, sums.weight),
        };
        let devices = self.devices.iter().map(|(key, device)| device.now(&key.host, now));
        Frame {
            window_ns: MEMORY.as_nanos() as u64,
            simulated: self.digests.iter().any(|digest| digest.simulated),
            runs: self
                .digests
                .iter()
                .map(|digest| &digest.run_name)
                .sorted()
                .dedup()
                .cloned()
                .collect(),
            devices: devices
                .filter(|_| !self.digests.is_empty())
                .sorted_by_key(|device| (device.host.clone(), device.device))
                .collect(),
            stalls: reason_rows(&all.stalls, all.weight),
            kernels: hottest.map(kernel_now).collect(),
            total_samples: self.total_samples,
            notes: self.notes(&all.stalls),
        }
    }

    fn notes(&self, stalls: &Stalls) -> Vec<String> {
        let mut notes = Vec::new();
        if self.digests.is_empty() {
            notes.push("Waiting for GPU work.".into());
        }
        if self.digests.iter().any(|digest| digest.simulated) {
            notes.push(notes::SIMULATED.into());
        }
        let latest_of_each_process = self.digests.iter().rev().unique_by(|digest| digest.process);
        notes.extend(
            latest_of_each_process.clone().filter_map(|digest| digest.stuck.clone()).sorted(),
        );
        notes.extend(
            latest_of_each_process.flat_map(|digest| &digest.obstacles).sorted().dedup().cloned(),
        );
        notes.extend(self.digests.iter().flat_map(|digest| &digest.notices).unique().cloned());
        let mut losses = BTreeMap::<_, u64>::new();
        self.digests
            .iter()
            .flat_map(|digest| &digest.losses)
            .for_each(|&(cause, count)| *losses.entry(cause).or_default() += count);
        notes.extend(losses.into_iter().map(|(cause, count)| notes::loss(cause, count)));
        notes.extend(self.missed_at.map(|_| {
            "This view fell behind and skipped some batches. They are stored all the same.".into()
        }));
        notes.extend(
            self.options
                .reason
                .as_deref()
                .filter(|_| stalls.all.samples == 0)
                .and_then(reasons::unknown_note),
        );
        notes
    }
}
