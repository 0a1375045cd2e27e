//! Stores of several shapes, each written by a real collector.

use std::os::unix::fs::symlink;

use anyhow::Result;
use gpuagent_integration::{Sandbox, send};
use gpuagent_proto::{Batch, BatchBuilder, Device, Envelope, Launch, Process, Shape, Span, run_id};
use gpucollector_store::Store;
use itertools::Itertools;

use super::sampled::{COUNTS_PER_HAND_OVER, Sampled};
use super::step::Step;
use crate::Bench;

const EPOCH_NS: i64 = 1_800_000_000_000_000_000;
const HAND_OVER_NS: i64 = 250_000_000;
const MINUTE_NS: i64 = 60_000_000_000;
const SENT_AT_ONCE: usize = 64;

pub struct Stores<'a> {
    bench: &'a Bench,
    step: Step,
    sampled: Sampled,
}

/// Whose batch it is: the run, the process, and the GPU that it uses.
#[derive(Clone, Copy, Default)]
struct Sender {
    run: u64,
    process: u64,
    gpu: u64,
}

impl Sender {
    fn envelope(self, sequence: i64, of: i64, batch: Batch) -> Envelope {
        let process = Process {
            run_name: format!("run-{}", self.run),
            pid: self.process as u32,
            started_ns: EPOCH_NS + self.run as i64,
            simulated: true,
            labels: [("rank".into(), self.process.to_string())].into(),
            ..Process::default()
        };
        let (run, uuid) = (run_id(&process.run_name), format!("GPU-{}", self.gpu));
        let device = Device { uuid, compute_major: 8, sm_count: 108, ..Device::default() };
        let last = sequence + 1 == of;
        let batch = Batch { process: Some(process), devices: vec![device], last, ..batch };
        Envelope::new(run, run ^ self.process, sequence as u64, &batch)
    }
}

/// Through a collector that is then stopped, so that all of it is sealed.
fn collect(sandbox: &Sandbox, mut envelopes: impl Iterator<Item = Envelope>) -> Result<()> {
    let collector = sandbox.serve();
    while let some = Vec::from_iter(envelopes.by_ref().take(SENT_AT_ONCE))
        && !some.is_empty()
    {
        send(&sandbox.socket(), some)?;
    }
    collector.stop();
    Ok(())
}

impl<'a> Stores<'a> {
    pub fn new(bench: &'a Bench) -> Result<Self> {
        Ok(Self { bench, step: Step::read(bench)?, sampled: Sampled::compile(bench)? })
    }

    /// With `--stores`, one that is there already is used again.
    fn make(&self, name: String, fill: impl FnOnce(&Sandbox) -> Result<()>) -> Result<Sandbox> {
        let sandbox = self.bench.sandbox();
        if let Some(kept) = self.bench.stores.as_ref().map(|folder| folder.join(name)) {
            std::fs::create_dir_all(&kept)?;
            symlink(kept.canonicalize()?, sandbox.path("data"))?;
        }
        if !sandbox.data().exists() {
            fill(&sandbox)?;
            self.sampled.store_cubin(&Store::open(&sandbox.data())?)?;
        }
        Ok(sandbox)
    }

    /// From the real agent.
    pub fn flood(&self, events: u64) -> Result<Sandbox> {
        self.make(format!("flood-{events}"), |sandbox| {
            sandbox.record(&(self.bench.flood(events, 3_000_000)? + "await-records"));
            Ok(())
        })
    }

    pub fn samples(&self, counts: u64) -> Result<Sandbox> {
        let hand_overs = counts.div_ceil(COUNTS_PER_HAND_OVER) as i64;
        let hand_over = |number| {
            let mut builder = BatchBuilder::default();
            self.sampled.hand_over(&mut builder, EPOCH_NS + number * HAND_OVER_NS);
            Sender::default().envelope(number, hand_overs, builder.take())
        };
        self.make(format!("samples-{counts}"), |it| collect(it, (0..hand_overs).map(hand_over)))
    }

    /// One process, with everything that can be recorded.
    pub fn training(&self, steps: i64) -> Result<Sandbox> {
        let step = |number| {
            let batch = self.step.full(number, self.start_of(number), &self.sampled);
            Sender::default().envelope(number, steps, batch)
        };
        self.make(format!("training-{steps}"), |it| collect(it, (0..steps).map(step)))
    }

