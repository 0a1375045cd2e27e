//! One kernel's source, with its samples beside each line.
//!
//! This is no [`Report`](crate::Report), so it cannot be asked for over gRPC. It opens none of the
//! paths that a cubin names: the caller's [`Desk`] does, if it sees fit.

mod lines;
mod rows;

use itertools::Itertools;
pub use lines::{File, Line};
use regex::Regex;

use super::{Granularity, Only, Place, Samples, Stalls, samples, some_samples};
use crate::answer::weighted_percent;
use crate::report::coverage;
use crate::units::counted;
use crate::{Name, Result, Scope};

const MAX_NAMED_RIVALS: usize = 5;
/// An autotuner leaves many cubins with one kernel's name, and each takes a run of `nvdisasm`.
const MAX_DISASSEMBLED_CUBINS: usize = 8;

/// The text of each instruction, by its offset.
pub type Sass = std::collections::HashMap<u64, String>;

/// What the user's own machine can add to the samples. Errors are shown to the user as notes.
pub trait Desk {
    /// `path` comes from a cubin, and is not to be trusted.
    fn source(&self, path: &str) -> std::result::Result<Vec<u8>, String>;
    fn sass(&self, cubin: &[u8], symbol_index: usize) -> std::result::Result<Sass, String>;
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A regular expression: the match with the most samples is shown
    #[arg(value_name = "KERNEL")]
    pattern: Regex,
    /// Lines to show before and after each that has samples
    #[arg(long, value_name = "N", default_value_t = 2)]
    context: u32,
    /// Do not run nvdisasm
    #[arg(long)]
    no_sass: bool,
}

/// An instruction that has samples.
pub struct Sampled {
    pub place: Place,
    pub sass: Option<String>,
}

#[derive(Default)]
pub struct Listing {
    /// The kernel and all of its samples. Absent if none matches.
    pub kernel: Option<Place>,
    /// Its share of the scope's samples.
    pub share_pct: Option<f64>,
    /// Those with the most samples in them or inlined into them come first.
    pub files: Vec<File>,
    /// The instructions that have no line, the heaviest first.
    pub unplaced: Vec<Sampled>,
    /// How many lines and unplaced instructions have samples but are past the limit.
    pub left_out: usize,
    pub notes: Vec<String>,
}

impl Listing {
    pub fn new(scope: &Scope, options: &Options, desk: &dyn Desk) -> Result<Self> {
        let mut notes = scope.notes();
        let all = samples(scope, Granularity::Kernel)?;
        let Some(kernel) = choose(scope, &all, &options.pattern, &mut notes) else {
            return Ok(Self { notes, ..Self::default() });
        };
        let only = Only { kernel: Some(&kernel.kernel.raw), reason: None };
        let own = some_samples(scope, Granularity::Instruction, only)?;
        notes.extend(own.notes);
        let mut sampled: Vec<_> =
            own.places.into_iter().map(|place| Sampled { place, sass: None }).collect();
        if !options.no_sass {
            notes.extend(disassemble(scope, &kernel.kernel, &mut sampled, desk));
        }
        let (placed, mut unplaced): (Vec<_>, Vec<_>) =
            sampled.into_iter().partition(|sampled| sampled.place.line().is_some());
        let mut files = lines::hottest(placed, scope.limit);
        notes.extend(files.iter_mut().filter_map(|file| file.add_text(desk, options.context)));
        let left_out = files.iter().map(File::left_out).sum::<usize>()
            + unplaced.len().saturating_sub(scope.limit);
        files.retain(|file| !file.lines.is_empty());
        unplaced.truncate(scope.limit);
        let share_pct = weighted_percent(kernel.stalls.all.weight, all.weight);
        Ok(Self { kernel: Some(kernel), share_pct, files, unplaced, left_out, notes })
    }

    /// As a share of the kernel's samples.
    pub fn share_of(&self, stalls: &Stalls) -> Option<f64> {
        weighted_percent(stalls.all.weight, self.kernel.as_ref()?.stalls.all.weight)
    }
}

/// The match with the most samples. The notes name the others, or what could have matched.
fn choose(scope: &Scope, all: &Samples, pattern: &Regex, notes: &mut Vec<String>) -> Option<Place> {
    let mut matches = all.places.iter().filter(|place| place.kernel.matches(pattern));
    let (chosen, others) = (matches.next(), matches.collect_vec());
    if all.places.is_empty() && !scope.cast.runs.is_empty() {
        let (_, obstacles) = coverage::of(scope);
        notes.push(coverage::why_no_samples(scope, &obstacles).into());
        notes.extend(obstacles);
    } else if chosen.is_none() && !all.places.is_empty() {
        let known = named(&all.places.iter().collect_vec());
        notes.push(format!("No kernel that has samples matches. These have some: {known}."));
    } else if !others.is_empty() {
        notes.push(format!("Also matching, with fewer samples: {}.", named(&others)));
    }
    chosen.cloned()
}

fn named(kernels: &[&Place]) -> String {
    let names = kernels.iter().take(MAX_NAMED_RIVALS).map(|place| {
        format!("{} ({})", place.kernel.short(), counted(place.stalls.all.samples, "sample"))
    });
    let more = kernels.len().saturating_sub(MAX_NAMED_RIVALS);
    names.chain((more > 0).then(|| format!("and {more} more"))).join(", ")
}

/// Returns what stood in the way.
fn disassemble(
    scope: &Scope,
    kernel: &Name,
    sampled: &mut [Sampled],
    desk: &dyn Desk,
) -> Option<String> {
    let stored_in = |sampled: &Sampled| {
        sampled
            .place
            .instruction
            .filter(|at| at.weak_within.is_none())
            .map(|at| (at.cubin_crc, at.offset))
    };
    let crcs = sampled.iter().filter_map(stored_in).map(|(crc, _)| crc).unique().collect_vec();
    let mut obstacle = (crcs.len() > MAX_DISASSEMBLED_CUBINS).then(|| {
        format!(
            "SASS is shown for only {MAX_DISASSEMBLED_CUBINS} of this kernel's {} cubins.",
            crcs.len()
        )
    });
    for &crc in crcs.iter().take(MAX_DISASSEMBLED_CUBINS) {
        let Ok(Some(bytes)) = scope.store.cubin(crc) else { continue };
        let cubin = gpucollector_cubins::Cubin::parse(&bytes).ok();
        let Some(symbol) = cubin.and_then(|cubin| cubin.symbol_index(&kernel.raw)) else {
            continue;
        };
        match desk.sass(&bytes, symbol) {
            Ok(mut sass) => {
                for sampled in &mut *sampled {
                    if let Some((_, offset)) = stored_in(sampled).filter(|at| at.0 == crc) {
                        sampled.sass = sass.remove(&offset);
                    }
                }
            }
            Err(cause) => obstacle = Some(format!("No SASS: {cause}.")),
        }
    }
    obstacle
}
