//! Exact unions of intervals, mostly without reading them.
//!
//! Each part has a stored mix for each process and device: a lane. Lanes add up wherever only one
//! of a group is active. Spans are read only for the contested times, where lanes overlap or the
//! filters make a stored mix useless; there, each lane's share is replaced by the true union.

use foldhash::{HashMap, HashSet};
use gpucollector_store::rollup::{Mix, MixSweep};
use gpucollector_store::{Detail, Side, Window};
use itertools::Itertools;
use rangemap::RangeSet;
use rayon::prelude::*;

use super::{Scope, Strand};
use crate::Result;

pub(super) struct Lane<'a> {
    part: usize,
    pub seat: usize,
    pub mix: &'a Mix,
    pub extent: (i64, i64),
    /// Half open, so one longer than the extent: it must hold a last span of no length.
    pub times: std::ops::Range<i64>,
    /// Whether the stored mix is of exactly the spans that the filters select.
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
        let all_lanes = self.lanes();
        let lanes = all_lanes.iter().filter(|lane| lane.has_spans).collect_vec();
        let mut mixes = vec![Mix::default(); group_of_seat.iter().max().map_or(0, |last| last + 1)];
        let usable = || lanes.iter().filter(|lane| lane.usable);
        usable().for_each(|lane| mixes[group_of_seat[lane.seat]].add(lane.mix));

        let usable: HashSet<_> = usable().map(|lane| (lane.part, lane.seat)).collect();
        let strands = self.strands();
        let contested = contested(&strands, &lanes, group_of_seat).into_par_iter();
        let corrections =
            contested.map(|(strand, window)| correct(strand, window, group_of_seat, &usable));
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

/// Widened to one time for each part's start, so that eight devices do not read it eight times.
fn contested<'s, 'a>(
    strands: &'s [Strand<'a>],
    lanes: &[&Lane],
    group_of_seat: &[usize],
) -> Vec<(&'s Strand<'a>, Window)> {
    let mut covered_until = vec![i64::MIN; group_of_seat.len()];
    let mut by_part = HashMap::<usize, std::ops::Range<i64>>::default();
    for lane in lanes {
        let covered = &mut covered_until[group_of_seat[lane.seat]];
        let end = if lane.usable { lane.times.end.min(*covered) } else { lane.times.end };
        if lane.times.start < end {
            let hull = by_part.entry(lane.part).or_insert(lane.times.start..end);
            hull.end = hull.end.max(end);
        }
        *covered = lane.times.end.max(*covered);
    }
    let windows = |strand: &'s Strand<'a>| {
        let times = strand.views.iter().filter_map(|view| by_part.get(&view.index)).collect_vec();
        // A long stretch is cut at the starts of a few parts, to give every thread some of it.
        let step = times.len().div_ceil(rayon::current_num_threads()).max(1);
        let cuts = times.iter().map(|times| times.start).sorted().step_by(step).collect_vec();
        let merged: RangeSet<_> = times.into_iter().cloned().collect();
        let pieces = merged.into_iter().flat_map(|times| {
            let cuts =
                cuts.iter().copied().filter(move |cut| times.start < *cut && *cut < times.end);
            [times.start].into_iter().chain(cuts).chain([times.end]).dedup().tuple_windows()
        });
        pieces.map(|(from_ns, to_ns)| (strand, Window { from_ns, to_ns })).collect_vec()
    };
    strands.iter().flat_map(windows).collect()
}

fn correct(
    strand: &Strand,
    window: Window,
    group_of_seat: &[usize],
    usable: &HashSet<(usize, usize)>,
) -> Result<Correction> {
    let mut unions = HashMap::<usize, MixSweep>::default();
    let mut shares = HashMap::<(usize, usize), Option<MixSweep>>::default();
    strand.sweep(Side::Gpu, window, Detail::Times).try_each(|view, item, span| {
        let (Some(class), (start, end)) = (item.class, window.clip(&span)) else { return Ok(()) };
        unions.entry(group_of_seat[item.seat]).or_default().add(class, start, end);
        let lane = (view.index, item.seat);
        let share =
            shares.entry(lane).or_insert_with(|| usable.contains(&lane).then(MixSweep::default));
        share.iter_mut().for_each(|share| share.add(class, start, end));
        Ok(())
    })?;
    let shares = shares
        .into_iter()
        .filter_map(|((_, seat), share)| Some((group_of_seat[seat], share?.finish())));
    Ok((
        unions.into_iter().map(|(group, union)| (group, union.finish())).collect(),
        shares.collect(),
    ))
}
