//! Exact unions of intervals, mostly without reading them.
//!
//! Each part has a stored mix for each process and device: a lane. Lanes add up wherever only one
//! of a group is active. Spans are read only for the contested times, where lanes overlap or the
//! filters make a stored mix useless; there, each lane's share is replaced by the true union.
//! Processes that share a GPU would contest nearly all of it, so a part also has their joint lane.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use gpucollector_store::rollup::{Mix, MixSweep};
use gpucollector_store::{Detail, SharedLane, Side, Window};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::{PerItem, Scope, Strand, View, contested, place_of};
use crate::Result;

#[derive(Clone)]
pub(super) struct Lane<'a> {
    pub part: usize,
    /// The first, if it is shared.
    pub seat: usize,
    pub mix: &'a Mix,
    pub extent: (i64, i64),
    /// Half open, so one longer than the extent: it must hold a last span of no length.
    pub times: std::ops::Range<i64>,
    /// Whether the stored mix is of exactly the spans that the filters select, and worth using.
    pub usable: bool,
    pub has_spans: bool,
}

/// A part, and a seat that has work in it.
type Place = (usize, usize);

/// The true mixes in a contested time, and the usable lanes' shares of it, each with its group.
type Correction = (Vec<(usize, Mix)>, Vec<(usize, Mix)>);

impl Lane<'_> {
    fn place(&self) -> Place {
        (self.part, self.seat)
    }
}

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
        let (all_lanes, strands) = (self.lanes(), self.strands());
        let (mut lanes, mut lane_of) = self.fewest_lanes(&all_lanes, group_of_seat);
        let contested = contested::times(&strands, &mut lanes, group_of_seat);
        let mut mixes = vec![Mix::default(); group_of_seat.iter().max().map_or(0, |last| last + 1)];
        let usable = || lanes.iter().filter(|lane| lane.usable);
        usable().for_each(|lane| mixes[group_of_seat[lane.seat]].add(lane.mix));

        let usable: HashSet<_> = usable().map(Lane::place).collect();
        lane_of.retain(|_, lane| usable.contains(lane));
        let corrections = (contested.into_par_iter())
            .map(|(strand, window)| correct(strand, window, group_of_seat, &lane_of));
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
        let lanes = self.views_in(self.window).flat_map(|view| {
            view.part.outline.lanes.iter().filter_map(|lane| {
                self.lane(view, self.cast.seat(view.run, lane.process, lane.device)?, &lane.mix)
            })
        });
        lanes.sorted_by_key(|lane| lane.times.start).collect()
    }

    /// `None` if it is outside the window.
    fn lane<'a>(&self, view: &View, seat: usize, mix: &'a Mix) -> Option<Lane<'a>> {
        let extent = mix.extent.filter(|&extent| self.window.may_touch(extent))?;
        let lane = Lane {
            part: view.index,
            seat,
            mix,
            extent,
            has_spans: view.part.outline.rolled_up.is_none(),
            times: extent.0.max(self.window.from_ns)..(extent.1 + 1).min(self.window.to_ns),
            usable: self.kernel.is_none() && self.window.covers(extent),
        };
        (!lane.times.is_empty()).then_some(lane)
    }

    /// Those that have spans, with a shared lane standing for its seats' own if they are all of one
    /// group. Also gives the lane that each seat's work is in.
    fn fewest_lanes<'a>(
        &'a self,
        all_lanes: &[Lane<'a>],
        group_of_seat: &[usize],
    ) -> (Vec<Lane<'a>>, HashMap<Place, Place>) {
        let (mut lanes, mut lane_of) = (Vec::new(), HashMap::default());
        for view in self.views_in(self.window) {
            for SharedLane { seats, mix } in &view.part.outline.shared_lanes {
                let seats = seats.iter().map(|&(it, device)| self.cast.seat(view.run, it, device));
                if let Some(seats @ [first, ..]) = seats.collect::<Option<Vec<_>>>().as_deref()
                    && seats.iter().map(|&seat| group_of_seat[seat]).all_equal()
                    && let Some(lane) = self.lane(view, *first, mix)
                    && lane.has_spans
                    && lane.usable
                {
                    lane_of.extend(seats.iter().map(|&seat| ((view.index, seat), lane.place())));
                    lanes.push(lane);
                }
            }
        }
        for lane in all_lanes.iter().filter(|lane| lane.has_spans) {
            lane_of.entry(lane.place()).or_insert_with(|| {
                lanes.push(lane.clone());
                lane.place()
            });
        }
        lanes.sort_by_key(|lane| lane.times.start);
        (lanes, lane_of)
    }
}

fn correct(
    strand: &Strand,
    window: Window,
    group_of_seat: &[usize],
    usable_lane_of: &HashMap<Place, Place>,
) -> Result<Correction> {
    let mut unions = IndexMap::<usize, MixSweep, RandomState>::default();
    let mut union_of = PerItem::default();
    let mut shares = HashMap::<Place, MixSweep>::default();
    strand.sweep(Side::Gpu, window, Detail::Times).try_each(|view, item, span| {
        let (Some(class), (start, end)) = (item.class, window.clip(&span)) else { return Ok(()) };
        let union = *union_of.get_or(item, || place_of(&mut unions, group_of_seat[item.seat]));
        unions[union].add(class, start, end);
        if let Some(&lane) = usable_lane_of.get(&(view.index, item.seat)) {
            shares.entry(lane).or_default().add(class, start, end);
        }
        Ok(())
    })?;
    let unions = unions.into_iter().map(|(group, union)| (group, union.finish()));
    let shares = shares.into_iter().map(|((_, seat), share)| (group_of_seat[seat], share.finish()));
    Ok((unions.collect(), shares.collect()))
}
