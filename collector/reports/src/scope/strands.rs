//! Divides a scope's parts so that they can be read in parallel.
//!
//! Ranks that were imported from files of their own, or sent to collectors of their own, have parts
//! of their own. Those overlap in time, and yet need not be merged to find a device's gaps.

use gpucollector_store::{Detail, Side, Window};
use itertools::Itertools;
use rayon::prelude::*;

use super::sweep::Sweep;
use super::{Scope, View};
use crate::Result;

/// Each sweep holds chunks and recent calls, so memory would otherwise grow with the cores.
const MOST_AT_ONCE: usize = 8;

/// Some of a scope's parts.
#[derive(Clone)]
pub struct Strand<'a> {
    pub(super) scope: &'a Scope,
    pub(super) views: Vec<&'a View>,
}

pub fn in_parallel(strands: Vec<Strand<'_>>) -> impl IndexedParallelIterator<Item = Strand<'_>> {
    let each = strands.len().div_ceil(MOST_AT_ONCE);
    strands.into_par_iter().with_min_len(each)
}

/// Disjoint sets of processes. Each points to another of its set, or else to itself.
struct Circles(Vec<usize>);

impl Circles {
    fn head_of(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Returns one of them.
    fn join(&mut self, members: impl IntoIterator<Item = usize>) -> Option<usize> {
        members.into_iter().reduce(|one, other| {
            let (head, other) = (self.head_of(one), self.head_of(other));
            self.0[other] = head;
            head
        })
    }
}

impl<'a> Strand<'a> {
    /// As [`Scope::sweep`].
    pub fn sweep(&self, side: Side, window: Window, detail: Detail) -> Sweep<'a> {
        Sweep::new(self.scope, self.views.iter().copied(), side, window, detail)
    }
}

impl Scope {
    pub(super) fn whole(&self) -> Strand<'_> {
        Strand { scope: self, views: self.views.iter().collect() }
    }

    /// Each part alone, for what does not depend on the order of the spans.
    pub fn each_part(&self) -> impl IndexedParallelIterator<Item = Strand<'_>> {
        let views = self.views_in(self.window).collect_vec().into_par_iter();
        views.map(|view| Strand { scope: self, views: vec![view] })
    }

    /// All the GPU work of a process or of a device is in one of these.
    pub fn strands(&self) -> Vec<Strand<'_>> {
        self.divide(self.views_in(self.window).map(|view| (view, Vec::new())).collect())
    }

    /// As [`strands`](Self::strands), with what each process did on the host to launch that work.
    pub fn strands_with_hosts(&self) -> Result<Vec<Strand<'_>>> {
        if self.strands().len() < 2 {
            return Ok(vec![self.whole()]);
        }
        let window = self.launching_window();
        let views = self.views_in(window).collect_vec().into_par_iter().map(|view| {
            let items = if view.has_spans(Side::Host, window) { self.items(view)? } else { &[] };
            Ok((view, items.iter().flatten().map(|item| item.member).dedup().collect()))
        });
        Ok(self.divide(views.collect::<Result<_>>()?))
    }

    /// Each part comes with the processes that it has besides those of its lanes.
    fn divide<'a>(&'a self, views: Vec<(&'a View, Vec<usize>)>) -> Vec<Strand<'a>> {
        let mut circles = Circles((0..self.cast.members.len()).collect());
        let by_gpu = self.cast.seats.iter().map(|seat| (seat.gpu, seat.member)).into_group_map();
        by_gpu.into_values().for_each(|members| _ = circles.join(members));
        let views = views.into_iter().filter_map(|(view, others)| {
            let lanes = view.part.outline.lanes.iter();
            let members = lanes.filter_map(|lane| self.cast.member(view.run, lane.process));
            Some((circles.join(members.chain(others))?, view))
        });
        let views = views.collect_vec().into_iter();
        let by_circle =
            views.map(|(member, view)| (circles.head_of(member), view)).into_group_map();
        let strands = by_circle.into_values().sorted_by_key(|views| views[0].index);
        strands.map(|views| Strand { scope: self, views }).collect()
    }
}
