//! A timeline of any length, summed up to a given number of pixels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::fast::RandomState;
use gpucollector_store::rollup::Class;
use gpucollector_store::{Detail, Side, Stripe, Striper, Track, Window};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rayon::prelude::*;

use crate::names::ByAddress;
use crate::scope::{Item, View};
use crate::{Answer, Result, Scope, Table};

/// Ranges that are nested deeper are left out.
const MAX_DEPTH: usize = 32;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Neighbours that fit into one of this many parts of the window become one block
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=8192))]
    pixels: u64,
}

row! {
    struct TrackRow {
        process: String,
        kind: &'static str,
        device_label: Option<String>,
        stream: Option<u32>,
        thread: Option<u64>,
        /// Each is `[offset_ns, duration_ns, busy_ns, count, depth, row in names]`.
        blocks: Vec<[i64; 6]>,
        /// From and to, as offsets: capture was paused, or only totals were kept.
        unobserved: Vec<[i64; 2]>,
    }
}

row! {
    struct NameRow {
        name: String,
        short_name: String,
        kind: &'static str,
        communication: bool,
    }
}

row! {
    /// Offsets count from the start of the run.
    struct WindowRow {
        from_offset_ns: i64,
        to_offset_ns: i64,
        run_ns: i64,
    }
}

/// A process, and one of its tracks.
type Place = (usize, Track);
type Block<'a> = (&'a Item, Stripe);

pub fn answer<'a>(scope: &'a Scope, &Options { pixels }: &Options) -> Result<Answer<'a>> {
    let last_ns = scope.cast.runs.iter().filter_map(|run| Some(run.extent?.1)).max();
    let last_ns = last_ns.unwrap_or(scope.origin_ns);
    let window = Window {
        from_ns: scope.window.from_ns.max(scope.origin_ns),
        to_ns: scope.window.to_ns.min(last_ns.saturating_add(1)),
    };
    let grain_ns = window.to_ns.abs_diff(window.from_ns) / pixels;
    let views: Vec<_> = scope.views_in(window).collect();
    let items = views.par_iter().map(|view| scope.items_to_draw(view, stored_grain_ns(grain_ns)));
    let items: Vec<_> = items.collect::<Result<_>>()?;
    let places =
        items.par_iter().map(|it| it.iter().filter_map(place_of).dedup().collect::<BTreeSet<_>>());
    let places: BTreeSet<_> = places.flatten_iter().collect();
    // A fleet has thousands, so they are read only until enough have something in the window.
    let (mut unread, mut width) = (places.into_iter(), scope.limit);
    let mut tracks = BTreeMap::<Place, Vec<Block>>::new();
    while tracks.len() < scope.limit && unread.len() > 0 {
        let next = unread.by_ref().take(width).collect();
        let by_view = views.par_iter().zip(&items);
        let by_view = by_view.map(|(view, items)| blocks_in(view, items, &next, window, grain_ns));
        for (place, blocks) in by_view.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            tracks.entry(place).or_default().extend(blocks);
        }
        width = width.saturating_mul(2);
    }

    let offset = |time_ns: i64| time_ns.saturating_sub(scope.origin_ns);
    let total = (tracks.len() + unread.len()) as u64;
    let mut names = IndexMap::<_, _, RandomState>::default();
    let row = |((member, track), blocks): (Place, Vec<_>)| {
        let gpu = blocks.first().map(|(item, _): &Block| item.gpu);
        let (kind, gpu, stream, thread) = match track {
            Track::Ranges { thread } => ("ranges", None, None, Some(thread)),
            Track::Calls { thread } => ("calls", None, None, Some(thread)),
            Track::Stream { stream, .. } => ("stream", gpu, Some(stream), None),
        };
        let pauses = gpu.into_iter().flat_map(|gpu| scope.pauses_on(gpu));
        let describe = |(depth, (item, stripe))| {
            let item: &Item = item;
            let direction = item.shape.transfer.map(|transfer| transfer.direction);
            let name =
                names.entry((ByAddress(&item.name), item.kind(), direction, item.shape.graph));
            let index = name.index();
            name.or_insert(item);
            let Stripe { duration_ns, busy_ns, count, .. } = stripe;
            let [duration, busy, count] = [duration_ns, busy_ns, count].map(|value| value as i64);
            [offset(stripe.start_ns), duration, busy, count, depth as i64, index as i64]
        };
        TrackRow {
            process: scope.cast.members[member].label(),
            kind,
            device_label: gpu.map(|gpu| scope.cast.gpus[gpu].label.clone()),
            stream,
            thread,
            blocks: nested(merged(blocks, grain_ns)).map(describe).collect(),
            unobserved: pauses.map(|pause| [pause.start, pause.end].map(offset)).collect(),
        }
    };
    let rows = tracks.into_iter().take(scope.limit).map(row).collect_vec();
    let names = names.into_values().map(|item| NameRow {
        name: item.title().into(),
        short_name: item.short_title(),
        kind: item.kind().label(),
        communication: item.class == Some(Class::Communication),
    });
    let window = WindowRow {
        from_offset_ns: offset(window.from_ns),
        to_offset_ns: offset(window.to_ns),
        run_ns: offset(last_ns),
    };
    Ok(Answer::new(Table { total, ..Table::new(rows) })
        .with("names", Table::new(names.collect_vec()))
        .with("window", Table::new([window]))
        .noting(scope.notes()))
}

