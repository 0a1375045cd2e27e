//! Batches that the real agent made, kept so that the collector and its baselines get the same.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpuagent_integration::{Background, send, send_in_turn};
use gpuagent_proto::spool::SpoolFolder;
use gpuagent_proto::{Batch, BatchBuilder, Envelope, Span, journal};

use crate::Bench;

/// A short program mostly waits, so several are played together.
const AT_ONCE: usize = 32;
const MINUTE_NS: i64 = 60_000_000_000;

pub struct Workload {
    /// Each is sent over a connection of its own, one after the other.
    pub processes: Vec<Vec<Envelope>>,
    /// No batch is sent before the one before it is stored, so none share a sync.
    pub is_slow: bool,
}

impl Workload {
    pub fn send_to(&self, socket: &Path) -> Result<()> {
        let send = if self.is_slow { send_in_turn } else { send };
        for envelopes in &self.processes {
            ensure!(send(socket, envelopes.clone())?.len() == envelopes.len());
        }
        Ok(())
    }
}

/// Plays each script as a process of one run, with no collector.
fn spooled(bench: &Bench, scripts: impl IntoIterator<Item = String>) -> Result<Workload> {
    let sandbox = bench.sandbox();
    let mut scripts = scripts.into_iter().peekable();
    while scripts.peek().is_some() {
        let start = |script: String| {
            let mut app = sandbox.app(&(script + "\n await-records"));
            Background::start(app.env("GPUAGENT_RUN", "bench"))
        };
        for app in scripts.by_ref().take(AT_ONCE).map(start).collect::<Vec<_>>() {
            ensure!(app.wait().success(), "a simulated program failed");
        }
    }
    let batches = |folder: SpoolFolder| journal::Reader::new(folder.journal(), 0).collect();
    let processes = SpoolFolder::abandoned(&sandbox.spool(), None).map(batches);
    Ok(Workload { processes: processes.collect::<Result<_, _>>()?, is_slow: false })
}

pub fn flood(bench: &Bench) -> Result<Workload> {
    spooled(bench, [bench.flood(20_000_000, 3_000_000)?])
}

pub fn distinct_kernels(bench: &Bench) -> Result<Workload> {
    let kernel = |index| {
        let (arguments, duration_us) = ("S1_".repeat(40), 2 + index % 97);
        let name = format!("_ZN4some7library6kernelILi{index}EEEvPKfPfi{arguments}");
        format!("kernel {name} duration={duration_us}us gap=2us\n")
    };
    let kernels: String = (0..50_000).map(kernel).collect();
    spooled(bench, [format!("flood 1000000 rate=200000\n{kernels}end")])
}

pub fn short_processes(bench: &Bench) -> Result<Workload> {
    let script = bench.flood(2_500, 0)?;
    spooled(bench, (0..512).map(|seed| script.replacen(" rate=0", &format!(" seed={seed}"), 1)))
}

/// A day of them, from the batch that the agent made for the first.
pub fn long_kernels(bench: &Bench) -> Result<Workload> {
    let recorded = spooled(bench, ["kernel step duration=50s".into()])?.processes.concat();
    let (first, batch, span) = (recorded.iter())
        .find_map(|envelope| {
            let batch = envelope.open().ok()?;
            let span = batch.spans().next()?;
            Some((envelope, batch, span))
        })
        .context("the agent spooled no kernel")?;
    let later = |minute: i64| {
        let mut builder = BatchBuilder::default();
        builder.span(Span {
            start_ns: span.start_ns + minute * MINUTE_NS + fastrand::i64(0..1_000_000),
            duration_ns: span.duration_ns + fastrand::u64(..span.duration_ns * 3 / 100),
            correlation: span.correlation + minute,
            ..span
        });
        let batch = Batch { spans: builder.take().spans, last: false, ..batch.clone() };
        Envelope::new(first.run, first.stream, minute as u64, &batch)
    };
    Ok(Workload { processes: vec![(0..24 * 60).map(later).collect()], is_slow: true })
}
