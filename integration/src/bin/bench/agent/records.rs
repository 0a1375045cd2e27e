//! CPU time for each activity record, beside a client that prints it and one that is a floor.

use anyhow::Result;
use gpuagent_integration::finish;
use gpuagent_sim::quote;
use gpuagent_sim::replay::Recording;

use super::{FLOOR, INJECTION, SETTLE, Spread, client, ensure_stored, number};
use crate::measure::{Row, Target};
use crate::{Bench, peers};

const ROUNDS: u64 = 3;
/// The other clients have no start-up to spread over their records, so they play for one second.
const SECONDS: u64 = 2;

pub fn run(bench: &Bench, training: &Recording) -> Result<()> {
    // More than any real program launches.
    compare(bench, "Agent CPU a record, a million a second", training, 1_000_000)?;
    let distinct = training.with_distinct_kernels(50_000);
    compare(bench, "  with 50,000 distinct kernels, 200,000 a second", &distinct, 200_000)
}

fn compare(bench: &Bench, title: &str, recording: &Recording, rate: u64) -> Result<()> {
    let sandbox = bench.sandbox();
    let nvidias = quote(&sandbox.cupti.install()?.libcupti().to_string_lossy());
    let flood = |records| format!("iterator {nvidias}\n{}", recording.flood(records, rate));
    let mut ours = sandbox.app(&(flood(rate * SECONDS) + SETTLE));
    let mut theirs = sandbox.app(&flood(rate));
    let printing = client(&sandbox, peers::source("printing_client.c"))?;
    let floor = client(&sandbox, FLOOR)?;

    let collector = sandbox.serve();
    let mut client_ns = |library| {
        number(&finish(theirs.env(INJECTION, library)).success(), "client_cpu_ns") / rate as f64
    };
    let round = |_| {
        let agent_ns = number(&finish(&mut ours).success(), "agent_cpu_ns");
        [agent_ns / (rate * SECONDS) as f64, client_ns(&printing), client_ns(&floor)]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    collector.stop();
    ensure_stored(&sandbox, ROUNDS * rate * SECONDS)?;

    let [ours, printing, floor] =
        [0, 1, 2].map(|column| Spread::of(rounds.iter().map(|round| round[column])));
    Row::new(title, &ours)
        .target(ours.median, "ns", Target::AtMost(100.0))
        .beside("a printing client", &printing)
        .times(printing.median / ours.median, 10.0)
        .beside("the floor, forwarding it raw", floor)
        .show();
    Ok(())
}
