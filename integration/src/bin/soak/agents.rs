//! Many light clients, each with a connection of its own, send what a busy agent would.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuagent_integration::Sandbox;
use gpuagent_proto::ingest_client::IngestClient;
use gpuagent_proto::{Batch, BatchBuilder, Envelope, Process, Shape, Span, connect};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};
use tokio_stream::wrappers::ReceiverStream;

const BATCHES_A_SECOND: u32 = 4;
const NAMES: u64 = 50;

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1000)]
    agents: u32,
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// In each of an agent's four batches a second
    #[arg(long, default_value_t = 250)]
    records: u64,
}

pub fn envelope(agent: u32, host: &str, sequence: u64, records: u64) -> Envelope {
    let mut builder = BatchBuilder::default();
    for number in sequence * records..(sequence + 1) * records {
        let name = builder.name(&format!("kernel_{:0>100}", number % NAMES));
        let shape = builder.shape(Shape { name, ..Shape::default() });
        let (start_ns, duration_ns) = (number as i64 * 20_000, fastrand::u64(9_000..11_000));
        builder.span(Span { shape, start_ns, duration_ns, ..Span::default() });
    }
    let process = Process { pid: agent, host: host.into(), simulated: true, ..Process::default() };
    Envelope::new(1, agent.into(), sequence, &Batch { process: Some(process), ..builder.take() })
}

/// Returns its client, so that the connection stays open until all are done.
async fn play(socket: PathBuf, agent: u32, options: Options) -> Result<impl Send> {
    sleep(Duration::from_secs(1) * agent / options.agents).await;
    let mut client = IngestClient::new(connect(&socket).await?);
    let (outgoing, envelopes) = mpsc::channel(1);
    let mut acks = client.send(ReceiverStream::new(envelopes)).await?.into_inner();
    let mut ticks = interval(Duration::from_secs(1) / BATCHES_A_SECOND);
    for sequence in 0..u64::from(options.seconds * BATCHES_A_SECOND) {
        ticks.tick().await;
        outgoing.send(envelope(agent, "", sequence, options.records)).await?;
        acks.message().await?.context("the collector closed the stream")?;
    }
    Ok(client)
}

pub fn run(sandbox: &Sandbox, options: &Options) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let (collector, started) = (sandbox.serve(), std::time::Instant::now());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let agents = (0..options.agents).map(|agent| play(sandbox.socket(), agent, *options));
        let clients = JoinSet::from_iter(agents).join_all().await;
        clients.into_iter().try_for_each(|client| client.map(drop))
    })?;
    println!(
        "{} connected agents for {:.0} s: the collector's peak was {:.0} MiB",
        options.agents,
        started.elapsed().as_secs_f64(),
        crate::memory_mib(collector.pid(), "VmHWM")?
    );
    let batches = u64::from(options.agents) * u64::from(options.seconds * BATCHES_A_SECOND);
    crate::account_for(sandbox, batches * options.records).map(drop)
}
