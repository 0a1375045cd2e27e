//! Writes the `gpu` and `host` tables: a row for each span, in order of their starts.
//!
//! A column of a row group is one page, which is encoded here. The library makes the file of them.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use gpuagent_proto::Span;
use itertools::Itertools;
use parquet::basic::{CompressionCodec, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::encodings;
use super::file::{self, Checksum, ROW_GROUP_ROWS};
use crate::error::{At, Result};

const SCHEMA: &str = "message spans {
    required int32 activity (integer(32, false));
    required int64 start_ns;
    required int64 duration_ns;
    required int64 bytes;
    required int64 correlation;
    required int64 operator;
}";
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy)]
struct Method(Encoding, CompressionCodec);

/// For what repeats. Compression is slow on anything else.
const REPEATS: Method = Method(Encoding::PLAIN, CompressionCodec::ZSTD);
const STEPS: Method = Method(Encoding::DELTA_BINARY_PACKED, CompressionCodec::ZSTD);
const JITTERY_STEPS: Method = Method(Encoding::DELTA_BINARY_PACKED, CompressionCodec::UNCOMPRESSED);

#[derive(Clone, Copy)]
struct Style {
    method: Method,
    /// If a value takes more bits than this, the other method is tried too.
    or_else: Option<(usize, Method)>,
    /// Readers skip row groups by their least and greatest values.
    is_bounded: bool,
}

const fn style(method: Method) -> Style {
    Style { method, or_else: None, is_bounded: false }
}

/// As in [`SCHEMA`]. Two times of 23 bits keep a span within six bytes. Spans that need more are
/// long and so come slowly, which leaves time to compress them. `BYTE_STREAM_SPLIT` would be
/// smaller, but DuckDB 1.5 cannot read it for integers.
const STYLES: [Style; 6] = [
    Style { or_else: Some((4, STEPS)), ..style(REPEATS) },
    Style { is_bounded: true, ..style(JITTERY_STEPS) },
    Style { is_bounded: true, or_else: Some((23, REPEATS)), ..style(JITTERY_STEPS) },
    style(REPEATS),
    style(STEPS),
    style(STEPS),
];

/// In one pass, as the spans are too many to stay in cache.
fn transpose(spans: &[Span], columns: &mut [Vec<i64>; 6]) {
    let [shapes, starts, durations, bytes, correlations, operators] =
        columns.each_mut().map(|column| {
            column.resize(spans.len(), 0);
            &mut column[..spans.len()]
        });
    for (row, span) in spans.iter().enumerate() {
        shapes[row] = span.shape.into();
        starts[row] = span.start_ns;
        durations[row] = span.duration_ns as i64;
        bytes[row] = span.bytes as i64;
        correlations[row] = span.correlation;
        operators[row] = span.operator;
    }
}

struct ChunkEncoder {
    compressor: Compressor<'static>,
    encoded: Vec<u8>,
}

impl ChunkEncoder {
    fn page(
        &mut self,
        values: &[i64],
        kind: Type,
        Method(encoding, codec): Method,
    ) -> ParquetResult<(CompressedPage, CompressionCodec)> {
        self.encoded.clear();
        match (encoding, kind) {
            (Encoding::PLAIN, Type::INT32) => encodings::plain::<4>(values, &mut self.encoded),
            (Encoding::PLAIN, _) => encodings::plain::<8>(values, &mut self.encoded),
            _ => encodings::delta(values, &mut self.encoded),
        }
        let stored = match codec {
            CompressionCodec::ZSTD => self.compressor.compress(&self.encoded)?,
            _ => self.encoded.clone(),
        };
        let page = Page::DataPage {
            buf: stored.into(),
            num_values: values.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok((CompressedPage::new(page, self.encoded.len()), codec))
    }

    fn chunk(
        &mut self,
        column: ColumnDescPtr,
        values: &[i64],
        style: Style,
    ) -> ParquetResult<(Bytes, ColumnCloseResult)> {
        let (mut page, mut codec) = self.page(values, column.physical_type(), style.method)?;
        if let Some((bits, method)) = style.or_else
            && page.compressed_size() * 8 > values.len() * bits
            && let other = self.page(values, column.physical_type(), method)?
            && other.0.compressed_size() < page.compressed_size()
        {
            (page, codec) = other;
        }
        let (mut chunk, encoding) = (TrackedWrite::new(Vec::new()), page.encoding());
        let written = SerializedPageWriter::new(&mut chunk).write_page(page)?;
        let mut metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(vec![encoding])
            .set_compression_codec(codec)
            .set_num_values(values.len() as i64)
            .set_total_compressed_size(written.compressed_size as i64)
            .set_total_uncompressed_size(written.uncompressed_size as i64);
        if style.is_bounded {
            let widen =
                |(least, most): (i64, i64), &value: &i64| (least.min(value), most.max(value));
            let (least, most) = values.iter().fold((i64::MAX, i64::MIN), widen);
            metadata = metadata.set_statistics(Statistics::int64(
                Some(least),
                Some(most),
                None,
                Some(0),
                false,
            ));
        }
        let closed = ColumnCloseResult {
            bytes_written: written.bytes_written,
            rows_written: values.len() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk.into_inner()?.into(), closed))
    }
}

