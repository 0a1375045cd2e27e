//! What capturing stacks adds to a launch, apart from CUPTI's own cost of calling back.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpuagent_integration::finish;

use crate::Bench;
use crate::agent::{Spread, client};
use crate::measure::show;

const IDLE_CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/bench/idle_client.c");
const ROUNDS: usize = 3;
const KERNELS: usize = 50;

/// The median launch, which is not sampled, and the mean.
fn callback_ns(app: &mut Command) -> Result<[f64; 2]> {
    let played = finish(app).success();
    let ns = |key| played.value(key).as_f64().filter(|&ns| ns > 0.0).context("no callback ran");
    Ok([ns("median_ns")?, ns("mean_ns")?])
}

pub fn run(bench: &Bench) -> Result<()> {
    let sandbox = bench.sandbox();
    let idle_client = client(&sandbox, IDLE_CLIENT)?;

    let kernels: String = (0..KERNELS).map(|id| format!("kernel k{id} duration=5us\n")).collect();
    let pass = format!("time-callbacks 200000 every=10us\n{kernels}end\n");
    let _collector = sandbox.serve();
    let mut added = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        // The first pass lets the sampler learn the rate, and is not the one that is read.
        let ours = callback_ns(sandbox.app(&pass.repeat(2)).env("GPUAGENT_TRACE", "stacks"))?;
        let idle = callback_ns(sandbox.app(&pass).env("CUDA_INJECTION64_PATH", &idle_client))?;
        for (added, (ours, idle)) in added.iter_mut().zip(ours.into_iter().zip(idle)) {
            added.push(ours - idle);
        }
    }
    ensure!(sandbox.total("stacks", "samples") > 0, "no stack was taken, so the cost is too low");

    let titles =
        ["Stacks add to a launch that is not sampled", "  on average, 100,000 launches a second"];
    for (title, added) in titles.into_iter().zip(added) {
        show(title, Spread::of(added));
    }
    Ok(())
}
