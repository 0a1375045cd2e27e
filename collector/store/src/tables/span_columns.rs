//! Reads the tables of spans, a row group at a time.

use arrow_array::cast::AsArray;
use arrow_array::{ArrowPrimitiveType, Int64Array, PrimitiveArray, RecordBatch, UInt32Array};
use bytes::Bytes;
use gpuagent_proto::Span;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::Group;
use super::spans::transpose;
use crate::part::{Detail, Window};

const START_COLUMN: usize = 1;
const DURATION_COLUMN: usize = 2;
const BYTES_COLUMN: usize = 3;

/// Consecutive spans of a table. A loop over them loads only the fields that it uses.
pub struct Columns {
    shapes: UInt32Array,
    starts: Int64Array,
    durations: Int64Array,
    /// These are empty if they were not asked for.
    bytes: Int64Array,
    correlations: Int64Array,
    operators: Int64Array,
}

impl Columns {
    pub fn of(group: &Group) -> Self {
        let mut columns = Default::default();
        transpose(group, &mut columns);
        let [shapes, starts, durations, bytes, correlations, operators] =
            columns.map(Int64Array::from);
        let shapes = shapes.unary(|shape| shape as u32);
        Self { shapes, starts, durations, bytes, correlations, operators }
    }

    /// In [`Span::order`], as far as their columns were read.
    pub fn sorted(self) -> Self {
        let order = |row: usize| self.span(row).order();
        let is_in_place =
            |(row, starts): (usize, &[i64])| starts[0] < starts[1] || order(row) <= order(row + 1);
        if self.starts().windows(2).enumerate().all(is_in_place) {
            return self;
        }
        let mut rows: Vec<_> = self.starts().iter().copied().zip(0u32..).collect();
        rows.sort_by_key(|&(start_ns, _)| start_ns);
        for tied in rows.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_by_key(|&(_, row)| order(row as usize));
        }
        fn pick<T: ArrowPrimitiveType>(
            column: PrimitiveArray<T>,
            rows: &[(i64, u32)],
        ) -> PrimitiveArray<T> {
            let (values, rows) = (column.values(), if column.is_empty() { &[] } else { rows });
            PrimitiveArray::from_iter_values(rows.iter().map(|&(_, row)| values[row as usize]))
        }
        Self {
            shapes: pick(self.shapes, &rows),
            starts: pick(self.starts, &rows),
            durations: pick(self.durations, &rows),
            bytes: pick(self.bytes, &rows),
            correlations: pick(self.correlations, &rows),
            operators: pick(self.operators, &rows),
        }
    }

    fn from_batch(batch: &RecordBatch) -> Option<Self> {
        let column = |name| match batch.column_by_name(name) {
            Some(column) => column.as_primitive_opt().cloned(),
            None => Some(Int64Array::new_null(0)),
        };
        Some(Self {
            shapes: batch.column_by_name("activity")?.as_primitive_opt()?.clone(),
            starts: batch.column_by_name("start_ns")?.as_primitive_opt()?.clone(),
            durations: batch.column_by_name("duration_ns")?.as_primitive_opt()?.clone(),
            bytes: column("bytes")?,
            correlations: column("correlation")?,
            operators: column("operator")?,
        })
    }

    #[inline]
    pub fn shapes(&self) -> &[u32] {
        self.shapes.values()
    }

    #[inline]
    pub fn starts(&self) -> &[i64] {
        self.starts.values()
    }

    #[inline]
    pub fn span(&self, row: usize) -> Span {
        let or_zero = |column: &Int64Array| column.values().get(row).copied().unwrap_or(0);
        Span {
            shape: self.shapes()[row],
            start_ns: self.starts()[row],
            duration_ns: self.durations.values()[row] as u64,
            bytes: or_zero(&self.bytes) as u64,
            correlation: or_zero(&self.correlations),
            operator: or_zero(&self.operators),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Span> {
        (0..self.shapes.len()).map(|row| self.span(row))
    }

    fn are_sound(&self, activities: u64) -> bool {
        // All of a column's bits together bound its values, and are quicker to find than its most.
        let fit = |column: &Int64Array, span_with: fn(u64) -> Span| {
            let values = || column.values().iter().map(|&value| value as u64);
            span_with(values().fold(0, |bits, value| bits | value)).is_in_range()
                || values().all(|value| span_with(value).is_in_range())
        };
        let starts_in_range = |&start_ns: &i64| Span { start_ns, ..Span::default() }.is_in_range();
        u64::from(self.shapes().iter().copied().fold(0, u32::max)) < activities
            && self.starts().iter().all(starts_in_range)
            && fit(&self.durations, |duration_ns| Span { duration_ns, ..Span::default() })
            && fit(&self.bytes, |bytes| Span { bytes, ..Span::default() })
    }
}

/// It borrows nothing, so any thread can decode it.
pub struct RowGroup {
    contents: Bytes,
    metadata: ArrowReaderMetadata,
    index: usize,
}

impl RowGroup {
    /// Those of a file that may hold spans touching the window. `None` if it is not Parquet.
    pub fn touching(contents: Bytes, window: Window) -> Option<Vec<Self>> {
        let metadata = ArrowReaderMetadata::load(&contents, Default::default()).ok()?;
        let groups = metadata.metadata().row_groups().iter().enumerate();
        let groups =
            groups.filter(|(_, group)| extent(group).is_none_or(|it| window.may_touch(it)));
        let group =
            |(index, _)| Self { contents: contents.clone(), metadata: metadata.clone(), index };
        Some(groups.map(group).collect())
    }

    /// `None` unless a part with this many activities could have the spans.
    pub fn decode(self, detail: Detail, activities: u64) -> Option<Columns> {
        let rows = self.metadata.metadata().row_group(self.index).num_rows();
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.contents, self.metadata);
        let last = match detail {
            Detail::Times => DURATION_COLUMN,
            Detail::Sizes => BYTES_COLUMN,
            Detail::Everything => usize::MAX,
        };
        let schema = reader.parquet_schema();
        let columns = (0..schema.num_columns()).take_while(|&column| column <= last);
        let columns = ProjectionMask::leaves(schema, columns);
        let reader = reader.with_row_groups(vec![self.index]).with_projection(columns);
        let batch = reader.with_batch_size(rows.try_into().ok()?).build().ok()?.next()?.ok()?;
        Columns::from_batch(&batch).filter(|columns| columns.are_sound(activities))
    }
}

/// No span in the row group starts before the first of these, or ends after the second.
fn extent(group: &RowGroupMetaData) -> Option<(i64, i64)> {
    let bounds = |column: usize| match group.columns().get(column)?.statistics()? {
        Statistics::Int64(values) => Some((*values.min_opt()?, *values.max_opt()?)),
        _ => None,
    };
    let ((first_start, last_start), (_, longest)) =
        (bounds(START_COLUMN)?, bounds(DURATION_COLUMN)?);
    Some((first_start, last_start.saturating_add(longest)))
}
