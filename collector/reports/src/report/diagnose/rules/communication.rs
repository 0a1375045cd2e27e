//! Time in collectives. Their kernels spin while they wait, so no kernel rule judges them.

use gpucollector_store::rollup::{Class, Mix};

use crate::report::diagnose::evidence::Evidence;
use crate::report::diagnose::finding::{Finding, brief};
use crate::units::{counted, duration};

fn exposed_ns(evidence: &Evidence) -> u64 {
    let ns =
        evidence.ns_when(|state| state.has(Class::Communication) && !state.has(Class::Compute));
    ns.saturating_sub(evidence.collectives.iter().map(|kernel| kernel.warm_up_ns()).sum())
}

pub fn exposed(evidence: &Evidence) -> Option<Finding> {
    let kernel = evidence.collectives.first()?.name;
    let all_ns = evidence.ns_when(|state| state.has(Class::Communication));
    let exposed_ns = exposed_ns(evidence) as f64;
    let waiting_ns = straggler(evidence).map_or(0.0, |finding| finding.stake);
    let caveat = match evidence.scope.cast.seats.len() {
        1 => " That includes waiting for the other ranks, which are not in this run.",
        _ if waiting_ns > 0.0 => " The wait for the straggler is counted apart.",
        _ => "",
    };
    Some(Finding {
        rule: "exposed_communication",
        title: "Communication is not hidden",
        stake: exposed_ns - waiting_ns,
        place: Some(brief(kernel.short())),
        evidence: format!(
            "Collectives ran for {}, and for {} of that no compute ran beside them.{caveat}",
            duration(all_ns as f64),
            duration(exposed_ns),
        ),
        remedy: Some(
            "Start each collective as soon as its input is ready and wait for it late (async_op=True, \
             smaller gradient buckets, prefetching), or send less: a narrower type, or more work \
             between exchanges.",
        ),
        more: "overlap",
        ..Finding::default()
    })
}

pub fn straggler(evidence: &Evidence) -> Option<Finding> {
    let (cast, delays) = (&evidence.scope.cast, evidence.timeline.collectives.delays());
    let (index, delay_ns) = delays.straggler(evidence.mixes.iter().map(Mix::span_ns).max()?)?;
    let (seat, others) = (&cast.seats[index], delays.seats() as u64 - 1);
    Some(Finding {
        rule: "straggler",
        title: "One rank holds up the others",
        stake: (delay_ns * others).min(exposed_ns(evidence)) as f64,
        place: Some(format!("{}, on device {}", cast.members[seat.member].label(), seat.ordinal)),
        evidence: format!(
            "By coming last to collectives, it kept {} waiting for {}.",
            counted(others, "other rank"),
            duration(delay_ns as f64),
        ),
        remedy: Some(
            "Compare it with the other ranks. More compute time means uneven work or a throttled \
             GPU; more idle time means a slow host or input.",
        ),
        more: "ranks",
        ..Finding::default()
    })
}
