//! `env`: the variables that inject the agent, for any other launcher.

use std::env;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use gpuagent_proto::places;

use crate::cli::Place;
use crate::run::Injection;

const COLLECTOR: &str = "GPUAGENT_COLLECTOR";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_enum, default_value = "shell")]
    format: Format,
    #[command(flatten)]
    injection: Injection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// export NAME='VALUE', for eval
    Shell,
    /// NAME=VALUE, unquoted, for `docker run --env-file`
    Plain,
}

impl Format {
    fn line(self, name: &str, value: &[u8]) -> Result<Vec<u8>> {
        let (start, value) = match self {
            Self::Shell => ("export ", shlex::bytes::try_quote(value)?),
            Self::Plain => {
                ensure!(!value.contains(&b'\n'), "{name} has a line break, which needs quoting");
                ("", value.into())
            }
        };
        Ok([start.as_bytes(), name.as_bytes(), b"=", &value, b"\n"].concat())
    }
}

pub fn env(place: &Place, Options { format, injection }: Options) -> Result<()> {
    // Even the default is spelt out, as `sudo` and schedulers change what it depends on.
    let collector = (place.collector.as_ref().map(|address| address.to_string().into()))
        .or_else(|| env::var_os(COLLECTOR).filter(|address| !address.is_empty()))
        .unwrap_or_else(|| places::default_socket().into());
    let mut variables = injection.variables()?;
    variables.retain(|(_, value)| !value.is_empty());
    variables.push((COLLECTOR, collector));
    variables.extend(injection.run_name().map(|name| ("GPUAGENT_RUN", name.into())));

    let lines = variables.iter().map(|(name, value)| format.line(name, value.as_bytes()));
    Ok(io::stdout().write_all(&lines.collect::<Result<Vec<_>>>()?.concat())?)
}
