//! Each rank's launches of each collective, and which of them belong together.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use gpucollector_store::rollup::Class;
use gpucollector_store::{Detail, ProcessFacts, Side, Window};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::straggler::{Delays, Launches};
use crate::names::ByAddress;
use crate::scope::{Item, PerItem, Strand, in_parallel, place_of};
use crate::{Result, Scope, Table, notes};

/// Of more launches than this, an evenly spaced sample is compared.
const DURATIONS_KEPT: usize = 1 << 15;

row! {
    struct CollectiveRow {
        name: String,
        short_name: String => "COLLECTIVE",
        ranks: usize => "RANKS",
        count: usize => "LAUNCHES",
        total_ns: u64,
        mean_rank_ns: u64 => "PER RANK",
        min_rank_ns: u64 => "LEAST",
        max_rank_ns: u64 => "MOST",
        least_process: String => "LEAST ON",
        longest_ns: u64 => "LONGEST",
    }
}

/// The run, the kernel, and the library's name for the collective.
type Key<'a> = (usize, ByAddress<'a>, Option<Arc<str>>);

/// One seat's launches of one collective.
#[derive(Default)]
struct Series {
    launches: usize,
    total_ns: u64,
    longest_ns: u64,
    /// Of every 2^`thinned`th launch, in time order.
    durations: Vec<u64>,
    thinned: u32,
    /// How many launches came before these, and after.
    earlier: usize,
    later: usize,
    /// Its process is still sending, so its number of launches says nothing of its group.
    is_growing: bool,
}

impl Series {
    fn add(&mut self, duration_ns: u64) {
        if self.launches.trailing_zeros() >= self.thinned {
            if self.durations.len() == DURATIONS_KEPT {
                self.durations = self.durations.iter().copied().step_by(2).collect();
                self.thinned += 1;
            }
            self.durations.push(duration_ns);
        }
        self.launches += 1;
        self.total_ns += duration_ns;
        self.longest_ns = self.longest_ns.max(duration_ns);
    }
}

#[derive(Default)]
pub struct Collectives<'a> {
    /// By collective and seat.
    series: IndexMap<(Key<'a>, usize), Series, RandomState>,
    places: PerItem<usize>,
}

