//! What a reader must know about any report: what is simulated, lost or still to come.

use std::collections::{BTreeMap, BTreeSet};

use gpuagent_proto::{Cause, LossUnit};
use gpucollector_store::{Error, ProcessFacts, RolledUp};

use crate::units::{counted, duration};

pub const SIMULATED: &str = "Simulated data: it did not come from a real GPU.";

/// Each of a thousand ranks may have the same to say.
pub fn a_few(notes: impl IntoIterator<Item = String>) -> Vec<String> {
    const SHOWN: usize = 5;
    let mut notes = notes.into_iter();
    let mut shown: Vec<_> = notes.by_ref().take(SHOWN).collect();
    if let more @ 1.. = notes.count() as u64 {
        shown.push(format!("… and {}.", counted(more, "more such note")));
    }
    shown
}

pub fn loss(cause: Cause, count: u64) -> String {
    let noun = match cause.unit() {
        LossUnit::Records => "record",
        LossUnit::Buffers => "buffer",
        LossUnit::Samples => "sample",
        LossUnit::Cubins => "cubin",
    };
    format!("Lost {}: {}.", counted(count, noun), cause.explanation())
}

pub fn lost_records(facts: &ProcessFacts) -> u64 {
    facts
        .losses
        .iter()
        .filter(|(cause, _)| cause.unit() == LossUnit::Records)
        .map(|(_, count)| count)
        .sum()
}

pub fn damage(damage: &Error) -> String {
    format!("{damage}, so what could not be read from it is missing here.")
}

/// `cut` of the records are in totals that lie only partly in the window.
pub fn rolled_up(records: BTreeMap<RolledUp, u64>, cut: u64, has_expired: bool) -> Vec<String> {
    let why = |reason| match reason {
        RolledUp::ByAgent => "no collector took them in time, and the spool was full",
        RolledUp::StoreFull => "the store was past its size; see `gpucollector serve --help`",
        RolledUp::Expired => "they were older than `serve --retain` or `--max-size` allows",
        RolledUp::Damaged => "a file of theirs is damaged",
    };
    let mut notes: Vec<_> = (records.iter().filter(|(_, count)| **count > 0))
        .map(|(&reason, &count)| {
            format!("Only totals are kept of {}: {}.", counted(count, "record"), why(reason))
        })
        .collect();
    notes.extend((!records.is_empty()).then(|| {
        "Totals count in `kernels` and `summary`, but not in what needs single events, such as \
         `timeline`, `gaps` and `transfers`. Time that cannot be told busy or idle is left out of the span."
            .into()
    }));
    notes.extend((cut > 0).then(|| {
        format!(
            "Left out: the totals of {}, which --from or --to cuts through.",
            counted(cut, "record")
        )
    }));
    notes.extend(has_expired.then(|| "The start of this run has expired and is left out.".into()));
    notes
}

pub fn about<'a>(processes: impl Iterator<Item = &'a ProcessFacts>) -> Vec<String> {
    let (mut simulated, mut unfinished, mut missing) = (false, 0, 0);
    let mut paused_ns = 0;
    let (mut losses, mut notices) = (BTreeMap::<_, u64>::new(), BTreeSet::new());
    for facts in processes {
        simulated |= facts.process.simulated;
        unfinished += u64::from(!facts.ended);
        paused_ns = paused_ns.max(facts.pauses.iter().map(|pause| pause.end - pause.start).sum());
        missing += facts.missing_batches();
        facts.losses.iter().for_each(|(&cause, count)| *losses.entry(cause).or_default() += count);
        notices.extend(&facts.notices);
    }
    let unfinished = (unfinished > 0).then(|| {
        format!("Incomplete: {} still running, or cut short.", counted(unfinished, "process"))
    });
    let missing = (missing > 0).then(|| {
        format!("Missing {}: still in a spool, or lost with it.", counted(missing, "batch"))
    });
    let paused = (paused_ns > 0).then(|| {
        format!(
            "Capture was paused for {}, which counts as neither busy nor idle.",
            duration(paused_ns as f64)
        )
    });
    let state =
        [simulated.then(|| SIMULATED.into()), unfinished, missing, paused].into_iter().flatten();
    state
        .chain(losses.into_iter().map(|(cause, count)| loss(cause, count)))
        .chain(notices.into_iter().cloned())
        .collect()
}
