//! `transfers`: copies by direction and size, and whether they matter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuagent_proto::{Direction, Kind, Memory, Span, Transfer};
use gpucollector_store::rollup::Class;
use gpucollector_store::{Detail, Side};
use itertools::Itertools;
use rayon::prelude::*;

use super::top::Top;
use crate::answer::percent;
use crate::scope::{Item, Strand};
use crate::{Answer, Result, Scope, Table, units};

/// Below this, a copy's fixed cost rivals the time spent moving its bytes.
const SMALL_BYTES: u64 = 1_000_000;
/// Below this, it is nearly all fixed cost.
const TINY_BYTES: u64 = 10_000;
const SIZE_BUCKETS: [u64; 7] =
    [0, 1_000, TINY_BYTES, 100_000, SMALL_BYTES, 10_000_000, 100_000_000];
const LONGEST: usize = 10;

row! {
    struct DirectionRow {
        direction: &'static str => "DIRECTION",
        count: u64 => "COPIES",
        bytes: u64 => "BYTES",
        total_ns: u64 => "TOTAL",
        bandwidth_gb_per_s: Option<f64> => "BANDWIDTH",
        wall_pct: Option<f64> => "OF WALL",
        min_bytes: u64 => "SMALLEST",
        max_bytes: u64 => "LARGEST",
        small_count: u64 => "UNDER 1 MB",
        pageable_count: u64 => "PAGEABLE",
        managed_count: u64,
    }
}

row! {
    struct TotalRow {
        count: u64 => "COPIES",
        bytes: u64 => "BYTES",
        total_ns: u64 => "TOTAL",
        wall_pct: Option<f64> => "OF WALL",
        small_count: u64 => "UNDER 1 MB",
        small_ns: u64,
        transfer_to_compute_ratio: Option<f64> => "PER COMPUTE",
        verdict: &'static str => "VERDICT",
    }
}

row! {
    struct SizeRow {
        from_bytes: u64 => "FROM",
        to_bytes: Option<u64> => "UNDER",
        count: u64 => "COPIES",
        bytes: u64 => "BYTES",
        total_ns: u64 => "TOTAL",
        cumulative_ns: u64 => "CUMULATIVE",
        cumulative_pct: Option<f64> => "SHARE",
    }
}

row! {
    struct CopyRow {
        start_ns: i64 => "START",
        duration_ns: u64 => "DURATION",
        direction: &'static str => "DIRECTION",
        bytes: u64 => "BYTES",
        bandwidth_gb_per_s: Option<f64> => "BANDWIDTH",
        pageable: Option<bool> => "PAGEABLE",
        tiny: bool => "TINY",
        source: &'static str,
        destination: &'static str,
        device: u32,
        device_label: String => "DEVICE",
        stream: u32 => "STREAM",
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    bytes: u64,
    ns: u64,
    min_bytes: u64,
    max_bytes: u64,
    small_count: u64,
    small_ns: u64,
    pageable: u64,
    managed: u64,
}

impl Sum {
    #[inline]
    fn of(transfer: Transfer, &Span { bytes, duration_ns, .. }: &Span) -> Self {
        Self {
            count: 1,
            bytes,
            ns: duration_ns,
            min_bytes: bytes,
            max_bytes: bytes,
            small_count: u64::from(bytes < SMALL_BYTES),
            small_ns: if bytes < SMALL_BYTES { duration_ns } else { 0 },
            pageable: u64::from(is_pageable(transfer) == Some(true)),
            managed: u64::from(memories(transfer).contains(&Memory::Managed)),
        }
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        self.min_bytes =
            if self.count == 0 { other.min_bytes } else { self.min_bytes.min(other.min_bytes) };
        self.max_bytes = self.max_bytes.max(other.max_bytes);
        self.count += other.count;
        self.bytes += other.bytes;
        self.ns += other.ns;
        self.small_count += other.small_count;
        self.small_ns += other.small_ns;
        self.pageable += other.pageable;
        self.managed += other.managed;
    }
}

/// Duration, start, seat and stream, so that no two copies tie.
type Rank = (Reverse<u64>, i64, usize, u32);

/// Some of the copies that start in the window.
struct Copies<'a> {
    /// By direction and size.
    sums: [[Sum; SIZE_BUCKETS.len()]; Direction::Peer as usize + 1],
    longest: Top<Rank, (&'a Item, Span)>,
}

impl<'a> Copies<'a> {
    fn read(scope: &Scope, part: &Strand<'a>) -> Result<Self> {
        let mut copies = Self { sums: Default::default(), longest: Top::new(LONGEST) };
        let work = part.sweep(Side::Gpu, scope.window, Detail::Sizes).in_any_order();
        work.only(|item| item.kind() == Kind::Copy).each(|item, span| {
            if scope.window.holds(span.start_ns) {
                let transfer = item.shape.transfer.unwrap_or_default();
                let size = SIZE_BUCKETS[1..].iter().filter(|&&from| from <= span.bytes).count();
                copies.sums[transfer.direction() as usize][size].add(&Sum::of(transfer, &span));
                let key = (Reverse(span.duration_ns), span.start_ns, item.seat, item.shape.stream);
                copies.longest.offer(key, || (item, span));
            }
        })?;
        Ok(copies)
    }
}

pub fn memories(transfer: Transfer) -> [Memory; 2] {
    [transfer.source(), transfer.destination()]
}

/// Absent when the recording does not say.
fn is_pageable(transfer: Transfer) -> Option<bool> {
    let pageable = memories(transfer).contains(&Memory::Pageable);
    (pageable || !memories(transfer).contains(&Memory::Unknown)).then_some(pageable)
}

fn bandwidth(bytes: u64, ns: u64) -> Option<f64> {
    (ns > 0).then(|| bytes as f64 / ns as f64)
}

fn verdict(ratio: Option<f64>) -> &'static str {
    match ratio {
        None => "no compute to compare with",
        Some(..0.1) => "transfers are minor",
        Some(..1.0) => "transfers are significant",
        Some(_) => "transfers dominate",
    }
}

