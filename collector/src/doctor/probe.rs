//! Runs a program under `gpucollector run`, with a socket, spool and store that are thrown away.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use gpucollector_reports::{Filter, Scope};
use gpucollector_store::Store;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use super::evidence::{Evidence, Work};
use super::finding::{Check, Finding, Status};
use crate::agent::find_agent;

const ERRAND: &str = "doctor-errand";
pub const PERIOD_VARIABLE: &str = "GPUAGENT_SAMPLING_PERIOD";
/// Asked for by name, so that samples with any other show that the agent had to fall back.
const PERIOD: &str = "20";
const MAX_STDERR_BYTES: u64 = 16 << 20;
const POLL: Duration = Duration::from_millis(20);

pub struct Probe {
    folder: TempDir,
    timeout: Duration,
}

pub struct Ending {
    /// The time limit, if it had to be ended.
    pub status: Result<ExitStatus, Duration>,
    pub stderr: String,
}

impl Ending {
    /// The program's last line, or why `run` could not start it. What follows is `run`'s summary.
    pub fn last_words(&self) -> &str {
        let (program, run) = self.stderr.split_once("gpucollector: ").unwrap_or((&self.stderr, ""));
        let refusal = run.lines().next().filter(|line| line.starts_with("cannot "));
        let is_programs = |line: &&str| !line.trim().is_empty() && !line.contains("gpuagent: ");
        refusal.or_else(|| program.lines().rfind(is_programs)).unwrap_or_default()
    }

    pub fn agents_lines(&self) -> impl Iterator<Item = &str> {
        self.stderr.lines().filter_map(|line| Some(line.split_once("gpuagent: ")?.1))
    }
}

impl Probe {
    pub fn new(timeout: Duration) -> Result<Self> {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        Ok(Self { folder: folder.context("cannot make a folder for the probe")?, timeout })
    }

    /// The driver says nothing when it cannot load an agent, so this tries by itself.
    pub fn usable_agent(&self, named: Option<&Path>) -> Result<Result<PathBuf, Finding>> {
        let problem = |text, remedy| Ok(Err(Check::Agent.found(Status::Problem, text, remedy)));
        let agent = match find_agent(named) {
            Ok(agent) => agent,
            Err(error) => {
                let remedy = "Install the agent with the collector, or pass its path with --agent.";
                return problem(error.to_string(), remedy);
            }
        };
        let mut load = Command::new(env::current_exe()?);
        let ending = self.supervise(load.args([ERRAND, "load-agent"]).arg(&agent))?;
        if ending.status.is_ok_and(|status| status.success()) {
            return Ok(Ok(agent));
        }
        problem(
            format!("The agent cannot be loaded: {}", ending.last_words()),
            "Build it for this system: `cargo build --release --package gpuagent`",
        )
    }

    /// With no command, probes with a small program of our own.
    pub fn profile(&self, agent: &Path, command: &[OsString]) -> Result<Evidence> {
        let (this_program, data) = (env::current_exe()?, self.folder.path().join("data"));
        let period = env::var(PERIOD_VARIABLE).ok().filter(|period| !period.is_empty());
        let period = period.unwrap_or(PERIOD.into());

        let mut run = Command::new(&this_program);
        run.args(["run", "--run", "doctor", "--data"]).arg(&data).arg("--agent").arg(agent);
        run.arg("--").args(command);
        if command.is_empty() {
            run.arg(this_program).args([ERRAND, "use-cuda"]);
        }
        run.env("XDG_RUNTIME_DIR", self.folder.path()).env("XDG_STATE_HOME", self.folder.path());
        run.env_remove("GPUAGENT_COLLECTOR").env(PERIOD_VARIABLE, &period);
        let ending = self.supervise(&mut run)?;

        let store = Store::open(&data)?;
        let scope = Scope::new(&store, &Filter::default())?;
        Ok(Evidence {
            is_built_in: command.is_empty(),
            asked_period: period.parse().ok(),
            ending,
            processes: scope.cast.members.iter().map(|member| member.facts.clone()).collect(),
            notes: if scope.cast.members.is_empty() { Vec::new() } else { scope.notes() },
            work: Work::in_store(&store)?,
        })
    }

    /// In a process group of its own, so that all of it can be ended.
    fn supervise(&self, command: &mut Command) -> Result<Ending> {
        let log = self.folder.path().join("stderr");
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let (mut child, started) = (command.process_group(0).spawn()?, Instant::now());
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break Ok(status);
            }
            let is_interrupted = signals.pending().next().is_some();
            if is_interrupted || started.elapsed() >= self.timeout {
                killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL)?;
                child.wait()?;
                ensure!(!is_interrupted, "interrupted");
                break Err(self.timeout);
            }
            thread::sleep(POLL);
        };
        let mut stderr = Vec::new();
        File::open(log)?.take(MAX_STDERR_BYTES).read_to_end(&mut stderr)?;
        Ok(Ending { status, stderr: String::from_utf8_lossy(&stderr).into() })
    }
}
