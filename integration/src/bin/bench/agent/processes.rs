//! Start-up and exit, which are most of what a short process pays.
//!
//! These are whole processes, less the same with a client that discards its buffers, so they count
//! the loading of the library and whatever runs on the program's own threads.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use gpuagent_integration::Background;
use gpuagent_sim::replay::Recording;
use nix::sys::signal::Signal;
use wait4::Wait4;

use super::{FLOOR, INJECTION, Spread, client, ensure_stored};
use crate::measure::{Row, Target, show};
use crate::{Bench, peers};

const PROCESSES: u64 = 512;
/// The other clients run beside every so many of them.
const PEERS_EVERY: u64 = 8;
const RECORDS: u64 = 2_500;
const START_UP_MS: Target = Target::AtMost(10.0);

/// Wall and CPU nanoseconds.
fn time(app: &mut Command, client: &Path) -> Result<[f64; 2]> {
    let started = Instant::now();
    let used = app.env(INJECTION, client).stdout(Stdio::null()).spawn()?.wait4()?;
    ensure!(used.status.success(), "{app:?} failed");
    let cpu = used.rusage.utime + used.rusage.stime;
    Ok([started.elapsed(), cpu].map(|time| time.as_nanos() as f64))
}

/// How far one median lies above the other, in wall and CPU time.
fn added(with: &[[f64; 2]], without: &[[f64; 2]]) -> [f64; 2] {
    let median = |runs: &[[f64; 2]], column| Spread::of(runs.iter().map(|run| run[column])).median;
    [0, 1].map(|column: usize| median(with, column) - median(without, column))
}

pub fn run(bench: &Bench, training: &Recording) -> Result<()> {
    let (sandbox, agent) = (bench.sandbox(), &bench.binaries.agent);
    let discarding = client(&sandbox, peers::source("discarding_client.c"))?;
    let printing = client(&sandbox, peers::source("printing_client.c"))?;
    let floor = client(&sandbox, FLOOR)?;
    let mut starting = sandbox.app("context 1\n _exit 0");
    let mut short = sandbox.app(&training.flood(RECORDS, 0));
    short.env("GPUAGENT_RUN", "short");

    let collector = sandbox.serve();
    let [mut ours, mut printed, mut forwarded, mut discarded] = [const { Vec::new() }; 4];
    let [mut started, mut bare] = [const { Vec::new() }; 2];
    for process in 0..PROCESSES {
        ours.push(time(&mut short, agent)?);
        if process % PEERS_EVERY == 0 {
            printed.push(time(&mut short, &printing)?);
            forwarded.push(time(&mut short, &floor)?);
            discarded.push(time(&mut short, &discarding)?);
            started.push(time(&mut starting, agent)?);
            bare.push(time(&mut starting, &discarding)?);
        }
    }
    collector.stop();
    ensure_stored(&sandbox, PROCESSES * RECORDS)?;

    let [start_ms, start_cpu_ms] = added(&started, &bare).map(|ns| ns / 1e6);
    Row::new("Agent start-up, through the first context", format!("{start_cpu_ms:.2} ms of CPU"))
        .target(start_ms, "ms of waiting", START_UP_MS)
        .show();
    let ([wall_ns, cpu_ns], [_, printing_ns]) =
        (added(&ours, &discarded), added(&printed, &discarded));
    let each = |ns: f64| format!("{:.0} ns a record", ns / RECORDS as f64);
    Row::new("512 processes of 2,500 records, from start to exit", each(cpu_ns))
        .beside("a printing client", each(printing_ns))
        .times(printing_ns / cpu_ns, 10.0)
        .beside("the floor", each(added(&forwarded, &discarded)[1]))
        .beside("start-up alone", each(start_cpu_ms * 1e6))
        .target(cpu_ns / 1e6, "ms of CPU in all", START_UP_MS)
        .beside("waiting", format!("{:.1} ms", wall_ns / 1e6))
        .show();
    exit_with_frozen_collector(bench);
    Ok(())
}

/// From the program's last words to its end.
fn exit_with_frozen_collector(bench: &Bench) {
    let sandbox = bench.sandbox();
    let collector = sandbox.serve();
    let mut app =
        Background::start(&mut sandbox.app("kernel k\n await-file frozen\n kernel k\n print done"));
    sandbox.wait_for_rows("kernels");
    collector.signal(Signal::SIGSTOP);
    sandbox.write("frozen", "");
    app.line();
    let exiting = Instant::now();
    app.wait();
    show("Exit, with the collector frozen", format!("{} ms", exiting.elapsed().as_millis()));
}
