//! The running collector: takes batches from agents and the spool, and answers the command line.

mod access;
mod agents;
mod committer;
mod door;
mod feed;
mod guest;
mod ingest;
mod listener;
mod metrics;
mod peers;
mod pickup;
mod query;
mod routes;
mod spool;
mod standard;
mod viewers;

use std::path::PathBuf;
use std::time::Duration;

pub use access::{Access, DEFAULT_MAX_CONNECTIONS, token_file};
pub use agents::{ControlRequest, Outcome};
use committer::Committer;
use gpuagent_proto::access::{Address, InClear};
use gpucollector_store::Store;
use listener::Claim;
pub use metrics::Metrics;
use pickup::Pickup;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
pub use viewers::{TailRequest, ViewerRefusal, Viewers};

/// A spooling agent that ends while the collector is up waits this long to be picked up.
const PICKUP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another collector is listening on {}; stop it, or choose a socket with --listen", .0.display())]
    Taken(PathBuf),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: std::io::Error },
    #[error("{0}, or give --trusted-network")]
    InClear(InClear),
    #[error("a tls:// address needs --tls-cert and --tls-key, and they need one")]
    HalfOfTls,
    #[error("{0}")]
    Tls(gpuagent_proto::access::Error),
    #[error("cannot use the token in {}: {cause}", path.display())]
    Token { path: PathBuf, cause: std::io::Error },
}

pub struct Server {
    /// With the numbers of ports that were asked for as 0.
    pub addresses: Vec<Address>,
    viewers: Viewers,
    committer: Committer,
    metrics: Metrics,
    pickup: Pickup,
    tasks: JoinSet<()>,
    _claims: Vec<Claim>,
}

impl Server {
    /// Agents can connect once this returns. Needs a Tokio runtime.
    pub fn start(store: Store, access: &Access) -> Result<Self, Error> {
        let (doors, claims) = access.open(&store)?;
        let feed = feed::Feed::default();
        let agents = agents::Agents::default();
        let metrics = Metrics::new(store.clone(), agents.clone());
        let committer = Committer::start(store.clone(), feed.clone(), metrics.clone());
        let pickup = Pickup::new(store.clone(), committer.clone(), access.keeps_cubins);
        let ingest = ingest::Service {
            keeps_cubins: access.keeps_cubins,
            agents: agents.clone(),
            store: store.clone(),
            committer: committer.clone(),
        };
        let viewers = Viewers::new(feed, access.peers.clone());
        let query = query::Service {
            agents,
            store,
            viewers: viewers.clone(),
            committer: committer.clone(),
            pickup: pickup.clone(),
            turns: Semaphore::new(query::MAX_REPORTS).into(),
        };
        let (hall, guests) = door::Hall::new(access.max_connections);
        let addresses = doors.iter().map(|door| door.address.clone()).collect();
        let mut tasks: JoinSet<()> =
            doors.into_iter().map(|door| door.attend(hall.clone())).collect();
        tasks.spawn(routes::serve(ingest, query, metrics.clone(), guests));
        Ok(Self { addresses, viewers, committer, metrics, pickup, tasks, _claims: claims })
    }

    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    pub fn viewers(&self) -> Viewers {
        self.viewers.clone()
    }

    /// From now on, takes in whatever ended processes leave in this host's spool.
    pub fn watch_spool(&mut self) {
        let pickup = self.pickup.clone();
        self.tasks.spawn(async move {
            loop {
                if spool::is_trusted() {
                    pickup.collect(None).await;
                }
                tokio::time::sleep(PICKUP_INTERVAL).await;
            }
        });
    }

    /// Seals everything that was acknowledged. Agents that are still connected will spool.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.committer.stop().await;
    }
}
