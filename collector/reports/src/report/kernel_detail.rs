//! `kernels --detail`: one kernel's configurations, histogram and slowest launches.

use std::cmp::Reverse;

use gpuagent_proto::{Kind, Launch};
use gpucollector_store::rollup::Totals;
use gpucollector_store::{Detail, Side};

use super::kernels::Ranking;
use super::top::Top;
use crate::answer::percent;
use crate::scope::Item;
use crate::{Answer, Result, Scope, Table, units};

const BINS: usize = 12;
const SLOWEST: usize = 5;

row! {
    struct BinRow {
        from_ns: u64 => "FROM",
        to_ns: u64 => "TO",
        count: u64 => "LAUNCHES",
        share_pct: Option<f64> => "SHARE",
        /// Of the fullest bin.
        bar_pct: Option<f64> => "",
    }
}

row! {
    struct LaunchRow {
        start_ns: i64 => "START",
        duration_ns: u64 => "DURATION",
        /// Among this kernel's launches, from 1.
        launch: u64 => "LAUNCH",
        device: u32,
        device_label: String => "DEVICE",
        stream: u32 => "STREAM",
        grid: Option<[u32; 3]> => "GRID",
    }
}

pub fn answer<'a>(scope: &'a Scope, mut ranking: Ranking<'a>) -> Result<Answer<'a>> {
    let others = ranking.kernels.len().saturating_sub(1) as u64;
    ranking.kernels.truncate(1);
    let answer = Answer::new(ranking.by_name());
    let Some(kernel) = ranking.kernels.first() else { return Ok(answer) };

    let (mut slowest, mut launch) = (Top::new(SLOWEST), 0);
    let launches = scope.sweep(Side::Gpu, scope.window, Detail::Times);
    let name = kernel.name;
    let is_it = move |item: &Item| item.kind() == Kind::Kernel && std::ptr::eq(&*item.name, name);
    launches.only(is_it).each(|item, span| {
        if scope.window.holds(span.start_ns) {
            launch += 1;
            slowest.offer((Reverse(span.duration_ns), launch), || (item, span));
        }
    })?;
    let slowest = slowest.into_sorted().map(|((_, launch), (item, span))| LaunchRow {
        start_ns: span.start_ns,
        duration_ns: span.duration_ns,
        launch,
        device: scope.cast.gpus[item.gpu].device.ordinal,
        device_label: scope.cast.gpus[item.gpu].label.clone(),
        stream: item.shape.stream,
        grid: item.shape.launch.map(Launch::grid),
    });
    let full_name = format!("In full: {}", kernel.name.full());
    let others = (others > 0).then(|| {
        format!(
            "Narrow --kernel to pick one of the {} instead.",
            units::counted(others, "other kernel")
        )
    });
    let answer = answer
        .with("histogram", Table::new(histogram(&kernel.totals)))
        .with("slowest_launches", Table::new(slowest));
    Ok(answer.with("configurations", ranking.by_config()).noting([full_name]).noting(others))
}

/// Bins of equal ratio, as durations spread over orders of magnitude. None is narrower than twice
/// the stored histogram's buckets.
fn histogram(totals: &Totals) -> Vec<BinRow> {
    let (least, most) = (totals.min_ns.max(1) as f64, (totals.max_ns + 1) as f64);
    let bins = ((most / least).ln() / 1.032f64.ln()).clamp(1.0, BINS as f64) as usize;
    let mut edges: Vec<_> = (0..=bins)
        .map(|bin| (least * (most / least).powf(bin as f64 / bins as f64)).round() as u64)
        .collect();
    (edges[0], edges[bins]) = (totals.min_ns, totals.max_ns + 1);
    edges.dedup();
    let count_in = |edges: &[u64]| {
        let inside = totals.histogram.buckets().filter(|(ns, _)| {
            (edges[0]..edges[1]).contains(&(*ns).clamp(totals.min_ns, totals.max_ns))
        });
        inside.map(|(_, count)| count).sum::<u64>()
    };
    let fullest = edges.windows(2).map(count_in).max().unwrap_or(0);
    let row = |edges: &[u64]| {
        let count = count_in(edges);
        BinRow {
            from_ns: edges[0],
            to_ns: edges[1],
            count,
            share_pct: percent(count, totals.count),
            bar_pct: percent(count, fullest),
        }
    };
    edges.windows(2).map(row).collect()
}
