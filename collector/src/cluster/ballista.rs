//! Reaches a Ballista cluster, or starts a piece of one.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow};
use gpuagent_proto::Role;
use gpuagent_proto::access::{Credentials, Port};
use gpucollector_sql::cluster::{Cluster, Endpoint, run_executor, run_scheduler};
use gpucollector_store::Store;
use tracing::Level;

use super::{Command, Network};
use crate::cli::Place;
use crate::serve;

fn endpoint(port: &Port, is_trusted: bool, how_to_trust: &str) -> Result<Endpoint> {
    let (host, number) = port.permitted(is_trusted).map_err(|_| {
        anyhow!(
            "{port} is beyond this machine, and Ballista has neither authentication nor \
             encryption; on a network that only trusted machines can reach, {how_to_trust}"
        )
    })?;
    Ok(Endpoint { host: host.into(), port: number })
}

impl Network {
    fn endpoint(&self, port: &Port) -> Result<Endpoint> {
        endpoint(port, self.trusted_network, "give --trusted-network")
    }
}

pub fn reach(place: &Place) -> Result<Option<Cluster>> {
    let Some(port) = &place.cluster else { return Ok(None) };
    let is_trusted = Credentials::from_environment(Role::Reader)?.trusted_network;
    Ok(Some(Cluster::reach(&endpoint(port, is_trusted, "set GPUCOLLECTOR_TRUSTED_NETWORK=on")?)?))
}

pub fn start(place: &Place, command: Command) -> Result<()> {
    serve::log_to_stderr(Level::INFO);
    match command {
        Command::Scheduler { listen, network } => run_scheduler(&network.endpoint(&listen)?)
            .with_context(|| format!("the scheduler on {listen} failed")),
        Command::Executor { scheduler, listen, tasks, network } => {
            let ends = (network.endpoint(&scheduler)?, network.endpoint(&listen)?);
            let tasks =
                tasks.map_or_else(std::thread::available_parallelism, Ok::<NonZeroUsize, _>)?;
            run_executor(Store::open(&place.resolved_folder()?)?, &ends.0, &ends.1, tasks.get())
                .with_context(|| format!("the executor for {scheduler} failed"))
        }
    }
}