    /// Eight to a host, and a collector on each host.
    pub fn ranks(&self, ranks: i64) -> Result<Sandbox> {
        const STEPS: i64 = 40;
        let host = |first: i64| {
            let all = (0..STEPS).flat_map(move |step| (first..first + 8).map(move |it| (step, it)));
            all.map(|(number, rank)| {
                let sender = Sender { run: 0, process: rank as u64, gpu: rank as u64 };
                sender.envelope(number, STEPS, self.step.plain(number, self.start_of(number)))
            })
        };
        self.make(format!("ranks-{ranks}"), |it| {
            (0..ranks).step_by(8).try_for_each(|first| collect(it, host(first)))
        })
    }

    /// About four at a time on one GPU, each with as many steps as make up the `events`.
    pub fn short_processes(&self, processes: i64, events: u64) -> Result<Sandbox> {
        let steps = events.div_ceil(processes as u64 * self.step.gpu_events()) as i64;
        let quarter_of = |&(process, step): &(i64, i64)| process * steps + step * 4;
        let all = (0..processes).cartesian_product(0..steps).sorted_by_key(quarter_of);
        let batch = |it @ (process, step): (i64, i64)| {
            let batch =
                self.step.plain(step, EPOCH_NS + quarter_of(&it) * self.step.duration_ns / 4);
            Sender { process: process as u64, ..Sender::default() }.envelope(step, steps, batch)
        };
        self.make(format!("processes-{processes}-{steps}"), |it| collect(it, all.map(batch)))
    }

    /// They are launched in turn.
    pub fn distinct_kernels(&self, kernels: i64, events: u64) -> Result<Sandbox> {
        const PER_BATCH: i64 = 2_500;
        let batches = events as i64 / PER_BATCH;
        let batch = |number: i64| {
            let launch = |launch: i64| {
                let (kernel, arguments) = (launch % kernels, "S1_".repeat(40));
                let name = format!("_ZN4some7library6kernelILi{kernel}EEEvPKfPfi{arguments}");
                (name, launch * 110_000, (2 + kernel as u64 % 97) * 1000)
            };
            let launches = (number * PER_BATCH..(number + 1) * PER_BATCH).map(launch);
            Sender::default().envelope(number, batches, kernel_batch(launches))
        };
        self.make(format!("kernels-{kernels}-{events}"), |it| collect(it, (0..batches).map(batch)))
    }

    pub fn long_kernels(&self, minutes: i64) -> Result<Sandbox> {
        let minute = |number: i64| {
            let launch = ("step".into(), number * MINUTE_NS, 50_000_000_000);
            Sender::default().envelope(number, minutes, kernel_batch([launch]))
        };
        self.make(format!("minutes-{minutes}"), |it| collect(it, (0..minutes).map(minute)))
    }

    pub fn runs(&self, runs: i64) -> Result<Sandbox> {
        let run = |run: i64| {
            let launches = (0..100).map(|it| (format!("kernel_{}", it % 10), it * 20_000, 10_000));
            Sender { run: run as u64, ..Sender::default() }.envelope(0, 1, kernel_batch(launches))
        };
        // Each run is synced apart, so a collector with all of them to seal is slow to stop.
        let hundred = |first: i64| (first..runs.min(first + 100)).map(run);
        self.make(format!("runs-{runs}"), |it| {
            (0..runs).step_by(100).try_for_each(|first| collect(it, hundred(first)))
        })
    }

    fn start_of(&self, step: i64) -> i64 {
        EPOCH_NS + step * self.step.duration_ns
    }
}

/// Takes each launch's name, its start within the run, and its duration before jitter.
fn kernel_batch(launches: impl IntoIterator<Item = (String, i64, u64)>) -> Batch {
    let mut builder = BatchBuilder::default();
    let launch = Some(Launch::from([1024, 1, 1, 256, 1, 1, 32, 0]));
    for (name, start_ns, duration_ns) in launches {
        let shape = Shape { name: builder.name(&name), launch, ..Shape::default() };
        let shape = builder.shape(shape);
        let duration_ns = duration_ns + fastrand::u64(..duration_ns * 3 / 100);
        builder.span(Span { shape, start_ns: EPOCH_NS + start_ns, duration_ns, ..Span::default() });
    }
    builder.take()
}
