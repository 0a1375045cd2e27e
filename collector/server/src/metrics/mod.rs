//! Counters for Prometheus. See `docs/prometheus.md`.

mod busy;
mod devices;
mod health;
mod kernels;
mod page;
mod recent;
#[cfg(test)]
mod tests;
mod work;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gpuagent_proto::{Batch, Envelope};
use gpucollector_store::Store;
pub(crate) use health::Fate;
use health::Health;
use page::{Page, label};
use work::Work;

use crate::agents::Agents;

/// A series goes once nothing has been heard of it for this long.
const LIFETIME: Duration = Duration::from_secs(600);
/// While no one scrapes, events beyond this rate are not looked at, so that a flood pays nothing
/// for metrics and a first scrape still finds all of an ordinary load.
const UNWATCHED_EVENTS_PER_SECOND: u64 = 100_000;

#[derive(Clone, Copy, Default)]
struct Sums {
    count: u64,
    ns: u64,
    bytes: u64,
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.ns = self.ns.saturating_add(other.ns);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

#[derive(Default)]
struct Counts {
    health: Health,
    work: Work,
    events: u64,
    metered_events: u64,
    skipped_events: u64,
    scraped: Option<Instant>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Metrics {
    counts: Arc<Mutex<Counts>>,
    started: Instant,
    store: Store,
    agents: Agents,
}

impl Metrics {
    pub const CONTENT_TYPE: &str = prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

    pub(crate) fn new(store: Store, agents: Agents) -> Self {
        Self { counts: Arc::default(), started: Instant::now(), store, agents }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("no holder panics")
    }

    /// For a batch that was not stored.
    pub(crate) fn count(&self, fate: Fate) {
        self.counts().health.count(fate);
    }

    /// Work from an ended process's spool is long past, and would show as a burst now.
    pub(crate) fn add(&self, envelope: &Envelope, batch: &Batch, is_live: bool, now: Instant) {
        let Some(process) = &batch.process else { return };
        let counts = &mut *self.counts();
        let events = batch.span_count()
            + batch.samples.iter().map(|samples| samples.count.len()).sum::<usize>();
        counts.events += events as u64;
        counts.health.count(Fate::Stored);
        counts.health.add_stored(batch, process, envelope.batch.len());
        if !is_live {
            return;
        }
        counts.health.set_wait(envelope.stream, process, batch.withheld_seconds, now);
        let allowance = (now - self.started).as_secs().max(1) * UNWATCHED_EVENTS_PER_SECOND;
        if counts.scraped.is_some_and(|at| now - at < LIFETIME) || counts.metered_events < allowance
        {
            counts.metered_events += events as u64;
            counts.work.add(batch, process, now);
        } else {
            counts.skipped_events += events as u64;
        }
    }

    pub(crate) fn is_storing(&self) -> bool {
        self.counts().health.is_storing
    }

    /// What a scrape gets. It asks the disk for its free space, so it may block.
    pub fn text(&self) -> String {
        self.text_at(Instant::now())
    }

    fn text_at(&self, now: Instant) -> String {
        let (mut page, mut counts) = (Page::default(), self.counts());
        counts.scraped = Some(now);
        counts.work.devices.forget_the_stale(now);
        counts.work.devices.write(&mut page);
        counts.health.write(&mut page, now);
        page.add_one(
            "gpucollector_events_total",
            "Spans and merged PC samples stored.",
            counts.events as f64,
        );
        page.add_one(
            "gpucollector_unmetered_events_total",
            "Events that were stored but left out of the GPU metrics, as no one was scraping.",
            counts.skipped_events as f64,
        );
        let top = counts.work.kernels.top(now);
        drop(counts);

        top.write(&mut page);
        page.add_one("gpucollector_agents", "Agents connected now.", self.agents.count() as f64);
        page.add(
            "gpucollector_disk_free_bytes",
            "Free space on the data folder's disk.",
            self.store.free_space().ok().map(|(free, _)| (Vec::new(), free as f64)),
        );
        page.add(
            "gpucollector_build_info",
            "Always 1.",
            [(vec![label("version", env!("CARGO_PKG_VERSION"))], 1.0)],
        );
        page.text()
    }
}
