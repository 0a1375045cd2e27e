//! What one collector and a folder make of the same job, to compare with.

use std::process::Stdio;

use anyhow::{Result, ensure};
use gpuagent_integration::{Binaries, Sandbox, finish};
use serde_json::{Value, json};

use crate::job::Job;

pub const REPORTS: [&str; 9] = [
    "runs",
    "summary",
    "kernels",
    "transfers",
    "overlap",
    "streams",
    "stalls",
    "ranks",
    "kernels --from 200ms --to 400ms",
];
/// What `runs` takes from the real time.
const INCIDENTAL: [&str; 2] = ["started", "span_ns"];

pub struct Reference {
    machine: Sandbox,
    straggler: u64,
}

impl Reference {
    pub fn record(binaries: &Binaries, ranks: u64) -> Result<Self> {
        let machine = Sandbox::with(binaries.clone());
        let (collector, mut job) = (machine.serve(), Job::new(&machine, ranks));
        job.start("0", |_| ());
        job.finish(|| {
            let mut serve = machine.collector("serve --listen late.sock");
            serve.stderr(Stdio::null());
            serve
        })?;
        collector.stop();
        ensure!(machine.total("kernels", "count") == job.kernels(), "one machine miscounts");
        Ok(Self { straggler: job.straggler(), machine })
    }

    /// Fails unless `reader` gives the same rows for a report, with these options added.
    pub fn compare(&self, reader: &Sandbox, words: &[&str], options: &[&str]) -> Result<()> {
        let report = words.join(" ");
        let rows = |host: &Sandbox, options: &[&str]| {
            let answer =
                finish(host.collector("").args(words).args(["--format", "json"]).args(options))
                    .success();
            let mut answer: Value = serde_json::from_str(&answer.stdout).unwrap();
            let mut rows: Vec<Value> = serde_json::from_value(answer["rows"].take()).unwrap();
            for row in rows.iter_mut().filter_map(Value::as_object_mut) {
                row.retain(|key, _| report != "runs" || !INCIDENTAL.contains(&key.as_str()));
            }
            rows
        };
        let (expected, found) = (rows(&self.machine, &[]), rows(reader, options));
        ensure!(!expected.is_empty(), "`{report}` has nothing to compare");
        ensure!(found.len() == expected.len(), "`{report}` has {} rows", found.len());
        for (found, expected) in found.iter().zip(&expected) {
            ensure!(
                found == expected,
                "`{report}` has\n{found}\nwhere one machine has\n{expected}"
            );
        }
        Ok(())
    }

    /// Returns its rank.
    pub fn expect_straggler(&self, reader: &Sandbox) -> Result<u64> {
        let rows = reader.rows("ranks").into_iter().filter(|row| row["straggler"] == true);
        let named: Vec<_> = rows.map(|row| row["rank"].clone()).collect();
        ensure!(named == [json!(self.straggler)], "rank {} lags, not {named:?}", self.straggler);
        Ok(self.straggler)
    }
}
