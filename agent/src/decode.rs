//! Turns activity records into spans. This is the agent's hot path.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use gpuagent_proto::{BatchBuilder, Device, Draft, Kind, Parts, Shape, Span};
use indexmap::IndexMap;

use crate::capture::History;
use crate::cupti::{Cupti, Name, Record, Work};

/// A day. Times further off are garbage, or on a clock that another profiler has installed.
const CLOCK_SLACK_NS: u64 = 86_400_000_000_000;

pub struct Decoder {
    cupti: &'static Cupti,
    pub builder: BatchBuilder,
    pub history: History,
    /// Saves reading a name and building a shape for all but the first launch in a batch.
    shapes: IndexMap<Work, u32, RandomState>,
    /// Saves hashing a name's text.
    names: HashMap<Name, u32>,
    devices: BTreeMap<u32, Device>,
    plausible_starts: RangeInclusive<u64>,
    /// Each context's GPU time since it was last taken. There are few, so a scan is fastest.
    work_by_context: Vec<(u32, u64)>,
    invalid_times: u64,
}

impl Decoder {
    pub fn new(cupti: &'static Cupti, history: History, now_ns: u64) -> Self {
        Self {
            cupti,
            history,
            builder: BatchBuilder::default(),
            shapes: IndexMap::default(),
            names: HashMap::default(),
            devices: BTreeMap::new(),
            plausible_starts: now_ns.saturating_sub(CLOCK_SLACK_NS).max(1)
                ..=now_ns + CLOCK_SLACK_NS,
            work_by_context: Vec::new(),
            invalid_times: 0,
        }
    }

    pub fn advance_clock(&mut self, now_ns: u64) {
        self.plausible_starts = *self.plausible_starts.start()..=now_ns + CLOCK_SLACK_NS;
    }

    #[inline(always)]
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Work { what, start, end, correlation, bytes, address } => {
                let duration_ns = end.wrapping_sub(start);
                let span = Span {
                    start_ns: start as i64,
                    duration_ns,
                    correlation: correlation.into(),
                    bytes,
                    operator: address as i64,
                    shape: 0,
                };
                if !self.plausible_starts.contains(&start) || !span.is_in_range() {
                    // A call that had not returned by exit is no loss of GPU work.
                    self.invalid_times +=
                        u64::from(what.kind.on_gpu() && !self.history.is_paused());
                } else if self.was_wanted(what.kind, &span) {
                    self.add_span(what, span);
                }
            }
            Record::Device(device) => drop(self.devices.insert(device.ordinal, *device)),
            Record::Other => {}
        }
    }

    /// Where CUPTI cannot be switched while the program runs, it records more than is wanted.
    #[inline(always)]
    fn was_wanted(&self, kind: Kind, span: &Span) -> bool {
        let was_on = |parts| self.history.was_on(parts, span.start_ns, span.end_ns());
        match kind {
            Kind::Api => [Parts::API, Parts::STACKS, Parts::NVTX].into_iter().any(was_on),
            Kind::Allocation | Kind::Free => was_on(Parts::MEMORY),
            _ => was_on(Parts::empty()),
        }
    }

    #[inline(always)]
    fn add_span(&mut self, what: Work, span: Span) {
        let shape = self.shapes.get(&what).copied().unwrap_or_else(|| self.add_shape(what));
        self.builder.span(Span { shape, ..span });
        if matches!(what.kind, Kind::Kernel | Kind::Graph) {
            let [_, context, ..] = what.place();
            match self.work_by_context.iter_mut().find(|work| work.0 == context) {
                Some(work) => work.1 += span.duration_ns,
                None => self.work_by_context.push((context, span.duration_ns)),
            }
        }
    }

    #[cold]
    fn add_shape(&mut self, what: Work) -> u32 {
        let shape =
            if what.kind == Kind::Api { self.call_shape(&what) } else { self.device_shape(&what) };
        let index = self.builder.new_shape(&shape);
        self.shapes.insert(what, index);
        index
    }

    fn call_shape(&mut self, what: &Work) -> Shape {
        let [is_drivers, id, thread, _] = what.place();
        let name =
            self.cupti.call_name(is_drivers == 1, id).unwrap_or_else(|| format!("call {id}"));
        Shape {
            kind: Kind::Api.into(),
            name: self.builder.name(&name),
            thread: thread.into(),
            ..Shape::default()
        }
    }

    fn device_shape(&mut self, what: &Work) -> Shape {
        let [device, context, stream, graph] = what.place();
        let is_kernel = what.kind == Kind::Kernel;
        let name = if is_kernel { self.kernel_name(what.name) } else { self.builder.name("") };
        Shape {
            kind: what.kind.into(),
            name,
            device,
            context,
            stream,
            graph,
            graph_node: what.graph_node,
            launch: is_kernel.then(|| what.launch()),
            transfer: matches!(what.kind, Kind::Copy | Kind::Allocation | Kind::Free)
                .then(|| what.transfer()),
            ..Shape::default()
        }
    }

    fn kernel_name(&mut self, name: Name) -> u32 {
        self.names.get(&name).copied().unwrap_or_else(|| {
            let index = self.builder.new_name(&name.text());
            self.names.insert(name, index);
            index
        })
    }

    /// After a module is unloaded, a name's address may come to hold another name.
    pub fn forget_name_addresses(&mut self) {
        self.shapes.clear();
        self.names.clear();
    }

    pub fn take_work_by_context(&mut self) -> impl Iterator<Item = (u32, u64)> {
        self.work_by_context.drain(..)
    }

    pub fn take_invalid_times(&mut self) -> u64 {
        std::mem::take(&mut self.invalid_times)
    }

    pub fn take_draft(&mut self) -> Draft {
        self.forget_name_addresses();
        let mut draft = self.builder.take_draft();
        draft.rest.devices = self.devices.values().cloned().collect();
        draft
    }
}
