//! Writes and opens Parquet files.

use std::io::Write;
use std::path::Path;

use arrow_schema::SchemaRef;
use bytes::Bytes;
use gpuagent_proto::places::private_file;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Row;
use crate::error::{At, Result};

/// The unit of reading: small enough that a short window is quick, large enough to compress.
pub const ROW_GROUP_ROWS: usize = 64 << 10;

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

/// A dictionary leaves little of these columns, and setting up to decompress a column takes longer
/// than reading it.
const FEW_VALUED: &str = "process kind device context stream thread grid_y grid_z block_x block_y \
    block_z registers direction source destination graph collective elements weak_crc period";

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
    let uncompressed = |builder: WriterPropertiesBuilder, column: &str| {
        builder.set_column_compression(column.into(), Compression::UNCOMPRESSED)
    };
    (FEW_VALUED.split(' ').fold(WriterProperties::builder(), uncompressed))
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

/// Fails unless the file has this schema.
pub fn open(
    path: &Path,
    contents: Bytes,
    schema: SchemaRef,
) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
    let options = ArrowReaderOptions::new().with_schema(schema);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(contents, options);
    Ok(reader.at(path)?.with_batch_size(ROW_GROUP_ROWS))
}

pub fn write_rows<T: Row>(path: &Path, rows: &[T]) -> Result<Checksum> {
    let mut properties = properties().set_column_dictionary_enabled("squares".into(), false);
    for column in MEASURED {
        let column = ColumnPath::new(column.split('.').map(String::from).collect());
        properties = properties
            .set_column_dictionary_enabled(column.clone(), false)
            .set_column_encoding(column, Encoding::DELTA_BINARY_PACKED);
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let schema = T::to_batch(&[]).schema();
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options).at(path)?;
    rows.chunks(ROW_GROUP_ROWS).try_for_each(|rows| writer.write(&T::to_batch(rows))).at(path)?;
    save(path, rows.len(), &writer.into_inner().at(path)?)
}

/// Gives the rows a group at a time, so that a reader who keeps few never holds them all.
pub fn read_rows<T: Row>(path: &Path, contents: Bytes, mut take: impl FnMut(Vec<T>)) -> Result<()> {
    for batch in open(path, contents, T::to_batch(&[]).schema())?.build().at(path)? {
        take(T::from_batch(&batch.at(path)?));
    }
    Ok(())
}
