//! `gaps`: the times when a device did nothing, the longest first.

use std::cmp::Reverse;
use std::ops::Range;

use gpuagent_proto::Kind;
use gpucollector_store::{Detail, Side};
use itertools::Itertools;
use rangemap::RangeSet;
use rayon::prelude::*;

use super::NO_GPU_WORK;
use super::top::Top;
use crate::answer::percent;
use crate::scope::{Call, Item, Launched, Launcher, Strand, in_parallel};
use crate::{Answer, Result, Scope, Table};

row! {
    struct GapRow {
        device: u32,
        device_label: String => "DEVICE",
        start_ns: i64 => "START",
        duration_ns: u64 => "DURATION",
        cause: Option<&'static str> => "CAUSE",
        before: String,
        short_before: String => "BEFORE",
        after: String,
        short_after: String => "AFTER",
    }
}

row! {
    struct TotalRow {
        device: u32,
        device_label: String => "DEVICE",
        idle_ns: u64 => "IDLE",
        idle_pct: Option<f64> => "OF SPAN",
        count: u64 => "GAPS",
        host_late_ns: Option<u64> => "HOST LATE",
        device_wait_ns: Option<u64> => "DEVICE WAIT",
        unknown_cause_ns: u64 => "CAUSE UNKNOWN",
    }
}

#[derive(Clone, Copy)]
enum Cause {
    /// The next launch call began only after the device had run dry.
    HostLate,
    /// The call had begun, and the work waited: on its way, on another stream, or on an event.
    DeviceWait,
    Unknown,
}

/// Small, as every gap may be kept.
#[derive(Clone, Copy)]
enum Work<'a> {
    Named(&'a Item),
    /// Its part's activities are read only if its gap is shown.
    Unnamed {
        view: u32,
        activity: u32,
    },
}

