//! The sweep that decides the cause of each gap.

use std::ops::Range;

use gpuagent_proto::{Kind, Memory};
use gpucollector_store::rollup::{Class, Mix};
use gpucollector_store::{Detail, Side};
use rangemap::RangeSet;

use super::blocking::Blocking;
use super::pauses::{Pause, Pauses};
use super::{Copies, LONG_GAP_NS, SMALL_COPY_BYTES, Timeline, has_memory};
use crate::names::ByAddress;
use crate::scope::{Launched, Launcher, PerItem, Strand};
use crate::{Result, Scope};

/// Work that is waiting in the queue of an idle device starts well within this.
const DISPATCH_NS: u64 = 50_000;

/// What is known of a device before the sweep.
pub struct Setting {
    /// When capture was off.
    unobserved: RangeSet<i64>,
    /// That, and when a kernel was replayed for its counters.
    disturbed: RangeSet<i64>,
    /// A device that only ever copies is never starting up.
    has_kernels: bool,
    /// Of copies to the device, and from it.
    exposed_shares: [f64; 2],
}

#[derive(Default)]
struct Device<'a> {
    first_ns: i64,
    busy_until: Option<i64>,
    pauses: Pauses<'a>,
    tiny_run: Vec<ByAddress<'a>>,
    has_started: bool,
}

