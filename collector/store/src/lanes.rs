//! Works out a part's busy times.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use gpuagent_proto::is_communication;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::facts::ProcessFacts;
use crate::outline::{Lane, SharedLane};
use crate::part::{Side, Tables};
use crate::rollup::{Class, Mix, MixSweep};
use crate::tables::Activity;

/// Parts often overlap a little at their ends. Without spans the overlap cannot be worked out, so
/// this share of each end is kept as a slice of its own, and only that is given up.
const EDGE_SHARE: i64 = 16;

/// For each activity on a GPU, its process and device, and its class.
fn seats_and_classes(tables: &Tables) -> impl Iterator<Item = Option<((u64, u32), Class)>> {
    let mut by_name = foldhash::HashMap::default();
    tables.activities.iter().map(move |Activity { process, shape, name, .. }| {
        let by_name = by_name.entry(name.as_ptr());
        let class = Class::of(shape, || *by_name.or_insert_with(|| is_communication(name)))?;
        Some(((*process, shape.device), class))
    })
}

/// Of the spans, each cut to the times that `cut` gives for its process and device.
fn sweep(tables: &Tables, cut: impl Fn((u64, u32)) -> (i64, i64)) -> Vec<Lane> {
    let mut sweeps = IndexMap::<(u64, u32), MixSweep, RandomState>::default();
    let lanes = seats_and_classes(tables).map(|activity| {
        let (seat, class) = activity?;
        let entry = sweeps.entry(seat);
        Some((entry.index(), class, cut(seat))).inspect(|_| _ = entry.or_default())
    });
    let lanes: Vec<_> = lanes.collect();
    for span in tables.spans[Side::Gpu as usize].iter().flatten() {
        if let Some((lane, class, (from_ns, to_ns))) = lanes[span.shape as usize]
            && span.start_ns <= to_ns
            && span.end_ns() >= from_ns
        {
            sweeps[lane].add(class, span.start_ns.max(from_ns), span.end_ns().min(to_ns));
        }
    }
    let lanes = sweeps.into_iter();
    lanes.map(|((process, device), sweep)| Lane { process, device, mix: sweep.finish() }).collect()
}

pub fn whole(tables: &Tables) -> Vec<Lane> {
    sweep(tables, |_| (i64::MIN, i64::MAX))
}

/// One for each GPU on which any of these lanes overlap.
pub fn shared(
    tables: &Tables,
    lanes: &[Lane],
    processes: &BTreeMap<u64, ProcessFacts>,
) -> Vec<SharedLane> {
    let mut by_gpu = BTreeMap::<&str, Vec<_>>::new();
    for &Lane { process, device, ref mix } in lanes {
        let gpu = processes.get(&process).and_then(|facts| facts.devices.get(&device));
        if let Some((gpu, extent)) = gpu.filter(|gpu| !gpu.uuid.is_empty()).zip(mix.extent) {
            by_gpu.entry(&gpu.uuid).or_default().push((extent, (process, device)));
        }
    }
    let seats = by_gpu.into_values().filter_map(|mut lanes| {
        lanes.sort_unstable();
        let overlap = lanes.iter().map(|lane| lane.0).tuple_windows().any(|(a, b)| b.0 < a.1);
        overlap.then(|| lanes.into_iter().map(|lane| lane.1).collect_vec())
    });
    let seats = seats.collect_vec();
    if seats.is_empty() {
        return Vec::new();
    }
    let gpu_of =
        seats.iter().enumerate().flat_map(|(gpu, its)| its.iter().map(move |it| (it, gpu)));
    let gpu_of: foldhash::HashMap<_, _> = gpu_of.collect();
    let place = |(seat, class)| Some((*gpu_of.get(&seat)?, class));
    let places = seats_and_classes(tables).map(|activity| place(activity?)).collect_vec();
    let mut work = vec![Vec::new(); seats.len()];
    for span in tables.spans[Side::Gpu as usize].iter().flatten() {
        if let Some((gpu, class)) = places[span.shape as usize] {
            work[gpu].push((span.start_ns, span.end_ns(), class));
        }
    }
    let union = |(seats, mut work): (_, Vec<(i64, i64, Class)>)| {
        let mut sweep = MixSweep::default();
        work.sort_by_key(|&(start_ns, ..)| start_ns);
        work.into_iter().for_each(|(start_ns, end_ns, class)| sweep.add(class, start_ns, end_ns));
        SharedLane { seats, mix: sweep.finish() }
    };
    seats.into_iter().zip(work).map(union).collect()
}

/// Three for each: its start, its middle and its end.
pub fn sliced(tables: &Tables) -> Vec<Lane> {
    let cuts = whole(tables).into_iter().filter_map(|lane| {
        let (first, last) = lane.mix.extent?;
        let edge = (last - first) / EDGE_SHARE;
        Some(((lane.process, lane.device), [first, first + edge, last - edge, last]))
    });
    let cuts: foldhash::HashMap<_, _> = cuts.collect();
    let slice = |index: usize| {
        sweep(tables, |seat| cuts.get(&seat).map_or((0, 0), |cuts| (cuts[index], cuts[index + 1])))
    };
    (0..3).flat_map(slice).filter(|lane| lane.mix.extent.is_some()).collect()
}

/// Joins the slices of parts that have no spans. Where slices overlap, their time is unknown.
pub fn joined(lanes: Vec<Lane>) -> Vec<Lane> {
    let seats = lanes.into_iter().map(|lane| ((lane.process, lane.device), lane.mix));
    let seats = seats.into_group_map().into_iter().sorted_by_key(|(seat, _)| *seat);
    let join = |((process, device), mixes): (_, Vec<Mix>)| {
        let mixes = mixes.into_iter().sorted_by_key(|mix| mix.extent);
        let mut apart: Vec<_> = mixes
            .coalesce(|a, b| match a.extent.zip(b.extent) {
                Some((a, b)) if b.0 < a.1 => Ok(Mix::unobserved(a.0, a.1.max(b.1))),
                _ => Err((a, b)),
            })
            .collect();
        // Between the times that an agent shed, other parts have spans that a join would hide.
        if let [_, middle @ .., _] = &apart[..]
            && middle.iter().any(|mix| mix.span_ns() > 0)
        {
            let mut sum = Mix::default();
            middle.iter().for_each(|mix| sum.add(mix));
            apart.splice(1..apart.len() - 1, [sum]);
        }
        apart.into_iter().map(move |mix| Lane { process, device, mix })
    };
    seats.flat_map(join).collect()
}