impl<'a> Work<'a> {
    fn item(self, scope: &'a Scope) -> Result<&'a Item> {
        match self {
            Self::Named(item) => Ok(item),
            Self::Unnamed { view, activity } => {
                let items = scope.items(&scope.views[view as usize])?;
                Ok(items[activity as usize].as_deref().expect("a sweep gives only selected work"))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Gap<'a> {
    before: Work<'a>,
    after: Work<'a>,
    cause: Cause,
}

#[derive(Clone, Default)]
struct Device<'a> {
    first_ns: i64,
    unobserved_ns: u64,
    /// The work that ends last, of all that has started, and when.
    busy_until: Option<(Work<'a>, i64)>,
    count: u64,
    ns_by_cause: [u64; 3],
}

struct Finder<'a> {
    devices: Vec<Device<'a>>,
    longest: Top<(Reverse<u64>, i64, usize), Gap<'a>>,
    has_calls: bool,
}

impl<'a> Finder<'a> {
    fn new(scope: &Scope) -> Self {
        let devices = vec![Device::default(); scope.cast.gpus.len()];
        Self { devices, longest: Top::new(scope.limit), has_calls: false }
    }

    /// `pauses` are the times when capture was paused on the work's device, which are no gaps.
    #[inline(always)]
    fn add(
        &mut self,
        (work, gpu): (Work<'a>, usize),
        (start_ns, end_ns): (i64, i64),
        call: Option<Call>,
        pauses: &RangeSet<i64>,
    ) {
        self.has_calls |= call.is_some();
        let device = &mut self.devices[gpu];
        match device.busy_until {
            None => device.first_ns = start_ns,
            Some((before, idle_from)) if idle_from < start_ns => {
                let cause = call.map_or(Cause::Unknown, |call| {
                    if call.start_ns > idle_from { Cause::HostLate } else { Cause::DeviceWait }
                });
                let gap = Gap { before, after: work, cause };
                if pauses.is_empty() {
                    self.add_gap(gpu, idle_from..start_ns, gap);
                } else {
                    self.add_observed(gpu, idle_from..start_ns, gap, pauses);
                }
            }
            Some((_, busy_until)) if busy_until >= end_ns => return,
            Some(_) => {}
        }
        self.devices[gpu].busy_until = Some((work, end_ns));
    }

    #[inline(always)]
    fn add_gap(&mut self, gpu: usize, idle: Range<i64>, gap: Gap<'a>) {
        let duration_ns = idle.end.abs_diff(idle.start);
        self.devices[gpu].count += 1;
        self.devices[gpu].ns_by_cause[gap.cause as usize] += duration_ns;
        self.longest.offer((Reverse(duration_ns), idle.start, gpu), || gap);
    }

    #[inline(never)]
    fn add_observed(&mut self, gpu: usize, idle: Range<i64>, gap: Gap<'a>, pauses: &RangeSet<i64>) {
        let mut unobserved_ns = idle.end.abs_diff(idle.start);
        for observed in pauses.gaps(&idle) {
            unobserved_ns -= observed.end.abs_diff(observed.start);
            self.add_gap(gpu, observed, gap);
        }
        self.devices[gpu].unobserved_ns += unobserved_ns;
    }

    /// The two must be of different devices.
    fn merge(mut self, other: Self) -> Self {
        let devices = self.devices.iter_mut().zip(other.devices);
        devices.filter(|it| it.1.busy_until.is_some()).for_each(|(ours, theirs)| *ours = theirs);
        self.longest.merge(other.longest);
        Self { has_calls: self.has_calls || other.has_calls, ..self }
    }
}

fn find<'a>(scope: &'a Scope, pauses: &[RangeSet<i64>]) -> Result<Finder<'a>> {
    let (window, with_calls) = (scope.window, scope.has_launchers(&[Kind::Api])?);
    let strands = if with_calls { scope.strands_with_hosts()? } else { scope.strands() };
    let search = |strand: Strand<'a>| {
        let mut finder = Finder::new(scope);
        if with_calls {
            strand.each_launch(Launcher::Call, |&Launched { item, ref span, call, .. }| {
                finder.add(
                    (Work::Named(item), item.gpu),
                    window.clip(span),
                    call,
                    &pauses[item.gpu],
                );
                Ok(())
            })?;
        } else {
            let sweep = strand.sweep(Side::Gpu, window, Detail::Times).with_stand_ins();
            sweep.try_each(|view, item, span| {
                let work = Work::Unnamed { view: view.index as u32, activity: span.shape };
                finder.add((work, item.gpu), window.clip(&span), None, &pauses[item.gpu]);
                Ok(())
            })?;
        }
        Ok(finder)
    };
    let found = in_parallel(strands).map(search).try_reduce_with(|one, other| Ok(one.merge(other)));
    found.unwrap_or_else(|| Ok(Finder::new(scope)))
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let pauses: Vec<_> = (0..scope.cast.gpus.len()).map(|gpu| scope.pauses_on(gpu)).collect();
    let finder = find(scope, &pauses)?;
    let has_calls = finder.has_calls;
    let totals = scope.cast.gpus.iter().zip(&finder.devices).filter_map(|(gpu, device)| {
        let [host_late_ns, device_wait_ns, unknown_cause_ns] = device.ns_by_cause;
        let idle_ns = device.ns_by_cause.iter().sum();
        Some(TotalRow {
            device: gpu.device.ordinal,
            device_label: gpu.label.clone(),
            idle_ns,
            idle_pct: percent(
                idle_ns,
                device.busy_until?.1.abs_diff(device.first_ns) - device.unobserved_ns,
            ),
            count: device.count,
            host_late_ns: has_calls.then_some(host_late_ns),
            device_wait_ns: has_calls.then_some(device_wait_ns),
            unknown_cause_ns,
        })
    });
    let totals: Vec<_> = totals.collect();
    let longest = finder.longest.into_sorted().collect_vec();
    // In parallel, and so that a damaged part is found before anything is printed.
    let name = |work: Work| work.item(scope).map(drop);
    longest.par_iter().try_for_each(|(_, gap)| name(gap.before).and(name(gap.after)))?;
    let rows = longest.into_iter().map(|((Reverse(duration_ns), start_ns, gpu), gap)| {
        let (before, after) = (gap.before.item(scope)?, gap.after.item(scope)?);
        Ok(GapRow {
            device: scope.cast.gpus[gpu].device.ordinal,
            device_label: scope.cast.gpus[gpu].label.clone(),
            start_ns,
            duration_ns,
            cause: [Some("host_late"), Some("device_wait"), None][gap.cause as usize],
            before: before.title().into(),
            short_before: before.short_title(),
            after: after.title().into(),
            short_after: after.short_title(),
        })
    });
    let rows = Table::streamed(totals.iter().map(|device| device.count).sum(), rows);
    let no_causes =
        (!has_calls && rows.total > 0).then(|| format!("Causes are unknown. {}", super::NO_CALLS));
    let why_empty = if pauses.iter().any(|pauses| !pauses.is_empty()) {
        "There are no gaps in the time for which single events are kept."
    } else if totals.is_empty() {
        NO_GPU_WORK
    } else {
        "There are no gaps: the GPU was busy throughout."
    };
    Ok(Answer::new(rows).with("totals", Table::new(totals)).if_empty(why_empty).noting(no_causes))
}
