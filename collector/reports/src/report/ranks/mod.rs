//! `ranks`: each process's device side by side, and the one that the others wait for.

mod crowd;

use gpucollector_store::rollup::{Class, Mix};

use super::NO_GPU_WORK;
use super::collectives::Collectives;
use crate::answer::{non_empty, percent};
use crate::{Answer, Result, Scope, Table, units};

/// Two hosts' worth, which fit on a screen. More are a crowd.
pub const MOST_IN_ORDER: usize = 16;

row! {
    struct RankRow {
        rank: Option<u32>,
        process: String => "PROCESS",
        host: Option<String>,
        device: u32 => "DEVICE",
        span_ns: u64 => "SPAN",
        compute_ns: u64 => "COMPUTE",
        communication_ns: u64 => "COMM",
        exposed_communication_ns: u64 => "EXPOSED",
        exposed_communication_pct: Option<f64>,
        idle_ns: u64 => "IDLE",
        delay_caused_ns: Option<u64> => "KEPT OTHERS WAITING",
        straggler: bool => "STRAGGLER",
        /// Only in a crowd.
        outlier: Option<bool> => "OUTLIER",
    }
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let (mixes, collectives) = (scope.seat_mixes()?, Collectives::read(scope)?);
    let (delays, span_ns) =
        (collectives.delays(), mixes.iter().map(Mix::span_ns).max().unwrap_or(0));
    let straggler = delays.straggler(span_ns);
    let seats = scope.cast.seats.iter().zip(&mixes).enumerate();
    let seats: Vec<_> = seats.filter(|(_, (_, mix))| mix.extent.is_some()).collect();
    let is_crowd = seats.len() > MOST_IN_ORDER;
    let rows = seats.into_iter().map(|(index, (seat, mix))| {
        let member = &scope.cast.members[seat.member];
        let exposed_ns =
            mix.ns_when(|state| state.has(Class::Communication) && !state.has(Class::Compute));
        RankRow {
            rank: member.rank(),
            process: member.label(),
            host: non_empty(&member.facts.process.host),
            device: seat.ordinal,
            span_ns: mix.span_ns(),
            compute_ns: mix.ns_when(|state| state.has(Class::Compute)),
            communication_ns: mix.ns_when(|state| state.has(Class::Communication)),
            exposed_communication_ns: exposed_ns,
            exposed_communication_pct: percent(exposed_ns, mix.span_ns()),
            idle_ns: mix.span_ns() - mix.busy_ns(),
            delay_caused_ns: delays.caused_ns(index),
            straggler: straggler.is_some_and(|(seat, _)| seat == index),
            outlier: is_crowd.then(|| delays.is_late(index, span_ns)),
        }
    });
    let mut rows: Vec<_> = rows.collect();
    let verdict = match rows.iter().find(|row| row.straggler).zip(straggler) {
        Some((row, (_, delay_ns))) => Some(format!(
            "The straggler is {}, on device {}{}: it came last to collectives, and kept the others waiting for {}.",
            row.process,
            row.device,
            row.host
                .as_ref()
                .filter(|_| is_crowd)
                .map(|host| format!(" of {host}"))
                .unwrap_or_default(),
            units::duration(delay_ns as f64),
        )),
        None if rows.len() < 2 => None,
        None if delays.seats() == 0 => {
            Some("No straggler can be named: these processes have no collectives in common.".into())
        }
        None => Some("No straggler stands out.".into()),
    };
    let (spread, outliers) = if is_crowd {
        crowd::put_outliers_first(&mut rows);
        (crowd::spread(&rows), crowd::note(&rows))
    } else {
        (Vec::new(), None)
    };
    Ok(Answer::new(Table::new(rows))
        .with("spread", Table::new(spread))
        .with("collectives", collectives.table(scope))
        .if_empty(NO_GPU_WORK)
        .noting(verdict)
        .noting(outliers))
}
