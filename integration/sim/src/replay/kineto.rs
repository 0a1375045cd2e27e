//! PyTorch profiler traces.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::recording::{Operation, Recording};

/// A script that repeats every kernel, copy and memset of a trace, at its recorded time.
pub fn kineto(path: impl AsRef<Path>) -> Result<String> {
    let recording = Recording::read(path.as_ref())?;
    let clock = recording.operations.first().map(|first| format!("clock {}\n", first.start));
    Ok(clock.unwrap_or_default() + &recording.setup() + &recording.block())
}

/// A script that cycles through a trace's operations until it has made `records` records, at up
/// to `rate` a second.
pub fn kineto_flood(path: impl AsRef<Path>, records: u64, rate: Option<u64>) -> Result<String> {
    let recording = Recording::read(path.as_ref())?;
    ensure!(!recording.operations.is_empty(), "{} has no GPU work", path.as_ref().display());
    Ok(recording.flood(records, rate.unwrap_or(0)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trace<'a> {
    #[serde(borrow)]
    trace_events: Vec<Event<'a>>,
    base_time_nanoseconds: u64,
    device_properties: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    id: u32,
    name: String,
}

/// Times stay text, because an `f64` cannot hold nanoseconds since the epoch.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    cat: String,
    name: String,
    #[serde(borrow)]
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    #[serde(alias = "inDevice")]
    device: u32,
    #[serde(alias = "inContext")]
    context: Option<u32>,
    #[serde(rename = "toDevice")]
    peer: u32,
    stream: u32,
    correlation: u32,
    #[serde(rename = "graph id")]
    graph: u32,
    #[serde(rename = "graph node id")]
    node: u64,
    grid: [u32; 3],
    block: [u32; 3],
    #[serde(rename = "registers per thread")]
    registers: u32,
    #[serde(rename = "shared memory")]
    shared: u32,
    bytes: u64,
}

impl Recording {
    /// Reads a PyTorch profiler trace.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let recording = read_text(path).and_then(|text| Self::parse(&text));
        recording.with_context(|| format!("cannot replay {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let trace = if text.trim_start().starts_with('[') {
            Trace { trace_events: serde_json::from_str(text)?, ..Trace::default() }
        } else {
            serde_json::from_str(text)?
        };
        let mut operations = Vec::new();
        for event in &trace.trace_events {
            operations.extend(event.operation(trace.base_time_nanoseconds)?);
        }
        operations.sort_by_key(|operation| operation.start);
        let devices = trace.device_properties.into_iter();
        Ok(Self { device_names: devices.map(|gpu| (gpu.id, gpu.name)).collect(), operations })
    }
}

impl Event<'_> {
    /// Returns `None` for an event that is not GPU work.
    fn operation(&self, base_ns: u64) -> Result<Option<Operation>> {
        let describe = match self.cat.as_str() {
            "kernel" | "Kernel" => kernel,
            "gpu_memcpy" | "Memcpy" => copy,
            "gpu_memset" | "Memset" => memset,
            _ => return Ok(None),
        };
        let ((ts, dur), args) = (self.ts.zip(self.dur).zip(self.args))
            .with_context(|| format!("{} lacks ts, dur or args", self.name))?;
        let (start, duration) = (base_ns + nanoseconds(ts.get())?, nanoseconds(dur.get())?);
        let args: Args = serde_json::from_str(args.get())?;
        let Args { device, stream, correlation, graph, node, .. } = args;
        let context = args.context.unwrap_or(device + 1);
        let what =
            describe(&self.name, &args).with_context(|| format!("odd name {}", self.name))?;
        let kernel = self.cat.eq_ignore_ascii_case("kernel").then(|| self.name.clone());
        let details =
            format!("{what} stream={stream} correlation={correlation} graph={graph} node={node}");
        Ok(Some(Operation { kernel, start, duration, device, context, details }))
    }
}

fn kernel(_name: &str, args: &Args) -> Option<String> {
    let [grid, block] = [args.grid, args.block].map(|[x, y, z]| format!("{x},{y},{z}"));
    let Args { registers, shared, .. } = args;
    Some(format!("grid={grid} block={block} registers={registers} shared={shared}"))
}

/// Reads a name such as `Memcpy HtoD (Pinned -> Device)`.
fn copy(name: &str, Args { bytes, peer, .. }: &Args) -> Option<String> {
    let (direction, kinds) = name.strip_prefix("Memcpy ")?.strip_suffix(')')?.split_once(" (")?;
    let (from, to) = kinds.split_once(" -> ")?;
    let (from, to) = (memory_kind(from), memory_kind(to));
    Some(format!("copy {direction} from={from} to={to} bytes={bytes} peer={peer}"))
}

/// Reads a name such as `Memset (Device)`.
fn memset(name: &str, Args { bytes, .. }: &Args) -> Option<String> {
    let to = memory_kind(name.strip_prefix("Memset (")?.strip_suffix(')')?);
    Some(format!("memset to={to} bytes={bytes}"))
}

fn memory_kind(name: &str) -> String {
    name.to_lowercase().replace(' ', "_")
}

/// Converts decimal microseconds, dropping anything finer than a nanosecond.
fn nanoseconds(microseconds: &str) -> Result<u64> {
    let (whole, fraction) = microseconds.split_once('.').unwrap_or((microseconds, ""));
    ensure!(fraction.bytes().all(|byte| byte.is_ascii_digit()), "odd time {microseconds}");
    format!("{whole}{fraction:0<3.3}").parse().with_context(|| format!("odd time {microseconds}"))
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    if !bytes.starts_with(b"\x1f\x8b") {
        return Ok(String::from_utf8(bytes)?);
    }
    let mut text = String::new();
    MultiGzDecoder::new(bytes.as_slice()).read_to_string(&mut text)?;
    Ok(text)
}
