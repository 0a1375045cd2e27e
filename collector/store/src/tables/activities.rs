//! The `activities` table: what the spans of a part have in common, with their rollups.

use std::sync::Arc;

use gpuagent_proto::{Collective, Direction, Kind, Launch, Memory, Shape, Transfer};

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
    pub struct ActivityRow {
        activity: u32,
        process: u64,
        kind: Arc<str>,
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
        direction: Option<Arc<str>>,
        source: Option<Arc<str>>,
        destination: Option<Arc<str>>,
        graph: u32,
        graph_node: u64,
        collective: Option<Arc<str>>,
        elements: Option<u64>,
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

impl ActivityRow {
    pub fn new(index: usize, activity: &Activity, totals: &Totals) -> Self {
        let Shape {
            device,
            context,
            stream,
            thread,
            launch,
            transfer,
            graph,
            graph_node,
            collective,
            ..
        } = activity.shape;
        let (buckets, bucket_counts) = totals.histogram.0.iter().copied().unzip();
        Self {
            activity: index as u32,
            process: activity.process,
            kind: activity.shape.kind().label().into(),
            name: activity.name.clone(),
            device,
            context,
            stream,
            thread,
            grid_x: launch.map(|launch| launch.grid_x),
            grid_y: launch.map(|launch| launch.grid_y),
            grid_z: launch.map(|launch| launch.grid_z),
            block_x: launch.map(|launch| launch.block_x),
            block_y: launch.map(|launch| launch.block_y),
            block_z: launch.map(|launch| launch.block_z),
            registers: launch.map(|launch| launch.registers),
            shared_bytes: launch.map(|launch| launch.shared_bytes),
            direction: transfer.map(|transfer| transfer.direction().label().into()),
            source: transfer.map(|transfer| transfer.source().label().into()),
            destination: transfer.map(|transfer| transfer.destination().label().into()),
            graph,
            graph_node,
            collective: activity.collective.clone(),
            elements: collective.map(|collective| collective.elements),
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

    pub fn into_parts(self) -> (Activity, Totals) {
        let shape = Shape {
            kind: Kind::from_label(&self.kind).unwrap_or_default().into(),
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
        let totals = Totals {
            count: self.count,
            total_ns: self.total_ns,
            min_ns: self.min_ns,
            max_ns: self.max_ns,
            squares: self.squares,
            histogram: Histogram(self.buckets.into_iter().zip(self.bucket_counts).collect()),
            bytes: self.bytes,
            first: (self.first_start_ns, self.first_duration_ns),
        };
        (
            Activity { process: self.process, name: self.name, collective: self.collective, shape },
            totals,
        )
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
            direction: Direction::from_label(self.direction.as_ref()?)?.into(),
            source: Memory::from_label(self.source.as_ref()?)?.into(),
            destination: Memory::from_label(self.destination.as_ref()?)?.into(),
        })
    }
}
