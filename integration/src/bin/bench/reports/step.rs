//! One step of a real training trace, to be repeated with jitter into runs of any size.

use std::collections::HashMap;

use anyhow::{Context, Result};
use gpuagent_proto::{
    Batch, BatchBuilder, Collective, Kind, Memory, Reading, Shape, Span, Transfer,
};
use gpucollector_store::{Activity, Detail, Side, Store, Window};

use super::sampled::{self, Sampled};
use crate::Bench;

/// More than a step uses of correlation or operator ids.
const IDS_PER_STEP: i64 = 50_000;
const LAUNCHES_PER_STACK: usize = 50;
const CALLS_PER_ALLOCATION: usize = 400;
const READING_NS: i64 = 10_000_000;
const METRICS: [&str; 2] = [
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
];

pub struct Step {
    activities: Vec<Activity>,
    /// These start from 0.
    gpu: Vec<Span>,
    host: Vec<Span>,
    pub duration_ns: i64,
}

impl Step {
    /// Some of its kernels are renamed to those of [`Sampled`].
    pub fn read(bench: &Bench) -> Result<Self> {
        let sandbox = bench.sandbox();
        sandbox.import([bench.recordings.join("kineto/hta_a100_nccl_metadata.json.gz")]);
        let snapshot = Store::open(&sandbox.data())?.snapshot()?;
        let run = snapshot.load(snapshot.runs()?.first().context("nothing was imported")?.0)?;
        let (part, (first_ns, last_ns)) = (&run.parts[0], run.extent().context("no times")?);
        let spans = |side| {
            let mut spans = Vec::new();
            for chunk in part.spans(side, Window::ALL, Detail::Everything)? {
                spans.extend(
                    chunk?.iter().map(|it| Span { start_ns: it.start_ns - first_ns, ..it }),
                );
            }
            anyhow::Ok(spans)
        };
        let mut activities = part.activities()?;
        let mut numbers = HashMap::new();
        for it in activities.iter_mut().filter(|it| it.shape.kind() == Kind::Kernel) {
            let next = numbers.len();
            let number = *numbers.entry(it.name.clone()).or_insert(next);
            if number < sampled::KERNELS && it.collective.is_none() {
                it.name = sampled::kernel_name(number).into();
            }
        }
        let (gpu, host) = (spans(Side::Gpu)?, spans(Side::Host)?);
        Ok(Self { activities, gpu, host, duration_ns: last_ns - first_ns })
    }

    pub fn gpu_events(&self) -> u64 {
        self.gpu.len() as u64
    }

    /// The GPU's work alone, as the agent records by default.
    pub fn plain(&self, number: i64, start_ns: i64) -> Batch {
        let mut builder = BatchBuilder::default();
        self.repeat(&mut builder, &self.gpu, number, start_ns);
        builder.take()
    }

    /// With calls, operators, ranges, stacks, allocations, counters and PC samples.
    pub fn full(&self, number: i64, start_ns: i64, sampled: &Sampled) -> Batch {
        let mut builder = BatchBuilder::default();
        let work = self.repeat(&mut builder, &self.gpu, number, start_ns);
        let host = self.repeat(&mut builder, &self.host, number, start_ns);
        let is_call = |it: &(&Span, Span)| self.shape_of(it.0).kind() == Kind::Api;
        let calls = self.host.iter().zip(host).filter(is_call).map(|it| it.1);
        let calls: HashMap<_, _> = calls.map(|call| (call.correlation, call)).collect();
        let launches = work.iter().filter_map(|it| calls.get(&it.correlation));
        for (index, launch) in launches.clone().step_by(LAUNCHES_PER_STACK).enumerate() {
            add_stack(&mut builder, index, launch);
        }
        for (index, call) in launches.step_by(CALLS_PER_ALLOCATION).enumerate() {
            add_allocation(&mut builder, index, call);
        }
        let times = (start_ns..start_ns + self.duration_ns).step_by(READING_NS as usize);
        times.for_each(|start_ns| add_reading(&mut builder, start_ns));
        sampled.hand_over(&mut builder, start_ns);
        builder.take()
    }

    fn shape_of(&self, span: &Span) -> &Shape {
        &self.activities[span.shape as usize].shape
    }

    /// GPU work gets 3% of jitter, to the nanosecond. Returns the spans that it added.
    fn repeat(
        &self,
        builder: &mut BatchBuilder,
        spans: &[Span],
        number: i64,
        start_ns: i64,
    ) -> Vec<Span> {
        let mut shapes = vec![None; self.activities.len()];
        let later = |id: i64| if id == 0 { 0 } else { id + number * IDS_PER_STEP };
        let repeated = spans.iter().map(|span| {
            let Activity { name, collective, shape, .. } = &self.activities[span.shape as usize];
            let index = *shapes[span.shape as usize].get_or_insert_with(|| {
                let collective = shape.collective.zip(collective.as_deref());
                let collective =
                    collective.map(|(it, name)| Collective { name: builder.name(name), ..it });
                let shape = Shape { name: builder.name(name), device: 0, collective, ..*shape };
                builder.shape(shape)
            });
            let jitter_ns = if shape.kind().on_gpu() { span.duration_ns * 3 / 100 } else { 0 };
            let span = Span {
                shape: index,
                start_ns: start_ns + span.start_ns + fastrand::i64(0..=jitter_ns as i64 / 2),
                duration_ns: span.duration_ns - fastrand::u64(..=jitter_ns),
                correlation: later(span.correlation),
                operator: later(span.operator),
                bytes: span.bytes,
            };
            builder.span(span);
            span
        });
        repeated.collect()
    }
}

fn add_instant(builder: &mut BatchBuilder, shape: Shape, call: &Span, bytes: u64, operator: i64) {
    let shape = Shape { name: builder.name(""), ..shape };
    let shape = builder.shape(shape);
    builder.span(Span { shape, duration_ns: 0, bytes, operator, ..*call });
}

fn add_stack(builder: &mut BatchBuilder, site: usize, launch: &Span) {
    let frame =
        |depth: usize| format!("layer_{depth} (model.py:{})", 10 * depth + site % (depth + 1));
    let stack = Some(builder.stack(&(0..30).map(frame).collect::<Vec<_>>()));
    let shape = Shape { kind: Kind::Stack.into(), stack, ..Shape::default() };
    add_instant(builder, shape, launch, LAUNCHES_PER_STACK as u64, 0);
}

/// Every other one frees the one before.
fn add_allocation(builder: &mut BatchBuilder, index: usize, call: &Span) {
    let transfer = Some(Transfer { destination: Memory::Device.into(), ..Transfer::default() });
    let shape = Shape {
        kind: [Kind::Allocation, Kind::Free][index % 2].into(),
        transfer,
        ..Shape::default()
    };
    add_instant(builder, shape, call, fastrand::u64(1..1 << 28), (index as i64 / 2 + 1) << 28);
}

fn add_reading(builder: &mut BatchBuilder, start_ns: i64) {
    let reading = Reading {
        start_ns: Some(start_ns),
        duration_ns: Some(READING_NS as u64),
        metric: METRICS.map(|metric| builder.name(metric)).into(),
        unit: METRICS.map(|_| builder.name("%")).into(),
        value: METRICS.map(|_| 100.0 * fastrand::f64()).into(),
        ..Reading::default()
    };
    builder.reading(reading);
}
