//! What other threads leave for the next batch, besides activity buffers.

use std::collections::BTreeMap;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use gpuagent_proto::{Batch, Cause, Launch, Sampling};
use gpuagent_stalls::StallTable;
use parking_lot::Mutex;

use crate::counters::Measurement;

/// Over a second of the shortest samples, in case the worker falls behind.
const MAX_MEASUREMENTS: usize = 1 << 14;
/// Some 40,000 PC records, beyond which they go into a batch without waiting for more.
pub const MANY_STALL_BYTES: usize = 1 << 20;
/// In case the worker falls behind.
const MAX_STALL_BYTES: usize = 4 * MANY_STALL_BYTES;

#[derive(Default)]
struct Contents {
    /// Holds only losses and notices.
    remarks: Batch,
    stalls: StallTable,
    withheld_seconds: u64,
    sampling: BTreeMap<u32, Sampling>,
    measurements: Vec<Measurement>,
    /// By correlation id, the configurations of replayed launches, which only their records give.
    launches: BTreeMap<u32, Option<Launch>>,
}

pub struct Mailbox {
    contents: Mutex<Contents>,
    bell: (Sender<()>, Receiver<()>),
}

impl Default for Mailbox {
    fn default() -> Self {
        Self { contents: Mutex::default(), bell: bounded(1) }
    }
}

impl Mailbox {
    /// Rings when there is something that a viewer should see soon.
    pub fn bell(&self) -> &Receiver<()> {
        &self.bell.1
    }

    pub fn ring(&self) {
        let _ = self.bell.0.try_send(());
    }

    pub fn lost(&self, cause: Cause, count: u64) {
        if count > 0 {
            self.contents.lock().remarks.add_loss(cause, count);
            self.ring();
        }
    }

    pub fn notice(&self, notice: impl Into<String>) {
        self.contents.lock().remarks.notices.push(notice.into());
        self.ring();
    }

    /// False if there is no room for them.
    pub fn add_stalls(&self, add: impl FnOnce(&mut StallTable)) -> bool {
        let stalls = &mut self.contents.lock().stalls;
        let has_room = stalls.bytes() < MAX_STALL_BYTES;
        if has_room {
            add(stalls);
            self.ring();
        }
        has_room
    }

    pub fn stall_bytes(&self) -> usize {
        self.contents.lock().stalls.bytes()
    }

    /// Time passing is no news, so an idle program sends nothing. A new obstacle is.
    pub fn add_sampling(&self, report: Sampling) {
        let mut contents = self.contents.lock();
        let total = contents.sampling.entry(report.device).or_default();
        if total.obstacle != report.obstacle {
            self.ring();
        }
        *total = Sampling {
            elapsed_ns: total.elapsed_ns + report.elapsed_ns,
            sampled_ns: total.sampled_ns + report.sampled_ns,
            ..report
        };
    }

    /// How long CUPTI has kept back launched work's records. Each further second is news.
    pub fn set_withheld(&self, time: Duration) {
        if std::mem::replace(&mut self.contents.lock().withheld_seconds, time.as_secs())
            != time.as_secs()
        {
            self.ring();
        }
    }

    pub fn add_measurement(&self, measurement: Measurement) {
        let mut contents = self.contents.lock();
        if contents.measurements.len() < MAX_MEASUREMENTS {
            contents.measurements.push(measurement);
        } else {
            contents.remarks.add_loss(Cause::RecordsUndelivered, 1);
        }
        self.ring();
    }

    pub fn take_measurements(&self) -> Vec<Measurement> {
        std::mem::take(&mut self.contents.lock().measurements)
    }

    pub fn await_launch(&self, correlation: u32) {
        self.contents.lock().launches.insert(correlation, None);
    }

    pub fn awaited_launches(&self) -> Vec<u32> {
        self.contents.lock().launches.keys().copied().collect()
    }

    pub fn add_launch(&self, correlation: u32, launch: Launch) {
        self.contents.lock().launches.entry(correlation).and_modify(|known| *known = Some(launch));
    }

    pub fn take_launch(&self, correlation: u32) -> Option<Launch> {
        self.contents.lock().launches.remove(&correlation)?
    }

    pub fn take_stalls(&self) -> StallTable {
        std::mem::take(&mut self.contents.lock().stalls)
    }

    pub fn empty_into(&self, batch: &mut Batch) {
        let Contents { remarks, sampling, withheld_seconds, .. } = &mut *self.contents.lock();
        batch.withheld_seconds = *withheld_seconds;
        batch.losses.append(&mut remarks.losses);
        batch.notices.append(&mut remarks.notices);
        for total in sampling.values_mut() {
            batch.sampling.push(total.clone());
            (total.elapsed_ns, total.sampled_ns) = (0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuagent_stalls::{CubinName, Source};

    use super::*;

    #[test]
    fn stalls_call_for_a_batch_well_before_they_are_refused() {
        let (mailbox, source) = (Mailbox::default(), Source::default());
        let add = |offset: &u64| {
            mailbox.add_stalls(|table| {
                let describe = || (CubinName { crc: 0, weak: false }, String::new());
                table.intake(&source, 0).add((0, 0), describe, *offset, [(0, 1); 64].into_iter());
            })
        };
        let mut offsets = (0..1 << 24).step_by(16);
        let early = offsets
            .by_ref()
            .take_while(|at| add(at) && mailbox.stall_bytes() < MANY_STALL_BYTES)
            .count();
        let late = offsets.take_while(add).count();
        assert!((2 * early..4 * early).contains(&late), "{early}, then {late}");
        mailbox.take_stalls();
        assert!(add(&0));
    }
}
