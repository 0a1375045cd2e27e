//! `api`: time in CUDA calls, how much of it was waiting, and how long launches took to start.

use std::cmp::Reverse;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Span};
use gpucollector_store::Side;
use gpucollector_store::rollup::Totals;
use itertools::Itertools;
use rayon::prelude::*;

use crate::answer::percent;
use crate::names::ByAddress;
use crate::scope::{Launcher, Strand, in_parallel};
use crate::{Answer, Result, Scope, Table};

row! {
    struct CallRow {
        name: String => "CALL",
        total_ns: u64 => "TOTAL",
        share_pct: Option<f64> => "SHARE",
        count: u64 => "COUNT",
        mean_ns: f64 => "MEAN",
        p50_ns: u64,
        p99_ns: u64 => "P99",
        min_ns: u64,
        max_ns: u64 => "MAX",
        blocking: bool => "BLOCKS",
        delay_p50_ns: Option<u64> => "START DELAY P50",
        delay_p99_ns: Option<u64> => "P99",
        delay_mean_ns: Option<f64>,
    }
}

row! {
    struct TotalRow {
        count: u64 => "CALLS",
        total_ns: u64 => "TOTAL",
        blocked_count: u64 => "BLOCKING CALLS",
        blocked_ns: u64 => "BLOCKED",
        blocked_pct: Option<f64> => "SHARE",
        delay_p50_ns: Option<u64> => "START DELAY P50",
        delay_p99_ns: Option<u64> => "P99",
    }
}

/// Whether the call is defined to wait for the GPU.
pub fn is_blocking(call: &str) -> bool {
    call.contains("Synchronize")
        || (call.contains("Memcpy") && !call.contains("Async") && !call.contains("Graph"))
}

/// From each call to the start of its first work, by the call's name.
fn delays<'a>(scope: &Scope, strand: &Strand<'a>) -> Result<HashMap<ByAddress<'a>, Totals>> {
    let mut delays = HashMap::<_, Totals>::default();
    strand.each_launch(Launcher::Call, |work| {
        // A graph's later nodes wait for its earlier ones, which is no delay in launching.
        if let Some(call) = work.call.filter(|call| call.position == 0)
            && scope.window.holds(work.span.start_ns)
        {
            let duration_ns = (work.span.start_ns - call.start_ns).max(0) as u64;
            let delay = Span { duration_ns, ..work.span };
            delays.entry(ByAddress(&call.item.name)).or_default().add(&delay);
        }
        Ok(())
    })?;
    Ok(delays)
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let mut calls = HashMap::<_, (Totals, Totals)>::default();
    for (item, totals) in
        scope.totals(Side::Host)?.into_iter().filter(|(item, _)| item.kind() == Kind::Api)
    {
        calls.entry(ByAddress(&item.name)).or_default().0.merge(totals);
    }
    if !calls.is_empty() {
        let strands = in_parallel(scope.strands_with_hosts()?);
        let by_strand: Vec<_> = strands.map(|it| delays(scope, &it)).collect::<Result<_>>()?;
        for (name, delays) in by_strand.into_iter().flatten() {
            calls.entry(name).and_modify(|(_, all)| all.merge(&delays));
        }
    }

    let [mut all, mut blocked, mut all_delays] = [(); 3].map(|()| Totals::default());
    for (name, (totals, delays)) in &calls {
        all.merge(totals);
        all_delays.merge(delays);
        if is_blocking(&name.0.raw) {
            blocked.merge(totals);
        }
    }
    let delay =
        |delays: &Totals, percent| (delays.count > 0).then(|| delays.percentile_ns(percent));
    let total = (all.count > 0).then(|| TotalRow {
        count: all.count,
        total_ns: all.total_ns,
        blocked_count: blocked.count,
        blocked_ns: blocked.total_ns,
        blocked_pct: percent(blocked.total_ns, all.total_ns),
        delay_p50_ns: delay(&all_delays, 50),
        delay_p99_ns: delay(&all_delays, 99),
    });
    let ranked = calls
        .into_iter()
        .sorted_by_key(|(name, (totals, _))| (Reverse(totals.total_ns), &*name.0.raw));
    let rows = ranked.map(move |(ByAddress(name), (totals, delays))| CallRow {
        name: name.full().into(),
        total_ns: totals.total_ns,
        share_pct: percent(totals.total_ns, all.total_ns),
        count: totals.count,
        mean_ns: totals.mean_ns(),
        p50_ns: totals.percentile_ns(50),
        p99_ns: totals.percentile_ns(99),
        min_ns: totals.min_ns,
        max_ns: totals.max_ns,
        blocking: is_blocking(&name.raw),
        delay_p50_ns: delay(&delays, 50),
        delay_p99_ns: delay(&delays, 99),
        delay_mean_ns: (delays.count > 0).then(|| delays.mean_ns()),
    });
    Ok(Answer::new(Table::new(rows)).with("totals", Table::new(total)).if_empty(super::NO_CALLS))
}
