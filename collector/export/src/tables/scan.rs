//! Turns a table's rows into batches of the columns that were asked for.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, StringViewBuilder};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use gpucollector_reports::Scope;
use gpucollector_reports::scope::Division;

use super::columns::{Cell, Column, TextCell, Value};
use super::rows::{Row, Source};
use crate::Result;

const BATCH_ROWS: usize = 8192;

#[derive(Clone)]
pub struct Scan {
    source: Source,
    columns: Vec<&'static Column>,
    schema: SchemaRef,
}

impl Scan {
    pub(super) fn new(source: Source, columns: Vec<&'static Column>) -> Self {
        let field = |column: &&Column| {
            let data_type = match column.value {
                Value::Integer(_) => DataType::Int64,
                Value::Real(_) => DataType::Float64,
                Value::Flag(_) => DataType::Boolean,
                Value::Text(_) => DataType::Utf8View,
            };
            Field::new(column.name, data_type, true)
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        Self { source, columns, schema }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn needs_launcher(&self) -> bool {
        self.columns.iter().any(|column| column.needs_launcher)
    }

    /// How a scope may be divided so that its shares give the same rows.
    pub fn division(&self) -> Division {
        match self.source {
            Source::Work(_) if !self.needs_launcher() => Division::ByPartWithWork,
            Source::Work(_) | Source::Stacks => Division::ByProcess,
            Source::Host(_) | Source::Allocations | Source::Samples => Division::ByPart,
            // Readings are numbered as they are read.
            Source::Counters | Source::Processes | Source::Devices => Division::Undivided,
        }
    }

    /// Stops at the first error of `take`.
    pub fn read(
        &self,
        scope: &Scope,
        take: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut builders: Vec<_> = self.columns.iter().copied().map(Builder::new).collect();
        let mut flush = |builders: &mut [Builder], rows| {
            let arrays = builders.iter_mut().map(Builder::finish).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            take(RecordBatch::try_new_with_options(self.schema(), arrays, &options)?)
        };
        let mut rows = 0;
        self.source.visit(scope, self.needs_launcher(), &mut |row| {
            builders.iter_mut().for_each(|builder| builder.append(row));
            rows += 1;
            if rows < BATCH_ROWS { Ok(()) } else { flush(&mut builders, std::mem::take(&mut rows)) }
        })?;
        if rows == 0 { Ok(()) } else { flush(&mut builders, rows) }
    }
}

enum Builder {
    Integer(Int64Builder, Cell<i64>),
    Real(Float64Builder, Cell<f64>),
    Flag(BooleanBuilder, Cell<bool>),
    Text(StringViewBuilder, TextCell),
}

impl Builder {
    fn new(column: &Column) -> Self {
        match column.value {
            Value::Integer(cell) => Self::Integer(Int64Builder::new(), cell),
            Value::Real(cell) => Self::Real(Float64Builder::new(), cell),
            Value::Flag(cell) => Self::Flag(BooleanBuilder::new(), cell),
            // A batch holds each name once, in blocks that do not grow from batch to batch.
            Value::Text(cell) => Self::Text(
                StringViewBuilder::new().with_deduplicate_strings().with_fixed_block_size(8 << 10),
                cell,
            ),
        }
    }

    fn append(&mut self, row: &Row) {
        match self {
            Self::Integer(builder, cell) => builder.append_option(cell(row)),
            Self::Real(builder, cell) => builder.append_option(cell(row)),
            Self::Flag(builder, cell) => builder.append_option(cell(row)),
            Self::Text(builder, cell) => {
                builder.append_option(cell(row).filter(|text| !text.is_empty()));
            }
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Integer(builder, _) => Arc::new(builder.finish()),
            Self::Real(builder, _) => Arc::new(builder.finish()),
            Self::Flag(builder, _) => Arc::new(builder.finish()),
            Self::Text(builder, _) => Arc::new(builder.finish()),
        }
    }
}
