//! Times whole processes, and prints results.

use std::fmt::{self, Display};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wait4::Wait4;

/// Repeats stop after this long, so that a slow peer runs once.
const REPEAT_FOR: Duration = Duration::from_secs(3);
const MAX_REPEATS: usize = 9;
/// For ten times the input, with room for caches that it no longer fits.
pub const GROWTH: Target = Target::AtMost(12.0);
pub const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub wall: Duration,
    pub peak_bytes: u64,
}

impl Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{:.1} ms, {:.0} MiB",
            self.wall.as_secs_f64() * 1e3,
            self.peak_bytes as f64 / MIB
        )
    }
}

impl Cost {
    pub fn of(command: &mut Command) -> Result<Self> {
        // A child's peak starts at its parent's, so bring ours down to what we hold now.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let started = Instant::now();
        let used = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
        ensure!(used.status.success(), "{command:?} failed");
        Ok(Self { wall: started.elapsed(), peak_bytes: used.rusage.maxrss })
    }

    pub fn then(self, next: Self) -> Self {
        Self { wall: self.wall + next.wall, peak_bytes: self.peak_bytes.max(next.peak_bytes) }
    }
}

pub fn median(attempt: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    median_within(REPEAT_FOR, attempt)
}

pub fn median_within(time: Duration, mut attempt: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    let (started, mut costs) = (Instant::now(), Vec::new());
    while costs.len() < MAX_REPEATS && (costs.is_empty() || started.elapsed() < time) {
        costs.push(attempt()?);
    }
    costs.sort();
    Ok(costs[costs.len() / 2])
}

/// Of the files whose names end so.
pub fn bytes_in(folder: &Path, ending: &str) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = files.filter(|entry| entry.file_name().to_string_lossy().ends_with(ending));
    let files = files.filter_map(|entry| entry.metadata().ok());
    files.filter(|file| file.is_file()).map(|file| file.len()).sum()
}

pub fn show(what: impl Display, result: impl Display) {
    println!("{:56} {result}", what.to_string());
}

/// A figure that a path is meant to reach. Figures and their targets are given in one unit.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    fn holds(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(least) => figure >= least,
            Self::AtMost(most) => figure <= most,
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(out, "at least {least}"),
            Self::AtMost(most) => write!(out, "at most {most}"),
        }
    }
}

/// A result, with its baselines and whether its targets hold:
/// `Row::new("kernels", ours).beside("DuckDB", theirs).times(ratio, 10.0).show()`.
#[must_use]
pub struct Row {
    what: String,
    clauses: Vec<String>,
}

impl Row {
    pub fn new(what: impl Display, result: impl Display) -> Self {
        Self { what: what.to_string(), clauses: vec![result.to_string()] }
    }

    /// Adds a peer's result, or a floor.
    pub fn beside(mut self, baseline: &str, result: impl Display) -> Self {
        self.clauses.push(format!("{baseline}: {result}"));
        self
    }

    /// Adds how many times better than the baseline the result is, which should be `at_least`.
    pub fn times(self, ratio: f64, at_least: f64) -> Self {
        self.target(ratio, "times", Target::AtLeast(at_least))
    }

    pub fn target(mut self, figure: f64, unit: &str, target: Target) -> Self {
        let verdict = if target.holds(figure) { "holds" } else { "MISSED" };
        self.clauses.push(format!("{figure:.2} {unit} [{target}: {verdict}]"));
        self
    }

    pub fn show(self) {
        show(self.what, self.clauses.join("; "));
    }
}
