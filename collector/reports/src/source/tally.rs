//! Adds up the samples of each kernel or instruction.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Count, Instruction, Only, Place, Stalls};
use crate::scope::{View, place_of};
use crate::{Result, Scope};

/// What the samples at one site of a part are of.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    kernel: Arc<str>,
    reason: Arc<str>,
    /// The kernel's first.
    instruction: Option<Instruction>,
}

#[derive(Default)]
struct Tally {
    /// By offset, which is 0 unless instructions are told apart.
    counts: IndexMap<Source, HashMap<u64, Count>, RandomState>,
    weight: u128,
}

impl Tally {
    fn read(&mut self, scope: &Scope, view: &View, by_instruction: bool, only: Only) -> Result<()> {
        let sites = view.part.sites()?;
        // `None` outside the scope, and `Some(None)` for what counts only in the whole.
        let places = sites.iter().map(|site| {
            let seat = scope.cast.seat(view.run, site.process, site.device)?;
            scope.name(&site.function).1.then_some(())?;
            let is_wanted = only.reason.is_none_or(|reason| *reason == *site.reason)
                && only.kernel.is_none_or(|kernel| *kernel == *site.function);
            let instruction = by_instruction.then(|| Instruction {
                cubin_crc: site.cubin_crc,
                weak_within: site.weak_crc.then(|| scope.cast.seats[seat].member),
                offset: 0,
            });
            let (kernel, reason) = (site.function.clone(), site.reason.clone());
            Some(
                is_wanted
                    .then(|| place_of(&mut self.counts, Source { kernel, reason, instruction })),
            )
        });
        let places: Vec<_> = places.collect();
        let mut add = |site: u32, offset, samples, not_issued| {
            let Some(place) = places[site as usize] else { return };
            let count = Count::new(samples, not_issued, sites[site as usize].period);
            self.weight += count.weight;
            if let Some(place) = place {
                *self.counts[place].entry(if by_instruction { offset } else { 0 }).or_default() +=
                    count;
            }
        };
        let is_whole = view.part.outline.lies_within(scope.window);
        if is_whole && !by_instruction {
            sites.iter().for_each(|site| add(site.site, 0, site.samples, site.not_issued));
            return Ok(());
        }
        let samples = match is_whole {
            true => view.part.instructions()?,
            false => view.part.samples(scope.window)?.into(),
        };
        for sample in samples.iter() {
            add(sample.site, sample.offset, sample.samples, sample.not_issued);
        }
        Ok(())
    }

    fn merge(mut self, other: Self) -> Self {
        for (source, theirs) in other.counts {
            let ours = self.counts.entry(source).or_default();
            theirs
                .into_iter()
                .for_each(|(offset, count)| *ours.entry(offset).or_default() += count);
        }
        Self { weight: self.weight + other.weight, ..self }
    }
}

/// Places that have no frames yet, and the weight of all of the scope's samples.
pub fn tally(scope: &Scope, by_instruction: bool, only: Only) -> Result<(Vec<Place>, u128)> {
    if let Some(crew) = &scope.crew {
        return scope.tally_from(&**crew, by_instruction, only);
    }
    let views: Vec<_> = scope.views_in(scope.window).collect();
    let read =
        |mut tally: Tally, view| tally.read(scope, view, by_instruction, only).map(|()| tally);
    let tallies = views.into_par_iter().try_fold(Tally::default, read);
    let Tally { counts, weight } = tallies.try_reduce(Tally::default, |a, b| Ok(a.merge(b)))?;
    let mut places = HashMap::default();
    for (Source { kernel, reason, instruction }, by_offset) in counts {
        let kernel = scope.name(&kernel).0;
        for (offset, count) in by_offset {
            let instruction = instruction.map(|first| Instruction { offset, ..first });
            let place = places.entry((Arc::as_ptr(&kernel), instruction)).or_insert_with(|| {
                let (kernel, stalls) = (kernel.clone(), Stalls::default());
                Place { kernel, frames: Vec::new(), instruction, stalls }
            });
            place.stalls.add(&reason, count);
        }
    }
    Ok((places.into_values().collect(), weight))
}