/// Stored stripes may be two pixels wide.
fn stored_grain_ns(grain_ns: u64) -> u64 {
    grain_ns.saturating_mul(2)
}

fn place_of(item: &Option<Arc<Item>>) -> Option<Place> {
    let item = item.as_ref().filter(|item| item.wanted)?;
    Some((item.member, Track::of(&item.shape)?))
}

fn blocks_in<'a>(
    view: &View,
    items: &'a [Option<Arc<Item>>],
    wanted: &BTreeSet<Place>,
    window: Window,
    grain_ns: u64,
) -> Result<Vec<(Place, Vec<Block<'a>>)>> {
    let mut places = IndexSet::<Place, RandomState>::default();
    let number = |(count, place): (usize, Option<Place>)| {
        let place = place.filter(|it| wanted.contains(it));
        std::iter::repeat_n(place.map(|place| places.insert_full(place).0), count)
    };
    let place_of = items.iter().map(place_of).dedup_with_count().flat_map(number).collect_vec();
    let mut striper = Striper::new(grain_ns, places.len());
    let mut add = |stripe: Stripe| {
        if let Some(place) = place_of[stripe.activity as usize]
            && window.may_touch((stripe.start_ns, stripe.end_ns()))
        {
            striper.add(place, stripe);
        }
    };
    // A stored stripe mixes the kernels that `--kernel` tells apart.
    let wants_whole_tracks = items.iter().flatten().all(|item| item.wanted);
    let stored = (wants_whole_tracks && !places.is_empty())
        .then(|| view.part.stripes(stored_grain_ns(grain_ns)));
    if let Some(stripes) = stored.transpose()?.flatten() {
        stripes.iter().copied().for_each(add);
    } else if !places.is_empty() {
        for side in [Side::Gpu, Side::Host] {
            for chunk in view.part.spans(side, window, Detail::Times)? {
                chunk?.iter().map(|span| Stripe::of(&span)).for_each(&mut add);
            }
        }
    }
    let blocks = striper.finish().into_iter().map(|stripes| {
        let block = |it: Stripe| Some((items[it.activity as usize].as_deref()?, it));
        stripes.into_iter().filter_map(block).collect_vec()
    });
    Ok(places.into_iter().zip(blocks).filter(|(_, blocks)| !blocks.is_empty()).collect())
}

/// Joins the blocks that one track has in several parts.
fn merged(mut blocks: Vec<Block>, grain_ns: u64) -> impl Iterator<Item = Block> {
    blocks.sort_by_key(|(_, stripe)| (stripe.start_ns, Reverse(stripe.duration_ns)));
    let mut striper = Striper::new(grain_ns, 1);
    for (activity, (_, stripe)) in (0..).zip(&blocks) {
        striper.add(0, Stripe { activity, ..*stripe });
    }
    let stripes = striper.finish().into_iter().flatten();
    stripes.map(move |stripe| (blocks[stripe.activity as usize].0, stripe))
}

/// Puts each block below those that it runs inside of.
fn nested<'a>(blocks: impl Iterator<Item = Block<'a>>) -> impl Iterator<Item = (usize, Block<'a>)> {
    let mut ends = Vec::<i64>::new();
    blocks.filter_map(move |block @ (_, stripe)| {
        // A merged block can straddle the end of another, and neighbours can overlap a little.
        let middle_ns = stripe.start_ns.midpoint(stripe.end_ns());
        let depth = ends.iter().position(|&end| end <= middle_ns).unwrap_or(ends.len());
        (depth < MAX_DEPTH).then(|| {
            ends.resize(ends.len().max(depth + 1), 0);
            ends[depth] = stripe.end_ns();
            (depth, block)
        })
    })
}
