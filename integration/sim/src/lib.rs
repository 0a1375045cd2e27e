//! A strict simulated CUDA driver and CUPTI. See `docs/simulator.md`.

mod cache;
pub mod conda;
mod process;
pub mod replay;
mod simulator;
mod wheels;

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use simulator::Simulator;
pub use wheels::{Cupti, Nvcc, Toolkit, nvcc, nvdisasm, nvtx_headers, python_packages};

/// The status with which `sim-app` ends when CUPTI's client breaks a rule.
pub const VIOLATION_STATUS: i32 = 99;

/// Makes any text one word of a script.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// The folder of real recordings, `shared/data` beside the repository. Without it, a test should
/// return early: this has reported it as skipped.
///
/// # Panics
/// If the folder is missing and `CI=true`.
pub fn recordings() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    folder.canonicalize().ok().or_else(|| skip(&format!("no recordings in {}", folder.display())))
}

/// Reports a test as skipped for want of something, which CI must have.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{missing}");
    // Not `eprintln!`, which the test harness hides when a test passes.
    writeln!(io::stderr(), "skipped: {missing}").ok();
    None
}
