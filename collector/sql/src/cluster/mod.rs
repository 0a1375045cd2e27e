//! Runs queries and reports' errands on Apache DataFusion Ballista.
//!
//! The client takes the snapshot and makes the plan. At its leaves are shares of the scope, which
//! name parts of the store but not where the store is: each executor opens that for itself.

mod client;
mod codec;
mod daemons;
mod fit;
mod read;

pub use client::Cluster;
pub(crate) use client::{is_for_executors, planning_for_ballista};
pub use daemons::{run_executor, run_scheduler};
pub(crate) use read::{ReadExec, Work};

/// A plan holds the cast, and whatever has been acknowledged but not yet sealed.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;

#[derive(Clone)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// As it is written before a port.
    fn bracketed_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }

    fn url(&self) -> String {
        format!("http://{}:{}", self.bracketed_host(), self.port)
    }
}
