//! What can be learnt of a batch without decoding all of it. The tags are those of `batch.proto`.

use bytes::Bytes;
use gpuagent_proto::{Envelope, Process};
use prost::Message;

#[derive(Message)]
struct Head {
    #[prost(message, tag = "1")]
    process: Option<Process>,
}

#[derive(Message)]
struct Events {
    #[prost(bytes = "bytes", tag = "5")]
    spans: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    samples: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    readings: Vec<Bytes>,
}

pub fn process_of(envelope: &Envelope) -> Option<Process> {
    Head::decode(&*envelope.batch).ok()?.process
}

/// Of its spans, samples and readings, as encoded.
pub fn event_bytes(envelope: &Envelope) -> usize {
    let Events { spans, samples, readings } =
        Events::decode(envelope.batch.clone()).unwrap_or_default();
    spans.len() + samples.iter().chain(&readings).map(Bytes::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use gpuagent_proto::{BatchBuilder, Reading, Samples, Span};

    use super::*;

    #[test]
    fn events_count_and_names_do_not() {
        let mut builder = BatchBuilder::default();
        builder.name(&"k".repeat(10_000));
        (0..100).for_each(|_| builder.span(Span::default()));
        builder.samples(Samples { count: vec![1; 1000], ..Samples::default() });
        builder.reading(Reading { value: vec![0.5; 500], ..Reading::default() });
        let bytes = event_bytes(&Envelope::new(0, 0, 0, &builder.take()));
        assert!((5300..5350).contains(&bytes), "{bytes}");
    }
}
