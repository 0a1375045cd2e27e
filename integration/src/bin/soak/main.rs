//! Long trials of the agent and the collector on the simulator. Each prints its figures, and fails
//! unless every record is accounted for.

mod agents;
mod kills;
mod records;
mod writers;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpuagent_integration::{Binaries, Sandbox};

#[derive(Parser)]
#[command(about = "Long trials of the agent and the collector, on the simulator")]
struct Options {
    /// [default: libgpuagent.so beside this program]
    #[arg(long)]
    agent: Option<PathBuf>,
    /// [default: gpucollector beside this program]
    #[arg(long)]
    collector: Option<PathBuf>,
    #[command(subcommand)]
    trial: Trial,
}

#[derive(clap::Subcommand)]
enum Trial {
    /// Kill and restart the collector under real agents
    Kills(kills::Options),
    /// Watch the memory of an agent and a collector through many records
    Records(records::Options),
    /// Measure a collector that many agents are connected to
    Agents(agents::Options),
    /// Count the requests of many collectors that commit to one run in a bucket
    Writers(writers::Options),
}

fn main() -> Result<()> {
    let (options, beside) = (Options::parse(), Binaries::beside_this_program()?);
    let sandbox = Sandbox::with(Binaries {
        agent: std::path::absolute(options.agent.unwrap_or(beside.agent))?,
        collector: std::path::absolute(options.collector.unwrap_or(beside.collector))?,
    });
    match options.trial {
        Trial::Kills(options) => kills::run(&sandbox, &options),
        Trial::Records(options) => records::run(&sandbox, &options),
        Trial::Agents(options) => agents::run(&sandbox, &options),
        Trial::Writers(options) => writers::run(&sandbox, &options),
    }
}

/// A figure such as `VmRSS` from a living process's status.
fn memory_mib(pid: u32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(key));
    let kib =
        line.and_then(|line| line.split_whitespace().nth(1)).context("the process has ended")?;
    Ok(kib.parse::<f64>()? / 1024.0)
}

/// Waits for the running collector to empty the spool, and returns how many records were lost.
fn account_for(sandbox: &Sandbox, produced: u64) -> Result<u64> {
    gpuagent_integration::wait_until("the spool is empty", || {
        fs::read_dir(sandbox.spool()).into_iter().flatten().next().is_none()
    });
    let (stored, lost) = (sandbox.total("kernels", "count"), sandbox.total("runs", "lost_records"));
    println!("Simulated records: {produced} produced, {stored} stored, {lost} lost");
    ensure!(stored + lost == produced, "records have vanished or doubled");
    Ok(lost)
}
