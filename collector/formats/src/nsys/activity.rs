//! Turns the rows of the activity tables into records.

use std::thread;

use foldhash::HashMap;
use gpuagent_proto::{Direction, Kind, Launch, Memory, Shape, Transfer};

use super::database::{Database, Scan};
use super::ids::{self, ProcessId};
use super::processes::Processes;
use super::rows::Row;
use super::strings::Strings;
use super::targets::Targets;
use crate::Problem;
use crate::output::Output;
use crate::record::{Record, graph_of};

/// Driver calls are in here too.
const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
const NVTX: &str = "NVTX_EVENTS";
const GPU_WORK: [(&str, Kind); 4] = [
    ("CUPTI_ACTIVITY_KIND_KERNEL", Kind::Kernel),
    ("CUPTI_ACTIVITY_KIND_MEMCPY", Kind::Copy),
    ("CUPTI_ACTIVITY_KIND_MEMSET", Kind::Memset),
    ("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", Kind::Graph),
];

/// All that is read of those tables.
const GPU_COLUMNS: &str = "start end globalPid deviceId contextId streamId correlationId graphId \
    graphNodeId bytes copyKind srcKind dstKind gridX gridY gridZ blockX blockY blockZ \
    registersPerThread staticSharedMemory dynamicSharedMemory";

/// Values of `eventType`, as traced and as loaded from NVTXT files. The others only name things.
const NVTX_MARKS: &str = "eventType IN (34, 65)";
const NVTX_RANGES: &str = "eventType IN (59, 60, 70, 71)";

pub fn count_rows(database: &Database) -> Result<i64, Problem> {
    let tables = GPU_WORK.iter().map(|&(table, _)| table).chain([CALLS, NVTX]);
    tables.map(|table| database.count(table)).sum()
}

/// Whether any thread has two rows with one correlation id. Far quicker than sorting them.
fn has_repeated_calls(database: &Database) -> Result<bool, Problem> {
    let (mut seen, mut has_repeats) = (HashMap::<(i64, i64), u64>::default(), false);
    let columns = "globalTid correlationId";
    database.scan(Scan { table: CALLS, columns, ..Scan::default() }, |row| {
        let correlation: i64 = row.or_zero("correlationId");
        let bits = seen.entry((row.or_zero("globalTid"), correlation >> 6)).or_default();
        let bit = u64::from(correlation != 0) << (correlation & 63);
        has_repeats |= *bits & bit != 0;
        *bits |= bit;
        Ok(())
    })?;
    Ok(has_repeats)
}

pub struct Importer<'a, 'sink> {
    database: &'a Database,
    strings: Strings,
    processes: Processes<'a, 'sink>,
    count_row: &'a dyn Fn(),
}

impl<'a, 'sink> Importer<'a, 'sink> {
    pub fn new(
        database: &'a Database,
        output: &'a mut Output<'sink>,
        count_row: &'a dyn Fn(),
    ) -> Result<Self, Problem> {
        Ok(Self {
            database,
            strings: database.strings()?,
            processes: Processes::new(Targets::read(database)?, output),
            count_row,
        })
    }

    pub fn run(mut self) -> Result<(), Problem> {
        self.meet_first_caller()?;
        let other = self.database.reopen()?;
        let has_repeats = thread::scope(|threads| {
            let checking = threads.spawn(|| has_repeated_calls(&other));
            GPU_WORK.into_iter().try_for_each(|(table, kind)| self.gpu_work(table, kind))?;
            checking.join().expect("a scan does not panic")
        })?;
        self.calls(has_repeats)?;
        self.nvtx(NVTX_MARKS, |row| row.integer("start"))?;
        self.nvtx(&format!("{NVTX_RANGES} AND end IS NOT NULL"), |row| row.integer("end"))?;
        // Last, so that the end of the capture is known.
        let latest_ns = self.processes.latest_ns();
        let capture_end = |row: &Row| Some(latest_ns.max(row.integer("start")?));
        self.nvtx(&format!("{NVTX_RANGES} AND end IS NULL"), capture_end)?;
        self.processes.finish()
    }

    /// GPU work that names no process is taken to be this one's.
    fn meet_first_caller(&mut self) -> Result<(), Problem> {
        self.database.scan(Scan { table: CALLS, clauses: "LIMIT 1", ..Scan::default() }, |row| {
            process(row, "globalTid").into_iter().for_each(|it| self.processes.meet(it));
            Ok(())
        })
    }

