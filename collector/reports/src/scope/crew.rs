//! Has other machines do the reading behind a scope's totals, mixes and samples.
//!
//! Each runs the same code on a share of the scope, and what they find is added up here.

use std::fmt::Display;
use std::sync::Arc;

use gpucollector_store::rollup::{Mix, Totals};
use gpucollector_store::{Activity, Side, Store};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shares::{decode, encode};
use super::totals::Sums;
use super::{Division, Parcels, Scope};
use crate::source::{Instruction, Only, Place, Stalls, tally};
use crate::{Error, Result};

pub trait Crew: Send + Sync {
    /// What [`perform`] gives for each share, in any order.
    fn run(&self, errand: Vec<u8>, parcels: Parcels) -> Result<Vec<Vec<u8>>>;
}

#[derive(Serialize, Deserialize)]
enum Errand {
    Totals(Side),
    GpuMixes,
    Tally { by_instruction: bool, reason: Option<String>, kernel: Option<String> },
}

/// The share's number and what was found in it; or why not, and whether that may pass.
type Reply<T> = std::result::Result<(usize, T), (String, bool)>;
/// Each with its run.
type FoundTotals = Vec<(usize, Activity, Totals)>;
type FoundSamples = (Vec<(Arc<str>, Option<Instruction>, Stalls)>, u128);

/// Does an errand on one share.
pub fn perform(store: &Store, errand: &[u8], common: &[u8], share: &[u8]) -> Vec<u8> {
    fn reply(number: usize, found: impl Serialize) -> Vec<u8> {
        encode(&Reply::Ok((number, found)))
    }
    let attempt = || -> Result<_> {
        let (scope, number) = Scope::of_share(store, common, share)?;
        Ok(match decode(errand)? {
            Errand::Totals(side) => reply(number, find_totals(&scope, side)?),
            Errand::GpuMixes => {
                let mixes = scope.gpu_mixes()?.into_iter().enumerate();
                reply(number, mixes.filter(|(_, mix)| *mix != Mix::default()).collect_vec())
            }
            Errand::Tally { by_instruction, reason, kernel } => {
                let only = Only { reason: reason.as_deref(), kernel: kernel.as_deref() };
                reply(number, find_samples(&scope, by_instruction, only)?)
            }
        })
    };
    attempt().unwrap_or_else(|error| {
        encode(&Reply::<()>::Err((on_executor(store, &error), error.may_pass())))
    })
}

/// Names its store, as the likeliest fault is that it was given another.
pub fn on_executor(store: &Store, error: &dyn Display) -> String {
    format!("on an executor that reads {}: {error}", store.location().display())
}

fn find_totals(scope: &Scope, side: Side) -> Result<FoundTotals> {
    let found = scope.totals(side)?.into_iter().map(|(item, totals)| {
        let member = &scope.cast.members[item.member];
        let (name, collective) = (item.name.raw.clone(), item.collective.clone());
        let activity = Activity { process: member.facts.id, name, collective, shape: item.shape };
        (member.run, activity, totals.clone())
    });
    Ok(found.collect())
}

fn find_samples(scope: &Scope, by_instruction: bool, only: Only) -> Result<FoundSamples> {
    let (places, weight) = tally(scope, by_instruction, only)?;
    let places = places.into_iter().map(|it| (it.kernel.raw.clone(), it.instruction, it.stalls));
    Ok((places.collect(), weight))
}

impl Scope {
    pub fn with_crew(self, crew: Option<Arc<dyn Crew>>) -> Self {
        Self { crew, ..self }
    }

    /// In the order of the shares.
    fn ask<T: DeserializeOwned>(
        &self,
        crew: &dyn Crew,
        errand: &Errand,
        division: Division,
    ) -> Result<impl Iterator<Item = T> + use<T>> {
        let parcels = self.parcels(division);
        let shares = parcels.shares.len();
        let open = |reply: Vec<u8>| {
            decode::<Reply<T>>(&reply)?.map_err(|(cause, may_pass)| Error::Crew { cause, may_pass })
        };
        let mut found: Vec<_> =
            crew.run(encode(errand), parcels)?.into_iter().map(open).try_collect()?;
        found.sort_by_key(|(number, _)| *number);
        if !found.iter().map(|(number, _)| *number).eq(0..shares) {
            let cause = "the cluster did not answer once for each task".into();
            return Err(Error::Crew { cause, may_pass: false });
        }
        Ok(found.into_iter().map(|(_, found)| found))
    }

    pub(super) fn totals_from(&self, crew: &dyn Crew, side: Side) -> Result<Sums> {
        let mut sums = Sums::default();
        let found = self.ask::<FoundTotals>(crew, &Errand::Totals(side), Division::ByPart)?;
        for (run, activity, totals) in found.flatten() {
            let mut items = Vec::new();
            self.add_items(run, &[activity], &mut items);
            if let [Some(item)] = &items[..] {
                sums.add(item, totals);
            }
        }
        Ok(sums)
    }

    pub(super) fn gpu_mixes_from(&self, crew: &dyn Crew) -> Result<Vec<Mix>> {
        let mut mixes = vec![Mix::default(); self.cast.gpus.len()];
        let found = self.ask::<Vec<(usize, Mix)>>(crew, &Errand::GpuMixes, Division::ByDevice)?;
        for (gpu, mix) in found.flatten() {
            *mixes.get_mut(gpu).ok_or(Error::OtherRelease)? = mix;
        }
        Ok(mixes)
    }

    pub(crate) fn tally_from(
        &self,
        crew: &dyn Crew,
        by_instruction: bool,
        only: Only,
    ) -> Result<(Vec<Place>, u128)> {
        let (reason, kernel) = (only.reason.map(Into::into), only.kernel.map(Into::into));
        let errand = Errand::Tally { by_instruction, reason, kernel };
        let (mut tallies, mut all_weight) = (IndexMap::<_, Stalls>::new(), 0);
        for (places, weight) in self.ask::<FoundSamples>(crew, &errand, Division::ByPart)? {
            all_weight += weight;
            for (kernel, instruction, stalls) in places {
                tallies.entry((kernel, instruction)).or_default().merge(&stalls);
            }
        }
        let places = tallies.into_iter().map(|((kernel, instruction), stalls)| Place {
            kernel: self.name(&kernel).0,
            frames: Vec::new(),
            instruction,
            stalls,
        });
        Ok((places.collect(), all_weight))
    }
}