impl<'a> Collectives<'a> {
    pub fn read(scope: &'a Scope) -> Result<Self> {
        // With nothing to compare them with, single launches do not matter.
        if scope.cast.seats.len() < 2 && !scope.has_rolled_up {
            let mut collectives = Self::default();
            for (item, totals) in scope.wanted_totals()?.filter(|(item, _)| is_collective(item)) {
                let series = collectives.series_of(scope, item);
                series.launches += totals.count as usize;
                series.total_ns += totals.total_ns;
                series.longest_ns = series.longest_ns.max(totals.max_ns);
            }
            return Ok(collectives);
        }
        let read = |strand: Strand<'a>| {
            let mut collectives = Self::default();
            let work = strand.sweep(Side::Gpu, scope.window, Detail::Times);
            work.only(is_collective).each(|item, span| {
                if scope.window.holds(span.start_ns) {
                    collectives.add(scope, item, span.duration_ns);
                }
            })?;
            Ok(collectives)
        };
        let all: Result<Self> =
            in_parallel(scope.strands()).map(read).try_reduce(Self::default, |mut all, some| {
                all.merge(some);
                Ok(all)
            });
        all?.numbered(scope)
    }

    /// Finds where each series stands in its whole process. A window holds other launches on a
    /// host whose clock differs, and even on a rank that is only late.
    pub fn numbered(mut self, scope: &Scope) -> Result<Self> {
        let facts = |seat: usize| &scope.cast.members[scope.cast.seats[seat].member].facts;
        let has_gaps = |facts: &ProcessFacts| {
            !facts.pauses.is_empty() || facts.missing_batches() + notes::lost_records(facts) > 0
        };
        if scope.has_rolled_up || self.series.keys().any(|(_, seat)| has_gaps(facts(*seat))) {
            return Ok(self);
        }
        self.series
            .iter_mut()
            .for_each(|((_, seat), series)| series.is_growing = !facts(*seat).ended);
        if scope.window == Window::ALL || scope.cast.seats.len() < 2 || self.series.is_empty() {
            return Ok(self);
        }
        let lives = scope.times_of(&self.series.keys().map(|(_, seat)| *seat).collect());
        let to_ns = scope.window.to_ns.min(lives.to_ns);
        let until_the_end = launches_in(scope, Window { to_ns, ..lives })?;
        let later = launches_in(scope, Window { from_ns: to_ns, ..lives })?;
        for (((_, ByAddress(name), collective), seat), series) in &mut self.series {
            let key = (*seat, name.raw.clone(), collective.clone());
            series.earlier =
                until_the_end.get(&key).map_or(0, |all| all.saturating_sub(series.launches));
            series.later = later.get(&key).copied().unwrap_or(0);
        }
        Ok(self)
    }

    /// Launches must come in time order.
    pub fn add(&mut self, scope: &Scope, item: &'a Item, duration_ns: u64) {
        self.series_of(scope, item).add(duration_ns);
    }

    /// The two must be of different seats.
    pub fn merge(&mut self, other: Self) {
        self.series.extend(other.series);
    }

    fn series_of(&mut self, scope: &Scope, item: &'a Item) -> &mut Series {
        let place = *self.places.get_or(item, || {
            let run = scope.cast.members[item.member].run;
            let key = (run, ByAddress(&item.name), item.collective.clone());
            place_of(&mut self.series, (key, item.seat))
        });
        &mut self.series[place]
    }

    fn by_collective(&self) -> HashMap<&Key<'a>, Vec<(usize, &Series)>> {
        self.series.iter().map(|((key, seat), series)| (key, (*seat, series))).into_group_map()
    }

    /// Launches are matched by order, among the seats that have the commonest number of them.
    pub fn delays(&self) -> Delays {
        let mut delays = Delays::default();
        for by_seat in self.by_collective().into_values() {
            let is_growing = by_seat.iter().any(|(_, series)| series.is_growing);
            let alike = by_seat.into_iter().into_group_map_by(|(_, it)| {
                let all = (!is_growing).then_some(it.earlier + it.launches + it.later);
                (all, it.thinned, it.earlier % (1 << it.thinned))
            });
            let commonest = alike.into_iter().max_by_key(|(kind, seats)| (seats.len(), *kind));
            let Some(((_, thinned, _), seats)) = commonest else { continue };
            let seats = seats.into_iter().map(|(seat, series)| Launches {
                seat,
                first: series.earlier >> thinned,
                durations: &series.durations,
            });
            delays.add(&seats.collect_vec(), 1 << thinned);
        }
        delays
    }

    pub fn table(self, scope: &Scope) -> Table<'a> {
        let rows =
            self.by_collective().into_iter().map(|((_, ByAddress(name), collective), by_seat)| {
                let totals = by_seat
                    .iter()
                    .map(|&(seat, series)| (series.total_ns, seat))
                    .sorted()
                    .collect_vec();
                let total_ns = totals.iter().map(|total| total.0).sum();
                CollectiveRow {
                    name: name.full().into(),
                    short_name: collective.as_ref().map_or_else(
                        || name.short(),
                        |collective| format!("{collective} ({})", name.short()),
                    ),
                    ranks: totals.len(),
                    count: by_seat.iter().map(|(_, series)| series.launches).sum(),
                    total_ns,
                    mean_rank_ns: total_ns / totals.len() as u64,
                    min_rank_ns: totals[0].0,
                    max_rank_ns: totals[totals.len() - 1].0,
                    least_process: scope.cast.members[scope.cast.seats[totals[0].1].member].label(),
                    longest_ns: by_seat
                        .iter()
                        .map(|(_, series)| series.longest_ns)
                        .max()
                        .unwrap_or(0),
                }
            });
        Table::new(rows.sorted_by_cached_key(|row| (Reverse(row.total_ns), row.short_name.clone())))
    }
}

/// By seat, kernel and collective. Mostly from rollups.
type Counts = HashMap<(usize, Arc<str>, Option<Arc<str>>), usize>;

fn launches_in(scope: &Scope, window: Window) -> Result<Counts> {
    let scope = scope.over(window);
    let totals = scope.wanted_totals()?.filter(|(item, _)| is_collective(item));
    let counts = totals.map(|(item, totals)| {
        ((item.seat, item.name.raw.clone(), item.collective.clone()), totals.count as usize)
    });
    Ok(counts.into_grouping_map().sum())
}

fn is_collective(item: &Item) -> bool {
    item.class == Some(Class::Communication)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_an_even_sample() {
        let mut series = Series::default();
        (0..3 * DURATIONS_KEPT as u64).for_each(|launch| series.add(launch));
        assert!(series.durations.into_iter().eq((0..3 * DURATIONS_KEPT as u64).step_by(4)));
    }
}
