//! One sweep that charges each idle nanosecond and each copy to a single cause, so that no two
//! rules can claim the same time.

mod account;
mod blocking;
mod charging;
mod pauses;
mod tiny;

pub use account::Account;
use charging::Setting;
use gpuagent_proto::Memory;
use gpucollector_store::rollup::Mix;
use rangemap::RangeSet;
use rayon::prelude::*;
pub use tiny::{TINY_NS, TinyRuns};

use crate::report::collectives::Collectives;
use crate::report::transfers::memories;
use crate::scope::{Launched, in_parallel};
use crate::{Result, Scope};

/// Even an interpreter gets from one launch to the next in less, so a longer gap has another cause.
pub const LONG_GAP_NS: u64 = 1_000_000;
/// PCIe moves this much in about the time that it takes to start a copy.
pub const SMALL_COPY_BYTES: u64 = 64_000;

#[derive(Default)]
pub struct Timeline<'a> {
    /// What precedes each device's first kernel, and the pauses that happen only once: before a
    /// kernel's first launch, and after the last kernel of all. Also the gaps that profiling made.
    pub start_up_ns: u64,
    /// Short gaps.
    pub launching: Account<'a>,
    /// The part of them in which the launch call had not begun.
    pub launching_late_ns: u64,
    pub tiny_runs: TinyRuns<'a>,
    /// Gaps after the host waited for the device.
    pub synchronising: Account<'a>,
    /// Long gaps in which the next work had not been launched, or is not known to have been.
    pub starved: Account<'a>,
    /// Gaps in which it was in the queue throughout.
    pub held_up: Account<'a>,
    pub pageable: Copies<'a>,
    pub managed: Copies<'a>,
    pub small: Copies<'a>,
    pub bulk: Copies<'a>,
    /// Without each kernel's first launch, which waits for the slowest rank to start.
    pub collectives: Collectives<'a>,
}

/// Copies between host and device.
#[derive(Default)]
pub struct Copies<'a> {
    pub copying: Account<'a>,
    pub bytes: u64,
    /// The time beside which no compute ran, taking each copy as typical of its direction.
    pub exposed_ns: f64,
    /// The gaps that they caused.
    pub idle_ns: u64,
}

impl<'a> Timeline<'a> {
    pub fn read(scope: &'a Scope, mixes: &[Mix], has_calls: bool) -> Result<Self> {
        let replays = replays(scope)?;
        let setting = |(gpu, mix)| Setting::new(mix, scope.pauses_on(gpu), &replays);
        let settings: Vec<_> = mixes.iter().enumerate().map(setting).collect();
        let read = |strand| Self::of_strand(scope, &strand, &settings, has_calls);
        let by_strand = in_parallel(scope.strands_with_hosts()?).map(read);
        let mut by_strand = by_strand.collect::<Result<Vec<_>>>()?.into_iter();
        let mut timeline = by_strand.next().unwrap_or_default();
        by_strand.for_each(|other| timeline.merge(other));
        Ok(Self { collectives: timeline.collectives.numbered(scope)?, ..timeline })
    }

    fn merge(&mut self, other: Self) {
        self.start_up_ns += other.start_up_ns;
        self.launching.merge(other.launching);
        self.launching_late_ns += other.launching_late_ns;
        self.tiny_runs.merge(other.tiny_runs);
        self.synchronising.merge(other.synchronising);
        self.starved.merge(other.starved);
        self.held_up.merge(other.held_up);
        self.pageable.merge(other.pageable);
        self.managed.merge(other.managed);
        self.small.merge(other.small);
        self.bulk.merge(other.bulk);
        self.collectives.merge(other.collectives);
    }
}

impl Copies<'_> {
    fn merge(&mut self, other: Self) {
        self.copying.merge(other.copying);
        self.bytes += other.bytes;
        self.exposed_ns += other.exposed_ns;
        self.idle_ns += other.idle_ns;
    }
}

#[inline]
fn has_memory(work: &Launched, memory: Memory) -> bool {
    work.item.shape.transfer.is_some_and(|transfer| memories(transfer).contains(&memory))
}

/// From the start of each launch that was profiled until just after its end.
fn replays(scope: &Scope) -> Result<RangeSet<i64>> {
    let mut replays = RangeSet::new();
    for view in scope.views_in(scope.window) {
        let readings = view.part.readings()?;
        replays.extend(readings.iter().filter(|it| it.kernel.is_some()).filter_map(|it| {
            let (start_ns, ns) = (it.start_ns?, it.duration_ns.unwrap_or(0) + LONG_GAP_NS);
            Some(start_ns..start_ns + ns as i64)
        }));
    }
    Ok(replays)
}
