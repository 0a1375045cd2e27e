//! `nodes`: time for each node of a CUDA graph, and for each single run of an operator.

use std::cmp::Reverse;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Launch};
use gpucollector_store::Side;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::answer::percent;
use crate::names::ByAddress;
use crate::scope::{FRAMES, Item, Launched, Launcher, PerItem};
use crate::{Answer, Result, Scope, Table};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// Only one kind of row
    #[arg(long, value_enum)]
    by: Option<By>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
enum By {
    /// Graph nodes, and graphs that were traced whole
    Graph,
    /// Single runs of the innermost operator or range
    Operator,
}

row! {
    struct NodeRow {
        name: String,
        short_name: String => "NAME",
        kind: &'static str => "KIND",
        total_ns: u64 => "GPU TIME",
        share_pct: Option<f64> => "SHARE",
        count: u64 => "LAUNCHES",
        mean_ns: f64 => "MEAN",
        graph: Option<u32> => "GRAPH",
        node: Option<u64> => "NODE",
        start_ns: i64 => "START",
        process: String => "PROCESS",
    }
}

/// A graph's node, within one process.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    /// `node` is 0 for a graph that was traced whole.
    Numbered { graph: u32, node: u64 },
    /// The recording has no ids, so a node is the nth such kernel in a graph launch.
    Inferred { work: Work<'a>, nth: u32 },
}

type Work<'a> = (Kind, ByAddress<'a>, Option<Launch>);

struct Node<'a> {
    item: &'a Item,
    /// When the operator began, or the node first ran.
    start_ns: i64,
    total_ns: u64,
    count: u64,
}

/// How many of each kernel the current graph launch on each device has run.
#[derive(Default)]
struct Repeats<'a> {
    by_stream: HashMap<(usize, u32), (i64, HashMap<Work<'a>, u32>)>,
    graph_calls: PerItem<bool>,
}

fn is_graph_launch(call: &Item) -> bool {
    call.name.raw.contains("GraphLaunch")
}

impl<'a> Repeats<'a> {
    fn graph_key(&mut self, Launched { item, span, call, .. }: &Launched<'a>) -> Option<Key<'a>> {
        if item.shape.graph_node != 0 || item.kind() == Kind::Graph {
            return Some(Key::Numbered { graph: item.shape.graph, node: item.shape.graph_node });
        }
        call.filter(|call| *self.graph_calls.get_or(call.item, || is_graph_launch(call.item)))?;
        let (launch, repeats) = self.by_stream.entry((item.seat, item.shape.stream)).or_default();
        if std::mem::replace(launch, span.correlation) != span.correlation {
            repeats.clear();
        }
        let work = (item.kind(), ByAddress(&item.name), item.shape.launch);
        let nth = repeats.entry(work).or_default();
        *nth += 1;
        Some(Key::Inferred { work, nth: *nth })
    }
}

pub fn answer<'a>(scope: &'a Scope, options: &Options) -> Result<Answer<'a>> {
    let (mut in_graphs, mut occurrences) = (HashMap::default(), Vec::new());
    let (mut repeats, mut all_ns) = (Repeats::default(), 0);
    let has_nodes = scope.has_launchers(&FRAMES)?
        || scope.has(Side::Host, scope.launching_window(), is_graph_launch)?
        || scope
            .wanted_totals()?
            .any(|(item, _)| item.shape.graph_node != 0 || item.kind() == Kind::Graph);
    for work in has_nodes
        .then(|| scope.launches_that_start(Launcher::Frames))
        .transpose()?
        .into_iter()
        .flatten()
    {
        let work = work?;
        all_ns += work.span.duration_ns;
        let in_graph = repeats.graph_key(&work).filter(|_| options.by != Some(By::Operator));
        let in_operator = work.frame.as_ref().filter(|_| options.by != Some(By::Graph));
        let new = |item, start_ns| Node { item, start_ns, total_ns: 0, count: 0 };
        let node = match (in_graph, in_operator) {
            (Some(key), _) => in_graphs
                .entry((work.item.member, key))
                .or_insert(new(work.item, work.span.start_ns)),
            (None, Some(frame)) => {
                let place = frame.place(occurrences.len());
                if place == occurrences.len() {
                    occurrences.push(new(frame.item, frame.start_ns));
                }
                &mut occurrences[place]
            }
            (None, None) => continue,
        };
        node.total_ns += work.span.duration_ns;
        node.count += 1;
    }
    let inferred = in_graphs.keys().any(|(_, key)| matches!(key, Key::Inferred { .. }));
    let total = (in_graphs.len() + occurrences.len()) as u64;
    let nodes = in_graphs.into_values().chain(occurrences);
    let ranked = nodes.k_smallest_relaxed_by_key(scope.limit.min(total as usize), |node| {
        (Reverse(node.total_ns), node.start_ns, node.item.member, &*node.item.name.raw)
    });
    let rows = ranked.map(move |Node { item, start_ns, total_ns, count }| NodeRow {
        name: item.title().into(),
        short_name: item.short_title(),
        kind: if item.kind().on_gpu() && item.kind() != Kind::Graph {
            "graph_node"
        } else {
            item.kind().label()
        },
        total_ns,
        share_pct: percent(total_ns, all_ns),
        count,
        mean_ns: total_ns as f64 / count as f64,
        graph: Some(item.shape.graph).filter(|&graph| graph != 0),
        node: Some(item.shape.graph_node).filter(|&node| node != 0),
        start_ns,
        process: scope.cast.members[item.member].label(),
    });
    let inferred = inferred.then_some("This recording has no graph node ids, so nodes are told apart by kernel, launch configuration and order.");
    let why_empty = format!(
        "No CUDA graph ran here. {}",
        if options.by == Some(By::Graph) { "" } else { super::NO_OPERATORS }
    );
    Ok(Answer::new(Table::streamed(total, rows.map(Ok)))
        .if_empty(if options.by == Some(By::Operator) {
            super::NO_OPERATORS
        } else {
            why_empty.trim()
        })
        .noting(inferred))
}
