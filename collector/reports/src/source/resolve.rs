//! Gives instructions their lines, from the cubins in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpucollector_cubins::Cubin;
use gpucollector_store::Store;
use itertools::Itertools;

use super::Place;
use crate::units::counted;

/// More of them would bury the report.
const MAX_NOTES: usize = 6;

/// Why samples have no line, or not their own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    NoLineInfo,
    WeakCrc,
    NoCubin,
    Damaged { crc: u64, cause: String },
    Routine(Arc<str>),
}

impl Flaw {
    fn note(&self, samples: u64) -> String {
        let samples = counted(samples, "sample");
        match self {
            Self::NoLineInfo => format!(
                "No line for {samples}: the code has no line information. Compile it with nvcc \
                 -lineinfo, or NVRTC's -lineinfo. For Triton, set TRITON_DISABLE_LINE_INFO=0."
            ),
            Self::WeakCrc => format!(
                "No line for {samples}: they were imported, or CUPTI did not say which cubin they \
                 are in."
            ),
            Self::NoCubin => {
                format!("No line for {samples}: the cubin has not arrived yet, or was lost.")
            }
            Self::Damaged { crc, cause } => {
                format!("No line for {samples}: cubin {crc:016x} is unreadable ({cause}).")
            }
            Self::Routine(name) => format!(
                "The compiler's own routine {name} has {samples}. It has no source, so they count \
                 at the last line of the code before it."
            ),
        }
    }
}

pub fn load(store: &Store, crc: u64) -> Result<Cubin, Flaw> {
    let damaged = |cause: &dyn ToString| Flaw::Damaged { crc, cause: cause.to_string() };
    let bytes = store.cubin(crc).map_err(|error| damaged(&error))?.ok_or(Flaw::NoCubin)?;
    Cubin::parse(&bytes).map_err(|error| damaged(&error))
}

/// Holds one cubin at a time. Returns notes on the samples that did not get a line of their own.
pub fn resolve(store: &Store, places: &mut [Place]) -> Vec<String> {
    let located = places.iter_mut().filter_map(|place| {
        let instruction = place.instruction?;
        let crc = instruction.weak_within.is_none().then_some(instruction.cubin_crc);
        Some((crc, (instruction.offset, place)))
    });
    let mut flaws = BTreeMap::<Flaw, u64>::new();
    for (crc, places) in located.into_group_map() {
        let cubin = crc.ok_or(Flaw::WeakCrc).and_then(|crc| load(store, crc));
        for (offset, place) in places {
            let flaw = match &cubin {
                Ok(cubin) => locate(cubin, offset, place),
                Err(flaw) => Some(flaw.clone()),
            };
            if let Some(flaw) = flaw {
                *flaws.entry(flaw).or_default() += place.stalls.all.samples;
            }
        }
    }
    let worst = flaws.iter().sorted_by_key(|&(_, samples)| std::cmp::Reverse(samples));
    worst.take(MAX_NOTES).map(|(flaw, &samples)| flaw.note(samples)).collect()
}

fn locate(cubin: &Cubin, offset: u64, place: &mut Place) -> Option<Flaw> {
    place.frames = cubin.locate(&place.kernel.raw, offset);
    if place.frames.is_empty() {
        return Some(Flaw::NoLineInfo);
    }
    cubin.routine(&place.kernel.raw, offset).map(Flaw::Routine)
}
