//! Where `libgpuagent.so` is.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const AGENT: &str = "libgpuagent.so";

/// The one that is named, or else the one that was built or installed with this program.
pub fn find_agent(named: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = named {
        return path.canonicalize().with_context(|| format!("no agent at {}", path.display()));
    }
    let program = env::current_exe()?;
    let bin = program.parent().unwrap_or(&program);
    // Cargo leaves both in one folder, and every package has `bin` and `lib`.
    let folders = [bin, &bin.with_file_name("lib")];
    folders.iter().find_map(|folder| folder.join(AGENT).canonicalize().ok()).with_context(|| {
        format!(
            "no agent: {AGENT} is in neither {} nor {}. `cargo install` installs only the \
             collector; `pip install git+URL`, with the same URL, installs both. Or run `cargo \
             build --release --package gpuagent` in a checkout, and copy target/release/{AGENT} to \
             either folder or name it with --agent",
            folders[0].display(),
            folders[1].display(),
        )
    })
}
