//! What became of the batches, and what the agents have lost or are waiting for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gpuagent_proto::{Batch, Cause, Process};
use itertools::Itertools;

use super::page::{Page, label};
use super::recent::Recent;

const MAX_WAITING: usize = 1024;
/// An agent that waits says so every second.
const WAIT_LIFETIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Stored,
    /// It had been stored before.
    Repeated,
    /// It could not be stored just now, and its sender still has it.
    Deferred,
    Invalid,
}

const FATES: [&str; 4] = ["stored", "repeated", "deferred", "invalid"];

pub struct Health {
    batches: [u64; FATES.len()],
    pub is_storing: bool,
    stored_bytes: u64,
    /// By whether they are simulated.
    losses: BTreeMap<bool, BTreeMap<Cause, u64>>,
    /// By process: its host, whether it is simulated, and for how many seconds.
    waiting: Recent<u64, (String, bool, u64)>,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            batches: Default::default(),
            is_storing: true,
            stored_bytes: 0,
            losses: [(false, BTreeMap::new())].into(),
            waiting: Recent::new(MAX_WAITING, WAIT_LIFETIME),
        }
    }
}

impl Health {
    pub fn count(&mut self, fate: Fate) {
        self.batches[fate as usize] += 1;
        if matches!(fate, Fate::Stored | Fate::Deferred) {
            self.is_storing = fate == Fate::Stored;
        }
    }

    pub fn add_stored(&mut self, batch: &Batch, process: &Process, bytes: usize) {
        self.stored_bytes += bytes as u64;
        let losses = self.losses.entry(process.simulated).or_default();
        for loss in &batch.losses {
            let total = losses.entry(loss.cause()).or_default();
            *total = total.saturating_add(loss.count);
        }
    }

    pub fn set_wait(&mut self, stream: u64, process: &Process, seconds: u64, now: Instant) {
        self.waiting.remove(&stream);
        if seconds > 0 {
            self.waiting.forget_the_stale(now);
            let (_, host) = label("host", &process.host);
            self.waiting.touch(stream, now, || (host, process.simulated, seconds));
        }
    }

    pub fn write(&mut self, page: &mut Page, now: Instant) {
        // Every cause is there from 0, or `increase` would miss its first loss.
        let causes = (0..).map_while(|number| Cause::try_from(number).ok()).collect_vec();
        page.add(
            "gpuagent_lost_total",
            "What agents could not record or deliver, by cause.",
            self.losses.iter().cartesian_product(causes).map(|((simulated, losses), cause)| {
                let labels = vec![
                    label("cause", cause.as_str_name().replace("CAUSE_", "").to_lowercase()),
                    label("unit", format!("{:?}", cause.unit()).to_lowercase()),
                    label("simulated", simulated),
                ];
                (labels, losses.get(&cause).map_or(0.0, |&count| count as f64))
            }),
        );
        self.waiting.forget_the_stale(now);
        let waits =
            self.waiting.iter().map(|(_, (host, simulated, wait))| ((host, simulated), *wait));
        page.add(
            "gpuagent_unfinished_work_seconds",
            "The longest that a process on the host has had work launched with none finishing.",
            waits.into_grouping_map().max().into_iter().map(|((host, simulated), wait)| {
                (vec![label("host", host), label("simulated", simulated)], wait as f64)
            }),
        );
        page.add(
            "gpucollector_batches_total",
            "Batches received, by what became of them.",
            FATES.iter().zip(self.batches).map(|(fate, n)| (vec![label("fate", fate)], n as f64)),
        );
        page.add_one(
            "gpucollector_stored_bytes_total",
            "The size of the stored batches, as they arrived.",
            self.stored_bytes as f64,
        );
        page.add_one(
            "gpucollector_storing",
            "0 while batches cannot be stored, as on a full disk.",
            self.is_storing.into(),
        );
    }
}
