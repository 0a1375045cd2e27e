//! Adds up the samples of each kernel or instruction.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::{Count, Instruction, Only, Place, Stalls};
use crate::{Result, Scope};

/// Places that have no frames yet, and the weight of all of the scope's samples.
pub fn tally(scope: &Scope, by_instruction: bool, only: Only) -> Result<(Vec<Place>, u128)> {
    if let Some(crew) = &scope.crew {
        return scope.tally_from(&**crew, by_instruction, only);
    }
    let mut kernels = IndexMap::new();
    let mut tallies = HashMap::<_, Stalls>::default();
    let mut weight = 0;
    for view in scope.views_in(scope.window) {
        let sites = view.part.sites()?;
        let keys = sites.iter().map(|site| {
            let seat = scope.cast.seat(view.run, site.process, site.device)?;
            let (name, true) = scope.name(&site.function) else { return None };
            let kernel = kernels.insert_full(site.function.clone(), name).0;
            let first = Instruction {
                cubin_crc: site.cubin_crc,
                weak_within: site.weak_crc.then(|| scope.cast.seats[seat].member),
                offset: 0,
            };
            let is_wanted = only.reason.is_none_or(|reason| *reason == *site.reason)
                && only.kernel.is_none_or(|kernel| *kernel == *site.function);
            Some((kernel, first, is_wanted))
        });
        let keys: Vec<_> = keys.collect();
        let mut add = |site: u32, offset, samples, not_issued| {
            let Some((kernel, first, is_wanted)) = keys[site as usize] else { return };
            let site = &sites[site as usize];
            let count = Count::new(samples, not_issued, site.period);
            weight += count.weight;
            if is_wanted {
                let instruction = by_instruction.then_some(Instruction { offset, ..first });
                tallies.entry((kernel, instruction)).or_default().add(&site.reason, count);
            }
        };
        if !by_instruction && view.part.outline.lies_within(scope.window) {
            sites.iter().for_each(|site| add(site.site, 0, site.samples, site.not_issued));
        } else {
            for sample in view.part.samples()?.iter() {
                if sample.time_ns.is_none_or(|time| scope.window.holds(time)) {
                    add(sample.site, sample.offset, sample.samples, sample.not_issued);
                }
            }
        }
    }
    let places = tallies.into_iter().map(|((kernel, instruction), stalls)| Place {
        kernel: kernels[kernel].clone(),
        frames: Vec::new(),
        instruction,
        stalls,
    });
    Ok((places.collect(), weight))
}
