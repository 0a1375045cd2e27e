//! The durations of one side's kernels, transfers and operators, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Span};
use gpucollector_store::rollup::{Class, Totals};

use crate::names::ByAddress;
use crate::scope::{FRAMES, Launcher};
use crate::{Result, Scope};

/// How far a median moves from run to run for reasons of its own, beyond the device's drift.
/// These are allowances, not measurements.
const KERNEL_WANDER: f64 = 0.02;
/// Copies depend on the host's memory and its other users.
const COPY_WANDER: f64 = 0.10;
/// Collectives include waiting for other ranks.
const COMMUNICATION_WANDER: f64 = 0.25;

/// Grid and block. Registers and shared memory change with a rebuild.
pub type Geometry = Option<([u32; 3], [u32; 3])>;

#[derive(Default)]
pub struct Work {
    pub short_name: String,
    pub wander: f64,
    pub totals: Totals,
    pub by_geometry: BTreeMap<Geometry, Totals>,
}

/// By kind and full name.
pub type Works = BTreeMap<(Kind, String), Work>;

impl Work {
    pub fn add(&mut self, geometry: Geometry, totals: &Totals) {
        self.totals.merge(totals);
        self.by_geometry.entry(geometry).or_default().merge(totals);
    }
}

fn wander(class: Option<Class>) -> f64 {
    match class {
        Some(Class::Communication) => COMMUNICATION_WANDER,
        Some(Class::HostToDevice | Class::DeviceToHost) => COPY_WANDER,
        _ => KERNEL_WANDER,
    }
}

pub fn on_gpu(scope: &Scope) -> Result<Works> {
    let mut works = Works::new();
    for (item, totals) in scope.wanted_totals()? {
        let work = works.entry((item.kind(), item.title().into()));
        let work =
            work.or_insert_with(|| Work { short_name: item.short_title(), ..Work::default() });
        work.add(item.shape.launch.map(|it| (it.grid(), it.block())), totals);
        work.wander = wander(item.class);
    }
    Ok(works)
}

/// The GPU time of each occurrence of an operator or range, with all that it called.
pub fn operators(scope: &Scope) -> Result<Works> {
    #[derive(Default)]
    struct Tally {
        /// The serial number and GPU time of the latest occurrence.
        open: Option<(u64, u64)>,
        closed: Totals,
        wander: f64,
    }
    let close = |tally: &mut Tally| {
        if let Some((_, duration_ns)) = tally.open.take() {
            tally.closed.add(&Span { duration_ns, ..Span::default() });
        }
    };
    if !scope.has_launchers(&FRAMES)? {
        return Ok(Works::new());
    }
    let mut tallies = HashMap::<_, Tally>::default();
    for work in scope.launches_that_start(Launcher::Frames)? {
        let work = work?;
        for frame in work.frame.iter().flat_map(|frame| frame.ancestry()) {
            let item = frame.item;
            // An operator that calls itself has the time once.
            if frame.ancestry().skip(1).any(|outer| Arc::ptr_eq(&outer.item.name, &item.name)) {
                continue;
            }
            let key = (item.kind(), ByAddress(&item.name), item.member, item.shape.thread);
            let tally = tallies.entry(key).or_default();
            if tally.open.is_some_and(|(serial, _)| serial != frame.serial) {
                close(tally);
            }
            tally.open.get_or_insert((frame.serial, 0)).1 += work.span.duration_ns;
            tally.wander = tally.wander.max(wander(work.item.class));
        }
    }
    let mut works = Works::new();
    for ((kind, ByAddress(name), ..), mut tally) in tallies {
        close(&mut tally);
        let work = works.entry((kind, name.full().into())).or_default();
        work.short_name = name.full().into();
        work.add(None, &tally.closed);
        work.wander = work.wander.max(tally.wander);
    }
    Ok(works)
}
