//! `ops`: GPU time by the operator or range that launched it.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use gpuagent_proto::Kind;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::answer::percent;
use crate::names::ByAddress;
use crate::scope::{FRAMES, Frame, Launched, Launcher, Strand, in_parallel};
use crate::{Answer, Result, Scope, Table, units};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// Show each under those that it ran inside
    #[arg(long)]
    tree: bool,
    /// Rank by the time launched directly, not through other operators or ranges
    #[arg(long = "self", conflicts_with = "tree")]
    by_self: bool,
}

row! {
    struct OpRow {
        name: String,
        /// Indented by `depth`.
        label: String => "OPERATOR OR RANGE",
        kind: &'static str,
        depth: usize,
        gpu_ns: u64 => "GPU TIME",
        share_pct: Option<f64> => "SHARE",
        self_ns: u64 => "SELF",
        self_pct: Option<f64> => "SELF%",
        count: u64 => "COUNT",
        mean_ns: f64 => "MEAN",
        launch_count: u64 => "LAUNCHES",
    }
}

/// In a list, nothing has a parent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    parent: Option<usize>,
    name: ByAddress<'a>,
    kind: Kind,
}

#[derive(Default)]
struct Node {
    gpu_ns: u64,
    self_ns: u64,
    /// Occurrences that launched anything.
    count: u64,
    launches: u64,
}

#[derive(Default)]
struct Nodes<'a> {
    nodes: IndexMap<Key<'a>, Node, RandomState>,
    all_ns: u64,
    outside_ns: u64,
}

impl<'a> Nodes<'a> {
    fn read(scope: &Scope, strand: &Strand<'a>, as_tree: bool) -> Result<Self> {
        let (mut nodes, mut path) = (Self::default(), Vec::new());
        strand.each_launch(Launcher::Frames, |Launched { span, frame, .. }| {
            if scope.window.holds(span.start_ns) {
                path.clear();
                frame.iter().for_each(|it| nodes.add(it, span.duration_ns, as_tree, &mut path));
                nodes.all_ns += span.duration_ns;
                match path.last() {
                    Some(&innermost) => nodes.nodes[innermost].self_ns += span.duration_ns,
                    None => nodes.outside_ns += span.duration_ns,
                }
            }
            Ok(())
        })?;
        Ok(nodes)
    }

    /// Adds to the frame and those around it, and puts their nodes in `path`, the outermost first.
    fn add(&mut self, frame: &Frame<'a>, gpu_ns: u64, as_tree: bool, path: &mut Vec<usize>) {
        frame.parent.iter().for_each(|parent| self.add(parent, gpu_ns, as_tree, path));
        let parent = path.last().copied().filter(|_| as_tree);
        let key = Key { parent, name: ByAddress(&frame.item.name), kind: frame.item.kind() };
        let entry = self.nodes.entry(key);
        let (index, node) = (entry.index(), entry.or_default());
        // An operator that calls itself has the time once.
        if !path.contains(&index) {
            node.gpu_ns += gpu_ns;
            node.launches += 1;
            node.count += u64::from(frame.is_first_sight());
        }
        path.push(index);
    }

    fn merge(mut self, other: Self) -> Self {
        // Where each of the other's nodes is here. A parent comes before its children.
        let mut places = Vec::new();
        for (key, theirs) in other.nodes {
            let entry = self.nodes.entry(Key { parent: key.parent.map(|it| places[it]), ..key });
            places.push(entry.index());
            let node = entry.or_default();
            node.gpu_ns += theirs.gpu_ns;
            node.self_ns += theirs.self_ns;
            node.count += theirs.count;
            node.launches += theirs.launches;
        }
        self.all_ns += other.all_ns;
        self.outside_ns += other.outside_ns;
        self
    }

    /// Each node with its depth: parents before their children, and the largest sibling first.
    fn in_order(&self, by_self: bool) -> Vec<(usize, usize)> {
        let least_first = self.nodes.iter().enumerate().sorted_by_key(|(_, (key, node))| {
            (if by_self { node.self_ns } else { node.gpu_ns }, Reverse(&*key.name.0.raw))
        });
        let mut children =
            least_first.map(|(index, (key, _))| (key.parent, index)).into_group_map();
        let mut take = |parent, depth| {
            children
                .remove(&parent)
                .unwrap_or_default()
                .into_iter()
                .map(move |index| (index, depth))
        };
        let (mut ordered, mut pending) = (Vec::new(), take(None, 0).collect_vec());
        while let Some((index, depth)) = pending.pop() {
            ordered.push((index, depth));
            pending.extend(take(Some(index), depth + 1));
        }
        ordered
    }
}

pub fn answer<'a>(scope: &'a Scope, options: &Options) -> Result<Answer<'a>> {
    let strands =
        if scope.has_launchers(&FRAMES)? { scope.strands_with_hosts()? } else { Vec::new() };
    let by_strand = in_parallel(strands).map(|strand| Nodes::read(scope, &strand, options.tree));
    let nodes = by_strand.try_reduce(Nodes::default, |one, other| Ok(one.merge(other)))?;
    let Nodes { all_ns, outside_ns, .. } = nodes;
    let rows = nodes.in_order(options.by_self).into_iter().map(move |(index, depth)| {
        let (key, node) = nodes.nodes.get_index(index).expect("an index from this map");
        OpRow {
            name: key.name.0.full().into(),
            label: "  ".repeat(depth) + key.name.0.full(),
            kind: key.kind.label(),
            depth,
            gpu_ns: node.gpu_ns,
            share_pct: percent(node.gpu_ns, all_ns),
            self_ns: node.self_ns,
            self_pct: percent(node.self_ns, all_ns),
            count: node.count,
            mean_ns: node.gpu_ns as f64 / node.count as f64,
            launch_count: node.launches,
        }
    });
    let rows = Table::new(rows);
    let outside = percent(outside_ns, all_ns).filter(|&share| share > 0.0 && rows.total > 0).map(|share| {
        format!("{} of GPU time ({share:.1}%) was launched outside them all, or its launch was not recorded.", units::duration(outside_ns as f64))
    });
    Ok(Answer::new(rows).if_empty(super::NO_OPERATORS).noting(outside))
}
