//! The checks after which a batch can be indexed and added up without further care.

use prost::Message;

use crate::{Batch, Cause, Envelope, Interval, Kind, Reading, Rollup, Samples, Shape, Span, Stack};

pub const MAX_BATCH_BYTES: usize = 16 << 20;
pub const MAX_NAME_BYTES: usize = 64 << 10;
/// In one batch. The store spells each out, which can take `MAX_NAME_BYTES`.
pub const MAX_STACKS: usize = 2048;
/// About 13 days, so that sums of squares fit 128 bits.
pub const MAX_DURATION_NS: u64 = 1 << 50;
/// Some time in 2096, either side of 1970, so that differences fit 64 bits.
pub const MAX_TIME_NS: i64 = 4_000_000_000_000_000_000;
/// Of bytes, samples or batches: far above real ones, far below what overflows a sum.
const MAX_AMOUNT: u64 = 1 << 44;

#[derive(Debug, thiserror::Error)]
pub enum InvalidBatch {
    #[error("not a batch: {0}")]
    Undecodable(#[from] prost::DecodeError),
    #[error("invalid batch: {0}")]
    Inconsistent(&'static str),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), InvalidBatch> {
    holds.then_some(()).ok_or(InvalidBatch::Inconsistent(otherwise))
}

impl Span {
    /// Whether a batch may hold it.
    #[inline]
    pub fn is_in_range(&self) -> bool {
        self.duration_ns <= MAX_DURATION_NS
            && (-MAX_TIME_NS..=MAX_TIME_NS).contains(&self.start_ns)
            && self.bytes <= MAX_AMOUNT
    }
}

impl Envelope {
    pub fn new(run: u64, stream: u64, sequence: u64, batch: &Batch) -> Self {
        Self { run, stream, sequence, batch: batch.encode_to_vec().into() }
    }

    /// Decodes and validates the batch.
    pub fn open(&self) -> Result<Batch, InvalidBatch> {
        require(self.sequence <= MAX_AMOUNT, "its sequence number is out of range")?;
        let batch = self.reopen()?;
        batch.validate().map(|()| batch)
    }

    /// Only decodes the batch, which [`open`](Self::open) must have passed before.
    pub fn reopen(&self) -> Result<Batch, InvalidBatch> {
        Ok(Batch::decode(self.batch.clone())?)
    }
}

impl Batch {
    pub fn validate(&self) -> Result<(), InvalidBatch> {
        require(self.process.is_some(), "it names no process")?;
        require(
            self.names.iter().all(|name| name.len() <= MAX_NAME_BYTES),
            "a name is over 64 KiB",
        )?;
        require(
            self.losses.iter().all(|loss| Cause::try_from(loss.cause).is_ok()),
            "a loss has an unknown cause",
        )?;
        self.shapes.iter().try_for_each(|shape| self.validate_shape(shape))?;
        self.samples.iter().try_for_each(|samples| self.validate_samples(samples))?;
        require(self.stacks.len() <= MAX_STACKS, "it has too many stacks")?;
        self.stacks.iter().try_for_each(|stack| self.validate_stack(stack))?;
        let in_range = |pause: &Interval| {
            -MAX_TIME_NS <= pause.from_ns
                && pause.from_ns < pause.to_ns
                && pause.to_ns <= MAX_TIME_NS
        };
        require(self.pauses.iter().all(in_range), "a pause is out of range")?;
        self.rollups.iter().try_for_each(|rollup| self.validate_rollup(rollup))?;
        self.readings.iter().try_for_each(|reading| self.validate_reading(reading))?;
        let mut count = 0;
        for span in self.spans() {
            require((span.shape as usize) < self.shapes.len(), "a span has no shape")?;
            require(span.is_in_range(), "a span's time or size is out of range")?;
            count += 1;
        }
        require(count == self.span_count(), "its spans are cut short or miscounted")
    }

    fn has_name(&self, index: u32) -> bool {
        (index as usize) < self.names.len()
    }

    fn validate_shape(&self, shape: &Shape) -> Result<(), InvalidBatch> {
        require(Kind::try_from(shape.kind).is_ok(), "a shape is of an unknown kind")?;
        let named = self.has_name(shape.name)
            && shape.collective.is_none_or(|collective| self.has_name(collective.name));
        require(named, "a shape has no name")?;
        require(
            shape.stack.is_none_or(|stack| (stack as usize) < self.stacks.len()),
            "a shape has no stack",
        )
    }

    fn validate_rollup(&self, rollup: &Rollup) -> Result<(), InvalidBatch> {
        require((rollup.shape as usize) < self.shapes.len(), "a rollup has no shape")?;
        let times = [-MAX_TIME_NS, rollup.first_start_ns, rollup.end_ns, MAX_TIME_NS];
        let in_range = times.is_sorted() && (1..=MAX_AMOUNT).contains(&rollup.count);
        require(in_range, "a rollup's time or count is out of range")?;
        require(rollup.totals().is_consistent(), "a rollup contradicts itself")
    }

    fn validate_stack(&self, stack: &Stack) -> Result<(), InvalidBatch> {
        require(stack.frames.iter().all(|&frame| self.has_name(frame)), "a frame has no name")?;
        let bytes: usize = stack.frames.iter().map(|&frame| self.name(frame).len() + 1).sum();
        require(bytes <= MAX_NAME_BYTES, "a stack is over 64 KiB")
    }

    fn validate_reading(&self, reading: &Reading) -> Result<(), InvalidBatch> {
        let lengths = [reading.metric.len(), reading.unit.len()];
        require(lengths == [reading.value.len(); 2], "counter columns differ in length")?;
        let mut names = reading.metric.iter().chain(&reading.unit).chain(&reading.kernel);
        require(names.all(|&name| self.has_name(name)), "a counter has no name")?;
        let times = Span {
            start_ns: reading.start_ns(),
            duration_ns: reading.duration_ns(),
            ..Span::default()
        };
        let in_range = times.is_in_range() && reading.value.iter().all(|value| value.is_finite());
        require(in_range, "a counter's time or value is out of range")
    }

    fn validate_samples(&self, samples: &Samples) -> Result<(), InvalidBatch> {
        let lengths = [samples.offset.len(), samples.reason.len(), samples.not_issued.len()];
        require(lengths == [samples.count.len(); 3], "sample columns differ in length")?;
        let named =
            samples.reason.iter().chain([&samples.function]).all(|&name| self.has_name(name));
        require(named, "a sample has no function or reason")?;
        let in_range = samples.period <= 31
            && (-MAX_TIME_NS..=MAX_TIME_NS).contains(&samples.time_ns())
            && samples.count.iter().chain(&samples.not_issued).all(|&count| count <= MAX_AMOUNT);
        require(in_range, "a sample's period, time or count is out of range")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BatchBuilder, Process};

    fn valid() -> Batch {
        let mut builder = BatchBuilder::default();
        let name = builder.name("kernel");
        let shape = builder.shape(Shape { name, ..Shape::default() });
        builder.span(Span { shape, ..Span::default() });
        builder.samples(Samples::default());
        Batch { process: Some(Process::default()), ..builder.take() }
    }

    fn lasting(duration_ns: u64) -> Option<crate::Spans> {
        let mut builder = BatchBuilder::default();
        builder.span(Span { duration_ns, ..Span::default() });
        builder.take().spans
    }

    fn open(batch: &Batch) -> Result<Batch, InvalidBatch> {
        Envelope::new(0, 0, 0, batch).open()
    }

    #[test]
    fn each_inconsistency_is_named() {
        type Damage = fn(&mut Batch);
        let cases: [(Damage, &str); 10] = [
            (|batch| batch.rollups.push(Rollup::default()), "out of range"),
            (|batch| batch.rollups.push(Rollup { count: 1, ..Rollup::default() }), "contradicts"),
            (|batch| batch.process = None, "no process"),
            (|batch| batch.shapes[0].name = 1, "no name"),
            (|batch| batch.shapes[0].kind = 99, "unknown kind"),
            (|batch| batch.shapes.clear(), "no shape"),
            (|batch| batch.spans.as_mut().unwrap().rows.truncate(2), "cut short"),
            (|batch| batch.spans = lasting(u64::MAX), "out of range"),
            (|batch| batch.samples[0].count.push(1), "differ in length"),
            (|batch| batch.samples[0].period = 32, "out of range"),
        ];
        assert_eq!(open(&valid()).unwrap(), valid());
        for (damage, expected) in cases {
            let mut batch = valid();
            damage(&mut batch);
            let error = open(&batch).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
