//! The other tools, installed into the user's cache when first needed.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

pub fn source(name: &str) -> PathBuf {
    [SOURCES, name].iter().collect()
}

/// Runs a script in the Python environment that has DuckDB and HTA.
pub fn python(script: &str) -> Result<Command> {
    // It asks for all of Jupyter, and needs only what is already there.
    let hta = ["--no-deps", "HolisticTraceAnalysis==0.5.0"];
    python_in("peers", &[["-r", "requirements.txt"], hta], script)
}

pub fn nsys_ai_summary() -> Result<Command> {
    python_in("nsys-ai", &[["-r", "nsys-ai-requirements.txt"]], "nsys_ai_summary.py")
}

/// `installs` are the arguments of each `pip install` that makes the environment.
fn python_in(name: &str, installs: &[[&str; 2]], script: &str) -> Result<Command> {
    let cache = std::env::home_dir().context("no home folder")?.join(".cache/gpuagent");
    let environment = cache.join(name);
    let installed = environment.join("installed");
    if !installed.exists() {
        let succeed = |command: &mut Command| command.status().map(|status| status.success());
        ensure!(succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment))?);
        for arguments in installs {
            let mut pip = Command::new(environment.join("bin/pip"));
            ensure!(succeed(
                pip.current_dir(SOURCES).args(["install", "--quiet"]).args(arguments)
            )?);
        }
        std::fs::write(installed, "")?;
    }
    let mut python = Command::new(environment.join("bin/python"));
    python.arg(source(script));
    Ok(python)
}
