//! A query's result. It is complete before any of it is shown, so a failure prints nothing.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use futures::StreamExt;
use gpucollector_reports::{Column, Table};
use serde_json::Value;

pub struct Rows {
    pub keys: Vec<String>,
    /// Each with its length, and its columns in the types that JSON has.
    batches: Vec<(usize, Vec<ArrayRef>)>,
    /// The query had more than the limit.
    pub is_cut: bool,
}

impl Rows {
    pub(crate) async fn collect(
        state: &SessionState,
        schema: &DFSchema,
        mut stream: SendableRecordBatchStream,
        limit: usize,
    ) -> Result<Self> {
        let memory = MemoryConsumer::new("result").register(&state.runtime_env().memory_pool);
        let mut rows = Self { keys: keys(schema), batches: Vec::new(), is_cut: false };
        let mut room = limit;
        while !rows.is_cut
            && let Some(batch) = stream.next().await.transpose()?
        {
            let length = batch.num_rows().min(room);
            (room, rows.is_cut) = (room - length, length < batch.num_rows());
            let columns = batch.columns().iter().map(|column| simplify(&column.slice(0, length)));
            let columns: Vec<_> = columns.collect::<Result<_>>()?;
            memory.try_grow(columns.iter().map(size).sum())?;
            rows.batches.push((length, columns));
        }
        Ok(rows)
    }

    pub fn table(&self) -> Table<'_> {
        let column =
            |key: &String| Column { key: key.clone().into(), heading: Some(key.clone().into()) };
        Table {
            columns: self.keys.iter().map(column).collect(),
            rows: Box::new(self.values().map(Ok)),
            total: self.batches.iter().map(|(length, _)| *length as u64).sum(),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Vec<Value>> {
        self.batches.iter().flat_map(|(length, columns)| {
            (0..*length).map(|row| columns.iter().map(|column| value(column, row)).collect())
        })
    }
}

/// A name that two joined tables share is given with its table, as JSON needs distinct keys.
fn keys(schema: &DFSchema) -> Vec<String> {
    let is_shared = |name: &str| schema.fields_with_unqualified_name(name).len() > 1;
    let keys = schema.iter().map(|(table, field)| match table {
        Some(table) if is_shared(field.name()) => format!("{table}.{}", field.name()),
        _ => field.name().clone(),
    });
    keys.collect()
}

fn simplify(array: &ArrayRef) -> Result<ArrayRef> {
    let simple = match array.data_type() {
        DataType::Boolean | DataType::UInt64 => return Ok(array.clone()),
        DataType::Decimal128(_, 0) => return wide_integers(array),
        other if other.is_integer() => DataType::Int64,
        other if other.is_numeric() => DataType::Float64,
        _ => return text(array),
    };
    Ok(cast_with_options(array, &simple, &CastOptions::default())?)
}

/// Past 64 bits, only text keeps them exact.
fn wide_integers(array: &ArrayRef) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, &DataType::Int64, &strict).or_else(|_| text(array))
}

/// A copy, so that the result does not keep the query's buffers alive.
fn text(array: &ArrayRef) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
    let mut texts = StringViewBuilder::with_capacity(array.len()).with_deduplicate_strings();
    let nulls = array.logical_nulls();
    for row in 0..array.len() {
        let is_present = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        texts.append_option(is_present.then(|| formatter.value(row).try_to_string()).transpose()?);
    }
    Ok(Arc::new(texts.finish()))
}

/// Numbers are counted by their length, as many columns may be slices of one buffer.
fn size(column: &ArrayRef) -> usize {
    column
        .as_string_view_opt()
        .map_or(column.len() * size_of::<i64>(), Array::get_buffer_memory_size)
}

fn value(column: &ArrayRef, row: usize) -> Value {
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::Boolean => column.as_boolean().value(row).into(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).into(),
        DataType::UInt64 => column.as_primitive::<UInt64Type>().value(row).into(),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).into(),
        _ => column.as_string_view().value(row).into(),
    }
}
