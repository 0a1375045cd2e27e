//! Times each path that users take, beside a peer where there is one. See `docs/performance.md`.

mod agent;
mod import;
mod ingest;
mod measure;
mod peers;
mod reports;
mod sql;
mod stacks;
mod tail;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use gpuagent_integration::{Binaries, Sandbox};

#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// [default: all]
    groups: Vec<Group>,
    /// How many GPU events the reports are timed on
    #[arg(long, default_value_t = 100_000_000)]
    events: u64,
    /// Keep the stores that the reports are timed on here, and use those that are here already
    #[arg(long, value_name = "FOLDER")]
    stores: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    Agent,
    Stacks,
    Ingest,
    Tail,
    Reports,
    Scaling,
    Sql,
    Import,
}

pub struct Bench {
    binaries: Binaries,
    recordings: PathBuf,
    stores: Option<PathBuf>,
}

impl Bench {
    fn sandbox(&self) -> Sandbox {
        Sandbox::with(self.binaries.clone())
    }

    /// Cycles through a real training trace's GPU work, with 3% of jitter to the nanosecond.
    fn flood(&self, records: u64, rate: u64) -> Result<String> {
        gpuagent_sim::replay::kineto_flood(
            self.recordings.join("kineto/hta_a100_nccl_metadata.json.gz"),
            records,
            Some(rate),
        )
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let recordings =
        gpuagent_sim::recordings().context("the benchmarks are built from the recordings")?;
    let [group] = options.groups[..] else { return run_each_apart(&options) };
    let bench =
        Bench { binaries: Binaries::beside_this_program()?, recordings, stores: options.stores };
    println!("All GPU work is simulated or replayed: these are the costs on the host alone.");
    match group {
        Group::Agent => agent::run(&bench),
        Group::Stacks => stacks::run(&bench),
        Group::Ingest => ingest::run(&bench),
        Group::Tail => tail::run(&bench),
        Group::Reports => reports::run(&bench, options.events),
        Group::Sql => sql::run(&bench),
        Group::Scaling => reports::scaling::run(&bench),
        Group::Import => import::run(&bench),
    }
}

/// A child's peak memory is never below its parent's, so no group may leave its own to the next.
fn run_each_apart(options: &Options) -> Result<()> {
    let groups = if options.groups.is_empty() { Group::value_variants() } else { &options.groups };
    for name in groups.iter().filter_map(Group::to_possible_value) {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(name.get_name()).arg(format!("--events={}", options.events));
        command.args(options.stores.iter().flat_map(|folder| [Path::new("--stores"), folder]));
        ensure!(command.status()?.success(), "`{}` failed", name.get_name());
        println!();
    }
    Ok(())
}
