//! Durable ingest over gRPC, through to Parquet, and the bytes that it leaves.

mod floor;
mod sqlite;
mod workloads;

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use floor::Log;
use gpuagent_integration::Sandbox;
use gpuagent_proto::Envelope;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use workloads::Workload;

use crate::Bench;
use crate::measure::{Row, Target, bytes_in};

/// The baselines take the same time for each event throughout, so they stop after this many.
const BASELINE_EVENTS: usize = 5_000_000;
/// The target for bytes is for runs of at least this many.
const MANY_EVENTS: u64 = 1_000_000;

/// Of children, only those that have been waited for.
fn cpu_time(who: UsageWho) -> Result<Duration> {
    let used = getrusage(who)?;
    Ok(Duration::from_micros((used.user_time() + used.system_time()).num_microseconds() as u64))
}

fn cpu_ns(who: UsageWho, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = cpu_time(who)?;
    work()?;
    Ok((cpu_time(who)? - before).as_nanos() as f64)
}

/// The first batches up to `limit` events, and how many events they hold.
fn first_events(workload: &Workload, limit: usize) -> Result<(Vec<Envelope>, f64)> {
    let (mut envelopes, mut events) = (Vec::new(), 0);
    for envelope in workload.processes.iter().flatten() {
        if events < limit {
            events += envelope.open()?.span_count();
            envelopes.push(envelope.clone());
        }
    }
    Ok((envelopes, events as f64))
}

fn floor_ns(sandbox: &Sandbox, workload: &Workload) -> Result<f64> {
    let (socket, (stop, stopped)) = (sandbox.path("floor.sock"), tokio::sync::oneshot::channel());
    let log = Log::create(&sandbox.path("floor"), workload.is_slow)?;
    let listener = UnixListener::bind(&socket)?;
    let serve = || cpu_ns(UsageWho::RUSAGE_THREAD, || log.serve(listener, stopped));
    let server = std::thread::spawn(serve);
    workload.send_to(&socket)?;
    drop(stop);
    server.join().expect("the server does not panic")
}

fn measure(bench: &Bench, what: &str, workload: &Workload) -> Result<()> {
    let sandbox = bench.sandbox();
    let (collector, started) = (sandbox.serve(), Instant::now());
    let used_ns = cpu_ns(UsageWho::RUSAGE_CHILDREN, || {
        workload.send_to(&sandbox.socket())?;
        collector.stop();
        Ok(())
    })?;
    let (wall, (_, events)) = (started.elapsed(), first_events(workload, usize::MAX)?);
    ensure!(sandbox.total("runs", "gpu_records") as f64 == events, "not every event was stored");

    let (first, first_events) = first_events(workload, BASELINE_EVENTS)?;
    let each = |work: &dyn Fn() -> Result<()>| {
        cpu_ns(UsageWho::RUSAGE_SELF, work).map(|used_ns| used_ns / first_events)
    };
    let bare = each(&|| sqlite::without_names(&sandbox.path("bare.sqlite"), &first))?;
    let whole = each(&|| sqlite::with_names(&sandbox.path("whole.sqlite"), &first))?;
    let unsent = each(&|| {
        let mut log = Log::create(&sandbox.path("unsent"), workload.is_slow)?;
        first.iter().try_for_each(|envelope| log.keep(envelope).map(drop))
    })?;
    let floor = floor_ns(&sandbox, workload)? / events;

    let (ours, ns) = (used_ns / events, |ns: f64| format!("{ns:.0} ns"));
    let rate = events / wall.as_secs_f64() / 1e6;
    Row::new(format!("Ingest of {what}"), format!("{events} events, {rate:.3} M a second")).show();
    Row::new("  CPU for each event", format!("{}, {:.3} M a second", ns(ours), 1e3 / ours))
        .beside("decoding, checksumming and syncing alone", ns(unsent))
        .beside("with gRPC", ns(floor))
        .show();
    Row::new("  SQLite, with the same fields", ns(whole)).times(whole / ours, 4.0).show();
    Row::new("  SQLite, without names or shapes", ns(bare)).times(bare / ours, 4.0).show();

    show_size("  stored for each event, rollups included", &sandbox);
    Ok(())
}

fn show_size(what: &str, sandbox: &Sandbox) {
    let (bytes, events) = (bytes_in(&sandbox.data(), ""), sandbox.total("runs", "gpu_records"));
    let (row, each) = (Row::new(what, format!("{bytes} bytes")), bytes as f64 / events as f64);
    let alone = bytes_in(&sandbox.data(), ".gpu.parquet") as f64 / events as f64;
    let row = row.beside("each without rollups, names or manifests", format!("{alone:.2}"));
    match events {
        MANY_EVENTS.. => row.target(each, "each", Target::AtMost(6.0)).show(),
        _ => row.beside("each, in too short a run for the target", format!("{each:.2}")).show(),
    }
}

/// Copies and memsets are a quarter of a flood, and must not make a kernel look smaller.
fn size_of_kernels(bench: &Bench) -> Result<()> {
    let (sandbox, flood) = (bench.sandbox(), bench.flood(2 * MANY_EVENTS, 1_000_000)?);
    let is_kept = |line: &&str| !line.starts_with("copy") && !line.starts_with("memset");
    sandbox.record(&flood.lines().filter(is_kept).collect::<Vec<_>>().join("\n"));
    show_size("Stored for each kernel, in a flood of kernels alone", &sandbox);
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    size_of_kernels(bench)?;
    measure(bench, "a flood", &workloads::flood(bench)?)?;
    measure(bench, "50,000 distinct kernels", &workloads::distinct_kernels(bench)?)?;
    measure(bench, "512 short processes", &workloads::short_processes(bench)?)?;
    measure(bench, "one long kernel a minute", &workloads::long_kernels(bench)?)
}
