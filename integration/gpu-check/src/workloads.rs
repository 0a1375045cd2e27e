//! The workloads' sources, carried inside this program so that it needs no checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};

macro_rules! sources {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../workloads/", $name)))),+]
    };
}

const SOURCES: &[(&str, &str)] = sources![
    "accumulate.cu",
    "bottlenecks.cu",
    "control.cu",
    "copies.cu",
    "device.cu",
    "graphs.cu",
    "launches.cu",
    "pace.cu",
    "tiny.cu",
    "tiny.py",
    "training.py",
    "triton_add.py",
    "wheel_cupti.py",
    "workload.cuh",
];

const DISCARDING_CLIENT: (&str, &str) =
    ("discarding_client.c", include_str!("../../peers/discarding_client.c"));
pub const DISCARDING_LIBRARY: &str = "discarding_client.so";

pub fn unpack(folder: &Path) -> io::Result<()> {
    SOURCES
        .iter()
        .chain([&DISCARDING_CLIENT])
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

pub fn native_programs() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().filter_map(|(name, _)| name.strip_suffix(".cu"))
}

pub struct Toolkit {
    nvcc: PathBuf,
}

impl Toolkit {
    pub fn find() -> Result<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
        let homes = homes.chain(["/usr/local/cuda".into()]).map(PathBuf::from);
        let nvcc = env::split_paths(&path)
            .chain(homes.map(|home| home.join("bin")))
            // Through links, to reach its toolkit, but not one that leads to ccache.
            .filter_map(|folder| folder.join("nvcc").canonicalize().ok())
            .find(|nvcc| nvcc.ends_with("nvcc"))
            .context("found no nvcc on the PATH, in CUDA_HOME or in /usr/local/cuda")?;
        Ok(Self { nvcc })
    }

    #[cfg(test)]
    pub fn from_wheels() -> Self {
        Self { nvcc: gpuagent_sim::nvcc().unwrap().path }
    }

    /// Builds `program` beside its source in `folder`.
    pub fn compile(&self, folder: &Path, program: &str) -> Command {
        let mut command = self.nvcc_in(folder);
        command.args(["-std=c++17", "-lineinfo", &format!("{program}.cu"), "-o", program]);
        command
    }

    pub fn compile_discarding_client(&self, folder: &Path) -> Command {
        let mut command = self.nvcc_in(folder);
        command.args(["-shared", "-Xcompiler=-fPIC", "-cudart=none", DISCARDING_CLIENT.0]);
        command.args(["-ldl", "-o", DISCARDING_LIBRARY]);
        command
    }

    fn nvcc_in(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.nvcc);
        // An nvcc from a wheel does not look for its libraries there by itself.
        command.current_dir(folder).args(["-O2", "-L"]).arg(self.home().join("lib"));
        command
    }

    /// The toolkit's own copies of CUPTI.
    pub fn cuptis(&self) -> Vec<PathBuf> {
        let folders = ["lib64", "extras/CUPTI/lib64", "lib"].map(|lib| self.home().join(lib));
        let files = folders.into_iter().flat_map(|folder| {
            ["libcupti.so.13", "libcupti.so.12"].map(|library| folder.join(library))
        });
        files.filter(|file| file.is_file()).collect()
    }

    fn home(&self) -> &Path {
        self.nvcc.ancestors().nth(2).unwrap_or(&self.nvcc)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_native_workload_builds_for_hopper_without_a_warning() {
        let toolkit = Toolkit::from_wheels();
        let folder = tempfile::tempdir().unwrap();
        unpack(folder.path()).unwrap();
        for program in native_programs() {
            let mut nvcc = toolkit.compile(folder.path(), program);
            nvcc.args(["-arch=sm_90", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]);
            let output = nvcc.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            assert!(folder.path().join(program).is_file());
        }
    }

    #[test]
    fn every_workload_is_carried() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../workloads");
        let mut on_disk: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .filter(|name| [".cu", ".cuh", ".py"].iter().any(|end| name.ends_with(end)))
            .collect();
        on_disk.sort();
        assert_eq!(on_disk, SOURCES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    }
}
