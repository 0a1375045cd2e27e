//! Reports as whole processes, on a large run, on one second of it, and on a small one.

use anyhow::{Result, ensure};
use gpuagent_integration::{Sandbox, finish};

use crate::measure::{Cost, MIB, Row, Target, median, show};
use crate::{Bench, peers};

const REPORTS: [&str; 13] = [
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
    "metrics",
    "diagnose",
];
/// Each with a key whose sum DuckDB must get too.
const IN_DUCKDB: [(&str, &str, &str); 4] = [
    ("summary", "summary", "busy_ns"),
    ("kernels", "kernels", "total_ns"),
    ("gaps", "gaps --limit 20", "duration_ns"),
    ("overlap", "overlap --section concurrency --limit 1", "total_ns"),
];

fn time(sandbox: &Sandbox, words: &str) -> Result<Cost> {
    median(|| Cost::of(&mut sandbox.collector(words)))
}

fn slowest(sandbox: &Sandbox, options: &str) -> Result<String> {
    let costs =
        REPORTS.iter().map(|report| Ok((time(sandbox, &format!("{report} {options}"))?, report)));
    let (cost, report) =
        costs.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or((Cost::default(), &""));
    Ok(format!("{cost} ({report})"))
}

pub fn run(bench: &Bench, events: u64) -> Result<()> {
    let sandbox = bench.sandbox();
    sandbox.record(&(bench.flood(events, 3_000_000)? + "await-records"));
    println!("Reports on {} events:", sandbox.total("runs", "gpu_records"));
    for report in REPORTS {
        let ours = time(&sandbox, report)?;
        let Some((_, words, key)) = IN_DUCKDB.iter().find(|query| query.0 == report) else {
            show(format!("  {report}"), ours);
            continue;
        };
        let duckdb = || {
            peers::python("duckdb_reports.py").map(|mut python| {
                python.arg(report).arg(sandbox.data()).current_dir(sandbox.path(""));
                python
            })
        };
        let theirs = median(|| Cost::of(duckdb()?.arg(sandbox.path("answer"))))?;
        let answer = std::fs::read_to_string(sandbox.path("answer"))?;
        ensure!(
            answer == sandbox.total(words, key).to_string(),
            "DuckDB's {report} differs: {answer}"
        );
        let row = Row::new(format!("  {report}"), ours).beside("DuckDB", theirs);
        let ratio = theirs.wall.div_duration_f64(ours.wall);
        let mib = ours.peak_bytes as f64 / MIB;
        match report {
            "gaps" | "overlap" => row.times(ratio, 4.0).target(mib, "MiB", Target::AtMost(512.0)),
            _ => row.times(ratio, 10.0),
        }
        .show();
    }
    let middle_ms = sandbox.total("runs", "span_ns") / 2_000_000;
    show(
        "  the slowest, on one second of it",
        slowest(&sandbox, &format!("--from {middle_ms}ms --to {}ms", middle_ms + 1000))?,
    );

    let small = bench.sandbox();
    finish(
        small
            .collector("import")
            .arg(bench.recordings.join("kineto/hta_a100_cudagraphs_nccl.json.gz")),
    )
    .success();
    show("The slowest report on a trace of 67,000 events", slowest(&small, "")?);
    Ok(())
}
