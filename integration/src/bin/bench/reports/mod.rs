//! Reports as whole processes, on a large run, on one second of it, and on a small one.

mod page;
mod sampled;
pub mod scaling;
mod step;
mod stores;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpuagent_integration::Sandbox;
use gpucollector_store::{Detail, Part, Side, Store, Window};
use rayon::prelude::*;
use stores::Stores;

use crate::measure::{Cost, MIB, Row, Target, median, show};
use crate::{Bench, peers};

const REPORTS: [&str; 17] = [
    "summary",
    "kernels",
    "gaps",
    "overlap",
    "transfers",
    "streams",
    "ranks",
    "timeline",
    "nodes",
    "ops",
    "api",
    "stacks",
    "memory",
    "metrics",
    "stalls",
    "runs",
    "diagnose",
];

fn time(sandbox: &Sandbox, words: &str) -> Result<Cost> {
    median(|| Cost::of(&mut sandbox.collector(words)))
}

/// DuckDB must get the sum of `key` in the report with these options.
fn beside_duckdb(
    sandbox: &Sandbox,
    report: &str,
    options: &str,
    key: &str,
    at_least: f64,
) -> Result<(Row, Cost)> {
    let (ours, answer_file) = (time(sandbox, report)?, sandbox.path("answer"));
    let mut duckdb = peers::python("duckdb_reports.py")?;
    duckdb.arg(report).arg(sandbox.data()).arg(&answer_file).current_dir(sandbox.path(""));
    let theirs = median(|| Cost::of(&mut duckdb))?;
    let answer = std::fs::read_to_string(answer_file)?;
    let expected = sandbox.total(&format!("{report} {options}"), key);
    ensure!(answer == expected.to_string(), "DuckDB's {report} is {answer}, not {expected}");
    let row = Row::new(format!("  {report}"), ours).beside("DuckDB", theirs);
    Ok((row.times(theirs.wall.div_duration_f64(ours.wall), at_least), ours))
}

fn slowest(what: &str, sandbox: &Sandbox, options: &str, most_ms: f64) -> Result<()> {
    let costs = REPORTS.map(|report| Ok((time(sandbox, &format!("{report} {options}"))?, report)));
    let costs = costs.into_iter().collect::<Result<Vec<_>>>()?;
    let (cost, report) = costs.into_iter().max().context("there are no reports")?;
    let row = Row::new(what, format!("{cost} ({report})"));
    row.target(cost.wall.as_secs_f64() * 1e3, "ms", Target::AtMost(most_ms)).show();
    Ok(())
}

fn on_one_second(sandbox: &Sandbox) -> Result<()> {
    let middle_ms = sandbox.total("runs", "span_ns") / 2_000_000;
    let window = format!("--from {middle_ms}ms --to {}ms", middle_ms + 1000);
    slowest("  the slowest report, on one second of it", sandbox, &window, 100.0)
}

/// What no report that looks at each event can beat.
fn decoding_alone(sandbox: &Sandbox) -> Result<Cost> {
    let snapshot = Store::open(&sandbox.data())?.snapshot()?;
    let run = snapshot.load(snapshot.runs()?.first().context("nothing was stored")?.0)?;
    let decode = |part: &Part| {
        part.read_activities(false, |_, _| {})?;
        part.spans(Side::Gpu, Window::ALL, Detail::Times)?.try_for_each(|chunk| chunk.map(drop))
    };
    median(|| {
        let started = Instant::now();
        run.parts.par_iter().try_for_each(decode)?;
        Ok(Cost { wall: started.elapsed(), peak_bytes: 0 })
    })
}

fn on_events(what: &str, sandbox: &Sandbox) -> Result<()> {
    println!("Reports on {what}, {} events:", sandbox.total("runs", "gpu_records"));
    beside_duckdb(sandbox, "summary", "", "busy_ns", 10.0)?.0.show();
    beside_duckdb(sandbox, "kernels", "", "total_ns", 10.0)?.0.show();
    for (report, options, key) in [
        ("gaps", "--limit 20", "duration_ns"),
        ("overlap", "--section concurrency --limit 1", "total_ns"),
    ] {
        let (row, ours) = beside_duckdb(sandbox, report, options, key, 4.0)?;
        row.target(ours.peak_bytes as f64 / MIB, "MiB", Target::AtMost(512.0)).show();
    }
    for report in ["transfers", "streams", "ranks", "timeline", "diagnose"] {
        show(format!("  {report}"), time(sandbox, report)?);
    }
    let floor = decoding_alone(sandbox)?.wall;
    show("  decoding each event's name and times, and no more", format!("{floor:.1?}"));
    page::timeline(sandbox)?;
    on_one_second(sandbox)
}

fn on_samples(sandbox: &Sandbox, counts: u64) -> Result<()> {
    println!("Reports on {counts} counts of PC samples:");
    beside_duckdb(sandbox, "stalls", "", "samples", 10.0)?.0.show();
    for words in ["stalls --by line", "source stage_1$"] {
        show(format!("  {words}"), time(sandbox, words)?);
    }
    on_one_second(sandbox)
}

pub fn run(bench: &Bench, events: u64) -> Result<()> {
    let stores = Stores::new(bench)?;
    on_events("a flood", &stores.flood(events)?)?;
    on_events("50,000 distinct kernels", &stores.distinct_kernels(50_000, events)?)?;
    on_events("512 short processes", &stores.short_processes(512, events)?)?;
    on_events("one kernel a minute", &stores.long_kernels(14_400)?)?;
    on_samples(&stores.samples(events)?, events)?;
    let small = bench.sandbox();
    small.import([bench.recordings.join("kineto/hta_a100_cudagraphs_nccl.json.gz")]);
    slowest("The slowest report on a trace of 67,000 events", &small, "", 50.0)
}
