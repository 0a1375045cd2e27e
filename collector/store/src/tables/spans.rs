//! Writes the tables of spans, a row group for each of their [`groups`].
//!
//! Their pages are encoded here. The library makes the file of them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use gpuagent_proto::Span;
use itertools::Itertools;
use parquet::basic::{CompressionCodec, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::file::{self, Checksum, ROW_GROUP_ROWS};
use super::{Group, encodings, groups};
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

/// A page of its own costs a process about as much as a block with a wide step in it would.
const LEAST_ROWS_IN_A_PAGE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Quick,
    /// Saves about half a byte a span, for a quarter more time than a flood takes in all.
    Thorough,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// For values that repeat, and for steps that do. Compression is slow on anything else.
    Repeats,
    RepeatingSteps,
    JitterySteps,
}

impl Method {
    fn encoding(self) -> Encoding {
        if self == Self::Repeats { Encoding::PLAIN } else { Encoding::DELTA_BINARY_PACKED }
    }

    fn codec(self) -> CompressionCodec {
        match self {
            Self::JitterySteps => CompressionCodec::UNCOMPRESSED,
            _ => CompressionCodec::ZSTD,
        }
    }
}

#[derive(Clone, Copy)]
struct Style {
    method: Method,
    /// If a value takes more bits than this, [`Method::Repeats`] is tried too.
    most_bits: usize,
    /// Readers skip row groups by their least and greatest values.
    is_bounded: bool,
    /// It steps far back from one process to the next.
    pages_by_process: bool,
}

const fn style(method: Method) -> Style {
    Style { method, most_bits: usize::MAX, is_bounded: false, pages_by_process: false }
}

/// As in [`SCHEMA`]. Two times of 23 bits keep a span within six bytes. Spans that need more are
/// long and so come slowly, which leaves time to compress them. `BYTE_STREAM_SPLIT` would be
/// smaller, but DuckDB 1.5 cannot read it for integers.
fn styles(effort: Effort) -> [Style; 6] {
    let duration_bits = if effort == Effort::Thorough { 16 } else { 23 };
    [
        Style { most_bits: 4, ..style(Method::RepeatingSteps) },
        Style { is_bounded: true, pages_by_process: true, ..style(Method::JitterySteps) },
        Style { is_bounded: true, most_bits: duration_bits, ..style(Method::JitterySteps) },
        style(Method::Repeats),
        style(Method::RepeatingSteps),
        style(Method::RepeatingSteps),
    ]
}

/// In one pass, as the spans are too many to stay in cache.
pub(super) fn transpose(group: &Group, columns: &mut [Vec<i64>; 6]) {
    let (mut first, rows) = (0, group.iter().map(|spans| spans.len()).sum());
    columns.iter_mut().for_each(|column| column.resize(rows, 0));
    for spans in group {
        let [shapes, starts, durations, bytes, correlations, operators] =
            columns.each_mut().map(|column| &mut column[first..][..spans.len()]);
        for (row, span) in spans.iter().enumerate() {
            shapes[row] = span.shape.into();
            starts[row] = span.start_ns;
            durations[row] = span.duration_ns as i64;
            bytes[row] = span.bytes as i64;
            correlations[row] = span.correlation;
            operators[row] = span.operator;
        }
        first += spans.len();
    }
}

fn rows_by_process(group: &Group) -> Vec<usize> {
    let join = |page, next| match page < LEAST_ROWS_IN_A_PAGE {
        true => Ok(page + next),
        false => Err((page, next)),
    };
    group.iter().map(|spans| spans.len()).coalesce(join).collect()
}

struct ChunkEncoder {
    compressor: Compressor<'static>,
    encoded: Vec<u8>,
}

