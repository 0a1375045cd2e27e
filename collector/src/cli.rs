//! The command line's grammar.

use std::path::PathBuf;

use anyhow::bail;
use clap::{CommandFactory, FromArgMatches};
use gpuagent_proto::access::{Address, Port};
use gpuagent_proto::places;
use gpucollector_store::Location;

use crate::client::{self, Client};
use crate::{
    cluster, completions, control, diff, doctor, env, examples, export, import, remove, report,
    run, serve, source, tail,
};

const EXAMPLES: &str = "\
Examples:
  gpucollector run -- python train.py     Profile one program and print its summary
  gpucollector serve                      Collect from every program with the agent injected
  gpucollector tail                       Watch stall reasons live
  gpucollector kernels --kernel gemm      Look closer at the latest run";

/// Shows where a CUDA program's GPU time goes, and why it stalls
#[derive(clap::Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(flatten)]
    pub place: Place,
    #[command(subcommand)]
    pub command: Command,
}

pub fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(examples::add_to)
}

impl Cli {
    /// Exits if they ask for help, or make no sense.
    pub fn from_arguments() -> Self {
        Self::from_arg_matches(&grammar().get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where the data is")]
pub struct Place {
    /// The data folder, or s3://BUCKET/PREFIX [default: ~/.local/share/gpuagent]
    #[arg(long, global = true, value_name = "DIR", env = "GPUCOLLECTOR_DATA")]
    pub data: Option<PathBuf>,
    /// With a bucket, the folder for this machine's log and tokens [default: one for each bucket in
    /// ~/.local/share/gpuagent/buckets]
    #[arg(long, global = true, value_name = "DIR", env = "GPUCOLLECTOR_LOCAL")]
    local: Option<PathBuf>,
    /// Ask the collector at this socket, tcp://HOST:PORT or tls://HOST:PORT, in place of reading a
    /// folder. TCP needs GPUCOLLECTOR_TOKEN_FILE, and TLS needs GPUCOLLECTOR_TLS_CA too
    #[arg(long, global = true, value_name = "ADDR")]
    pub collector: Option<Address>,
    /// Have the executors of the Ballista scheduler at df://HOST:PORT do the reading
    #[arg(long, global = true, value_name = "URL", value_parser = cluster::parse)]
    pub cluster: Option<Port>,
}

impl Place {
    pub fn location(&self) -> Location {
        let data = self.data.clone().unwrap_or_else(places::data_folder);
        Location { data, local: self.local.clone() }
    }

    /// On this machine: for a bucket, its local folder.
    pub fn data_folder(&self) -> PathBuf {
        self.location().folder()
    }

    /// The same, unless the user has left it open.
    pub fn named_folder(&self) -> Option<PathBuf> {
        self.data.is_some().then(|| self.data_folder())
    }

    /// For the commands that work on files themselves: with `--collector`, that collector's.
    pub fn resolved_folder(&self) -> anyhow::Result<Location> {
        match &self.collector {
            Some(Address::Tcp(port)) => bail!(
                "this command works on files, which it cannot do through {port}; run it on the \
                 collector's machine"
            ),
            Some(socket) => {
                Ok((&client::runtime()?.block_on(Client::reach(socket))?.data_folder).into())
            }
            None => Ok(places::check_last_resort(&self.data_folder()).map(|()| self.location())?),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Profile a command, then print its summary
    Run(run::Options),
    /// Collect from agents until stopped
    Serve(serve::Options),
    /// Print the variables that inject the agent, for any other launcher
    Env(env::Options),
    /// Watch stall reasons live
    Tail(tail::Options),
    /// Pause, resume or deepen the capture of running programs
    Control(control::Options),
    /// Read PyTorch profiler traces and Nsight Systems exports
    Import(import::Options),
    #[command(flatten)]
    Report(report::Command),
    /// Show a kernel's source, with its samples beside each line
    Source(source::Options),
    /// Compare two runs or two windows
    Diff(diff::Options),
    /// Query the data with SQL
    #[cfg(feature = "sql")]
    Sql(crate::sql::Options),
    /// Start a scheduler or an executor for --cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Write a run for another tool
    Export(export::Options),
    /// Delete runs
    Rm(remove::Options),
    /// Check what would stop profiling here, and say how to fix it
    Doctor(doctor::Options),
    /// Print a script that completes these commands in a shell
    Completions(completions::Options),
    #[command(subcommand, hide = true)]
    DoctorErrand(doctor::Errand),
}
