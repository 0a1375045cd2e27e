//! `serve`.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use gpucollector_server::Server;
use gpucollector_store::{Limits, Store};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::cli::Place;
use crate::{access, client, page};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    access: access::Options,
    #[command(flatten)]
    page: page::Options,
    #[command(flatten)]
    disk: Disk,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Disk")]
struct Disk {
    /// Keep single events for this long, such as 7d, and their totals for twice as long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    retain: Option<Duration>,
    /// Stay within this size, such as 50GiB, by deleting the oldest single events, then totals
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Delete nothing, but past this size keep only the totals of new captures [default: 10GiB,
    /// and no limit for a bucket]
    #[arg(long, value_name = "SIZE", conflicts_with_all = ["retain", "max_size"])]
    raw_size: Option<ByteSize>,
    /// With less free space, have agents spool [default: 512MiB, or a tenth of a smaller disk]
    #[arg(long, value_name = "SIZE")]
    min_free: Option<ByteSize>,
    /// Seal the log into Parquet at this age, when other hosts get to see it in a bucket [default:
    /// 30s for a bucket, else 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    seal_after: Option<Duration>,
    /// With this much of the log waiting for a bucket, have agents spool [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    backlog: Option<ByteSize>,
}

impl Disk {
    fn limits(&self, usual: Limits) -> Limits {
        Limits {
            raw_bytes: self.raw_size.map_or(usual.raw_bytes, |size| size.0),
            retain: self.retain,
            max_bytes: self.max_size.map(|size| size.0),
            min_free_bytes: self.min_free.map(|size| size.0),
            seal_after: self.seal_after.unwrap_or(usual.seal_after),
            backlog_bytes: self.backlog.map(|size| size.0).or(usual.backlog_bytes),
        }
    }
}

pub fn log_to_stderr(level: Level) {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        .init();
}

/// Listens from the moment of the call.
pub fn asked_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub fn serve(place: &Place, options: Options) -> Result<()> {
    log_to_stderr(Level::INFO);
    // Each agent takes a descriptor, and the usual soft limit is 1,024.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);

    let store = Store::create(place.location())?;
    let store = store.clone().with_limits(options.disk.limits(store.limits()));
    let access = options.access.access(place, options.page.port())?;
    let runtime = client::runtime()?;
    let served = runtime.block_on(async {
        let stop = asked_to_stop()?;
        let mut server = Server::start(store.clone(), &access)?;
        access::announce(&server, &store);
        options.page.start(&access, &store, &server)?;
        server.watch_spool();
        stop.await;
        server.stop().await;
        Ok(())
    });
    // A report for a client that has stopped reading must not hold up the exit.
    runtime.shutdown_background();
    served
}
