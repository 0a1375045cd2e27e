//! Matches collectives across ranks.
//!
//! All ranks leave a collective together, so the one whose kernel is shortest came last, and the
//! others' extra time was spent waiting for it. Only durations are compared, so it does not matter
//! how far the hosts' clocks differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use foldhash::fast::RandomState;
use gpucollector_store::rollup::Class;
use gpucollector_store::{Detail, Side};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::names::ByAddress;
use crate::scope::{Item, PerItem, Strand, place_of};
use crate::{Result, Scope, Table};

/// A straggler costs the others at least this share of the span...
const LEAST_DELAY_PCT: u64 = 1;
/// ...and this many times what the next rank costs them.
const LEAD_FACTOR: f64 = 1.5;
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
        let is_collective = |item: &Item| item.class == Some(Class::Communication);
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
        scope.strands().into_par_iter().map(read).try_reduce(Self::default, |mut all, some| {
            all.merge(some);
            Ok(all)
        })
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

    /// The median wait of the others, summed over the collectives to which a seat came last.
    /// Launches are matched by order, among the seats that have the commonest number of them.
    pub fn delay_caused_by_seat(&self) -> BTreeMap<usize, u64> {
        let mut delays = BTreeMap::new();
        for by_seat in self.by_collective().into_values() {
            let alike = by_seat.into_iter().into_group_map_by(|(_, series)| series.launches);
            let commonest =
                alike.into_iter().max_by_key(|(launches, seats)| (seats.len(), *launches));
            let Some((launches, seats)) = commonest.filter(|(_, seats)| seats.len() > 1) else {
                continue;
            };
            let kept = seats[0].1.durations.len();
            let last_comers = (0..kept).into_par_iter().map_init(Vec::new, |durations, launch| {
                durations.clear();
                durations.extend(seats.iter().map(|(seat, it)| (it.durations[launch], *seat)));
                let (shorter, &mut (median, _), _) = durations.select_nth_unstable(seats.len() / 2);
                let &(shortest, seat) = shorter.iter().min().expect("there are two or more");
                (seat, (u128::from(median - shortest) * launches as u128 / kept as u128) as u64)
            });
            let last_comers: Vec<_> = last_comers.collect();
            for (seat, delay) in seats.iter().map(|&(seat, _)| (seat, 0)).chain(last_comers) {
                *delays.entry(seat).or_default() += delay;
            }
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

pub fn straggler(delay_by_seat: &BTreeMap<usize, u64>, span_ns: u64) -> Option<usize> {
    let ((&seat, &worst), (_, &next)) =
        delay_by_seat.iter().k_largest_by_key(2, |(_, delay)| **delay).collect_tuple()?;
    (worst > span_ns / 100 * LEAST_DELAY_PCT && worst as f64 >= next as f64 * LEAD_FACTOR)
        .then_some(seat)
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
