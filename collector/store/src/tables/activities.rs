//! The `activities` table: what the spans of a part have in common, with their rollups.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use bytes::Bytes;
use gpuagent_proto::{Collective, Direction, Kind, Launch, Memory, Shape, Transfer};

use super::Row;
use super::file::{self, Checksum, ROWS_AT_ONCE};
use crate::error::Result;
use crate::rollup::{Histogram, Totals};

/// One shape of one process. A stored span's `shape` is the position of its activity in the part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Activity {
    pub process: u64,
    /// For a stack, its frames, a line each.
    pub name: Arc<str>,
    pub collective: Option<Arc<str>>,
    /// Its name indexes are 0, as the names are here.
    pub shape: Shape,
}

table! {
    /// The first columns.
    pub struct ActivityRow {
        activity: u32,
        process: u64,
        kind: Kind,
        name: Arc<str>,
        device: u32,
        context: u32,
        stream: u32,
        thread: u64,
        grid_x: Option<u32>,
        grid_y: Option<u32>,
        grid_z: Option<u32>,
        block_x: Option<u32>,
        block_y: Option<u32>,
        block_z: Option<u32>,
        registers: Option<u32>,
        shared_bytes: Option<u32>,
        direction: Option<Direction>,
        source: Option<Memory>,
        destination: Option<Memory>,
        graph: u32,
        graph_node: u64,
        collective: Option<Arc<str>>,
        elements: Option<u64>,
    }
}

table! {
    /// The rest.
    pub struct TotalsRow {
        count: u64,
        total_ns: u64,
        min_ns: u64,
        max_ns: u64,
        squares: u128,
        buckets: Vec<u32>,
        bucket_counts: Vec<u64>,
        bytes: u64,
        first_start_ns: i64,
        first_duration_ns: u64,
    }
}

fn side_by_side(activities: &[ActivityRow], totals: &[TotalsRow]) -> RecordBatch {
    let halves = [ActivityRow::to_batch(activities), TotalsRow::to_batch(totals)];
    let fields = halves.iter().flat_map(|half| half.schema_ref().fields().iter().cloned());
    let columns = halves.iter().flat_map(RecordBatch::columns).cloned().collect();
    RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), columns)
        .expect("the halves are of one length")
}

/// An activity that has no `totals` gets those of no spans.
pub fn write_activities(path: &Path, rows: &[Activity], totals: &[Totals]) -> Result<Checksum> {
    let none = Totals::default();
    let batches = (0..rows.len()).step_by(ROWS_AT_ONCE).map(|first| {
        let some = first..rows.len().min(first + ROWS_AT_ONCE);
        let activities = some.clone().map(|index| ActivityRow::new(index, &rows[index]));
        let totals = some.map(|index| TotalsRow::new(totals.get(index).unwrap_or(&none)));
        side_by_side(&activities.collect::<Vec<_>>(), &totals.collect::<Vec<_>>())
    });
    file::write_batches(path, side_by_side(&[], &[]).schema(), rows.len(), batches)
}

/// Gives a few thousand at a time. The totals are empty unless they are asked for.
pub fn read_activities(
    path: &Path,
    contents: Bytes,
    with_totals: bool,
    mut take: impl FnMut(Vec<Activity>, Vec<Totals>),
) -> Result<()> {
    let schema = side_by_side(&[], &[]).schema();
    let columns =
        if with_totals { schema.fields().len() } else { ActivityRow::to_batch(&[]).num_columns() };
    file::read_batches(path, contents, schema, columns, None, |batch| {
        let (mut activities, mut totals) = (Vec::with_capacity(batch.num_rows()), Vec::new());
        activities.extend(ActivityRow::from_batch(batch).map(ActivityRow::into_activity));
        if with_totals {
            totals.reserve(batch.num_rows());
            totals.extend(TotalsRow::from_batch(batch).map(TotalsRow::into_totals));
        }
        take(activities, totals);
    })
}

/// Takes their numbers, in order.
pub fn pick_activities(path: &Path, contents: Bytes, numbers: &[u32]) -> Result<Vec<Activity>> {
    let (schema, mut activities) = (side_by_side(&[], &[]).schema(), Vec::new());
    let columns = ActivityRow::to_batch(&[]).num_columns();
    file::read_batches(path, contents, schema, columns, Some(numbers), |batch| {
        activities.extend(ActivityRow::from_batch(batch).map(ActivityRow::into_activity));
    })?;
    Ok(activities)
}

impl ActivityRow {
    fn new(index: usize, activity: &Activity) -> Self {
        let shape @ Shape { launch, transfer, .. } = &activity.shape;
        Self {
            activity: index as u32,
            process: activity.process,
            kind: shape.kind(),
            name: activity.name.clone(),
            device: shape.device,
            context: shape.context,
            stream: shape.stream,
            thread: shape.thread,
            grid_x: launch.map(|launch| launch.grid_x),
            grid_y: launch.map(|launch| launch.grid_y),
            grid_z: launch.map(|launch| launch.grid_z),
            block_x: launch.map(|launch| launch.block_x),
            block_y: launch.map(|launch| launch.block_y),
            block_z: launch.map(|launch| launch.block_z),
            registers: launch.map(|launch| launch.registers),
            shared_bytes: launch.map(|launch| launch.shared_bytes),
            direction: transfer.map(|transfer| transfer.direction()),
            source: transfer.map(|transfer| transfer.source()),
            destination: transfer.map(|transfer| transfer.destination()),
            graph: shape.graph,
            graph_node: shape.graph_node,
            collective: activity.collective.clone(),
            elements: shape.collective.map(|collective| collective.elements),
        }
    }

    fn into_activity(self) -> Activity {
        let shape = Shape {
            kind: self.kind.into(),
            name: 0,
            stack: None,
            device: self.device,
            context: self.context,
            stream: self.stream,
            thread: self.thread,
            launch: self.launch(),
            transfer: self.transfer(),
            graph: self.graph,
            graph_node: self.graph_node,
            collective: self.elements.map(|elements| Collective { name: 0, elements }),
        };
        Activity { process: self.process, name: self.name, collective: self.collective, shape }
    }

    fn launch(&self) -> Option<Launch> {
        Some(Launch {
            grid_x: self.grid_x?,
            grid_y: self.grid_y?,
            grid_z: self.grid_z?,
            block_x: self.block_x?,
            block_y: self.block_y?,
            block_z: self.block_z?,
            registers: self.registers?,
            shared_bytes: self.shared_bytes?,
        })
    }

    fn transfer(&self) -> Option<Transfer> {
        Some(Transfer {
            direction: self.direction?.into(),
            source: self.source?.into(),
            destination: self.destination?.into(),
        })
    }
}

impl TotalsRow {
    fn new(totals: &Totals) -> Self {
        let (buckets, bucket_counts) = totals.histogram.0.iter().copied().unzip();
        Self {
            count: totals.count,
            total_ns: totals.total_ns,
            min_ns: totals.min_ns,
            max_ns: totals.max_ns,
            squares: totals.squares,
            buckets,
            bucket_counts,
            bytes: totals.bytes,
            first_start_ns: totals.first.0,
            first_duration_ns: totals.first.1,
        }
    }

    fn into_totals(self) -> Totals {
        Totals {
            count: self.count,
            total_ns: self.total_ns,
            min_ns: self.min_ns,
            max_ns: self.max_ns,
            squares: self.squares,
            histogram: Histogram(self.buckets.into_iter().zip(self.bucket_counts).collect()),
            bytes: self.bytes,
            first: (self.first_start_ns, self.first_duration_ns),
        }
    }
}
