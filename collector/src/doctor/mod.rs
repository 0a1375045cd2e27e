//! `doctor`: what would stop or limit profiling here, and the remedy for each.
//!
//! The surest check is to try, so most findings are what the real agent said in a [`probe`].

#[allow(unsafe_code)]
mod cuda;
mod cupti;
mod evidence;
mod finding;
mod host;
mod output;
mod probe;
mod storage;
mod symptoms;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
pub use cuda::Errand;
use finding::{Check, Status};
use gpucollector_render::Format;
use host::Host;
use probe::Probe;

use crate::cli::Place;
use crate::report;

const OWN_PROBE: &str = "A program may bring its own CUPTI, as PyTorch does. To check that one: \
    `gpucollector doctor -- python -c 'import torch; torch.ones(1).cuda()'`";

#[derive(clap::Args)]
pub struct Options {
    /// The agent to check [default: the one installed with this program]
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
    /// End the probe after this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Where the proc file system is, such as the host's in a container
    #[arg(long, value_name = "DIR", default_value = "/proc")]
    proc: PathBuf,
    /// A program that uses CUDA, to probe with [default: a small built-in one]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn doctor(place: &Place, options: &Options) -> Result<ExitCode> {
    let (mut findings, mut notes) = (storage::findings(place)?, Vec::new());
    let probe = Probe::new(options.timeout)?;
    match probe.usable_agent(options.agent.as_deref())? {
        Ok(agent) => {
            findings.push(Check::Agent.ok(agent.display()));
            let evidence = probe.profile(&agent, &options.command)?;
            findings.extend(evidence.findings());
            notes.extend(evidence.caveat());
        }
        Err(finding) => findings.push(finding),
    }
    findings.extend(Host::at(&options.proc).findings(&findings));
    notes.extend(options.command.is_empty().then(|| OWN_PROBE.into()));

    let findings = finding::arrange(findings);
    let is_stopped = findings.iter().any(|finding| finding.status == Status::Problem);
    let width = report::width_of(io::stdout());
    report::print(|out| output::write(findings, notes, options.format, width, out))?;
    Ok(if is_stopped { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
