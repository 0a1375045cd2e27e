//! What the agent adds to a program's peak resident size, with PC sampling on.

use anyhow::Result;
use gpuagent_integration::finish;
use gpuagent_sim::replay::Recording;
use nix::sys::signal::Signal;

use super::{INJECTION, number};
use crate::Bench;
use crate::measure::{MIB, Row, Target};

/// Of all threads together.
const RATE: u64 = 500_000;
/// A kernel that is still running in every buffer keeps CUPTI from returning any.
const HOLD_EVERY_BUFFER: &str = r#"repeat 64 "hold long\n flood 4000\n kernel short\n end""#;

#[derive(Clone, Copy, PartialEq)]
enum Collector {
    Working,
    Absent,
    /// Connected but stopped, with no spool either, and CUPTI holding every buffer.
    Frozen,
}

fn added_mib(bench: &Bench, training: &Recording, threads: u64, state: Collector) -> f64 {
    let (sandbox, recording) = (bench.sandbox(), training.at_rate(RATE / threads));
    let (setup, block) = (recording.sampled_setup(), recording.block());
    let last = if state == Collector::Frozen { HOLD_EVERY_BUFFER } else { "" };
    let app = |time| {
        let launches = format!("loop {time} threads={threads}\n{block}end\n{last}");
        sandbox.app(&format!("{setup} sleep 200ms\n {launches}\n sleep 200ms\n stats\n _exit 0"))
    };
    let without = finish(app("100ms").env_remove(INJECTION)).success();

    let collector = (state != Collector::Absent).then(|| sandbox.serve());
    let mut app = app("2s");
    let with = std::thread::scope(|scope| {
        if let Some(collector) = collector.as_ref().filter(|_| state == Collector::Frozen) {
            app.env("GPUAGENT_SPOOL_SIZE", "1KiB");
            scope.spawn(|| {
                sandbox.wait_for_rows("runs");
                collector.signal(Signal::SIGSTOP);
            });
        }
        finish(&mut app).success()
    });
    (number(&with, "vm_hwm_bytes") - number(&without, "vm_hwm_bytes")) / MIB
}

pub fn run(bench: &Bench, training: &Recording) -> Result<()> {
    let cases = [
        ("Agent memory, 8 threads, 500,000 launches a second", 8, Collector::Working, 32.0),
        ("  with 1,024 threads", 1024, Collector::Working, 64.0),
        ("  and no collector", 1024, Collector::Absent, 64.0),
        ("  or a frozen one, no spool, and every buffer held", 1024, Collector::Frozen, 64.0),
    ];
    for (title, threads, collector, most_mib) in cases {
        let mib = added_mib(bench, training, threads, collector);
        Row::new(title, "at the peak").target(mib, "MiB", Target::AtMost(most_mib)).show();
    }
    Ok(())
}
