//! Runs one simulated job through a fleet's real parts on loopback, breaks them, and compares the
//! outcome with one machine's. See `docs/fleet.md`.

mod cluster;
mod collectors;
mod job;
mod storage;
mod totals;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use gpuagent_integration::{Binaries, Seaweed};
use totals::Reference;

#[derive(Parser)]
#[command(about = "Checks collectors that share a bucket, on the simulator")]
struct Options {
    /// [default: libgpuagent.so beside this program]
    #[arg(long)]
    agent: Option<PathBuf>,
    /// [default: gpucollector beside this program]
    #[arg(long)]
    collector: Option<PathBuf>,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u64).range(8..))]
    ranks: u64,
    /// Leave out Ballista, which needs a collector with the cargo feature `cluster`
    #[arg(long)]
    no_cluster: bool,
}

fn passed(what: impl std::fmt::Display) {
    println!("ok  {what}");
}

fn main() -> Result<()> {
    let (options, beside) = (Options::parse(), Binaries::beside_this_program()?);
    let binaries = Binaries {
        agent: std::path::absolute(options.agent.unwrap_or(beside.agent))?,
        collector: std::path::absolute(options.collector.unwrap_or(beside.collector))?,
    };
    println!("The GPUs are simulated. The agents, collectors and SeaweedFS are real.");
    let mut store = Seaweed::start().context("SeaweedFS needs micromamba, or weed on PATH")?;
    let reference = Reference::record(&binaries, options.ranks)?;

    let reader = store.host(&binaries);
    storage::record(&mut store, &reader, options.ranks)?;
    for report in totals::REPORTS {
        reference.compare(&reader, &Vec::from_iter(report.split(' ')), &[])?;
    }
    passed(format_args!("equal to one machine's, row for row: {}", totals::REPORTS.join(", ")));
    let straggler = reference.expect_straggler(&reader)?;
    passed(format_args!("rank {straggler} is named as the straggler, whatever the clocks say"));
    if options.no_cluster { Ok(()) } else { cluster::query(&store, &reader, &reference) }
}
