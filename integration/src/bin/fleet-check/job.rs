//! A simulated training job: the real agent in each rank, on hosts whose clocks disagree.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use gpuagent_integration::{Background, Sandbox, finish};

pub const NAME: &str = "fleet-check";
const RANKS_PER_HOST: u64 = 8;
const PHASES: u64 = 4;
const STEPS_PER_PHASE: u64 = 12;
const LAYERS: u64 = 8;
const KERNELS_PER_STEP: u64 = LAYERS + 1;
const STEP_NS: u64 = 10_000_000;
const LAYER_NS: u64 = 500_000;
/// What the straggler needs on top for each layer.
const LAG_NS: u64 = 200_000;
/// Each host's clock is ahead of the last one's by far more than the straggler's lag.
const SKEW_NS: u64 = 37_000_000;
const START_NS: u64 = 1_700_000_000_000_000_000;

/// Every run of it records the same events, at the same times.
pub struct Job<'a> {
    /// Has the ranks' spools.
    nodes: &'a Sandbox,
    pub ranks: u64,
    running: Vec<Background>,
    phases_begun: u64,
}

impl<'a> Job<'a> {
    pub fn new(nodes: &'a Sandbox, ranks: u64) -> Self {
        let source = nodes.write("host_name.c", include_str!("host_name.c"));
        let mut compile = nodes.command("cc");
        finish(compile.args(["-shared", "-fPIC", "-o", "host_name.so"]).arg(source)).success();
        Self { nodes, ranks, running: Vec::new(), phases_begun: 0 }
    }

    /// Neither on the host whose clock is first, nor on the one whose clock is last.
    pub fn straggler(&self) -> u64 {
        self.ranks * 7 / 12
    }

    /// Of all ranks, by the end of the phase that has begun.
    pub fn kernels(&self) -> u64 {
        self.ranks * self.phases_begun * STEPS_PER_PHASE * KERNELS_PER_STEP
    }

    /// Each rank waits for the first phase, and then takes `pause` over each step.
    pub fn start(&mut self, pause: &str, connect: impl Fn(&mut Command)) {
        for rank in 0..self.ranks {
            let mut app = self.nodes.app(&self.script(rank, pause));
            self.place(&mut app, rank / RANKS_PER_HOST).env("RANK", rank.to_string());
            connect(app.env("GPUAGENT_RUN", NAME).env("GPUAGENT_SAMPLING", "always"));
            self.running.push(Background::start(&mut app));
        }
    }

    pub fn next_phase(&mut self) {
        fs::write(self.gate(self.phases_begun), "").unwrap();
        self.phases_begun += 1;
    }

    /// Lets it run to its end. `serve` then takes in what any host was left to spool.
    pub fn finish(&mut self, serve: impl Fn() -> Command) -> Result<()> {
        while self.phases_begun < PHASES {
            self.next_phase();
        }
        for rank in self.running.drain(..) {
            ensure!(rank.wait().success(), "a rank failed");
        }
        for host in 0..self.ranks.div_ceil(RANKS_PER_HOST) {
            let spool = self.nodes.spool().with_file_name(format!("node-{host}"));
            let is_empty = || fs::read_dir(&spool).into_iter().flatten().next().is_none();
            if !is_empty() {
                let collector = Background::start(self.place(&mut serve(), host));
                gpuagent_integration::wait_until("the spool is taken in", is_empty);
                collector.stop();
            }
        }
        Ok(())
    }

    fn place<'c>(&self, command: &'c mut Command, host: u64) -> &'c mut Command {
        command.env("LD_PRELOAD", self.nodes.path("host_name.so"));
        command.env("SIMULATED_HOST", format!("node-{host}"))
    }

    fn gate(&self, phase: u64) -> PathBuf {
        self.nodes.path(format!("phase-{phase}"))
    }

    fn script(&self, rank: u64, pause: &str) -> String {
        let start_ns = START_NS + rank / RANKS_PER_HOST * SKEW_NS;
        let mut script = format!(
            "device 0 uuid=00000000-0000-0000-0000-{rank:012}\n clock {start_ns}\n module 1 bytes=model\n"
        );
        let mut line = |text: String| writeln!(script, "{text}").unwrap();
        let mut random = fastrand::Rng::with_seed(rank);
        let lag_ns = if rank == self.straggler() { LAG_NS } else { 0 };
        for step in 0..PHASES * STEPS_PER_PHASE {
            if step % STEPS_PER_PHASE == 0 {
                let gate = self.gate(step / STEPS_PER_PHASE);
                line(format!(
                    "await-file {} timeout=300s",
                    gpuagent_sim::quote(&gate.to_string_lossy())
                ));
            }
            let step_ns = start_ns + 1_000_000_000 + step * STEP_NS;
            line(format!("copy HtoD bytes={} start={step_ns} duration=90us", 1 << 20));
            let mut now_ns = step_ns + 100_000;
            for layer in 0..LAYERS {
                let duration = LAYER_NS + lag_ns + random.u64(..20_000);
                line(format!("kernel layer_{layer} start={now_ns} duration={duration}"));
                now_ns += duration + 2_000;
            }
            // All leave it together, so whoever came first spends longest in it.
            let duration = step_ns + STEP_NS * 8 / 10 - now_ns;
            line(format!("kernel ncclDevKernel_AllReduce_Sum start={now_ns} duration={duration}"));
            line(format!("sleep {pause}"));
        }
        line(format!("sample layer_0 reason=long_scoreboard count={}", 100 + rank));
        script + "await-samples timeout=120s\n await-records timeout=120s"
    }
}
