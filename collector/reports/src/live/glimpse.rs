//! What one collector has seen in the last few seconds, in a form that adds up with another's.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use gpuagent_proto::Cause;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::device::DeviceKey;
use super::digest::KernelSums;
use super::{DeviceNow, Live};

#[derive(Default, Serialize, Deserialize)]
pub struct Glimpse {
    pub(super) simulated: bool,
    /// Sorted.
    pub(super) runs: Vec<String>,
    pub(super) devices: Vec<Sighting>,
    /// All of them, by recorded name: one that is hot across a job need not be hot anywhere.
    pub(super) kernels: Vec<(Arc<str>, KernelSums)>,
    /// Since the viewer began.
    pub total_samples: u64,
    /// Sorted.
    pub(super) stuck: Vec<String>,
    pub(super) remarks: Vec<String>,
    pub(super) losses: Vec<(Cause, u64)>,
    pub(super) fell_behind: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sighting {
    pub key: DeviceKey,
    pub last_start_ns: Option<i64>,
    pub now: DeviceNow,
}

impl Live {
    pub fn glimpse(&mut self, now: Instant) -> Glimpse {
        self.forget_the_old(now);
        let digests = || self.digests.iter();
        let mut kernels = HashMap::<_, KernelSums>::default();
        for (name, sums) in digests().flat_map(|digest| &digest.kernels) {
            kernels.entry(name.raw.clone()).or_default().merge(sums);
        }
        let devices = self.devices.iter().filter(|_| !self.digests.is_empty());
        let devices = devices.map(|(key, device)| Sighting {
            key: key.clone(),
            last_start_ns: device.last_start_ns(),
            now: device.now(&key.host, now),
        });
        let latest_of_each_process = || digests().rev().unique_by(|digest| digest.process);
        let obstacles = latest_of_each_process().flat_map(|digest| &digest.obstacles).sorted();
        let notices = digests().flat_map(|digest| &digest.notices);
        Glimpse {
            simulated: digests().any(|digest| digest.simulated),
            runs: digests().map(|digest| &digest.run_name).sorted().dedup().cloned().collect(),
            devices: devices.collect(),
            kernels: kernels.into_iter().collect(),
            total_samples: self.total_samples,
            stuck: latest_of_each_process().filter_map(|it| it.stuck.clone()).sorted().collect(),
            remarks: obstacles.chain(notices).unique().cloned().collect(),
            losses: digests().flat_map(|digest| &digest.losses).copied().collect(),
            fell_behind: self.missed_at.is_some(),
        }
    }
}
