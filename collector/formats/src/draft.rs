//! The batch that one process's records are gathering in.

use std::collections::BTreeSet;

use gpuagent_proto::{Batch, BatchBuilder, Cause, Collective, Device, Shape, Span};

use crate::record::Record;

/// Far above any real process. Every batch lists its process's devices, so they need a bound.
pub const MAX_DEVICES: usize = 1024;

#[derive(Default)]
pub struct Draft {
    builder: BatchBuilder,
    invalid_times: u64,
    /// Those that did work, in this batch or an earlier one.
    ordinals: BTreeSet<u32>,
}

impl Draft {
    /// Returns the span as kept, or counts the record as lost.
    #[inline]
    pub fn add(&mut self, record: &Record) -> Option<Span> {
        let span = unshaped(record).map(|span| Span { shape: self.shape(record), ..span });
        match span {
            Some(span) => self.builder.span(span),
            None => self.invalid_times += 1,
        }
        span
    }

    pub fn is_full(&self) -> bool {
        self.builder.is_full()
    }

    pub fn is_empty(&self) -> bool {
        self.builder.is_empty()
    }

    pub fn take(&mut self) -> Batch {
        let mut batch = self.builder.take();
        batch.add_loss(Cause::InvalidTime, std::mem::take(&mut self.invalid_times));
        batch
    }

    /// Only those that did work: files also list the host's other GPUs, which are not idle for
    /// being absent from this profile.
    pub fn devices(&self, describe: impl Fn(u32) -> Option<Device>) -> Vec<Device> {
        let device = |&ordinal| Device { ordinal, ..describe(ordinal).unwrap_or_default() };
        self.ordinals.iter().map(device).collect()
    }

    fn shape(&mut self, record: &Record) -> u32 {
        if record.shape.kind().on_gpu() && self.ordinals.len() < MAX_DEVICES {
            self.ordinals.insert(record.shape.device);
        }
        let name = self.builder.name(record.name);
        let collective = record
            .collective
            .map(|(name, elements)| Collective { name: self.builder.name(name), elements });
        self.builder.shape(Shape { name, collective, ..record.shape })
    }
}

fn unshaped(record: &Record) -> Option<Span> {
    let span = Span {
        shape: 0,
        start_ns: record.start_ns?,
        duration_ns: record.duration_ns?.try_into().ok()?,
        correlation: record.correlation,
        bytes: record.bytes,
        operator: record.operator,
    };
    span.is_in_range().then_some(span)
}
