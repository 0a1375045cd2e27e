//! A Parquet file for each table.

use std::path::Path;

use gpucollector_reports::{Scope, units};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use crate::tables::{TABLES, Table};
use crate::{Result, output};

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Kernel names run to kilobytes each, so the usual megabyte would not hold a model's.
const DICTIONARY_BYTES: usize = 4 << 20;
/// These rise from row to row, and seldom repeat.
const DELTA_CODED: [&str; 4] = ["start_ns", "end_ns", "call_start_ns", "correlation"];

pub fn write(scope: &Scope, folder: &Path) -> Result<String> {
    let rows =
        TABLES.par_iter().map(|table| write_table(scope, table, folder)).sum::<Result<u64>>()?;
    Ok(format!("{} in {} tables", units::counted(rows, "row"), TABLES.len()))
}

fn write_table(scope: &Scope, table: &Table, folder: &Path) -> Result<u64> {
    let notes = KeyValue::new("gpuagent.notes".into(), scope.notes().join("\n"));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_key_value_metadata(Some(vec![notes]));
    let properties = DELTA_CODED.into_iter().fold(properties, |properties, column| {
        properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED)
    });
    // Arrow's own schema would ask for string views, which older readers lack.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let file = output::create_private(&folder.join(format!("{}.parquet", table.name)))?;
    let scan = table.scan(None);
    let mut writer = ArrowWriter::try_new_with_options(&file, scan.schema(), options)?;
    scan.read(scope, &mut |batch| {
        writer.write(&batch)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush()?;
        }
        Ok(())
    })?;
    let rows = writer.close()?.file_metadata().num_rows();
    file.sync_all()?;
    Ok(rows.unsigned_abs())
}