fn copy_row(scope: &Scope, item: &Item, span: Span) -> CopyRow {
    let (transfer, gpu) = (item.shape.transfer.unwrap_or_default(), &scope.cast.gpus[item.gpu]);
    CopyRow {
        start_ns: span.start_ns,
        duration_ns: span.duration_ns,
        direction: transfer.direction().label(),
        bytes: span.bytes,
        bandwidth_gb_per_s: bandwidth(span.bytes, span.duration_ns),
        pageable: is_pageable(transfer),
        tiny: span.bytes < TINY_BYTES,
        source: transfer.source().label(),
        destination: transfer.destination().label(),
        device: gpu.device.ordinal,
        device_label: gpu.label.clone(),
        stream: item.shape.stream,
    }
}

fn size_rows(sizes: [Sum; SIZE_BUCKETS.len()], all_ns: u64) -> Vec<SizeRow> {
    let mut cumulative_ns = 0;
    let row = |(bucket, sum): (usize, &Sum)| {
        cumulative_ns += sum.ns;
        SizeRow {
            from_bytes: SIZE_BUCKETS[bucket],
            to_bytes: SIZE_BUCKETS.get(bucket + 1).copied(),
            count: sum.count,
            bytes: sum.bytes,
            total_ns: sum.ns,
            cumulative_ns,
            cumulative_pct: percent(cumulative_ns, all_ns),
        }
    };
    sizes.iter().enumerate().filter(|(_, sum)| sum.count > 0).map(row).collect()
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let (mut all, mut sizes) = (Sum::default(), [Sum::default(); SIZE_BUCKETS.len()]);
    let (mut directions, mut longest) = (BTreeMap::<Direction, Sum>::new(), Top::new(LONGEST));
    let note = memset_note(scope)?;
    let by_part = scope.each_part().map(|part| Copies::read(scope, &part));
    for copies in by_part.collect::<Result<Vec<_>>>()? {
        longest.merge(copies.longest);
        for (direction, by_size) in
            (0..).map_while(|it| Direction::try_from(it).ok()).zip(copies.sums)
        {
            for (size, some) in sizes.iter_mut().zip(by_size).filter(|it| it.1.count > 0) {
                let sums = [&mut all, size, directions.entry(direction).or_default()];
                sums.into_iter().for_each(|sum| sum.add(&some));
            }
        }
    }

    let mixes = scope.gpu_mixes()?;
    let wall_ns = mixes.iter().map(|mix| mix.span_ns()).sum();
    let ns_with = |classes: &[Class]| {
        mixes.iter().map(|mix| mix.ns_when(|state| state.has_any(classes))).sum::<u64>()
    };
    let (transfer_ns, compute_ns) = (ns_with(&Class::COPIES), ns_with(&[Class::Compute]));
    let ratio = (compute_ns > 0).then(|| transfer_ns as f64 / compute_ns as f64);
    let total = (all.count > 0).then(|| TotalRow {
        count: all.count,
        bytes: all.bytes,
        total_ns: all.ns,
        wall_pct: percent(transfer_ns, wall_ns),
        small_count: all.small_count,
        small_ns: all.small_ns,
        transfer_to_compute_ratio: ratio,
        verdict: verdict(ratio),
    });
    let rows = directions.into_iter().sorted_by_key(|(_, sum)| Reverse(sum.ns)).map(
        move |(direction, sum)| DirectionRow {
            direction: direction.label(),
            count: sum.count,
            bytes: sum.bytes,
            total_ns: sum.ns,
            bandwidth_gb_per_s: bandwidth(sum.bytes, sum.ns),
            wall_pct: percent(sum.ns, wall_ns),
            min_bytes: sum.min_bytes,
            max_bytes: sum.max_bytes,
            small_count: sum.small_count,
            pageable_count: sum.pageable,
            managed_count: sum.managed,
        },
    );
    Ok(Answer::new(Table::new(rows))
        .with("totals", Table::new(total))
        .with("sizes", Table::new(size_rows(sizes, all.ns)))
        .with(
            "longest",
            Table::new(longest.into_sorted().map(|(_, (item, span))| copy_row(scope, item, span))),
        )
        .if_empty("There are no single copies to show here. `summary` also counts those kept as totals only.")
        .noting(note))
}

fn memset_note(scope: &Scope) -> Result<Option<String>> {
    let memsets = scope.wanted_totals()?.filter(|(item, _)| item.kind() == Kind::Memset);
    let (count, ns) = memsets
        .fold((0, 0), |(count, ns), (_, totals)| (count + totals.count, ns + totals.total_ns));
    Ok((count > 0).then(|| {
        format!(
            "Not included: {}, which took {}.",
            units::counted(count, "memset"),
            units::duration(ns as f64)
        )
    }))
}
