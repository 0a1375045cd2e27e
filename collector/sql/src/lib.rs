//! Read-only SQL over a scope, within limits of time and memory.

#[cfg(feature = "cluster")]
pub mod cluster;
mod provider;
mod pushdown;
mod rows;
mod session;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use datafusion::error::DataFusionError;
use gpucollector_reports::{Scope, units};
pub use rows::Rows;
use tokio::runtime::{Builder, Runtime};

/// Planning recurses over the query, in large frames.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// For sorts, joins, groups and the result together.
    pub memory_bytes: usize,
    /// The query is stopped once it has given more than this.
    pub rows: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Query(String),
    #[error("SQL is read-only here: only SELECT, SHOW, DESCRIBE and EXPLAIN are allowed")]
    NotReadOnly,
    #[error("the query was stopped after {0:?}: narrow it, or raise --timeout")]
    OutOfTime(Duration),
    #[error(
        "the query needs more than {} of memory: narrow it, raise --memory, or use \
         `gpucollector export --format parquet`",
        units::bytes(*.0 as f64)
    )]
    OutOfMemory(usize),
    #[error("the query engine failed")]
    Crashed,
    #[error("cannot start the query engine")]
    Start(#[from] std::io::Error),
    #[error("no scheduler answers on {0}; start one with `gpucollector cluster scheduler`")]
    NoScheduler(String),
    #[error(
        "the scheduler on {0} has no executors; start some with `gpucollector cluster executor`"
    )]
    NoExecutors(String),
}

/// Where a query is carried out.
#[derive(Clone)]
pub enum Engine {
    Local,
    #[cfg(feature = "cluster")]
    Cluster(cluster::Cluster),
}

impl Error {
    fn of(error: &DataFusionError, limits: Limits) -> Self {
        if is_out_of_memory(error) {
            Self::OutOfMemory(limits.memory_bytes)
        } else {
            Self::Query(in_a_line(error))
        }
    }
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

fn in_a_line(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => cause.to_string(),
        cause => cause.message().split_whitespace().collect::<Vec<_>>().join(" "),
    }
}

fn runtime() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()
}

pub fn query(
    scope: Arc<Scope>,
    engine: Engine,
    text: String,
    limits: Limits,
) -> Result<Rows, Error> {
    let runtime = runtime()?;
    let (sender, receiver) = mpsc::channel();
    runtime
        .spawn(async move { _ = sender.send(session::run(scope, &engine, &text, limits).await) });
    // Timed from outside the runtime, so that it holds for work that never yields.
    let outcome = receiver.recv_timeout(limits.time);
    runtime.shutdown_background();
    outcome.map_err(|error| match error {
        mpsc::RecvTimeoutError::Timeout => Error::OutOfTime(limits.time),
        mpsc::RecvTimeoutError::Disconnected => Error::Crashed,
    })?
}