fn encode(spans: &[Span]) -> ParquetResult<Vec<u8>> {
    let (schema, properties) = (parse_message_type(SCHEMA)?, file::properties().build());
    let contents = Vec::with_capacity(spans.len() * 8);
    let mut writer = SerializedFileWriter::new(contents, schema.into(), Arc::new(properties))?;
    let descriptions = writer.schema_descr().columns().iter().cloned().collect_vec();
    let mut encoder =
        ChunkEncoder { compressor: Compressor::new(ZSTD_LEVEL)?, encoded: Vec::new() };
    let mut columns = Default::default();
    for spans in spans.chunks(ROW_GROUP_ROWS) {
        transpose(spans, &mut columns);
        let mut group = writer.next_row_group()?;
        for (description, values, style) in itertools::izip!(&descriptions, &columns, STYLES) {
            let (chunk, closed) = encoder.chunk(description.clone(), values, style)?;
            group.append_column(&chunk, closed)?;
        }
        group.close()?;
    }
    writer.into_inner()
}

pub fn write_spans(path: &Path, spans: &[Span]) -> Result<Checksum> {
    file::save(path, spans.len(), &encode(spans).at(path)?)
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::{Row, RowAccessor};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn read_by_the_library(contents: Vec<u8>) -> Vec<Span> {
        let span = |row: Row| Span {
            shape: row.get_uint(0).unwrap(),
            start_ns: row.get_long(1).unwrap(),
            duration_ns: row.get_long(2).unwrap() as u64,
            bytes: row.get_long(3).unwrap() as u64,
            correlation: row.get_long(4).unwrap(),
            operator: row.get_long(5).unwrap(),
        };
        let file = SerializedFileReader::new(Bytes::from(contents)).unwrap();
        file.get_row_iter(None).unwrap().map(|row| span(row.unwrap())).collect()
    }

    #[test]
    fn each_row_group_has_its_own_bounds() {
        let span =
            |row| Span { start_ns: row - 5, duration_ns: 9 + row as u64 % 3, ..Span::default() };
        let spans: Vec<_> = (0..ROW_GROUP_ROWS as i64 + 1).map(span).collect();
        let contents = encode(&spans).unwrap();
        assert_eq!(read_by_the_library(contents.clone()), spans);

        let file = SerializedFileReader::new(Bytes::from(contents)).unwrap();
        let bounds = |group: usize, column| match file
            .metadata()
            .row_group(group)
            .column(column)
            .statistics()
        {
            Some(Statistics::Int64(it)) => it.min_opt().copied().zip(it.max_opt().copied()),
            _ => None,
        };
        assert_eq!([bounds(0, 1), bounds(0, 2)], [Some((-5, 65530)), Some((9, 11))]);
        assert_eq!([bounds(1, 1), bounds(1, 2)], [Some((65531, 65531)), Some((10, 10))]);
    }

    proptest! {
        #[test]
        fn the_library_reads_values_of_any_width(
            shifts: [u8; 6],
            rows in prop_oneof![1..600usize, 255..259usize, 1..3usize].prop_flat_map(|rows| vec(any::<i64>(), rows)),
        ) {
            let span = |&random: &i64| {
                let [shape, start_ns, duration, bytes, correlation, operator] = shifts.map(|shift| {
                    (random as u64).checked_shr(u32::from(shift % 66)).unwrap_or(7) as i64
                });
                let (shape, duration_ns, bytes) = (shape as u32 >> 1, duration as u64, bytes as u64);
                Span { shape, start_ns, duration_ns, bytes, correlation, operator }
            };
            let spans: Vec<_> = rows.iter().map(span).collect();
            prop_assert_eq!(read_by_the_library(encode(&spans).unwrap()), spans);
        }
    }
}