impl ChunkEncoder {
    fn page(&mut self, values: &[i64], kind: Type, method: Method) -> io::Result<CompressedPage> {
        let (each, encoded) = (values.iter().copied(), &mut self.encoded);
        encoded.clear();
        match method {
            Method::Repeats if kind == Type::INT32 => encodings::plain::<4>(each, encoded),
            Method::Repeats => encodings::plain::<8>(each, encoded),
            Method::RepeatingSteps => encodings::delta_in_bytes(values, encoded),
            Method::JitterySteps => encodings::delta(values, encoded),
        }
        let stored = match method.codec() {
            CompressionCodec::ZSTD => self.compressor.compress(encoded)?,
            _ => encoded.clone(),
        };
        let page = Page::DataPage {
            buf: stored.into(),
            num_values: values.len() as u32,
            encoding: method.encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, encoded.len()))
    }

    fn chunk_by(
        &mut self,
        method: Method,
        column: &ColumnDescPtr,
        pages: &[&[i64]],
    ) -> ParquetResult<(Vec<u8>, ColumnChunkMetaDataBuilder)> {
        let (mut chunk, mut encoded_bytes) = (TrackedWrite::new(Vec::new()), 0);
        for values in pages {
            let page = self.page(values, column.physical_type(), method)?;
            encoded_bytes +=
                SerializedPageWriter::new(&mut chunk).write_page(page)?.uncompressed_size;
        }
        let chunk = chunk.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(column.clone())
            .set_encodings(vec![method.encoding()])
            .set_compression_codec(method.codec())
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(encoded_bytes as i64);
        Ok((chunk, metadata))
    }

    fn chunk(
        &mut self,
        column: &ColumnDescPtr,
        values: &[i64],
        page_lengths: &[usize],
        style: Style,
    ) -> ParquetResult<(Bytes, ColumnCloseResult)> {
        let mut rest = values;
        let pages = page_lengths.iter().filter_map(|&rows| rest.split_off(..rows)).collect_vec();
        let (mut chunk, mut metadata) = self.chunk_by(style.method, column, &pages)?;
        if chunk.len() * 8 > values.len().saturating_mul(style.most_bits)
            && let other = self.chunk_by(Method::Repeats, column, &[values])?
            && other.0.len() < chunk.len()
        {
            (chunk, metadata) = other;
        }
        if style.is_bounded {
            let (least, most) = encodings::bounds(values.iter().copied());
            let bounds = Statistics::int64(Some(least), Some(most), None, Some(0), false);
            metadata = metadata.set_statistics(bounds);
        }
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: values.len() as u64,
            metadata: metadata.set_num_values(values.len() as i64).build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk.into(), closed))
    }
}

fn encode(by_process: &[Vec<Span>], effort: Effort) -> ParquetResult<Vec<u8>> {
    let (schema, properties) = (parse_message_type(SCHEMA)?, file::properties().build());
    let contents = Vec::with_capacity(by_process.iter().map(Vec::len).sum::<usize>() * 8);
    let mut writer = SerializedFileWriter::new(contents, schema.into(), Arc::new(properties))?;
    let descriptions = writer.schema_descr().columns().iter().cloned().collect_vec();
    let mut encoder =
        ChunkEncoder { compressor: Compressor::new(ZSTD_LEVEL)?, encoded: Vec::new() };
    let mut columns = Default::default();
    for group in groups(by_process.iter().map(Vec::as_slice).collect(), ROW_GROUP_ROWS) {
        transpose(&group, &mut columns);
        let mut row_group = writer.next_row_group()?;
        for (description, values, style) in
            itertools::izip!(&descriptions, &columns, styles(effort))
        {
            let pages =
                if style.pages_by_process { rows_by_process(&group) } else { vec![values.len()] };
            let (chunk, closed) = encoder.chunk(description, values, &pages, style)?;
            row_group.append_column(&chunk, closed)?;
        }
        row_group.close()?;
    }
    writer.into_inner()
}

pub fn write_spans(path: &Path, by_process: &[Vec<Span>], effort: Effort) -> Result<Checksum> {
    file::save(path, by_process.iter().map(Vec::len).sum(), &encode(by_process, effort).at(path)?)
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
        let contents = encode(std::slice::from_ref(&spans), Effort::Quick).unwrap();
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
            each in 1..3000usize,
            rows in prop_oneof![1..2600usize, 255..259usize, 2047..2051usize, 1..3usize].prop_flat_map(|rows| vec(any::<i64>(), rows)),
        ) {
            let span = |&random: &i64| {
                let [shape, start_ns, duration, bytes, correlation, operator] = shifts.map(|shift| {
                    (random as u64).checked_shr(u32::from(shift % 66)).unwrap_or(7) as i64
                });
                let (shape, duration_ns, bytes) = (shape as u32 >> 1, duration as u64, bytes as u64);
                Span { shape, start_ns, duration_ns, bytes, correlation, operator }
            };
            let of_process = |rows: &[i64]| rows.iter().map(span).sorted_by_key(Span::order).collect();
            let by_process: Vec<Vec<_>> = rows.chunks(each).map(of_process).collect();
            prop_assert_eq!(read_by_the_library(encode(&by_process, Effort::Thorough).unwrap()), by_process.concat());
        }
    }
}
