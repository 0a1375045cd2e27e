//! `--cluster`, and the `cluster` command, which both need the cargo feature of that name.

#[cfg(feature = "cluster")]
mod ballista;

use std::sync::Arc;

use anyhow::Result;
#[cfg(feature = "cluster")]
pub use ballista::{reach, start};
use gpuagent_proto::access::{Address, Port};
use gpucollector_reports::scope::Crew;

use crate::cli::{self, Place};

pub const ONLY_SOME: &str = "--cluster runs only `sql`, `summary`, `kernels` (without --detail), \
    `stalls` (not by range) and `overlap`; run this without it";
#[cfg(not(feature = "cluster"))]
pub const NOT_BUILT: &str = "this gpucollector was built without Ballista; build one with `cargo build --release --features cluster`";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Deal out the tasks of queries, until stopped
    Scheduler {
        /// Where clients and executors reach it
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050", value_parser = parse)]
        listen: Port,
        #[command(flatten)]
        network: Network,
    },
    /// Carry out tasks on the store in --data, until stopped
    Executor {
        #[arg(long, value_name = "URL", default_value = "127.0.0.1:50050", value_parser = parse)]
        scheduler: Port,
        /// Where the others reach it. It takes the next port too, or two free ones for port 0
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", value_parser = parse)]
        listen: Port,
        /// How many tasks to run at once [default: one for each core]
        #[arg(long, value_name = "N")]
        tasks: Option<std::num::NonZeroUsize>,
        #[command(flatten)]
        network: Network,
    },
}

#[derive(clap::Args)]
pub struct Network {
    /// Allow addresses beyond loopback. Whoever can reach them can read the store
    #[arg(long)]
    trusted_network: bool,
}

pub fn can_run(command: &cli::Command) -> bool {
    match command {
        cli::Command::Report(command) => command.report.suits_a_crew(),
        #[cfg(feature = "sql")]
        cli::Command::Sql(_) => true,
        _ => false,
    }
}

/// `df://` is how Ballista writes it.
pub fn parse(text: &str) -> Result<Port, &'static str> {
    match text.strip_prefix("df://").unwrap_or(text).parse() {
        Ok(Address::Tcp(port)) if !port.tls => Ok(port),
        _ => Err("expected df://HOST:PORT or HOST:PORT"),
    }
}

#[cfg(feature = "cluster")]
pub fn crew(place: &Place) -> Result<Option<Arc<dyn Crew>>> {
    Ok(reach(place)?.map(|cluster| Arc::new(cluster) as _))
}

#[cfg(not(feature = "cluster"))]
pub fn crew(place: &Place) -> Result<Option<Arc<dyn Crew>>> {
    anyhow::ensure!(place.cluster.is_none(), NOT_BUILT);
    Ok(None)
}

#[cfg(not(feature = "cluster"))]
pub fn start(_: &Place, _: Command) -> Result<()> {
    anyhow::bail!(NOT_BUILT)
}
