//! Exact unions of intervals, mostly without reading them.
//!
//! Each part has a stored mix for each process and device: a lane. Lanes add up wherever only one
//! of a group is active. Spans are read only for the contested times, where lanes overlap or the
//! filters make a stored mix useless; there, each lane's share is replaced by the true union.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use gpucollector_store::rollup::{Mix, MixSweep};
use gpucollector_store::{Detail, Side, Window};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::{PerItem, Scope, Strand, contested, place_of};
use crate::Result;

pub(super) struct Lane<'a> {
    pub part: usize,
    pub seat: usize,
    pub mix: &'a Mix,
    pub extent: (i64, i64),
    /// Half open, so one longer than the extent: it must hold a last span of no length.
    pub times: std::ops::Range<i64>,
    /// Whether the stored mix is of exactly the spans that the filters select, and worth using.
    pub usable: bool,
    pub has_spans: bool,
}

/// The true mixes in a contested time, and the usable lanes' shares of it, each with its group.
type Correction = (Vec<(usize, Mix)>, Vec<(usize, Mix)>);

impl Scope {
    /// By position in the cast's `gpus`.
    pub fn gpu_mixes(&self) -> Result<Vec<Mix>> {
        if let Some(crew) = &self.crew {
            return self.gpu_mixes_from(&**crew);
        }
        self.mixes(&self.cast.seats.iter().map(|seat| seat.gpu).collect::<Vec<_>>())
    }

    /// By position in the cast's `seats`.
    pub fn seat_mixes(&self) -> Result<Vec<Mix>> {
        self.mixes(&(0..self.cast.seats.len()).collect::<Vec<_>>())
    }

    fn mixes(&self, group_of_seat: &[usize]) -> Result<Vec<Mix>> {
        let (mut all_lanes, strands) = (self.lanes(), self.strands());
        let contested = contested::times(&strands, &mut all_lanes, group_of_seat);
        let mut mixes = vec![Mix::default(); group_of_seat.iter().max().map_or(0, |last| last + 1)];
        let usable = || all_lanes.iter().filter(|lane| lane.has_spans && lane.usable);
        usable().for_each(|lane| mixes[group_of_seat[lane.seat]].add(lane.mix));

        let usable: HashSet<_> = usable().map(|lane| (lane.part, lane.seat)).collect();
        let corrections = (contested.into_par_iter())
            .map(|(strand, window)| correct(strand, window, group_of_seat, &usable));
        let corrections: Vec<_> = corrections.collect::<Result<_>>()?;
        for (unions, shares) in corrections {
            unions.iter().for_each(|(group, union)| mixes[*group].add(union));
            shares.iter().for_each(|(group, share)| mixes[*group].subtract(share));
        }
        let has_pauses = self.has_pauses();
        let by_group = all_lanes.iter().into_group_map_by(|lane| group_of_seat[lane.seat]);
        for (group, lanes) in by_group {
            let mix = &mut mixes[group];
            let unknown = self.add_rolled_up(mix, &lanes)?;
            let seats = || group_of_seat.iter().positions(|&other| other == group).collect_vec();
            if let Some((first_ns, last_ns)) = mix.extent.filter(|_| has_pauses) {
                for times in unknown.gaps(&(first_ns..last_ns)) {
                    mix.unobserved_ns += self.unobserved_ns(&seats(), times)?;
                }
            }
        }
        Ok(mixes)
    }

    /// From the first GPU work of any of these seats to the last, whatever the window.
    pub(crate) fn times_of(&self, seats: &HashSet<usize>) -> Window {
        let extents = self.views.iter().flat_map(|view| {
            let lanes = view.part.outline.lanes.iter().filter(|lane| {
                self.cast
                    .seat(view.run, lane.process, lane.device)
                    .is_some_and(|it| seats.contains(&it))
            });
            lanes.filter_map(|lane| lane.mix.extent).flat_map(<[_; 2]>::from)
        });
        let (from_ns, last_ns) = extents.minmax().into_option().unwrap_or_default();
        Window { from_ns, to_ns: last_ns + 1 }
    }

    pub(super) fn lanes(&self) -> Vec<Lane<'_>> {
        let stored = self
            .views_in(self.window)
            .flat_map(|view| view.part.outline.lanes.iter().map(move |lane| (view, lane)));
        stored
            .filter_map(|(view, lane)| {
                let extent = lane.mix.extent.filter(|&extent| self.window.may_touch(extent))?;
                Some(Lane {
                    part: view.index,
                    seat: self.cast.seat(view.run, lane.process, lane.device)?,
                    mix: &lane.mix,
                    extent,
                    has_spans: view.part.outline.rolled_up.is_none(),
                    times: extent.0.max(self.window.from_ns)..(extent.1 + 1).min(self.window.to_ns),
                    usable: self.kernel.is_none() && self.window.covers(extent),
                })
            })
            .filter(|lane| !lane.times.is_empty())
            .sorted_by_key(|lane| lane.times.start)
            .collect()
    }
}

fn correct(
    strand: &Strand,
    window: Window,
    group_of_seat: &[usize],
    usable: &HashSet<(usize, usize)>,
) -> Result<Correction> {
    let mut unions = IndexMap::<usize, MixSweep, RandomState>::default();
    let mut union_of = PerItem::default();
    let mut shares = HashMap::<(usize, usize), MixSweep>::default();
    strand.sweep(Side::Gpu, window, Detail::Times).try_each(|view, item, span| {
        let (Some(class), (start, end)) = (item.class, window.clip(&span)) else { return Ok(()) };
        let union = *union_of.get_or(item, || place_of(&mut unions, group_of_seat[item.seat]));
        unions[union].add(class, start, end);
        let lane = (view.index, item.seat);
        if usable.contains(&lane) {
            shares.entry(lane).or_default().add(class, start, end);
        }
        Ok(())
    })?;
    let unions = unions.into_iter().map(|(group, union)| (group, union.finish()));
    let shares = shares.into_iter().map(|((_, seat), share)| (group_of_seat[seat], share.finish()));
    Ok((unions.collect(), shares.collect()))
}
