//! Every report and export, at a usual size and at ten times that, on stores of many shapes.

use std::time::Duration;

use anyhow::Result;
use gpuagent_integration::Sandbox;

use super::stores::Stores;
use super::{REPORTS, on_one_second, page};
use crate::Bench;
use crate::measure::{Cost, GROWTH, Row, median_within};

/// There are many rows, and most take a few milliseconds.
const REPEAT_FOR: Duration = Duration::from_millis(150);
const OTHERS: [&str; 16] = [
    "kernels --detail",
    "summary --kernel stage",
    "stalls --by line",
    "stalls --by range",
    "metrics --by time",
    "ops --tree",
    "stacks --by line",
    "source stage_1$",
    "diff ..5s 5s..",
    "timeline --format json --limit 100000",
    "export -o out.pftrace",
    "export -o out.parquet",
    "export -o out.svg",
    "export -o out.folded",
    "export -o out.pprof",
    "export -o out.html",
];

fn time(sandbox: &Sandbox, words: &str) -> Result<Cost> {
    median_within(REPEAT_FOR, || {
        let cost = Cost::of(&mut sandbox.collector(words));
        // An export does not replace a folder.
        _ = std::fs::remove_dir_all(sandbox.path("out.parquet"));
        cost
    })
}

fn compare(title: &str, [usual, large]: &[Sandbox; 2], commands: &[&str]) -> Result<()> {
    println!("{title}, and ten times as many:");
    for words in commands {
        let (usual, large) = (time(usual, words)?, time(large, words)?);
        let growth = large.wall.div_duration_f64(usual.wall);
        let row = Row::new(format!("  {words}"), usual).beside("then", large);
        row.target(growth, "times as long", GROWTH).show();
    }
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    let stores = Stores::new(bench)?;
    let both = |make: &dyn Fn(i64) -> Result<Sandbox>, usual| {
        anyhow::Ok([make(usual)?, make(usual * 10)?])
    };
    let training = both(&|steps| stores.training(steps), 40)?;
    compare(
        "40 training steps with everything recorded",
        &training,
        &[&REPORTS[..], &OTHERS].concat(),
    )?;
    page::views(&training, "stage_1$")?;
    page::timeline(&training[1])?;
    on_one_second(&training[1])?;

    let of_gpu_work = [
        "summary",
        "kernels",
        "diagnose",
        "gaps",
        "transfers",
        "streams",
        "ranks",
        "diff ..5s 5s..",
    ];
    compare("8 ranks", &both(&|ranks| stores.ranks(ranks), 8)?, &of_gpu_work)?;
    compare(
        "5,000 distinct kernels",
        &both(&|it| stores.distinct_kernels(it, 100 * it as u64), 5_000)?,
        &of_gpu_work,
    )?;
    compare("51 short processes", &both(&|it| stores.short_processes(it, 1), 51)?, &of_gpu_work)?;
    compare(
        "1,440 kernels a minute apart",
        &both(&|it| stores.long_kernels(it), 1_440)?,
        &of_gpu_work,
    )?;
    compare(
        "200 runs",
        &both(&|runs| stores.runs(runs), 200)?,
        &["runs", "summary", "kernels --all"],
    )
}
