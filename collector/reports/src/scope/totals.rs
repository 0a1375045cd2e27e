//! Adds up each item's spans within the window, from rollups where it can.

use std::sync::Arc;

use gpucollector_store::Side;
use gpucollector_store::rollup::Totals;
use itertools::Itertools;
use rayon::prelude::*;

use super::{Item, PerItem, Scope, View};
use crate::Result;

/// In the order in which the items came.
#[derive(Default)]
pub(super) struct Sums {
    places: PerItem<usize>,
    rows: Vec<(Arc<Item>, Totals)>,
}

impl Sums {
    fn place(&mut self, item: &Arc<Item>) -> usize {
        *self.places.get_or(item, || {
            self.rows.push((item.clone(), Totals::default()));
            self.rows.len() - 1
        })
    }

    pub fn add(&mut self, item: &Arc<Item>, totals: Totals) {
        let place = self.place(item);
        match &mut self.rows[place].1 {
            sum if sum.count == 0 => *sum = totals,
            sum => sum.merge(&totals),
        }
    }
}

impl Scope {
    /// Of the spans that start in the window, `wanted` or not, in the order of the parts.
    pub fn totals(&self, side: Side) -> Result<Vec<(&Item, &Totals)>> {
        let sums = self.totals[side as usize].get_or_try_init(|| self.gather_totals(side))?;
        let rows = sums.rows.iter().filter(|(_, totals)| totals.count > 0);
        Ok(rows.map(|(item, totals)| (&**item, totals)).collect())
    }

    /// As [`totals`](Self::totals), for the GPU work that passes every filter.
    pub fn wanted_totals(&self) -> Result<impl Iterator<Item = (&Item, &Totals)>> {
        Ok(self.totals(Side::Gpu)?.into_iter().filter(|(item, _)| item.wanted))
    }

    /// Each thread adds up a stretch of parts, so memory follows the items and not the parts.
    fn gather_totals(&self, side: Side) -> Result<Sums> {
        if let Some(crew) = &self.crew {
            return self.totals_from(&**crew, side);
        }
        let views = self.views_in(self.window).filter(|view| view.part.has(side)).collect_vec();
        let stretch = views.len().div_ceil(rayon::current_num_threads()).max(1);
        let add_up = |views: &[&View]| {
            let mut sums = Sums::default();
            views.iter().try_for_each(|view| self.add_part(&mut sums, view, side)).map(|()| sums)
        };
        let all = views.par_chunks(stretch).map(add_up).try_reduce_with(|mut sums, later| {
            later.rows.into_iter().for_each(|(item, totals)| sums.add(&item, totals));
            Ok(sums)
        });
        all.unwrap_or_else(|| Ok(Sums::default()))
    }

    /// A part that the window cuts needs its spans read; one with none is left out.
    fn add_part(&self, sums: &mut Sums, view: &View, side: Side) -> Result<()> {
        let (part, is_ours) = (&view.part, |item: &&Arc<Item>| item.side() == side);
        if part.outline.lacks_totals || !part.outline.lies_within(self.window) {
            let items = self.items(view)?.iter().map(|item| item.as_ref().filter(is_ours));
            let places = items.map(|item| item.map(|item| sums.place(item))).collect_vec();
            return Ok(part.each_start(side, self.window, |span| {
                if let Some(place) = places[span.shape as usize] {
                    sums.rows[place].1.add(span);
                }
            })?);
        }
        self.each_rollup(view, &mut |item, totals| {
            if is_ours(&item) {
                sums.add(item, totals);
            }
        })
    }
}
