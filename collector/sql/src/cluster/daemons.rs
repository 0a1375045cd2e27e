//! Ballista's own scheduler and executor, with our codec and no way for a plan to name a file.

use std::fs::Permissions;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use gpuagent_proto::places;
use gpucollector_store::Store;

use super::codec::codec;
use super::{Endpoint, MAX_MESSAGE_BYTES};
use crate::session::without_files;

/// Ballista's defaults would hold a query up for three minutes when an executor dies.
const HEARTBEAT_SECONDS: u64 = 3;
const DEAD_AFTER_SECONDS: u64 = 15;

impl Endpoint {
    /// By which other machines reach what listens here.
    fn name(&self, bound: SocketAddr) -> String {
        if bound.ip().is_unspecified() { places::host_name() } else { self.bracketed_host() }
    }
}

/// Runs until the process ends.
pub fn run_scheduler(listen: &Endpoint) -> Result<()> {
    crate::runtime()?.block_on(async {
        let listener = tokio::net::TcpListener::bind((&*listen.host, listen.port)).await?;
        let bound = listener.local_addr()?;
        let config = SchedulerConfig {
            external_host: listen.name(bound),
            bind_port: bound.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: DEAD_AFTER_SECONDS,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            no_executors_grace_period_seconds: DEAD_AFTER_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES,
            override_physical_codec: Some(codec(None)),
            override_session_builder: Some(Arc::new(|config| {
                let state = ballista_core::utils::default_session_builder(config)?;
                let runtime = without_files(RuntimeEnvBuilder::new())?;
                Ok(SessionStateBuilder::new_from_existing(state).with_runtime_env(runtime).build())
            })),
            ..SchedulerConfig::default()
        };
        let address = config.scheduler_endpoint();
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into());
        let scheduler = scheduler.await?;
        tracing::info!("scheduling on df://{address}");
        start_grpc_service_with_listener(listener, scheduler).await
    })
}

/// Runs until it is asked to stop, or its scheduler is gone. It takes the port after `listen`'s
/// too, or two free ones for port 0.
pub fn run_executor(
    store: Store,
    scheduler: &Endpoint,
    listen: &Endpoint,
    tasks: usize,
) -> Result<()> {
    let no_address = || std::io::Error::from(std::io::ErrorKind::AddrNotAvailable);
    let ip = (&*listen.host, 0).to_socket_addrs()?.next().ok_or_else(no_address)?.ip();
    // Ballista tells the scheduler the ports that it was asked for, so it cannot be given 0.
    let next =
        if listen.port == 0 { 0 } else { listen.port.checked_add(1).ok_or_else(no_address)? };
    let trials = [TcpListener::bind((ip, listen.port))?, TcpListener::bind((ip, next))?];
    let (results, commands) = (trials[0].local_addr()?, trials[1].local_addr()?);
    drop(trials);

    let private = Permissions::from_mode(0o700);
    let scratch =
        tempfile::Builder::new().prefix("gpucollector-").permissions(private).tempdir()?;
    let spills = scratch.path().to_owned();
    let config = ExecutorProcessConfig {
        bind_host: Endpoint { host: ip.to_string(), port: 0 }.bracketed_host(),
        external_host: Some(listen.name(results)),
        port: results.port(),
        grpc_port: commands.port(),
        scheduler_host: scheduler.bracketed_host(),
        scheduler_port: scheduler.port,
        vcores: tasks,
        work_dir: Some(scratch.path().to_string_lossy().into()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
        override_physical_codec: Some(codec(Some(store))),
        override_runtime_producer: Some(Arc::new(move |_| {
            without_files(RuntimeEnvBuilder::new().with_temp_file_path(&spills))
        })),
        ..ExecutorProcessConfig::default()
    };
    let runtime = crate::runtime()?;
    let ended = runtime.block_on(start_executor_process(config.into()));
    runtime.shutdown_background();
    ended
}
