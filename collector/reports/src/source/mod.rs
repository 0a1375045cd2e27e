//! Places GPU time at the calls that launched it, and PC samples in kernels, lines and instructions.
//!
//! Lines are looked up when they are asked for, so a cubin may arrive after its samples.

mod apportion;
mod caller;
mod flame;
mod flame_rows;
pub mod listing;
pub mod origins;
mod reach;
mod resolve;
mod step;
mod tally;

use std::cmp::Reverse;
use std::sync::Arc;

pub(crate) use apportion::apportion;
pub(crate) use caller::caller;
pub use flame::Flame;
pub use gpucollector_cubins::Frame;
use indexmap::IndexMap;
pub use step::{Layer, StackReader, Step};
pub(crate) use tally::tally;

pub use crate::reasons::{Count, Stalls};
use crate::{Name, Result, Scope};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Granularity {
    /// Reads only rollups where it can, and no cubins.
    Kernel,
    /// One place for each kernel, file and line, whichever cubins they are in, and one for each
    /// kernel's samples that have no line.
    Line,
    /// As `Line`, but apart for each chain of calls that the line was inlined through.
    Chain,
    Instruction,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Instruction {
    pub cubin_crc: u64,
    /// The process, if the CRC is CUPTI's own and so means nothing outside it.
    pub weak_within: Option<usize>,
    pub offset: u64,
}

/// Where some samples were taken.
#[derive(Clone, Debug)]
pub struct Place {
    pub kernel: Arc<Name>,
    /// The line itself, then each call that it was inlined at. Empty where there is no line. A line
    /// that was inlined more than once has the chain with the most samples.
    pub frames: Vec<Frame>,
    /// Only at [`Granularity::Instruction`].
    pub instruction: Option<Instruction>,
    pub stalls: Stalls,
}

impl Place {
    /// The file and line of the innermost frame.
    pub fn line(&self) -> Option<(&Arc<str>, u32)> {
        self.frames.first().map(|frame| (&frame.file, frame.line))
    }
}

pub struct Samples {
    /// The heaviest first. Every sample is in exactly one.
    pub places: Vec<Place>,
    /// The whole that shares are of: all of the scope's samples.
    pub weight: u128,
    /// Why lines are missing or misleading, and what would help.
    pub notes: Vec<String>,
}

/// Leaves samples out of the places, but not out of the whole.
#[derive(Clone, Copy, Default)]
pub(crate) struct Only<'a> {
    pub reason: Option<&'a str>,
    /// A name as it was recorded.
    pub kernel: Option<&'a str>,
}

pub fn samples(scope: &Scope, granularity: Granularity) -> Result<Samples> {
    some_samples(scope, granularity, Only::default())
}

pub(crate) fn some_samples(scope: &Scope, granularity: Granularity, only: Only) -> Result<Samples> {
    let (mut places, weight) = tally(scope, granularity != Granularity::Kernel, only)?;
    let notes = resolve::resolve(&scope.store, &mut places);
    if matches!(granularity, Granularity::Line | Granularity::Chain) {
        places = merged(places, |place| place.frames.clone());
    }
    if granularity == Granularity::Line {
        places = merged(places, |place| place.line().map(|(file, line)| (file.clone(), line)));
    }
    rank(&mut places);
    Ok(Samples { places, weight, notes })
}

/// One place for each kernel and key, which has the frames of the heaviest that went into it.
fn merged<K: std::hash::Hash + Eq>(mut places: Vec<Place>, key: fn(&Place) -> K) -> Vec<Place> {
    rank(&mut places);
    let mut merged = IndexMap::<_, Place>::new();
    for place in places {
        merged
            .entry((Arc::as_ptr(&place.kernel), key(&place)))
            .and_modify(|heaviest| heaviest.stalls.merge(&place.stalls))
            .or_insert(Place { instruction: None, ..place });
    }
    merged.into_values().collect()
}

fn rank(places: &mut [Place]) {
    fn key(place: &Place) -> impl Ord {
        (Reverse(place.stalls.all.weight), &place.kernel.raw, place.instruction, &place.frames)
    }
    places.sort_by(|one, other| key(one).cmp(&key(other)));
}
