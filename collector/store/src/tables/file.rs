//! Writes and opens Parquet files.

use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use gpuagent_proto::places::private_file;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Row;
use crate::error::{At, Result};

/// The unit of reading: small enough that a short window is quick, large enough to compress.
pub const ROW_GROUP_ROWS: usize = 64 << 10;
/// Few enough that they stay in cache between being rows and being columns.
pub const ROWS_AT_ONCE: usize = 4 << 10;

/// Columns whose values count up or seldom repeat, so that a dictionary is slow and saves nothing.
const MEASURED: [&str; 11] = [
    "activity",
    "total_ns",
    "min_ns",
    "max_ns",
    "buckets.list.item",
    "first_start_ns",
    "first_duration_ns",
    "start_ns",
    "duration_ns",
    "busy_ns",
    "longest_ns",
];

/// In a table of few rows, a dictionary leaves little of these columns, and setting up to
/// decompress one takes longer than reading it.
const FEW_VALUED: &str = "process kind device context stream thread grid_y grid_z block_x block_y \
    block_z registers direction source destination graph collective elements weak_crc period";
const FEW_ROWS: usize = 4 << 10;

/// Of a whole file. Nothing is decoded from one that does not match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checksum {
    pub rows: u64,
    pub bytes: u64,
    xxh3: u64,
}

impl Checksum {
    pub fn matches(&self, contents: &[u8]) -> bool {
        xxh3_64(contents) == self.xxh3
    }
}

pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(ROW_GROUP_ROWS)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
}

pub fn save(path: &Path, rows: usize, contents: &[u8]) -> Result<Checksum> {
    let mut file = private_file().open(path).at(path)?;
    file.write_all(contents).and_then(|()| file.sync_data()).at(path)?;
    Ok(Checksum { rows: rows as u64, bytes: contents.len() as u64, xxh3: xxh3_64(contents) })
}

pub fn write_batches(
    path: &Path,
    schema: SchemaRef,
    rows: usize,
    mut batches: impl Iterator<Item = RecordBatch>,
) -> Result<Checksum> {
    let mut properties = properties().set_column_dictionary_enabled("squares".into(), false);
    for column in MEASURED {
        let column = ColumnPath::new(column.split('.').map(String::from).collect());
        properties = properties
            .set_column_dictionary_enabled(column.clone(), false)
            .set_column_encoding(column, Encoding::DELTA_BINARY_PACKED);
    }
    if rows <= FEW_ROWS {
        for column in FEW_VALUED.split(' ') {
            properties =
                properties.set_column_compression(column.into(), Compression::UNCOMPRESSED);
        }
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options).at(path)?;
    batches.try_for_each(|batch| writer.write(&batch)).at(path)?;
    save(path, rows, &writer.into_inner().at(path)?)
}

pub fn write_rows<T: Row>(path: &Path, rows: &[T]) -> Result<Checksum> {
    let batches = rows.chunks(ROWS_AT_ONCE).map(T::to_batch);
    write_batches(path, T::to_batch(&[]).schema(), rows.len(), batches)
}

/// Gives the first `columns`, of all rows or `only` these, which are in order. Fails unless the
/// file has this schema.
pub fn read_batches(
    path: &Path,
    contents: Bytes,
    schema: SchemaRef,
    columns: usize,
    only: Option<&[u32]>,
    mut take: impl FnMut(&RecordBatch),
) -> Result<()> {
    let options = ArrowReaderOptions::new().with_schema(schema);
    let mut reader =
        ParquetRecordBatchReaderBuilder::try_new_with_options(contents, options).at(path)?;
    if let Some(rows @ [.., last]) = only {
        let rows = rows.iter().map(|&row| row as usize..row as usize + 1);
        reader = reader
            .with_row_selection(RowSelection::from_consecutive_ranges(rows, *last as usize + 1));
    }
    let columns = ProjectionMask::roots(reader.parquet_schema(), 0..columns);
    let batches = reader.with_projection(columns).with_batch_size(ROWS_AT_ONCE).build();
    batches.at(path)?.try_for_each(|batch| batch.map(|batch| take(&batch))).at(path)
}

pub fn read_rows<T: Row>(path: &Path, contents: Bytes, mut take: impl FnMut(T)) -> Result<()> {
    let schema = T::to_batch(&[]).schema();
    let columns = schema.fields().len();
    read_batches(path, contents, schema, columns, None, |batch| {
        T::from_batch(batch).for_each(&mut take)
    })
}
