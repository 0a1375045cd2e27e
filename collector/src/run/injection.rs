//! The options that `run` and `env` share, and the variables that they become.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::{capture, counters};
use crate::agent::find_agent;

#[derive(clap::Args)]
pub struct Injection {
    /// The run's name; commands that share one form one run [default: the job's, or a new one]
    #[arg(long = "run", value_name = "NAME", env = "GPUAGENT_RUN")]
    name: Option<String>,
    /// The agent to inject [default: the one installed with this program]
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
    #[command(flatten)]
    capture: capture::Options,
    #[command(flatten)]
    counters: counters::Options,
}

impl Injection {
    pub fn run_name(&self) -> Option<String> {
        self.name.clone().filter(|name| !name.is_empty())
    }

    /// All but the collector and the run.
    pub fn variables(&self) -> Result<Vec<(&'static str, OsString)>> {
        let agent = find_agent(self.agent.as_deref())?;
        let mut variables = vec![("CUDA_INJECTION64_PATH", agent.clone().into())];
        variables.extend(self.capture.variables(&agent));
        variables.extend(self.counters.variables().map(|(name, value)| (name, value.into())));
        Ok(variables)
    }
}
