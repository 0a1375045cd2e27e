//! The documented tables, with names already joined, as Arrow batches.

mod columns;
pub(crate) mod rows;
mod scan;

use columns::*;
use gpuagent_proto::Kind;
use rows::Source;
pub use scan::Scan;

pub struct Table {
    pub name: &'static str,
    source: Source,
    columns: &'static [&'static [Column]],
}

pub static TABLES: [Table; 11] = [
    Table {
        name: "kernels",
        source: Source::Work(|item| item.kind() == Kind::Kernel),
        columns: &[NAMES, TIMES, STREAM, CONFIGURATION, COLLECTIVE, LAUNCHER, DEVICE, PROCESS],
    },
    Table {
        name: "copies",
        source: Source::Work(|item| item.kind() == Kind::Copy),
        columns: &[TRANSFER, BYTES, TIMES, STREAM, LAUNCHER, DEVICE, PROCESS],
    },
    Table {
        name: "gpu_work",
        source: Source::Work(|_| true),
        columns: &[KIND, NAMES, TIMES, BYTES, STREAM, LAUNCHER, DEVICE, PROCESS],
    },
    Table {
        name: "api_calls",
        source: Source::Host(|item| item.kind() == Kind::Api),
        columns: &[HOST_SPAN, TIMES, CORRELATION, PROCESS],
    },
    Table {
        name: "ranges",
        source: Source::Host(|item| matches!(item.kind(), Kind::Range | Kind::Operator)),
        columns: &[KIND, HOST_SPAN, TIMES, PROCESS],
    },
    Table {
        name: "stacks",
        source: Source::Stacks,
        columns: &[STACK, KIND, NAMES, TIMES, STREAM, LAUNCHER, DEVICE, PROCESS],
    },
    Table {
        name: "allocations",
        source: Source::Allocations,
        columns: &[KIND, ALLOCATION, CORRELATION, DEVICE, PROCESS],
    },
    Table { name: "samples", source: Source::Samples, columns: &[NAMES, SAMPLE, DEVICE, PROCESS] },
    Table {
        name: "counters",
        source: Source::Counters,
        columns: &[NAMES, COUNTER, TIMES, CONFIGURATION, DEVICE, PROCESS],
    },
    Table { name: "processes", source: Source::Processes, columns: &[PROCESS, PROCESS_FACTS] },
    Table { name: "devices", source: Source::Devices, columns: &[DEVICE, DEVICE_FACTS] },
];

impl Table {
    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name == name)
    }

    /// Of the columns at these positions, or of all.
    pub fn scan(&self, projection: Option<&[usize]>) -> Scan {
        let all: Vec<_> = self.columns.iter().copied().flatten().collect();
        let columns = match projection {
            Some(positions) => positions.iter().map(|&position| all[position]).collect(),
            None => all,
        };
        Scan::new(self.source, columns)
    }
}
