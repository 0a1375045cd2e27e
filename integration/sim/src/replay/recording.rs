//! A trace's GPU work, the variations on it, and the scripts that play it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use crate::quote;

#[derive(Clone)]
pub(super) struct Operation {
    pub kernel: Option<String>,
    pub start: u64,
    pub duration: u64,
    pub device: u32,
    pub context: u32,
    /// The rest of its command: after a kernel's name, or from the start.
    pub details: String,
}

impl Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { start, duration, context, details, .. } = self;
        if let Some(name) = &self.kernel {
            write!(out, "kernel {} ", quote(name))?;
        }
        writeln!(out, "{details} start={start} duration={duration} context={context}")
    }
}

pub struct Recording {
    pub(super) device_names: BTreeMap<u32, String>,
    /// By start.
    pub(super) operations: Vec<Operation>,
}

impl Recording {
    /// The commands that make its devices and contexts.
    pub fn setup(&self) -> String {
        let contexts: BTreeSet<_> =
            self.operations.iter().map(|op| (op.context, op.device)).collect();
        let devices: BTreeSet<_> = contexts.iter().map(|&(_, device)| device).collect();
        let devices = devices.iter().map(|id| match self.device_names.get(id) {
            Some(name) => format!("device {id} name={}\n", quote(name)),
            None => format!("device {id}\n"),
        });
        let contexts =
            contexts.iter().map(|(id, device)| format!("context {id} device={device}\n"));
        devices.chain(["init\n".to_owned()]).chain(contexts).collect()
    }

    /// The same, with a module in each context, and made-up stalls at 16 instructions of each kernel.
    pub fn sampled_setup(&self) -> String {
        let stalls = ["long_scoreboard:5,wait:2,selected:1,barrier:1"; 4].join(",");
        let kernels =
            self.operations.iter().filter_map(|op| Some((op.context, op.kernel.as_ref()?)));
        let (mut script, mut loaded) = (self.setup(), BTreeSet::new());
        for (context, name) in BTreeSet::from_iter(kernels) {
            if loaded.insert(context) {
                script += &format!("module {context} context={context} bytes=cubin{context}\n");
            }
            script += &format!("function {} context={context} stalls={stalls}\n", quote(name));
        }
        script
    }

    /// A command for each operation.
    pub fn block(&self) -> String {
        self.operations.iter().map(Operation::to_string).collect()
    }

    /// A whole script that cycles through the operations, at up to `rate` a second unless it is 0.
    pub fn flood(&self, records: u64, rate: u64) -> String {
        format!("{}flood {records} rate={rate}\n{}end\n", self.setup(), self.block())
    }

    /// Repeated until it has this many kernels, each with a number added to its name.
    pub fn with_distinct_kernels(&self, kernels: usize) -> Self {
        let (length, mut named) = (self.length_ns(), 0);
        let rounds = (0..kernels as u64)
            .flat_map(|round| self.operations.iter().zip(std::iter::repeat(round)));
        self.with(rounds.map_while(|(op, round)| {
            named += usize::from(op.kernel.is_some());
            let kernel = op.kernel.as_ref().map(|name| format!("{name}_{named}"));
            let start = op.start + round * length;
            (named <= kernels).then(|| Operation { kernel, start, ..op.clone() })
        }))
    }

    /// With all its times scaled, so that it has this many operations a second.
    pub fn at_rate(&self, rate: u64) -> Self {
        let factor = self.operations.len() as f64 / rate as f64 * 1e9 / self.length_ns() as f64;
        let (scaled, first) = (|ns| (ns as f64 * factor) as u64, self.first_ns());
        self.with(self.operations.iter().map(|op| Operation {
            start: first + scaled(op.start - first),
            duration: scaled(op.duration),
            ..op.clone()
        }))
    }

    fn with(&self, operations: impl Iterator<Item = Operation>) -> Self {
        Self { device_names: self.device_names.clone(), operations: operations.collect() }
    }

    fn first_ns(&self) -> u64 {
        self.operations.first().map_or(0, |op| op.start)
    }

    fn length_ns(&self) -> u64 {
        let last_end = self.operations.iter().map(|op| op.start + op.duration).max();
        last_end.unwrap_or(0) - self.first_ns()
    }
}