impl<'a> Timeline<'a> {
    /// `settings` are by device.
    pub(super) fn of_strand(
        scope: &Scope,
        strand: &Strand<'a>,
        settings: &[Setting],
        has_calls: bool,
    ) -> Result<Self> {
        let (mut timeline, mut known) = (Self::default(), PerItem::default());
        let device = |it: &Setting| Device { has_started: !it.has_kernels, ..Device::default() };
        let mut devices: Vec<_> = settings.iter().map(device).collect();
        let mut blocking = Blocking::new(scope, strand, has_calls);
        let mut add = |work: &Launched<'a>| {
            blocking.catch_up(work.span.start_ns)?;
            let (device, setting) = (&mut devices[work.item.gpu], &settings[work.item.gpu]);
            let is_known = std::mem::replace(known.get_or(work.item, || false), true);
            timeline.add(scope, (device, setting), &mut blocking, work, is_known);
            Ok(())
        };
        if has_calls {
            strand.each_launch(Launcher::Frames, add)?;
        } else {
            strand.sweep(Side::Gpu, scope.window, Detail::Sizes).try_each(|_, item, span| {
                add(&Launched { item, span, call: None, frame: None, stack: None })
            })?;
        }
        for device in devices {
            timeline.start_up_ns += device.pauses.finish(&mut timeline.starved);
        }
        Ok(timeline)
    }

    #[inline(always)]
    fn add(
        &mut self,
        scope: &Scope,
        (device, setting): (&mut Device<'a>, &Setting),
        blocking: &mut Blocking<'a>,
        work: &Launched<'a>,
        is_known: bool,
    ) {
        let (item, (start_ns, end_ns)) = (work.item, scope.window.clip(&work.span));
        let is_kernel = matches!(item.kind(), Kind::Kernel | Kind::Graph);
        let idle_from = device.busy_until.unwrap_or_else(|| {
            device.first_ns = start_ns;
            start_ns
        });
        device.busy_until = Some(end_ns.max(idle_from));
        if device.has_started {
            let gap = idle_from..start_ns;
            if !gap.is_empty() && !setting.disturbed.is_empty() && setting.disturbed.overlaps(&gap)
            {
                self.start_up_ns += setting.observed_ns(gap);
            } else if !gap.is_empty() {
                self.add_gap(device, blocking, idle_from, start_ns.abs_diff(idle_from), work);
            }
            if let Some(copies) = self.copies_like(work) {
                let ns = end_ns.abs_diff(start_ns);
                let is_readback = item.class == Some(Class::DeviceToHost);
                copies.copying.add(start_ns, ns, work, None);
                copies.bytes += work.span.bytes;
                copies.exposed_ns += ns as f64 * setting.exposed_shares[usize::from(is_readback)];
            }
        } else if is_kernel {
            device.has_started = true;
            self.start_up_ns += setting.observed_ns(device.first_ns..start_ns);
        }
        blocking.add(work);
        if is_kernel {
            self.add_kernel(scope, device, work, is_known);
        }
    }

    #[inline(always)]
    fn add_gap(
        &mut self,
        device: &mut Device<'a>,
        blocking: &mut Blocking<'a>,
        start_ns: i64,
        mut ns: u64,
        work: &Launched<'a>,
    ) {
        if has_memory(work, Memory::Managed) {
            // Page faults have no calls, and come as the host or a kernel touches the pages.
            self.managed.idle_ns += if ns < LONG_GAP_NS { ns } else { 0 };
            return;
        }
        if work.call.is_some_and(|call| call.end_ns() <= start_ns) && ns > DISPATCH_NS {
            return self.held_up.add(start_ns, ns, work, None);
        }
        let is_late = work.call.map(|call| call.start_ns > start_ns);
        if is_late != Some(false)
            && let Some((lead_ns, call)) = blocking.take_lead(work, ns)
        {
            self.synchronising.add(start_ns, lead_ns, work, Some(call));
            ns -= lead_ns;
        }
        let is_staging = is_late == Some(false) && has_memory(work, Memory::Pageable);
        if let Some(copies) = self.copies_like(work)
            && (is_staging || work.span.bytes < SMALL_COPY_BYTES && ns < LONG_GAP_NS)
        {
            copies.idle_ns += ns;
        } else if (1..LONG_GAP_NS).contains(&ns) {
            self.launching.count(start_ns, ns);
            self.launching_late_ns += if is_late == Some(true) { ns } else { 0 };
        } else if ns > 0 && (is_late.is_some() || !blocking.has_calls) {
            // Among recorded calls, work that has none was launched before the recording began.
            let until = Launched { frame: work.frame.clone(), ..*work };
            device.pauses.add(Pause { start_ns, ns, until }, &mut self.starved);
        }
    }

    #[inline(always)]
    fn add_kernel(
        &mut self,
        scope: &Scope,
        device: &mut Device<'a>,
        work: &Launched<'a>,
        is_known: bool,
    ) {
        self.tiny_runs.add(work, &mut device.tiny_run);
        let is_first = device.pauses.end_at(work.item, is_known, &mut self.starved);
        if !is_first && work.item.class == Some(Class::Communication) {
            self.collectives.add(scope, work.item, work.span.duration_ns);
        }
    }

    #[inline(always)]
    fn copies_like(&mut self, work: &Launched) -> Option<&mut Copies<'a>> {
        Some(match work.item.class? {
            Class::HostToDevice | Class::DeviceToHost => match work.span.bytes {
                _ if has_memory(work, Memory::Managed) => &mut self.managed,
                ..SMALL_COPY_BYTES => &mut self.small,
                _ if has_memory(work, Memory::Pageable) => &mut self.pageable,
                _ => &mut self.bulk,
            },
            _ => return None,
        })
    }
}

impl Setting {
    fn observed_ns(&self, times: Range<i64>) -> u64 {
        self.unobserved.gaps(&times).map(|seen| seen.end.abs_diff(seen.start)).sum()
    }

    pub fn new(mix: &Mix, unobserved: RangeSet<i64>, replays: &RangeSet<i64>) -> Self {
        let exposed_share = |class| {
            // Copies in both directions at once share the moment.
            let exposed =
                mix.states().filter(|(state, _)| state.has(class) && state.kernels() == 0);
            let exposed = exposed.map(|(state, ns)| {
                let is_duplex = state.has(Class::HostToDevice) && state.has(Class::DeviceToHost);
                ns >> u32::from(is_duplex)
            });
            exposed.sum::<u64>() as f64 / mix.ns_when(|state| state.has(class)).max(1) as f64
        };
        Self {
            has_kernels: mix.ns_when(|state| state.kernels() > 0) > 0,
            disturbed: unobserved.iter().chain(replays.iter()).cloned().collect(),
            unobserved,
            exposed_shares: [Class::HostToDevice, Class::DeviceToHost].map(exposed_share),
        }
    }
}
