//! `kernels`: a row for each kernel, or for each way it was launched.

use std::cmp::Reverse;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Launch};
use gpucollector_store::Side;
use gpucollector_store::rollup::Totals;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::answer::percent;
use crate::names::ByAddress;
use crate::scope::Item;
use crate::{Answer, Name, Result, Scope, Table, units};

/// A launch that takes this many times the median of its configuration is an outlier.
const OUTLIER_FACTOR: u64 = 3;
/// A first launch that takes this many times as long as nine in ten of the rest was warming up.
const WARM_UP_FACTOR: u64 = 2;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// What each row is about
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Show the top kernel's launch configurations, histogram and slowest launches
    #[arg(long, conflicts_with = "by")]
    pub(super) detail: bool,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum, Serialize, Deserialize)]
enum By {
    #[default]
    Name,
    /// Name, grid, block, registers and shared memory
    Config,
}

row! {
    struct KernelRow {
        name: String,
        short_name: String => "KERNEL",
        total_ns: u64 => "TOTAL",
        share_pct: Option<f64> => "SHARE",
        count: u64 => "COUNT",
        mean_ns: f64 => "MEAN",
        p50_ns: u64 => "P50",
        p99_ns: u64 => "P99",
        min_ns: u64 => "MIN",
        max_ns: u64 => "MAX",
        stddev_ns: Option<f64> => "STDDEV",
        outliers: u64 => "OUTLIERS",
        first_ns: u64,
        warmup_ns: u64 => "WARM-UP",
    }
}

row! {
    struct ConfigRow {
        name: String,
        short_name: String => "KERNEL",
        grid: Option<[u32; 3]> => "GRID",
        block: Option<[u32; 3]> => "BLOCK",
        total_ns: u64 => "TOTAL",
        share_pct: Option<f64> => "SHARE",
        count: u64 => "COUNT",
        mean_ns: f64 => "MEAN",
        registers: Option<u32> => "REGS",
        shared_bytes: Option<u32> => "SHARED",
        p50_ns: u64,
        p99_ns: u64 => "P99",
        min_ns: u64,
        max_ns: u64,
        stddev_ns: Option<f64> => "STDDEV",
        outliers: u64 => "OUTLIERS",
    }
}

pub(crate) struct Kernel<'a> {
    pub name: &'a Name,
    pub totals: Totals,
    pub configs: Vec<(Option<Launch>, Totals)>,
}

/// The wanted kernels, the longest in total first.
pub(crate) struct Ranking<'a> {
    pub kernels: Vec<Kernel<'a>>,
    /// Of all kernels and graphs, wanted or not.
    gpu_ns: u64,
    graphs: Totals,
}

fn outliers(totals: &Totals) -> u64 {
    let bar = totals.percentile_ns(50).max(1) * OUTLIER_FACTOR;
    totals.histogram.buckets().rev().take_while(|&(ns, _)| ns > bar).map(|(_, count)| count).sum()
}

impl Kernel<'_> {
    /// How much longer than usual the first launch took, if that stands out.
    pub fn warm_up_ns(&self) -> u64 {
        let first = self.configs.iter().map(|(_, totals)| totals).min_by_key(|totals| totals.first);
        let stands_out = |totals: &&Totals| {
            totals.first.1
                > totals.nth_ns(((totals.count - 1) * 9).div_ceil(10)).max(1) * WARM_UP_FACTOR
        };
        first.filter(stands_out).map_or(0, |totals| totals.first.1 - totals.percentile_ns(50))
    }
}

