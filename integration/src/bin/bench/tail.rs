//! From CUPTI handing a sample over to `tail` printing it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gpuagent_integration::Background;
use gpuagent_proto::unix_time_ns;

use crate::Bench;
use crate::measure::{Row, Target};

/// A program hands samples over four times a second, so several run at once.
const PROGRAMS: usize = 8;
const SAMPLES_EACH: usize = 64;
const SAMPLES: usize = PROGRAMS * SAMPLES_EACH;
const PATIENCE: Duration = Duration::from_secs(60);
const PREFIX: &str = "probe_";

/// Each sample is of a function of its own, by which it is known in `tail`'s output.
fn function(program: usize, sample: usize) -> String {
    format!("{PREFIX}{program}_{sample}")
}

fn script(program: usize) -> String {
    let step = |sample| {
        format!("kernel k\n sample {} reason=wait\n await-samples\n", function(program, sample))
    };
    format!("module 1 bytes=a\n{}", (0..SAMPLES_EACH).map(step).collect::<String>())
}

/// Sorted.
fn delays_ms(bench: &Bench, background_rate: Option<u64>) -> Result<Vec<f64>> {
    let sandbox = bench.sandbox();
    let _collector = sandbox.serve();
    let load = background_rate.map(|rate| bench.flood(rate * 600, rate)).transpose()?;
    let _load =
        load.map(|script| Background::start(sandbox.app(&script).env("GPUAGENT_SAMPLING", "off")));
    let mut tail = Background::start(&mut sandbox.collector("tail --format json --limit 200"));
    tail.line();
    let start = |program| Background::start(&mut sandbox.app(&script(program)));
    let mut apps: Vec<_> = (0..PROGRAMS).map(start).collect();

    let (started, mut shown_ns) = (Instant::now(), HashMap::new());
    while shown_ns.len() < SAMPLES {
        let (frame, now_ns) = (tail.json_line(), unix_time_ns());
        ensure!(started.elapsed() < PATIENCE, "tail showed {} of {SAMPLES}", shown_ns.len());
        ensure!(!frame["notes"].to_string().contains("fell behind"), "tail skipped batches");
        let kernels = frame["kernels"].as_array().context("a frame has no kernels")?;
        let names = kernels.iter().filter_map(|kernel| kernel["name"].as_str());
        for name in names.filter(|name| name.starts_with(PREFIX)) {
            shown_ns.entry(name.to_owned()).or_insert(now_ns);
        }
    }
    let mut delays = Vec::new();
    for (program, app) in apps.iter_mut().enumerate() {
        for sample in 0..SAMPLES_EACH {
            let handed_ns = app.json_line()["handed_over_ns"].as_i64().context("no hand-over")?;
            delays.push((shown_ns[&function(program, sample)] - handed_ns) as f64 / 1e6);
        }
    }
    delays.sort_by(f64::total_cmp);
    Ok(delays)
}

pub fn run(bench: &Bench) -> Result<()> {
    for (what, rate) in [
        ("From CUPTI's hand-over to tail", None),
        ("  beside 3 million events a second", Some(3_000_000)),
    ] {
        let delays = delays_ms(bench, rate)?;
        let [median, p99, worst] =
            [50, 99, 100].map(|percent| delays[(SAMPLES * percent).div_ceil(100) - 1]);
        Row::new(what, format!("median {median:.0} ms, worst of {SAMPLES} {worst:.0} ms"))
            .target(p99, "ms at p99", Target::AtMost(250.0))
            .show();
    }
    Ok(())
}
