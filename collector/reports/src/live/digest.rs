//! Boils a batch down to what `tail` shows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use gpuagent_proto::{Cause, Device, Kind, Process};
use serde::{Deserialize, Serialize};

use super::device::{DeviceKey, LiveDevice, Update};
use super::{Arrival, Live};
use crate::Name;
use crate::reasons::{Count, Stalls};

/// Few kernels run for longer.
const STUCK_SECONDS: u64 = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KernelSums {
    pub launches: u64,
    pub total_ns: u64,
    pub stalls: Stalls,
    /// Of all reasons, whatever `--reason` says.
    pub weight: u128,
}

impl KernelSums {
    pub fn merge(&mut self, other: &Self) {
        self.launches += other.launches;
        self.total_ns += other.total_ns;
        self.stalls.merge(&other.stalls);
        self.weight += other.weight;
    }
}

pub struct Digest {
    pub at: Instant,
    pub process: u64,
    pub run_name: String,
    pub simulated: bool,
    pub kernels: Vec<(Arc<Name>, KernelSums)>,
    pub obstacles: Vec<String>,
    pub notices: Vec<String>,
    /// Set if its work has stopped finishing.
    pub stuck: Option<String>,
    pub losses: Vec<(Cause, u64)>,
}

impl Live {
    pub(super) fn digest(&mut self, arrival: &Arrival, process: &Process) -> Digest {
        let batch = &arrival.batch;
        let describe = |ordinal| {
            batch
                .devices
                .iter()
                .find(|device| device.ordinal == ordinal)
                .cloned()
                .unwrap_or(Device { ordinal, ..Device::default() })
        };
        let names: Vec<_> = batch.names.iter().map(|name| self.name(name)).collect();
        let mut kernels = vec![KernelSums::default(); names.len()];

        let ordinals =
            batch.shapes.iter().filter(|shape| shape.kind().on_gpu()).map(|shape| shape.device);
        let ordinals = ordinals
            .chain(batch.sampling.iter().map(|sampling| sampling.device))
            .chain(batch.samples.iter().map(|samples| samples.device))
            .chain(batch.readings.iter().map(|reading| reading.device));
        let mut updates: BTreeMap<_, _> =
            ordinals.map(|ordinal| (ordinal, Update::default())).collect();
        updates.retain(|&ordinal, _| self.options.selector.has_device(&describe(ordinal)));

        for span in batch.spans() {
            let shape = &batch.shapes[span.shape as usize];
            let Some(update) = updates.get_mut(&shape.device).filter(|_| shape.kind().on_gpu())
            else {
                continue;
            };
            update.intervals.push((span.start_ns, span.end_ns()));
            if matches!(shape.kind(), Kind::Kernel | Kind::Graph) {
                update.launches.push(span.start_ns);
            }
            if shape.kind() == Kind::Kernel {
                let sums = &mut kernels[shape.name as usize];
                sums.launches += 1;
                sums.total_ns += span.duration_ns;
            }
        }
        for samples in batch.samples.iter().filter(|samples| updates.contains_key(&samples.device))
        {
            let sums = &mut kernels[samples.function as usize];
            for (&reason, &count, &not_issued) in
                itertools::izip!(&samples.reason, &samples.count, &samples.not_issued)
            {
                let (reason, count) =
                    (batch.name(reason), Count::new(count, not_issued, samples.period));
                sums.weight += count.weight;
                if self.options.reason.as_deref().is_none_or(|wanted| wanted == reason) {
                    sums.stalls.add(reason, count);
                }
            }
        }
        for reading in batch.readings.iter().filter(|reading| reading.kernel.is_none()) {
            if let Some(update) = updates.get_mut(&reading.device) {
                let metrics = itertools::izip!(&reading.metric, &reading.unit, &reading.value);
                let named = metrics.map(|(&name, &unit, &value)| {
                    (batch.name(name).into(), batch.name(unit).into(), value)
                });
                update.counters.add(reading.duration_ns, named);
            }
        }
        let mut obstacles = Vec::new();
        for sampling in &batch.sampling {
            if let Some(update) = updates.get_mut(&sampling.device) {
                (update.sampled_ns, update.elapsed_ns) = (sampling.sampled_ns, sampling.elapsed_ns);
                obstacles.extend(crate::answer::non_empty(&sampling.obstacle));
            }
        }
        for (ordinal, mut update) in updates {
            update.rank = process.labels.get("rank").cloned();
            let description = describe(ordinal);
            let mut key =
                DeviceKey { host: process.host.clone(), identity: Err((arrival.process, ordinal)) };
            if !description.uuid.is_empty() {
                // A process's first batch can come before CUPTI has described its devices.
                self.devices.remove(&key);
                key.identity = Ok(description.uuid.clone());
            }
            let device = self.devices.entry(key);
            device.or_insert_with(|| LiveDevice::new(description)).add(arrival.at, update);
        }

        let kernels =
            names.into_iter().zip(kernels).filter(|(_, sums)| sums.launches > 0 || sums.weight > 0);
        let kernels: Vec<_> = kernels.filter_map(|(name, sums)| Some((name?, sums))).collect();
        self.total_samples += kernels.iter().map(|(_, sums)| sums.stalls.all.samples).sum::<u64>();
        Digest {
            at: arrival.at,
            process: arrival.process,
            run_name: process.run_name.clone(),
            simulated: process.simulated,
            kernels,
            obstacles,
            stuck: (batch.withheld_seconds >= STUCK_SECONDS).then(|| {
                let rank = process.labels.get("rank").map(|rank| format!(", rank {rank}")).unwrap_or_default();
                format!(
                    "{} [{}{rank}] has launched work, but delivered none for {} s: a very long kernel, a hung collective, or another profiler.",
                    process.title(), process.pid, batch.withheld_seconds
                )
            }),
            notices: batch.notices.clone(),
            losses: batch.losses.iter().map(|loss| (loss.cause(), loss.count)).collect(),
        }
    }
}
