//! The columns, in the groups that tables share.

use std::borrow::Cow;

use gpuagent_proto::{Device, Kind, Memory, Process, Transfer};
use gpucollector_reports::scope::{Gpu, Member};
use gpucollector_reports::source::origins::weighted_ns;

use super::rows::{Row, innermost};

pub type Cell<T> = fn(&Row) -> Option<T>;
/// Empty text is absent too.
pub type TextCell = for<'a> fn(&Row<'a>) -> Option<Cow<'a, str>>;

pub enum Value {
    /// Always signed, so that the difference of two columns is an integer.
    Integer(Cell<i64>),
    Real(Cell<f64>),
    Flag(Cell<bool>),
    Text(TextCell),
}

pub struct Column {
    pub name: &'static str,
    pub value: Value,
    pub needs_launcher: bool,
}

const fn column(name: &'static str, value: Value) -> Column {
    Column { name, value, needs_launcher: false }
}

const fn integer(name: &'static str, cell: Cell<i64>) -> Column {
    column(name, Value::Integer(cell))
}

const fn flag(name: &'static str, cell: Cell<bool>) -> Column {
    column(name, Value::Flag(cell))
}

const fn text(name: &'static str, cell: TextCell) -> Column {
    column(name, Value::Text(cell))
}

const fn of_launcher(column: Column) -> Column {
    Column { needs_launcher: true, ..column }
}

fn number(value: impl TryInto<i64>) -> Option<i64> {
    value.try_into().ok()
}

/// For the fields in which 0 stands for unknown.
fn known(value: impl TryInto<i64>) -> Option<i64> {
    number(value).filter(|&value| value != 0)
}

fn hex(id: u64) -> Option<Cow<'static, str>> {
    Some(format!("{id:016x}").into())
}

fn memory(kind: Memory) -> Option<Cow<'static, str>> {
    (kind != Memory::Unknown).then(|| kind.label().into())
}

impl<'a> Row<'a> {
    fn member(&self) -> Option<&'a Member> {
        self.cast.members.get(self.member?)
    }

    fn process(&self) -> Option<&'a Process> {
        Some(&self.member()?.facts.process)
    }

    fn gpu(&self) -> Option<&'a Gpu> {
        self.cast.gpus.get(self.gpu?)
    }

    fn device(&self) -> Option<&'a Device> {
        Some(&self.gpu()?.device)
    }

    fn transfer(&self) -> Option<Transfer> {
        Some(self.item?.shape.transfer.unwrap_or_default())
    }
}

pub const KIND: &[Column] = &[text("kind", |row| Some(row.item?.kind().label().into()))];

pub const NAMES: &[Column] = &[
    text("name", |row| {
        row.item.map(|item| item.title()).or_else(|| Some(row.kernel?.full().into()))
    }),
    text("short_name", |row| {
        row.item.map(|item| item.short_title()).or_else(|| Some(row.kernel?.short())).map(Cow::from)
    }),
];

pub const TIMES: &[Column] = &[
    integer("start_ns", |row| row.start_ns),
    integer("duration_ns", |row| number(row.duration_ns?)),
    integer("end_ns", |row| row.start_ns?.checked_add_unsigned(row.duration_ns?)),
];

pub const BYTES: &[Column] = &[integer("bytes", |row| {
    number(row.span?.bytes)
        .filter(|_| row.item.is_some_and(|item| matches!(item.kind(), Kind::Copy | Kind::Memset)))
})];

pub const STREAM: &[Column] = &[
    integer("stream", |row| number(row.item?.shape.stream)),
    integer("context", |row| known(row.item?.shape.context)),
    integer("graph", |row| known(row.item?.shape.graph)),
    integer("graph_node", |row| known(row.item?.shape.graph_node)),
];

pub const CONFIGURATION: &[Column] = &[
    integer("grid_x", |row| known(row.launch?.grid_x)),
    integer("grid_y", |row| known(row.launch?.grid_y)),
    integer("grid_z", |row| known(row.launch?.grid_z)),
    integer("block_x", |row| known(row.launch?.block_x)),
    integer("block_y", |row| known(row.launch?.block_y)),
    integer("block_z", |row| known(row.launch?.block_z)),
    integer("registers", |row| known(row.launch?.registers)),
    integer("shared_bytes", |row| number(row.launch?.shared_bytes)),
];

pub const COLLECTIVE: &[Column] = &[
    flag("is_communication", |row| {
        Some(row.item?.class? == gpucollector_store::rollup::Class::Communication)
    }),
    text("collective", |row| row.item?.collective.as_deref().map(Cow::from)),
    integer("elements", |row| number(row.item?.shape.collective?.elements)),
];

pub const TRANSFER: &[Column] = &[
    text("direction", |row| Some(row.transfer()?.direction().label().into())),
    text("source", |row| memory(row.transfer()?.source())),
    text("destination", |row| memory(row.transfer()?.destination())),
];

