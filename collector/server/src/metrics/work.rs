//! Shares out a batch's GPU work among devices and kernels, in one pass over its spans.

use std::collections::BTreeMap;
use std::time::Instant;

use gpuagent_proto::{Batch, Kind, Process};

use super::Sums;
use super::busy::Interval;
use super::devices::Devices;
use super::kernels::Kernels;

#[derive(Default)]
pub struct Work {
    pub devices: Devices,
    pub kernels: Kernels,
}

/// Each shape's sums, and each device's intervals.
fn add_up(batch: &Batch) -> (Vec<Sums>, Vec<(u32, Vec<Interval>)>) {
    let mut places = BTreeMap::new();
    let place_of_shape: Vec<_> = (batch.shapes.iter())
        .map(|shape| {
            let next = places.len();
            shape.kind().on_gpu().then(|| *places.entry(shape.device).or_insert(next))
        })
        .collect();
    let mut sums = vec![Sums::default(); batch.shapes.len()];
    let mut intervals = vec![Vec::new(); places.len()];
    for span in batch.spans() {
        if let Some(place) = place_of_shape[span.shape as usize] {
            sums[span.shape as usize] += Sums { count: 1, ns: span.duration_ns, bytes: span.bytes };
            intervals[place].push((span.start_ns, span.end_ns()));
        }
    }
    for rollup in &batch.rollups {
        sums[rollup.shape as usize] +=
            Sums { count: rollup.count, ns: rollup.total_ns, bytes: rollup.bytes };
    }
    let take = |(ordinal, place): (u32, usize)| (ordinal, std::mem::take(&mut intervals[place]));
    (sums, places.into_iter().map(take).collect())
}

impl Work {
    pub fn add(&mut self, batch: &Batch, process: &Process, now: Instant) {
        let (sums, intervals) = add_up(batch);
        let shapes = || batch.shapes.iter().zip(&sums).filter(|(_, sums)| sums.count > 0);

        let mut by_name = BTreeMap::<u32, Sums>::new();
        for (shape, &sums) in shapes().filter(|(shape, _)| shape.kind() == Kind::Kernel) {
            *by_name.entry(shape.name).or_default() += sums;
        }
        for (name, sums) in by_name {
            self.kernels.add(batch.name(name), process.simulated, sums, now);
        }

        for (ordinal, intervals) in intervals {
            let Some(device) = self.devices.touch(batch, process, ordinal, now) else { continue };
            device.add_work(intervals);
            for (shape, sums) in shapes().filter(|(shape, _)| shape.device == ordinal) {
                let add = |total: &mut u64, more| *total = total.saturating_add(more);
                match shape.kind() {
                    Kind::Kernel => {
                        add(&mut device.launches, sums.count);
                        add(&mut device.kernel_ns, sums.ns);
                    }
                    Kind::Graph => add(&mut device.launches, sums.count),
                    Kind::Copy => {
                        let direction = shape.transfer.unwrap_or_default().direction();
                        add(device.copied_bytes.entry(direction).or_default(), sums.bytes);
                    }
                    _ => {}
                }
            }
        }
        for same in batch.samples.chunk_by(|a, b| a.device == b.device) {
            if let Some(device) = self.devices.touch(batch, process, same[0].device, now) {
                same.iter().for_each(|samples| device.add_samples(batch, samples));
            }
        }
        for sampling in &batch.sampling {
            if let Some(device) = self.devices.touch(batch, process, sampling.device, now) {
                device.is_sampling_blocked = Some(!sampling.obstacle.is_empty());
            }
        }
    }
}
