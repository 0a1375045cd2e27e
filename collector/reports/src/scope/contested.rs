//! The times for which stored mixes do not add up, so that spans must be read.

use std::ops::Range;

use foldhash::HashMap;
use gpucollector_store::Window;
use itertools::Itertools;
use rangemap::RangeSet;

use super::Strand;
use super::mixes::Lane;

type ByPart = HashMap<usize, Range<i64>>;

/// `lanes` have spans, and are in order of their starts. Those that are mostly contested become
/// unusable: reading the rest of one is quicker than working out its share.
pub(super) fn times<'s, 'a>(
    strands: &'s [Strand<'a>],
    lanes: &mut [Lane],
    group_of_seat: &[usize],
) -> Vec<(&'s Strand<'a>, Window)> {
    let at_first = by_part(lanes, group_of_seat);
    let mut lanes_of = lanes.iter_mut().into_group_map_by(|it| it.part);
    for strand in strands {
        let contested: RangeSet<_> = of_strand(strand, &at_first).cloned().collect();
        for lane in strand.views.iter().filter_map(|view| lanes_of.remove(&view.index)).flatten() {
            let alone_ns: u64 = contested.gaps(&lane.times).map(length_ns).sum();
            lane.usable &= alone_ns >= length_ns(lane.times.clone()) / 2;
        }
    }
    let by_part = by_part(lanes, group_of_seat);
    let windows = |strand| pieces(of_strand(strand, &by_part)).map(move |it| (strand, it));
    strands.iter().flat_map(windows).collect()
}

fn length_ns(times: Range<i64>) -> u64 {
    times.end.abs_diff(times.start)
}

/// Widened to one time for each part's start, so that eight devices do not read it eight times.
fn by_part(lanes: &[Lane], group_of_seat: &[usize]) -> ByPart {
    let (mut covered_until, mut by_part) = (vec![i64::MIN; group_of_seat.len()], ByPart::default());
    for lane in lanes {
        let covered = &mut covered_until[group_of_seat[lane.seat]];
        let end = if lane.usable { lane.times.end.min(*covered) } else { lane.times.end };
        if lane.times.start < end {
            let hull = by_part.entry(lane.part).or_insert(lane.times.start..end);
            hull.end = hull.end.max(end);
        }
        *covered = lane.times.end.max(*covered);
    }
    by_part
}

fn of_strand<'p>(
    strand: &'p Strand,
    by_part: &'p ByPart,
) -> impl Iterator<Item = &'p Range<i64>> + Clone {
    strand.views.iter().filter_map(|view| by_part.get(&view.index))
}

/// Their union. A long stretch is cut at a few of their starts, to give every thread some of it.
fn pieces<'p>(times: impl Iterator<Item = &'p Range<i64>> + Clone) -> impl Iterator<Item = Window> {
    let starts = times.clone().map(|times| times.start).sorted();
    let step = starts.len().div_ceil(rayon::current_num_threads()).max(1);
    let cuts = starts.step_by(step).collect_vec();
    times.cloned().collect::<RangeSet<_>>().into_iter().flat_map(move |times| {
        let cuts = cuts.iter().copied().filter(|cut| times.contains(cut));
        let edges = itertools::chain!([times.start], cuts, [times.end]).dedup().tuple_windows();
        edges.map(|(from_ns, to_ns)| Window { from_ns, to_ns }).collect_vec()
    })
}