    /// One call can have a second row nested in its first. The order puts that right after it.
    fn calls(&mut self, has_repeats: bool) -> Result<(), Problem> {
        let order = "ORDER BY globalTid, correlationId, start, end DESC";
        let clauses = if has_repeats { order } else { "" };
        let (columns, mut outer) = ("start end globalTid correlationId", None);
        self.database.scan(Scan { table: CALLS, columns, names: &["nameId"], clauses }, |row| {
            (self.count_row)();
            let (thread, correlation) =
                (row.or_zero::<i64>("globalTid"), row.or_zero("correlationId"));
            let end = row.integer("end");
            let is_nested = |(call, outer_end)| call == (thread, correlation) && end <= outer_end;
            if correlation != 0 && outer.is_some_and(is_nested) {
                return Ok(());
            }
            outer = Some(((thread, correlation), end));
            let name = self.strings.get(row.name_id())?;
            let record = Record { correlation, ..on_host(row, Kind::Api, name) };
            self.processes.add(process(row, "globalTid"), timed(record, row, end))
        })
    }

    fn gpu_work(&mut self, table: &str, kind: Kind) -> Result<(), Problem> {
        let names = &["demangledName", "mangledName", "shortName"];
        self.database.scan(Scan { table, columns: GPU_COLUMNS, names, clauses: "" }, |row| {
            (self.count_row)();
            let name = self.strings.get(row.name_id())?;
            let record = timed(on_gpu(row, kind, name), row, row.integer("end"));
            self.processes.add(process(row, "globalPid"), record)
        })
    }

    fn nvtx(&mut self, filter: &str, end: impl Fn(&Row) -> Option<i64>) -> Result<(), Problem> {
        let (columns, clauses) = ("start end globalTid text", &format!("WHERE {filter}"));
        self.database.scan(Scan { table: NVTX, columns, names: &["textId"], clauses }, |row| {
            (self.count_row)();
            let text = row.text("text").filter(|text| !text.is_empty());
            let name = text.as_deref().map_or_else(|| self.strings.get(row.name_id()), Ok)?;
            let record = timed(on_host(row, Kind::Range, name), row, end(row));
            self.processes.add(process(row, "globalTid"), record)
        })
    }
}

fn process(row: &Row, column: &'static str) -> Option<ProcessId> {
    row.integer(column).map(ProcessId::from_global)
}

fn timed<'a>(record: Record<'a>, row: &Row, end_ns: Option<i64>) -> Record<'a> {
    let start_ns = row.integer("start");
    let duration_ns = start_ns.and_then(|start_ns| end_ns?.checked_sub(start_ns));
    Record { start_ns, duration_ns, ..record }
}

fn on_host<'a>(row: &Row, kind: Kind, name: &'a str) -> Record<'a> {
    Record::on_host(kind, ids::thread(row.or_zero("globalTid")), name)
}

fn on_gpu<'a>(row: &Row, kind: Kind, name: &'a str) -> Record<'a> {
    let graph_node = row.or_zero("graphNodeId");
    let mut shape = Shape {
        kind: kind.into(),
        device: row.or_zero("deviceId"),
        context: row.or_zero("contextId"),
        stream: row.or_zero("streamId"),
        launch: (kind == Kind::Kernel).then(|| launch(row)),
        graph: row.integer("graphId").unwrap_or(graph_of(graph_node)),
        graph_node,
        ..Shape::default()
    };
    let mut correlation = row.or_zero("correlationId");
    if kind == Kind::Copy {
        let copy_kind = row.or_zero("copyKind");
        shape.transfer = Some(match migration(copy_kind) {
            Some(direction) => {
                correlation = 0;
                transfer(direction, [Memory::Managed; 2])
            }
            None => {
                let memories = ["srcKind", "dstKind"].map(|column| memory(row, column));
                transfer(Direction::from_cupti(copy_kind), memories)
            }
        });
    }
    Record { shape, name, correlation, bytes: row.or_zero("bytes"), ..Record::default() }
}

fn launch(row: &Row) -> Launch {
    let static_shared: u32 = row.or_zero("staticSharedMemory");
    Launch {
        grid_x: row.or_zero("gridX"),
        grid_y: row.or_zero("gridY"),
        grid_z: row.or_zero("gridZ"),
        block_x: row.or_zero("blockX"),
        block_y: row.or_zero("blockY"),
        block_z: row.or_zero("blockZ"),
        registers: row.or_zero("registersPerThread"),
        shared_bytes: static_shared.saturating_add(row.or_zero("dynamicSharedMemory")),
    }
}

fn transfer(direction: Direction, [source, destination]: [Memory; 2]) -> Transfer {
    Transfer { direction: direction.into(), source: source.into(), destination: destination.into() }
}

/// The kinds that nsys adds to CUPTI's, for unified memory. No call launches these copies.
fn migration(copy_kind: u8) -> Option<Direction> {
    match copy_kind {
        11 => Some(Direction::HostToDevice),
        12 => Some(Direction::DeviceToHost),
        13 => Some(Direction::DeviceToDevice),
        _ => None,
    }
}

/// nsys counts from pageable at 0, where CUPTI has unknown.
fn memory(row: &Row, column: &'static str) -> Memory {
    let cupti_kind = row.integer(column).map(|kind: u8| kind.saturating_add(1));
    cupti_kind.map_or(Memory::Unknown, Memory::from_cupti)
}
