//! The `gpu` and `host` tables: a row for each span, in order of their starts.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use gpuagent_proto::Span;
use parquet::basic::Encoding;
use parquet::file::properties::EnabledStatistics;

use super::file;
use crate::error::Result;

fn to_batch(spans: &[Span]) -> RecordBatch {
    let column = |value: fn(&Span) -> i64| {
        Arc::new(Int64Array::from_iter_values(spans.iter().map(value))) as ArrayRef
    };
    let columns = [
        (
            "activity",
            Arc::new(UInt32Array::from_iter_values(spans.iter().map(|span| span.shape)))
                as ArrayRef,
        ),
        ("start_ns", column(|span| span.start_ns)),
        ("duration_ns", column(|span| span.duration_ns as i64)),
        ("bytes", column(|span| span.bytes as i64)),
        ("correlation", column(|span| span.correlation)),
        ("operator", column(|span| span.operator)),
    ];
    RecordBatch::try_from_iter(columns).expect("each column has every row")
}

pub fn write_spans(path: &Path, spans: &[Span]) -> Result<file::Checksum> {
    let mut properties = file::properties().set_dictionary_enabled(false);
    for rising in ["start_ns", "correlation", "operator"] {
        properties = properties.set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
    }
    for bounded in ["start_ns", "duration_ns"] {
        properties =
            properties.set_column_statistics_enabled(bounded.into(), EnabledStatistics::Chunk);
    }
    file::write(path, spans, to_batch, properties)
}
