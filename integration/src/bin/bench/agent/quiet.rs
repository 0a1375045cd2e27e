//! Programs that give the agent little to do, so that its timers are most of its cost.

use anyhow::{Result, ensure};
use gpuagent_integration::{Background, Sandbox};
use gpuagent_sim::replay::Recording;

use crate::Bench;
use crate::measure::{Row, Target};

const SECONDS: u64 = 60;
const IDLE_PCT: Target = Target::AtMost(0.1);

pub struct Programs {
    idle: Background,
    long_kernel: Background,
    sampled_kernel: Background,
    training: Background,
    _collector: Background,
    sandbox: Sandbox,
}

impl Programs {
    pub fn start(bench: &Bench, training: &Recording) -> Self {
        let sandbox = bench.sandbox();
        let _collector = sandbox.serve();
        let start = |name: &str, setup: &str, work: String| {
            let script = format!("{setup}\n sleep 500ms\n stats\n {work}\n stats");
            Background::start(sandbox.app(&script).env("GPUAGENT_RUN", name))
        };
        // Every window catches some samples.
        let samples = ["long_scoreboard", "wait", "barrier", "selected"].iter().zip(1..);
        let samples = samples.map(|(reason, instruction)| {
            format!("sample step reason={reason} offset={} count=500\\n", instruction * 16)
        });
        let (samples, rounds) = (String::from_iter(samples), SECONDS * 10);
        let sampled_kernel =
            format!("hold step\n repeat {rounds} \"{samples} sleep 100ms\"\n release");
        let steps = format!("loop {SECONDS}s\n{}end", training.block());
        Self {
            idle: start("idle", "context 1", format!("sleep {SECONDS}s")),
            long_kernel: start(
                "long",
                "context 1",
                format!("hold step\n sleep {SECONDS}s\n release"),
            ),
            sampled_kernel: start("sampled", "module 1 bytes=step", sampled_kernel),
            training: start("training", &training.sampled_setup(), steps),
            _collector,
            sandbox,
        }
    }

    pub fn show(mut self) -> Result<()> {
        let cpu_ns = |app: &mut Background| app.json_line()["agent_cpu_ns"].as_f64().unwrap();
        let cpu_ms = |ns: f64| format!("{:.0} ms a minute", ns / 1e6 * 60.0 / SECONDS as f64);
        let pct = |ns: f64| ns / (SECONDS as f64 * 1e9) * 100.0;
        for (title, app) in [
            ("Agent CPU in an idle program", &mut self.idle),
            ("  with one kernel a minute", &mut self.long_kernel),
        ] {
            let ns = -cpu_ns(app) + cpu_ns(app);
            Row::new(title, cpu_ms(ns)).target(pct(ns), "% of a core", IDLE_PCT).show();
        }

        let ns = -cpu_ns(&mut self.sampled_kernel) + cpu_ns(&mut self.sampled_kernel);
        Row::new("  and its PC samples", format!("{:.2}% of a core", pct(ns))).show();
        let before = cpu_ns(&mut self.training);
        let records = self.training.json_line()["records"].as_f64().unwrap();
        let ns = cpu_ns(&mut self.training) - before;
        let (rate, each) = (records / SECONDS as f64, ns / records);
        let result =
            format!("{:.2}% of a core; {rate:.0} records a second, {each:.0} ns each", pct(ns));
        Row::new("  with training at its recorded pace, sampled", result).show();
        for run in ["sampled", "training"] {
            let samples = self.sandbox.total(&format!("stalls --run {run}"), "samples");
            ensure!(samples > 0, "`{run}` was not sampled, so its cost is too low");
        }
        Ok(())
    }
}
