//! Checks the agent on a real GPU. See `docs/hardware.md`.

mod capture;
mod checks;
mod findings;
mod job;
mod machine;
mod record;
mod report;
mod rig;
mod runner;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::checks::{CHECKS, Check, SPEED_CHECKS};
use crate::findings::Findings;
use crate::report::{Outcome, Report};
use crate::rig::Rig;

/// Leaves time to stop a stuck program and still end inside eight minutes.
const BUDGET: Duration = Duration::from_secs(465);
const SET_UP_TIMEOUT: Duration = Duration::from_secs(120);

/// Checks the agent on a real GPU, with workloads whose answers are known. Needs nvcc and PyTorch.
#[derive(Parser)]
struct Options {
    /// The folder with gpucollector and libgpuagent.so [default: this program's]
    #[arg(long, value_name = "DIR")]
    bin: Option<PathBuf>,
    /// Where to write the report, the log and the recording
    #[arg(long, value_name = "DIR", default_value = "gpu-check-report")]
    out: PathBuf,
    /// Run only these checks
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = check_names())]
    only: Vec<String>,
    /// Check the targets for speed, in place of the rest
    #[arg(long, conflicts_with = "only")]
    speed: bool,
    /// A Python that has PyTorch
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
}

impl Options {
    fn checks(&self) -> Vec<&'static Check> {
        if self.only.is_empty() {
            return Vec::from_iter(if self.speed { SPEED_CHECKS } else { CHECKS });
        }
        checks::all().filter(|check| self.only.iter().any(|name| name == check.name)).collect()
    }

    fn binaries(&self) -> Result<PathBuf> {
        match &self.bin {
            Some(folder) => Ok(folder.clone()),
            None => Ok(env::current_exe()?.with_file_name("")),
        }
    }
}

fn check_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        checks::all().map(|check| PossibleValue::new(check.name).help(check.proves)),
    )
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("gpu-check: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// True if no check failed.
fn run(options: &Options) -> Result<bool> {
    let started = Instant::now();
    ensure!(machine::has_gpu(), "this machine has no NVIDIA GPU, so nothing was checked");
    let out = &options.out;
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;

    println!("Building the workloads");
    let mut rig = Rig::new(&options.binaries()?, &options.python, out, started + SET_UP_TIMEOUT)?;
    let mut report = Report::new(machine::prepare(&mut rig)?, options.checks().len());
    println!("{}", report.machine());

    let path = out.join("report.md");
    for check in options.checks() {
        println!("{}: {}", check.name, check.proves);
        let outcome = attempt(check, &mut rig, started + BUDGET);
        println!("{outcome}");
        report.add(outcome);
        // After every check, so that being killed does not cost what is already known.
        fs::write(&path, report.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let seconds = started.elapsed().as_secs();
    println!("\n{}\nTook {seconds} s. See {}", report.headline(), path.display());
    Ok(report.passed())
}

fn attempt(check: &'static Check, rig: &mut Rig, budget_end: Instant) -> Outcome {
    let started = Instant::now();
    rig.runner.begin(check.name, budget_end.min(started + Duration::from_secs(check.seconds)));
    let findings = Findings::gather(|findings| {
        ensure!(
            started < budget_end,
            "not run, as the time was used up: try --only {}",
            check.name
        );
        (check.run)(rig, findings)
    });
    Outcome { check, findings, took: started.elapsed() }
}