impl<'a> Ranking<'a> {
    pub fn new(totals: &[(&'a Item, &Totals)]) -> Self {
        let (mut gpu_ns, mut graphs) = (0, Totals::default());
        let mut by_name = HashMap::<_, HashMap<_, Totals>>::default();
        for (item, totals) in
            totals.iter().filter(|(item, _)| matches!(item.kind(), Kind::Kernel | Kind::Graph))
        {
            gpu_ns += totals.total_ns;
            if item.kind() == Kind::Graph {
                graphs.merge(totals);
            } else if item.wanted {
                by_name
                    .entry(ByAddress(&item.name))
                    .or_default()
                    .entry(item.shape.launch)
                    .or_default()
                    .merge(totals);
            }
        }
        let kernels = by_name.into_iter().map(|(ByAddress(name), configs)| {
            let mut totals = Totals::default();
            configs.values().for_each(|config| totals.merge(config));
            Kernel { name, totals, configs: configs.into_iter().collect() }
        });
        let kernels = kernels
            .sorted_by_key(|kernel| (Reverse(kernel.totals.total_ns), &*kernel.name.raw))
            .collect();
        Self { kernels, gpu_ns, graphs }
    }

    pub fn graph_note(&self) -> Option<String> {
        (self.graphs.count > 0).then(|| {
            format!(
                "Kernels inside CUDA graphs are not listed: {} took {}. To see them, record with \
                 GPUAGENT_GRAPHS=kernels, or nsys --cuda-graph-trace=node.",
                units::counted(self.graphs.count, "graph launch"),
                units::duration(self.graphs.total_ns as f64),
            )
        })
    }

    pub fn by_name(&self) -> Table<'a> {
        let gpu_ns = self.gpu_ns;
        let kernels = self.kernels.iter().map(|kernel| {
            (
                kernel.name,
                kernel.totals.clone(),
                kernel.configs.iter().map(|(_, config)| outliers(config)).sum(),
                kernel.warm_up_ns(),
            )
        });
        Table::new(kernels.collect_vec().into_iter().map(
            move |(name, totals, outliers, warmup_ns)| KernelRow {
                name: name.full().into(),
                short_name: name.short(),
                total_ns: totals.total_ns,
                share_pct: percent(totals.total_ns, gpu_ns),
                count: totals.count,
                mean_ns: totals.mean_ns(),
                p50_ns: totals.percentile_ns(50),
                p99_ns: totals.percentile_ns(99),
                min_ns: totals.min_ns,
                max_ns: totals.max_ns,
                stddev_ns: totals.deviation_ns(),
                outliers,
                first_ns: totals.first.1,
                warmup_ns,
            },
        ))
    }

    pub fn by_config(self) -> Table<'a> {
        let configs = self.kernels.into_iter().flat_map(|kernel| {
            kernel.configs.into_iter().map(move |(launch, totals)| (kernel.name, launch, totals))
        });
        let ranked = configs.sorted_by_key(|(name, _, totals)| {
            (Reverse(totals.total_ns), &*name.raw, totals.first)
        });
        Table::new(ranked.map(move |(name, launch, totals)| ConfigRow {
            name: name.full().into(),
            short_name: name.short(),
            grid: launch.map(Launch::grid),
            block: launch.map(Launch::block),
            total_ns: totals.total_ns,
            share_pct: percent(totals.total_ns, self.gpu_ns),
            count: totals.count,
            mean_ns: totals.mean_ns(),
            registers: launch.map(|launch| launch.registers),
            shared_bytes: launch.map(|launch| launch.shared_bytes),
            p50_ns: totals.percentile_ns(50),
            p99_ns: totals.percentile_ns(99),
            min_ns: totals.min_ns,
            max_ns: totals.max_ns,
            stddev_ns: totals.deviation_ns(),
            outliers: outliers(&totals),
        }))
    }
}

pub fn answer<'a>(scope: &'a Scope, options: &Options) -> Result<Answer<'a>> {
    let ranking = Ranking::new(&scope.totals(Side::Gpu)?);
    let graph_note = ranking.graph_note();
    let answer = match options.by {
        _ if options.detail => super::kernel_detail::answer(scope, ranking)?,
        By::Name => Answer::new(ranking.by_name()),
        By::Config => Answer::new(ranking.by_config()),
    };
    Ok(answer.noting(graph_note).if_empty(
        "No kernels were recorded here. Check the filters, and that the program used CUDA.",
    ))
}
