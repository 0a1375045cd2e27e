//! The product and the workloads in a scratch folder, and the ways to run one with the other.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, path};

use anyhow::{Context, Result};
use nix::unistd::Uid;
use tempfile::TempDir;

use crate::capture::Capture;
use crate::job::Job;
use crate::record::Record;
use crate::runner::Runner;
use crate::workloads;

const AGENT: &str = "libgpuagent.so";
const COLLECTOR: &str = "gpucollector";
const NATIVE_LIMIT: Duration = Duration::from_secs(20);
/// The first `import torch` on a fresh machine reads gigabytes.
const PYTHON_LIMIT: Duration = Duration::from_secs(90);

pub struct Rig {
    pub runner: Runner,
    pub out: PathBuf,
    /// For native workloads, where the agent finds no CUPTI by itself.
    pub cupti: Option<PathBuf>,
    /// Those beside nvcc and PyTorch.
    pub cuptis: Vec<PathBuf>,
    python: PathBuf,
    scratch: TempDir,
    sandboxes: Cell<u32>,
}

/// One job's folder for its socket, spool and data, apart from any collector the user has.
pub struct Sandbox {
    pub folder: PathBuf,
    user: Option<Uid>,
}

impl Rig {
    pub fn new(binaries: &Path, python: &Path, out: &Path, deadline: Instant) -> Result<Self> {
        // Not TMPDIR, which may be too long for a socket, or closed to the unprivileged user.
        let scratch = tempfile::Builder::new().prefix("gpu-check-").tempdir_in("/tmp")?;
        open_to_all(scratch.path())?;
        for name in [AGENT, COLLECTOR] {
            let (original, copy) = (binaries.join(name), scratch.path().join(name));
            fs::copy(&original, &copy)
                .with_context(|| format!("cannot copy {}", original.display()))?;
            open_to_all(&copy)?;
        }
        workloads::unpack(scratch.path())?;
        Ok(Self {
            runner: Runner::new(&out.join("log.txt"), deadline)?,
            out: path::absolute(out)?,
            cupti: None,
            cuptis: Vec::new(),
            python: python.into(),
            scratch,
            sandboxes: Cell::new(0),
        })
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    pub fn agent(&self) -> PathBuf {
        self.folder().join(AGENT)
    }

    pub fn collector_program(&self) -> PathBuf {
        self.folder().join(COLLECTOR)
    }

    pub fn native(&self, program: &str) -> Job {
        Job {
            command: vec![self.folder().join(program).into()],
            settings: self.cupti.iter().map(|path| ("GPUAGENT_CUPTI", path.into())).collect(),
            limit: NATIVE_LIMIT,
            user: None,
        }
    }

    pub fn python(&self, script: &str) -> Job {
        Job {
            command: vec![self.python.clone().into(), self.folder().join(script).into()],
            settings: vec![("TRITON_CACHE_DIR", self.folder().join("triton-cache").into())],
            limit: PYTHON_LIMIT,
            user: None,
        }
    }

    /// Runs the job with no agent, and returns what it says that it did.
    pub fn unprofiled(&self, job: &Job) -> Result<Vec<Record>> {
        let mut command = self.sandbox(job)?.command(&job.command[0]);
        command.args(&job.command[1..]).envs(job.settings.clone());
        let output = self.runner.run_within(job.limit, &mut command)?;
        Record::from_lines(&output.successful().context("failed with no agent")?.stdout)
    }

    /// Runs the job under `gpucollector run`, with a data folder of its own.
    pub fn profile(&self, job: &Job) -> Result<Capture<'_>> {
        let sandbox = self.sandbox(job)?;
        let mut command = self.collector(&sandbox);
        command.args(["run", "--"]).args(&job.command).envs(job.settings.clone());
        Capture::new(self, sandbox, self.runner.run_within(job.limit, &mut command)?)
    }

    pub fn collector(&self, sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command(self.collector_program());
        command.arg("--data").arg(sandbox.data());
        command
    }

    fn sandbox(&self, job: &Job) -> Result<Sandbox> {
        self.sandboxes.update(|count| count + 1);
        let folder = self.folder().join(format!("job-{}", self.sandboxes.get()));
        DirBuilder::new().mode(0o700).create(&folder)?;
        if let Some(user) = job.user {
            chown(&folder, Some(user.as_raw()), None)?;
        }
        Ok(Sandbox { folder, user: job.user })
    }
}

impl Sandbox {
    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os().filter(|(name, _)| changes_the_product(name)) {
            command.env_remove(name);
        }
        command.env("XDG_RUNTIME_DIR", &self.folder).env("XDG_STATE_HOME", &self.folder);
        if let Some(user) = self.user {
            command.uid(user.as_raw()).gid(user.as_raw());
            command.current_dir(&self.folder).env("HOME", &self.folder);
        }
        command
    }
}

/// `GPUAGENT_CUPTI` is left alone, as it describes the machine.
fn changes_the_product(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    name.ends_with("_INJECTION64_PATH")
        || (name.starts_with("GPUAGENT_") && name != "GPUAGENT_CUPTI")
}

/// Whatever the umask, the unprivileged user has to be able to run it.
pub fn open_to_all(path: &Path) -> std::io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