const CORRELATION_COLUMN: Column = integer("correlation", |row| known(row.span?.correlation));
pub const CORRELATION: &[Column] = &[CORRELATION_COLUMN];

pub const LAUNCHER: &[Column] = &[
    CORRELATION_COLUMN,
    of_launcher(text("call_name", |row| Some(row.call?.item.name.full().into()))),
    of_launcher(integer("call_start_ns", |row| Some(row.call?.start_ns))),
    of_launcher(integer("call_duration_ns", |row| number(row.call?.duration_ns))),
    of_launcher(integer("call_thread", |row| Some(row.call?.item.shape.thread.cast_signed()))),
    of_launcher(text("operator_name", |row| innermost(row.frame, Kind::Operator).map(Cow::from))),
    of_launcher(text("range_name", |row| innermost(row.frame, Kind::Range).map(Cow::from))),
];

pub const HOST_SPAN: &[Column] = &[
    text("name", |row| Some(row.item?.title())),
    integer("thread", |row| Some(row.item?.shape.thread.cast_signed())),
];

pub const STACK: &[Column] = &[
    text("frames", |row| Some(row.stack?.0.into())),
    integer("weight", |row| number(row.stack?.1)),
    integer("gpu_ns", |row| number(weighted_ns(row.span?, row.stack?.1))),
];

pub const ALLOCATION: &[Column] = &[
    text("memory", |row| memory(row.transfer()?.destination())),
    integer("address", |row| Some(row.span?.operator)),
    integer("bytes", |row| known(row.span?.bytes)),
    integer("start_ns", |row| row.start_ns),
];

pub const SAMPLE: &[Column] = &[
    text("reason", |row| Some((*row.sample?.0.reason).into())),
    integer("samples", |row| number(row.sample?.1.samples)),
    integer("not_issued_samples", |row| number(row.sample?.1.not_issued)),
    integer("period_cycles", |row| 2_i64.checked_pow(row.sample?.0.period)),
    integer("pc_offset", |row| number(row.sample?.1.offset)),
    text("cubin_crc", |row| hex(row.sample?.0.cubin_crc)),
    flag("weak_crc", |row| Some(row.sample?.0.weak_crc)),
    integer("time_ns", |row| row.sample?.1.time_ns),
];

pub const COUNTER: &[Column] = &[
    text("metric", |row| row.counter.map(|it| (*it.reading.metrics[it.position]).into())),
    column("value", Value::Real(|row| row.counter.map(|it| it.reading.values[it.position]))),
    text("unit", |row| row.counter.map(|it| (*it.reading.units[it.position]).into())),
    integer("reading_id", |row| number(row.counter?.serial)),
];

const RUN: Column = text("run", |row| hex(row.cast.runs[row.run].id));

pub const DEVICE: &[Column] = &[
    integer("device", |row| number(row.device()?.ordinal)),
    integer("device_id", |row| number(row.gpu?)),
];

pub const PROCESS: &[Column] = &[
    text("process", |row| Some(row.member()?.label().into())),
    integer("process_id", |row| number(row.member?)),
    integer("rank", |row| number(row.member()?.rank()?)),
    RUN,
    flag("simulated", |row| Some(row.process()?.simulated)),
];

pub const PROCESS_FACTS: &[Column] = &[
    text("run_name", |row| Some((&row.cast.runs[row.run].name).into())),
    text("host", |row| Some((&row.process()?.host).into())),
    integer("pid", |row| known(row.process()?.pid)),
    text("program", |row| Some((&row.process()?.program).into())),
    text("script", |row| Some((&row.process()?.script).into())),
    text("labels", |row| Some(serde_json::to_string(&row.process()?.labels).ok()?.into())),
    integer("cupti_version", |row| known(row.process()?.cupti_version)),
    flag("ended", |row| Some(row.member()?.facts.ended)),
];

pub const DEVICE_FACTS: &[Column] = &[
    text("device_label", |row| Some((&row.gpu()?.label).into())),
    text("name", |row| Some((&row.device()?.name).into())),
    text("uuid", |row| Some((&row.device()?.uuid).into())),
    text("host", |row| Some((&row.gpu()?.host).into())),
    text("compute_capability", |row| {
        let device = row.device().filter(|device| device.compute_major > 0)?;
        Some(format!("{}.{}", device.compute_major, device.compute_minor).into())
    }),
    integer("sm_count", |row| known(row.device()?.sm_count)),
    integer("clock_khz", |row| known(row.device()?.clock_khz)),
    integer("memory_bytes", |row| known(row.device()?.memory_bytes)),
    integer("memory_bytes_per_second", |row| known(row.device()?.memory_bytes_per_second)),
    RUN,
    flag("simulated", |row| {
        let seat = row.cast.seats.iter().find(|seat| Some(seat.gpu) == row.gpu)?;
        Some(row.cast.members[seat.member].facts.process.simulated)
    }),
];
