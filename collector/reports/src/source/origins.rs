//! The time of kernels and graph launches, by the call stack or the ranges that launched them.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use gpuagent_proto::{Kind, Span};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::reach::Reach;
use super::{Layer, StackReader, Step};
use crate::names::ByAddress;
use crate::scope::{FRAMES, Item, Launched, Launcher};
use crate::{Result, Scope};

/// What one origin launched of one kernel or graph.
pub struct Work<'a> {
    pub item: &'a Item,
    pub gpu_ns: u64,
}

/// A call stack, or a nest of ranges and operators.
#[derive(Default)]
pub struct Origin<'a> {
    /// The outermost first.
    pub steps: Vec<Step>,
    /// By name, and for a whole graph by number.
    work: IndexMap<(ByAddress<'a>, Option<u32>), Work<'a>, RandomState>,
    /// The launches whose stack was captured, and how many they stand for.
    pub samples: u64,
    pub launches: u64,
}

impl<'a> Origin<'a> {
    fn add(&mut self, item: &'a Item, gpu_ns: u64) {
        let key = (ByAddress(&item.name), (item.kind() == Kind::Graph).then_some(item.shape.graph));
        let work = self.work.entry(key).or_insert(Work { item, gpu_ns: 0 });
        work.gpu_ns = work.gpu_ns.saturating_add(gpu_ns);
    }

    pub fn merge(&mut self, other: &Self) {
        other.work().for_each(|work| self.add(work.item, work.gpu_ns));
        self.samples += other.samples;
        self.launches = self.launches.saturating_add(other.launches);
    }

    pub fn work(&self) -> impl Iterator<Item = &Work<'a>> {
        self.work.values()
    }

    pub fn top_work(&self) -> Option<&Work<'a>> {
        self.work().max_by_key(|work| work.gpu_ns)
    }

    pub fn gpu_ns(&self) -> u64 {
        self.work().fold(0, |sum, work| sum.saturating_add(work.gpu_ns))
    }

    pub fn is_estimate(&self) -> bool {
        self.launches > self.samples
    }
}

pub fn total_ns(origins: &[Origin]) -> u64 {
    origins.iter().fold(0, |sum, origin| sum.saturating_add(origin.gpu_ns()))
}

/// Copies and memsets have no call stack.
fn is_launched(item: &Item) -> bool {
    matches!(item.kind(), Kind::Kernel | Kind::Graph)
}

pub fn kernels_and_graphs(
    scope: &Scope,
    wanted: Launcher,
) -> Result<impl Iterator<Item = Result<Launched<'_>>>> {
    let is_other = |work: &Launched| !is_launched(work.item);
    Ok(scope.launches_that_start(wanted)?.filter(move |work| !work.as_ref().is_ok_and(is_other)))
}

/// The GPU time that a sampled launch stands for.
pub fn weighted_ns(span: &Span, weight: u64) -> u64 {
    span.duration_ns.saturating_mul(weight)
}

/// With notes on how far the samples can be trusted. Both are empty if there are no stacks.
pub fn by_stack(scope: &Scope) -> Result<(Vec<Origin<'_>>, Vec<String>)> {
    if !scope.has_launchers(&[Kind::Stack])? {
        return Ok(Default::default());
    }
    let mut recorded = IndexMap::<_, Origin, RandomState>::default();
    let mut reach = Reach::new(scope.cast.members.len());
    // Launches of one graph never overlap, so the work of each comes together.
    let mut latest_launch = HashMap::default();
    for work in kernels_and_graphs(scope, Launcher::Stack)? {
        let Launched { item, span, stack, .. } = work?;
        reach.add(item.member, &span, stack.is_some());
        let Some((stack, weight)) = stack else { continue };
        let origin = recorded.entry(ByAddress(&stack.name)).or_default();
        origin.add(item, weighted_ns(&span, weight));
        let previous = latest_launch.insert((item.member, item.shape.graph), span.correlation);
        if previous != Some(span.correlation) {
            origin.samples += 1;
            origin.launches = origin.launches.saturating_add(weight);
        }
    }
    // Stacks that differ only in template arguments read the same.
    let (mut shown, mut reader) = (IndexMap::<_, Origin>::new(), StackReader::default());
    for (stack, origin) in recorded {
        shown.entry(reader.steps(stack.0)).or_default().merge(&origin);
    }
    let origins: Vec<_> =
        shown.into_iter().map(|(steps, origin)| Origin { steps, ..origin }).collect();
    let notes = reach.notes(&origins);
    Ok((origins, notes))
}

/// Exact times, under at most `depth` of the innermost ranges and operators. Work that was launched
/// outside them all has an origin with no steps.
pub fn by_range(scope: &Scope, depth: usize) -> Result<Vec<Origin<'_>>> {
    if !scope.has_launchers(&FRAMES)? && !scope.has_rolled_up {
        let mut outside = Origin::default();
        let work = scope.wanted_totals()?.filter(|(item, _)| is_launched(item));
        let work = work.sorted_by_key(|(_, totals)| totals.first.0);
        work.for_each(|(item, totals)| outside.add(item, totals.total_ns));
        return Ok((!outside.work.is_empty()).then_some(outside).into_iter().collect());
    }
    let mut nests = IndexSet::<Vec<_>, RandomState>::default();
    let (mut origins, mut nest) = (Vec::new(), Vec::new());
    for work in kernels_and_graphs(scope, Launcher::Frames)? {
        let work = work?;
        let frames = work.frame.iter().flat_map(|frame| frame.ancestry()).take(depth);
        nest.clear();
        nest.extend(frames.map(|frame| (frame.item.kind(), ByAddress(&frame.item.name))));
        let index = nests.get_index_of(&nest).unwrap_or_else(|| {
            let steps = nest.iter().rev().map(|&(kind, name)| {
                let layer = if kind == Kind::Range { Layer::Range } else { Layer::Operator };
                Step::named(layer, name.0.full())
            });
            origins.push(Origin { steps: steps.collect(), ..Origin::default() });
            nests.insert_full(nest.clone()).0
        });
        origins[index].add(work.item, work.span.duration_ns);
    }
    Ok(origins)
}
