//! `streams`: a row for each CUDA stream.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use gpuagent_proto::Kind;
use gpucollector_store::{Detail, Side};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::NO_GPU_WORK;
use crate::answer::percent;
use crate::scope::{Item, PerItem, Strand, in_parallel, place_of};
use crate::{Answer, Result, Scope, Table};

row! {
    struct StreamRow {
        device: u32,
        device_label: String => "DEVICE",
        process: String => "PROCESS",
        context: u32,
        stream: u32 => "STREAM",
        active_ns: Option<u64> => "ACTIVE",
        active_pct: Option<f64> => "OF SPAN",
        kernel_count: u64 => "KERNELS",
        kernel_ns: u64 => "THEIR TIME",
        copy_count: u64 => "COPIES",
        copy_ns: u64 => "THEIR TIME",
        copy_bytes: u64 => "BYTES",
        memset_count: u64 => "MEMSETS",
        graph_count: u64 => "GRAPHS",
    }
}

#[derive(Default)]
struct Stream {
    /// A union, as work in one stream can overlap: in graphs, and with dependent launch.
    active_ns: u64,
    busy_until: Option<i64>,
    /// By kind: count, time and bytes.
    sums: [[u64; 3]; Kind::Graph as usize + 1],
}

type Streams = IndexMap<(usize, u32, u32), Stream, RandomState>;

fn active_times(scope: &Scope, strand: &Strand) -> Result<Streams> {
    let (mut streams, mut places) = (Streams::default(), PerItem::default());
    strand.sweep(Side::Gpu, scope.window, Detail::Times).each(|item, span| {
        let place = *places.get_or(item, || place_of(&mut streams, key(item)));
        let (stream, (start_ns, end_ns)) = (&mut streams[place], scope.window.clip(&span));
        let new_from = stream.busy_until.map_or(start_ns, |busy_until| busy_until.max(start_ns));
        stream.active_ns += (end_ns - new_from).max(0) as u64;
        stream.busy_until = Some(end_ns.max(new_from));
    })?;
    Ok(streams)
}

fn key(item: &Item) -> (usize, u32, u32) {
    (item.seat, item.shape.context, item.shape.stream)
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let totals = scope.wanted_totals()?;
    let by_strand = in_parallel(scope.strands()).map(|strand| active_times(scope, &strand));
    let mut streams: Streams =
        by_strand.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    for (item, totals) in totals {
        let stream = streams.entry(key(item)).or_default();
        let [count, ns, bytes] = &mut stream.sums[item.kind() as usize];
        (*count, *ns, *bytes) =
            (*count + totals.count, *ns + totals.total_ns, *bytes + totals.bytes);
    }
    let mixes = scope.gpu_mixes()?;
    let ranked =
        streams.into_iter().sorted_by_key(|(key, stream)| (Reverse(stream.active_ns), *key));
    let rows =
        ranked.map(move |((seat, context, stream), Stream { active_ns, busy_until, sums })| {
            // Without a single span, only its totals were kept.
            let active_ns = busy_until.and(Some(active_ns));
            let seat = &scope.cast.seats[seat];
            let [
                [kernel_count, kernel_ns, _],
                [copy_count, copy_ns, copy_bytes],
                [memset_count, ..],
                [graph_count, ..],
            ] = sums;
            StreamRow {
                device: scope.cast.gpus[seat.gpu].device.ordinal,
                device_label: scope.cast.gpus[seat.gpu].label.clone(),
                process: scope.cast.members[seat.member].label(),
                context,
                stream,
                active_ns,
                active_pct: active_ns.and_then(|ns| percent(ns, mixes[seat.gpu].span_ns())),
                kernel_count,
                kernel_ns,
                copy_count,
                copy_ns,
                copy_bytes,
                memset_count,
                graph_count,
            }
        });
    Ok(Answer::new(Table::new(rows)).if_empty(NO_GPU_WORK))
}
