//! `sql` as a whole process, beside DuckDB with the same query on the same tables, exported.

use anyhow::{Result, ensure};
use gpuagent_integration::finish;

use crate::measure::{Cost, Row, median};
use crate::{Bench, peers};

/// A few minutes of training, and ten times that.
const EVENTS: [u64; 2] = [1_000_000, 10_000_000];

pub fn run(bench: &Bench) -> Result<()> {
    for events in EVENTS {
        let sandbox = bench.sandbox();
        sandbox.record(&(bench.flood(events, 3_000_000)? + "await-records"));
        finish(&mut sandbox.collector("export --format parquet --output tables")).success();
        let start_ns = sandbox.rows("timeline --limit 1")[0]["start_ns"].as_u64().unwrap_or(0);
        let middle_ns = start_ns + sandbox.total("runs", "span_ns") / 2;
        let by_name = "SELECT name, sum(duration_ns) AS ns FROM kernels GROUP BY name";
        let total = "SELECT sum(duration_ns) AS ns FROM kernels";
        println!("SQL on {} events:", sandbox.total("runs", "gpu_records"));
        for (what, query) in [
            ("time by kernel", format!("SELECT max(ns) AS ns FROM ({by_name})")),
            ("some kernels", format!("{total} WHERE name LIKE '%gemm%'")),
            (
                "one second",
                format!("{total} WHERE start_ns BETWEEN {middle_ns} AND {middle_ns} + 1000000000"),
            ),
        ] {
            let mut ours = sandbox.collector("sql --format csv");
            let mut theirs = peers::python("duckdb_sql.py")?;
            ours.arg(&query);
            theirs.arg(sandbox.path("tables")).arg(&query);
            let answers = [&mut ours, &mut theirs].map(|it| finish(it).success().stdout);
            ensure!(answers[0] == format!("ns\n{}", answers[1]), "{query}: {answers:?}");
            Row::new(format!("  {what}"), median(|| Cost::of(&mut ours))?)
                .beside("DuckDB", median(|| Cost::of(&mut theirs))?)
                .show();
        }
    }
    Ok(())
}
