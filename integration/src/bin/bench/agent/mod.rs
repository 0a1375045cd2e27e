//! What the agent costs the process that it is in.

mod memory;
mod merge;
mod processes;
mod quiet;
mod records;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuagent_integration::{Finished, Sandbox, finish};
use gpuagent_sim::replay::Recording;

use crate::Bench;

const TRAINING: &str = "kineto/hta_a100_nccl_metadata.json.gz";
const FLOOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/bench/agent/forwarding_client.c");
const INJECTION: &str = "CUDA_INJECTION64_PATH";
/// Ends a script once its last batch has been sent.
const SETTLE: &str = "await-records\n sleep 200ms\n stats";

pub fn run(bench: &Bench) -> Result<()> {
    let training = Recording::read(bench.recordings.join(TRAINING))?;
    // These take a minute and next to no CPU, so the others run meanwhile.
    let quiet = quiet::Programs::start(bench, &training);
    records::run(bench, &training)?;
    processes::run(bench, &training)?;
    merge::run(bench)?;
    memory::run(bench, &training)?;
    quiet.show()
}

/// Builds another CUPTI client, to be injected in place of the agent.
pub fn client(sandbox: &Sandbox, source: impl AsRef<Path>) -> Result<PathBuf> {
    let source = source.as_ref();
    let library = sandbox.path(source.with_extension("so").file_name().context("no file")?);
    let mut compiler = sandbox.cupti.install()?.compiler();
    finish(compiler.args(["-shared", "-pthread", "-o"]).arg(&library).arg(source)).success();
    Ok(library)
}

fn number(played: &Finished, key: &str) -> f64 {
    played.value(key).as_f64().unwrap_or(f64::NAN)
}

fn ensure_stored(sandbox: &Sandbox, records: u64) -> Result<()> {
    let stored = sandbox.total("runs", "gpu_records");
    ensure!(stored == records, "{stored} of {records} records were stored, so the cost is too low");
    Ok(())
}

/// Nanoseconds in several rounds.
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(rounds: impl IntoIterator<Item = f64>) -> Self {
        let mut rounds = Vec::from_iter(rounds);
        rounds.sort_by(f64::total_cmp);
        Self { median: rounds[rounds.len() / 2], least: rounds[0], most: rounds[rounds.len() - 1] }
    }
}

impl Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.0} ns ({:.0} to {:.0})", self.median, self.least, self.most)
    }
}
