//! A user of its own: a data folder, a spool and a socket that nothing else shares.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gpuagent_sim::{Cupti, Simulator};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Background, Binaries, Finished, finish, wait_until};

pub struct Sandbox {
    root: TempDir,
    pub binaries: Binaries,
    /// The simulated CUPTI that [`app`](Self::app) and [`run`](Self::run) use.
    pub cupti: Cupti,
    /// Set for every command. Of two with one name, the later wins.
    pub variables: Vec<(&'static str, String)>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::with(Binaries::for_tests())
    }
}

impl Sandbox {
    pub fn with(binaries: Binaries) -> Self {
        Self { root: TempDir::new().unwrap(), binaries, cupti: Cupti::V13_0, variables: Vec::new() }
    }

    pub fn on(cupti: Cupti) -> Self {
        Self { cupti, ..Self::default() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).map(|()| self.path(name)).unwrap()
    }

    pub fn data(&self) -> PathBuf {
        self.path("data/gpuagent")
    }

    pub fn socket(&self) -> PathBuf {
        self.path("gpuagent/collector.sock")
    }

    pub fn spool(&self) -> PathBuf {
        self.path("state/gpuagent/spool").join(gpuagent_proto::places::host_name())
    }

    /// Runs in the sandbox's folder, with none of the user's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let ours = |name: &String| {
            ["GPUAGENT_", "GPUCOLLECTOR_", "CUDA_INJECTION", "AWS_"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        env::vars()
            .map(|(name, _)| name)
            .filter(ours)
            .for_each(|name| _ = command.env_remove(name));
        command.current_dir(self.root.path()).env("XDG_RUNTIME_DIR", self.root.path());
        command.env("XDG_DATA_HOME", self.path("data")).env("XDG_STATE_HOME", self.path("state"));
        command.envs(self.variables.clone());
        command
    }

    /// `gpucollector`, with `words` split at spaces.
    pub fn collector(&self, words: &str) -> Command {
        let mut command = self.command(&self.binaries.collector);
        command.args(words.split_whitespace());
        command
    }

    /// `serve`, once it listens.
    pub fn serve(&self) -> Background {
        self.serve_with("")
    }

    pub fn serve_with(&self, options: &str) -> Background {
        let server =
            Background::start(self.collector(&format!("serve {options}")).stderr(Stdio::null()));
        wait_until("the collector listens", || UnixStream::connect(self.socket()).is_ok());
        server
    }

    pub fn simulator(&self) -> Simulator {
        Simulator::build(self.cupti).unwrap()
    }

    pub fn script(&self, script: &str) -> PathBuf {
        let (_, path) = tempfile::NamedTempFile::with_suffix_in(".sim", self.root.path())
            .unwrap()
            .keep()
            .unwrap();
        fs::write(&path, script).map(|()| path).unwrap()
    }

    /// A simulated CUDA program that plays `script`, with the agent injected.
    pub fn app(&self, script: &str) -> Command {
        let mut command = self.command(self.simulator().app());
        command.arg(self.script(script)).env("CUDA_INJECTION64_PATH", &self.binaries.agent);
        command
    }

    /// `gpucollector run` with these options, up to the command.
    pub fn run_with(&self, options: &str) -> Command {
        let mut command = self.collector("run");
        command.arg("--agent").arg(&self.binaries.agent).args(options.split_whitespace()).arg("--");
        command
    }

    /// `gpucollector run` of a simulated program that plays `script`.
    pub fn run(&self, script: &str) -> Command {
        let mut command = self.run_with("");
        command.arg(self.simulator().app()).arg(self.script(script));
        command
    }

    /// Runs it, and expects success.
    #[track_caller]
    pub fn record(&self, script: &str) -> Finished {
        finish(&mut self.run(script)).success()
    }

    #[track_caller]
    pub fn import(&self, files: impl IntoIterator<Item: AsRef<OsStr>>) -> Finished {
        finish(self.collector("import").args(files)).success()
    }

    /// The JSON form of a report, such as `kernels --by config`.
    #[track_caller]
    pub fn report(&self, words: &str) -> Value {
        serde_json::from_str(
            &finish(self.collector(words).args(["--format", "json"])).success().stdout,
        )
        .unwrap()
    }

    #[track_caller]
    pub fn rows(&self, words: &str) -> Vec<Value> {
        serde_json::from_value(self.report(words)["rows"].take()).unwrap()
    }

    /// The sum of one key over a report's rows.
    #[track_caller]
    pub fn total(&self, words: &str, key: &str) -> u64 {
        self.rows(words).iter().map(|row| row[key].as_u64().unwrap()).sum()
    }

    #[track_caller]
    pub fn wait_for_total(&self, words: &str, key: &str, expected: u64) {
        wait_until(&format!("`{words}` has {key} {expected}"), || {
            self.total(words, key) == expected
        });
    }

    #[track_caller]
    pub fn wait_for_rows(&self, words: &str) {
        wait_until(&format!("`{words}` has rows"), || !self.rows(words).is_empty());
    }

    /// A report's notes, a line each.
    #[track_caller]
    pub fn notes(&self, words: &str) -> String {
        serde_json::from_value::<Vec<String>>(self.report(words)["notes"].take())
            .unwrap()
            .join("\n")
    }
}
