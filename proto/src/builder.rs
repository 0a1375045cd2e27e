//! Collects spans and samples into a batch, keeping each name and shape once.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::draft::{Dictionary, Draft};
use crate::spans::{self, SpanWriter};
use crate::{Batch, MAX_NAME_BYTES, MAX_STACKS, Reading, Samples, Shape, Span, Stack};

/// Large enough that names and shapes add little to each span, small enough to stay in cache.
const TARGET_BYTES: usize = 1 << 20;
/// Typical encoded sizes. The worst case is still far below `MAX_BATCH_BYTES`.
const SPAN_BYTES: usize = 16;
const SHAPE_BYTES: usize = 48;
const SAMPLE_BYTES: usize = 8;
/// More than its size, so that a batch is full before it has too many.
const STACK_BYTES: usize = TARGET_BYTES / (MAX_STACKS / 2);

/// Indexes that it returns hold until the next [`take`](Self::take).
#[derive(Default)]
pub struct BatchBuilder {
    dictionary: Dictionary,
    names: HashMap<Box<str>, u32>,
    shapes: HashMap<Shape, u32>,
    stacks: IndexSet<Stack, RandomState>,
    spans: SpanWriter,
    samples: Vec<Samples>,
    readings: Vec<Reading>,
    bytes: usize,
}

impl BatchBuilder {
    /// Cuts a name that is longer than [`MAX_NAME_BYTES`].
    pub fn name(&mut self, name: &str) -> u32 {
        let name = fitting(name);
        self.names.get(name).copied().unwrap_or_else(|| {
            let index = self.new_name(name);
            self.names.insert(name.into(), index);
            index
        })
    }

    pub fn shape(&mut self, shape: Shape) -> u32 {
        self.shapes.get(&shape).copied().unwrap_or_else(|| {
            let index = self.new_shape(&shape);
            self.shapes.insert(shape, index);
            index
        })
    }

    /// Like [`name`](Self::name), for a caller that has a quicker way to know repeats.
    pub fn new_name(&mut self, name: &str) -> u32 {
        let name = fitting(name);
        self.bytes += name.len();
        self.dictionary.add_name(name)
    }

    /// Like [`shape`](Self::shape), for a caller that has a quicker way to know repeats.
    pub fn new_shape(&mut self, shape: &Shape) -> u32 {
        self.bytes += SHAPE_BYTES;
        self.dictionary.add_shape(shape)
    }

    /// Frames go from the outermost in. Those that do not fit [`MAX_NAME_BYTES`] are left out.
    pub fn stack(&mut self, frames: &[impl AsRef<str>]) -> u32 {
        let mut bytes = 0;
        let within = frames.iter().map(AsRef::as_ref).take_while(|frame| {
            bytes += frame.len() + 1;
            bytes <= MAX_NAME_BYTES
        });
        let frames = within.map(|frame| self.name(frame)).collect();
        let (index, is_new) = self.stacks.insert_full(Stack { frames });
        self.bytes += usize::from(is_new) * STACK_BYTES;
        index as u32
    }

    #[inline(always)]
    pub fn span(&mut self, span: Span) {
        self.spans.push(span);
        self.bytes += SPAN_BYTES;
    }

    pub fn samples(&mut self, samples: Samples) {
        self.bytes += SHAPE_BYTES + samples.count.len() * SAMPLE_BYTES;
        self.samples.push(samples);
    }

    pub fn reading(&mut self, reading: Reading) {
        self.bytes += SHAPE_BYTES + reading.value.len() * SPAN_BYTES;
        self.readings.push(reading);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Whether it is time to [`take`](Self::take).
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= TARGET_BYTES
    }

    /// Leaves the builder empty. The caller says which process the batch is about.
    pub fn take(&mut self) -> Batch {
        self.take_draft().into_batch()
    }

    /// Like [`take`](Self::take), for a batch that is only going to be encoded.
    pub fn take_draft(&mut self) -> Draft {
        let built = std::mem::take(self);
        self.dictionary = built.dictionary.successor();
        let rest = Batch {
            spans: Some(built.spans.finish()),
            samples: built.samples,
            readings: built.readings,
            stacks: built.stacks.into_iter().collect(),
            ..Batch::default()
        };
        Draft { dictionary: built.dictionary, rest }
    }
}

fn fitting(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

impl Batch {
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        spans::read(self.spans.as_ref().map_or(&[], |spans| &spans.rows))
    }

    /// As the batch states it. [`validate`](Self::validate) holds it to that.
    pub fn span_count(&self) -> usize {
        self.spans.as_ref().map_or(0, |spans| spans.count as usize)
    }

    pub fn name(&self, index: u32) -> &str {
        &self.names[index as usize]
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn a_draft_encodes_to_the_batch_that_was_built() {
        let mut builder = BatchBuilder::default();
        let names = [builder.new_name("a"), builder.name("b"), builder.new_name("a")];
        let shapes = names.map(|name| Shape { name, stream: 7, ..Shape::default() });
        let span = Span { shape: 2, start_ns: -4, ..Span::default() };
        assert_eq!(shapes.map(|shape| builder.shape(shape)), [0, 1, 2]);
        builder.span(span);

        let batch = Batch::decode(builder.take_draft().encode()).unwrap();
        assert_eq!(batch.names, ["a", "b", "a"]);
        assert_eq!(batch.shapes, shapes);
        assert_eq!(batch.spans().collect::<Vec<_>>(), [span]);
        assert!(builder.is_empty());
    }

    #[test]
    fn a_long_name_is_cut_between_characters_and_kept_once() {
        let long = "€".repeat(MAX_NAME_BYTES);
        let mut builder = BatchBuilder::default();
        assert_eq!([&long, "other", &long].map(|name| builder.name(name)), [0, 1, 0]);
        assert_eq!(builder.take().names[0].len(), MAX_NAME_BYTES / 3 * 3);
    }
}
