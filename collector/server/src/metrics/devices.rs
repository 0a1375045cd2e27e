//! What each GPU has done, for all the processes that share it.

use std::collections::BTreeMap;
use std::time::Instant;

use gpuagent_proto::{Batch, Direction, Process, Samples};

use super::LIFETIME;
use super::busy::{Busy, Interval};
use super::page::{Labels, Page, label, seconds};
use super::recent::Recent;

const MAX_DEVICES: usize = 1024;
/// Bounds the work that one batch can cause.
const MAX_DEVICES_OF_A_PROCESS: usize = 256;
/// GPUs have about twenty.
const MAX_REASONS: usize = 32;
/// 4 MiB: seconds of the fastest launching, while overlapping work comes within a second.
const INTERVALS_OF_ONE: usize = 256 << 10;
const INTERVALS_OF_ALL: usize = 4 << 20;

#[derive(Default)]
pub struct Device {
    busy: Busy,
    pub launches: u64,
    pub kernel_ns: u64,
    pub copied_bytes: BTreeMap<Direction, u64>,
    /// By reason: samples, and the cycles that they stand for.
    stalls: BTreeMap<String, (f64, f64)>,
    /// Absent until an agent says how sampling fares.
    pub is_sampling_blocked: Option<bool>,
    intervals_to_keep: usize,
}

impl Device {
    pub fn add_work(&mut self, work: Vec<Interval>) {
        self.busy.add(work, self.intervals_to_keep);
    }

    pub fn add_samples(&mut self, batch: &Batch, samples: &Samples) {
        let mut by_reason = BTreeMap::<u32, f64>::new();
        for (&reason, &count) in samples.reason.iter().zip(&samples.count) {
            *by_reason.entry(reason).or_default() += count as f64;
        }
        for (reason, count) in by_reason {
            let (_, mut reason) = label("reason", batch.name(reason));
            if self.stalls.len() >= MAX_REASONS && !self.stalls.contains_key(&reason) {
                reason = "other".into();
            }
            let (count_so_far, cycles) = self.stalls.entry(reason).or_default();
            *count_so_far += count;
            *cycles += count * f64::from(1u32 << samples.period);
        }
    }
}

pub struct Devices(Recent<Labels, Device>);

impl Default for Devices {
    fn default() -> Self {
        Self(Recent::new(MAX_DEVICES, LIFETIME))
    }
}

/// By its UUID where that is known, as each process numbers its devices in its own way.
fn labels(batch: &Batch, process: &Process, ordinal: u32) -> Labels {
    let device = batch
        .devices
        .iter()
        .take(MAX_DEVICES_OF_A_PROCESS)
        .find(|device| device.ordinal == ordinal);
    let uuid = device.map(|device| device.uuid.clone()).filter(|uuid| !uuid.is_empty());
    vec![
        label("host", &process.host),
        label("gpu", uuid.unwrap_or_else(|| ordinal.to_string())),
        label("model", device.map_or("", |device| &device.name)),
        label("simulated", process.simulated),
    ]
}

impl Devices {
    /// `None` for one device too many.
    pub fn touch(
        &mut self,
        batch: &Batch,
        process: &Process,
        ordinal: u32,
        now: Instant,
    ) -> Option<&mut Device> {
        if ordinal as usize >= MAX_DEVICES_OF_A_PROCESS {
            return None;
        }
        if self.0.is_full() {
            self.0.forget_the_stale(now);
        }
        let share = INTERVALS_OF_ALL / (self.0.iter().len() + 1);
        let device = self.0.touch(labels(batch, process, ordinal), now, Device::default)?;
        device.intervals_to_keep = share.min(INTERVALS_OF_ONE);
        Some(device)
    }

    pub fn forget_the_stale(&mut self, now: Instant) {
        self.0.forget_the_stale(now);
    }

    pub fn write(&self, page: &mut Page) {
        let each = |value: fn(&Device) -> Option<f64>| {
            self.0.iter().filter_map(move |(labels, device)| Some((labels.clone(), value(device)?)))
        };
        let and = |labels: &Labels, name, value: &str| [labels, &[label(name, value)][..]].concat();
        let stalls = |value: fn((f64, f64)) -> f64| {
            self.0.iter().flat_map(move |(labels, device)| {
                let reasons = device.stalls.iter();
                reasons.map(move |(reason, &sums)| (and(labels, "reason", reason), value(sums)))
            })
        };
        page.add(
            "gpuagent_busy_seconds_total",
            "Time in which the GPU ran any work. Work that overlaps counts once.",
            each(|device| Some(seconds(device.busy.total_ns))),
        );
        page.add(
            "gpuagent_kernel_seconds_total",
            "The sum of all kernels' durations.",
            each(|device| Some(seconds(device.kernel_ns))),
        );
        page.add(
            "gpuagent_launches_total",
            "Kernels and whole graphs that have run.",
            each(|device| Some(device.launches as f64)),
        );
        page.add(
            "gpuagent_copied_bytes_total",
            "Bytes copied, by direction.",
            self.0.iter().flat_map(|(labels, device)| {
                let copies = device.copied_bytes.iter();
                copies.map(|(way, &bytes)| (and(labels, "direction", way.label()), bytes as f64))
            }),
        );
        page.add(
            "gpuagent_stall_samples_total",
            "PC samples, by stall reason. The reason selected is not a stall.",
            stalls(|(samples, _)| samples),
        );
        page.add(
            "gpuagent_stall_cycles_total",
            "PC samples times their period, which can be compared across sampling settings.",
            stalls(|(_, cycles)| cycles),
        );
        page.add(
            "gpuagent_sampling_blocked",
            "1 if PC sampling cannot run. The stalls report says why.",
            each(|device| device.is_sampling_blocked.map(f64::from)),
        );
        page.add_one(
            "gpucollector_device_limit_reached",
            "1 if any further GPU would be left out of these metrics.",
            self.0.is_full().into(),
        );
    }
}
