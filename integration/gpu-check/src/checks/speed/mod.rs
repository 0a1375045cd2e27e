//! Holds the agent, with its default settings, to its targets for slowing a program down.

use std::env;

use anyhow::{Context, Result, bail, ensure};

use super::turns::{Phases, measure_noise, measure_slowdown, phase_names, slowdown, take_turns};
use crate::capture::Capture;
use crate::findings::{Findings, Skip};
use crate::job::Job;
use crate::rig::Rig;
use crate::workloads::DISCARDING_LIBRARY;

const MAX_TRAINING_PCT: f64 = 0.5;
/// By default the agent samples a tenth of the time.
const LEAST_COVERAGE_PCT: f64 = 7.0;
const MAX_OVER_FLOOR_PCT: f64 = 5.0;
const MAX_SHARE_OF_TORCH_PROFILER: f64 = 0.5;
const MOST_ROUNDS: usize = 9;
/// With fewer, one odd run decides the median.
const LEAST_ROUNDS: usize = 3;

pub fn training(rig: &Rig, findings: &mut Findings) -> Result<()> {
    let job = rig.python("training.py").args(["long"]);
    let [plain, ours, floor] = take_turns(MOST_ROUNDS, rig.runner.time_left(), |way| match way {
        0 => rig.unprofiled(&job),
        1 => sampled(rig, &job),
        _ => Ok(discarding(rig, &job, "kernels")?.0),
    });
    let plain = plain?;
    findings.case("no profiler", |findings| measure_noise(findings, &plain));
    findings.case("the floor adds", |findings| measure_slowdown(findings, &plain, &floor?));
    judge_slowdown(findings, &ours?, &plain, MAX_TRAINING_PCT)
}

/// A sampler that gives up half-way looks cheap.
fn sampled(rig: &Rig, job: &Job) -> Result<Phases> {
    let capture = profile_in_full(rig, job)?;
    let coverage_pct = capture.stalls("reason", ".")?.coverage_pct()?;
    ensure!(coverage_pct >= LEAST_COVERAGE_PCT, "only {coverage_pct:.1}% of it was sampled");
    Ok(capture.facts)
}

pub fn launches(rig: &Rig, findings: &mut Findings) -> Result<()> {
    // Named, so that the floor has the agent's CUPTI.
    let chosen = rig.cupti.clone().or_else(|| env::var_os("GPUAGENT_CUPTI").map(Into::into));
    let cupti = chosen.or_else(|| rig.cuptis.first().cloned());
    let cupti = cupti.context("found no CUPTI beside nvcc or PyTorch: set GPUAGENT_CUPTI")?;
    let mut trial = Trial::new(rig, rig.native("tiny").set("GPUAGENT_CUPTI", cupti));
    let [ours, plain, floor] =
        take_turns(MOST_ROUNDS, rig.runner.time_left(), |way| trial.run(way));
    judge_beside_floor(findings, &ours?, &plain?, floor);
    Ok(())
}

pub fn pytorch_launches(rig: &Rig, findings: &mut Findings) -> Result<()> {
    let job = |mode| rig.python("tiny.py").args([mode]);
    let mut trial = Trial::new(rig, job("plain"));
    let [ours, plain, floor, torch] =
        take_turns(MOST_ROUNDS, rig.runner.time_left(), |way| match way {
            3 => rig.unprofiled(&job("profiled")),
            _ => trial.run(way),
        });
    let (ours, plain) = (ours?, plain?);
    judge_beside_floor(findings, &ours, &plain, floor);
    findings
        .case("beside torch.profiler", |findings| judge_share(findings, &ours, &plain, &torch?));
    Ok(())
}

struct Trial<'a> {
    rig: &'a Rig,
    job: Job,
    /// How the agent traced graphs, which the floor must match.
    graphs: &'static str,
}

impl<'a> Trial<'a> {
    fn new(rig: &'a Rig, job: Job) -> Self {
        Self { rig, job, graphs: "" }
    }

    /// With the agent, which must come first; with no profiler; or with the floor.
    fn run(&mut self, way: usize) -> Result<Phases> {
        match way {
            0 => {
                let capture = profile_in_full(self.rig, &self.job)?;
                let is_whole = capture.summary()?.count("graph_count")? > 0;
                self.graphs = if is_whole { "whole" } else { "kernels" };
                Ok(capture.facts)
            }
            1 => self.rig.unprofiled(&self.job),
            _ => Ok(discarding(self.rig, &self.job, self.graphs)?.0),
        }
    }
}

/// Records that are dropped cost less than those that are kept.
fn profile_in_full<'a>(rig: &'a Rig, job: &Job) -> Result<Capture<'a>> {
    let capture = rig.profile(job)?;
    capture.ensure_at_work()?;
    let lost = capture.run.count("lost_records")?;
    ensure!(lost == 0, "{lost} records were lost");
    Ok(capture)
}

/// Runs the job under the client that discards its buffers. Also gives the bytes that it was handed.
fn discarding(rig: &Rig, job: &Job, graphs: &str) -> Result<(Phases, u64)> {
    let client = rig.folder().join(DISCARDING_LIBRARY);
    let job = job.clone().set("CUDA_INJECTION64_PATH", client).set("GPUAGENT_GRAPHS", graphs);
    let mut phases = rig.unprofiled(&job)?;
    let bytes = phases.pop().and_then(|last| last.count("discarded_bytes").ok());
    Ok((phases, bytes.filter(|&bytes| bytes > 0).context("the discarding client traced nothing")?))
}

fn judge_beside_floor(
    findings: &mut Findings,
    ours: &[Phases],
    plain: &[Phases],
    floor: Result<Vec<Phases>>,
) {
    findings.case("no profiler", |findings| measure_noise(findings, plain));
    findings.case("the agent adds", |findings| measure_slowdown(findings, plain, ours));
    findings.case("over the floor", |findings| {
        let floor = floor?;
        findings.case("which adds", |findings| measure_slowdown(findings, plain, &floor));
        judge_slowdown(findings, ours, &floor, MAX_OVER_FLOOR_PCT)
    });
}

fn phases_to_judge(runs: &[Phases]) -> Result<Vec<String>> {
    if runs.len() < LEAST_ROUNDS {
        bail!(Skip(format!("there was time for {} of {LEAST_ROUNDS} rounds", runs.len())));
    }
    phase_names(runs)
}

fn judge_slowdown(
    findings: &mut Findings,
    ours: &[Phases],
    base: &[Phases],
    most_pct: f64,
) -> Result<()> {
    for (index, phase) in phases_to_judge(ours)?.iter().enumerate() {
        let ours = slowdown(ours, base, index)?;
        findings.expect(phase, ours.median <= most_pct, format!("{ours}; {most_pct}% allowed"));
    }
    Ok(())
}

fn judge_share(
    findings: &mut Findings,
    ours: &[Phases],
    plain: &[Phases],
    torch: &[Phases],
) -> Result<()> {
    for (index, phase) in phases_to_judge(ours)?.iter().enumerate() {
        let (ours, theirs) = (slowdown(ours, plain, index)?, slowdown(torch, plain, index)?);
        let most_pct = theirs.median * MAX_SHARE_OF_TORCH_PROFILER;
        let detail = format!("{ours}; torch.profiler {theirs}; so {most_pct:.2}% allowed");
        findings.expect(phase, ours.median <= most_pct, detail);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
