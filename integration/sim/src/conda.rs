//! Other projects' programs, such as servers to test against, installed on demand from conda-forge.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::{cache, process};

/// The program `binary` of some packages, which are installed into the user's cache unless they are
/// there already. Without micromamba, the one on `PATH`. With neither, a test should return early:
/// this has reported it as skipped.
///
/// # Panics
/// If the installation fails, or if there is no program and `CI=true`.
pub fn program(packages: &[&str], version: &str, binary: &str) -> Option<PathBuf> {
    let Some(micromamba) = on_path("micromamba") else {
        return on_path(binary)
            .or_else(|| crate::skip(&format!("neither {binary} nor micromamba is on PATH")));
    };
    let folder = cache::folder(&format!("{}-{version}", packages.join("+")), |folder| {
        let mut create = Command::new(micromamba);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]);
        create.arg("--prefix").arg(folder.join("env"));
        process::run(create.args(packages.iter().map(|package| format!("{package}={version}"))))
    });
    let folder = folder.unwrap_or_else(|error| panic!("cannot install {binary}: {error:#}"));
    Some(folder.join("env/bin").join(binary))
}

/// For a program that conda-forge lacks, and `scripts/test` installs. Skips as [`program`] does.
pub fn installed(binary: &str) -> Option<PathBuf> {
    on_path(binary).or_else(|| crate::skip(&format!("{binary} is not on PATH")))
}

fn on_path(binary: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|bin| bin.join(binary)).find(|path| path.is_file())
}
