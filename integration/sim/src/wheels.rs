//! NVIDIA's headers, libraries and compiler, installed on demand from pinned wheels.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{cache, process};

/// A CUPTI release that the agent is tested against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cupti {
    V12_1,
    V12_8,
    V13_0,
    V13_5,
}

impl Cupti {
    pub const ALL: [Self; 4] = [Self::V12_1, Self::V12_8, Self::V13_0, Self::V13_5];

    /// What `cuptiGetVersion` reports.
    pub fn api_version(self) -> u32 {
        match self {
            Self::V12_1 => 18,
            Self::V12_8 => 26,
            Self::V13_0 => 130001,
            Self::V13_5 => 130501,
        }
    }

    pub fn soname(self) -> &'static str {
        if self < Self::V13_0 { "libcupti.so.12" } else { "libcupti.so.13" }
    }

    /// Installs this release into the user's cache, unless it is there already.
    pub fn install(self) -> Result<Toolkit> {
        Ok(Toolkit { version: self, root: install(self.wheels())? })
    }

    /// CUPTI itself, then the wheels with the CUDA headers that it includes.
    pub(crate) fn wheels(self) -> &'static [&'static str] {
        match self {
            Self::V12_1 => &[
                "nvidia-cuda-cupti-cu12==12.1.105",
                "nvidia-cuda-runtime-cu12==12.1.105",
                "nvidia-cuda-nvcc-cu12==12.1.105",
            ],
            Self::V12_8 => &[
                "nvidia-cuda-cupti-cu12==12.8.90",
                "nvidia-cuda-runtime-cu12==12.8.90",
                "nvidia-cuda-nvcc-cu12==12.8.93",
            ],
            Self::V13_0 => &[
                "nvidia-cuda-cupti==13.0.85",
                "nvidia-cuda-runtime==13.0.96",
                "nvidia-cuda-crt==13.0.88",
            ],
            Self::V13_5 => &[
                "nvidia-cuda-cupti==13.5.76",
                "nvidia-cuda-runtime==13.5.76",
                "nvidia-cuda-crt==13.5.79",
            ],
        }
    }
}

/// An installed CUPTI release: NVIDIA's own headers and library.
#[derive(Clone, Debug)]
pub struct Toolkit {
    version: Cupti,
    root: PathBuf,
}

impl Toolkit {
    pub fn includes(&self) -> Vec<PathBuf> {
        self.components().iter().map(|name| self.root.join(name).join("include")).collect()
    }

    /// NVIDIA's library, not the simulated one.
    pub fn libcupti(&self) -> PathBuf {
        self.root.join(self.components()[0]).join("lib").join(self.version.soname())
    }

    /// The C compiler, set to find this release's headers.
    pub fn compiler(&self) -> Command {
        let target = env!("TARGET");
        let tool = cc::Build::new()
            .host(target)
            .target(target)
            .opt_level(2)
            .debug(false)
            .cargo_metadata(false)
            .emit_rerun_if_env_changed(false)
            .get_compiler();
        let mut compiler = Command::new(tool.path());
        compiler.args(tool.args());
        for folder in self.includes() {
            // As system headers, so that -Werror judges only our own code.
            compiler.arg("-isystem").arg(folder);
        }
        compiler
    }

    /// The folders that the wheels unpack into, CUPTI's first.
    fn components(&self) -> &'static [&'static str] {
        if self.version < Cupti::V13_0 {
            &["cuda_cupti", "cuda_runtime", "cuda_nvcc"]
        } else {
            &["cu13"]
        }
    }
}

/// NVIDIA's CUDA compiler.
#[derive(Clone, Debug)]
pub struct Nvcc {
    pub path: PathBuf,
    /// The CUDA runtime's folder, which linking needs as `-L`.
    pub lib: PathBuf,
}

/// Installs nvcc 13.0 into the user's cache (250 MB), unless it is there already.
pub fn nvcc() -> Result<Nvcc> {
    // nvcc's wheel leaves its dependencies unpinned.
    let root = install(&[
        "nvidia-cuda-nvcc==13.0.88",
        "nvidia-nvvm==13.0.88",
        "nvidia-cuda-crt==13.0.88",
        "nvidia-cuda-runtime==13.0.96",
    ])?;
    Ok(Nvcc { path: root.join("cu13/bin/nvcc"), lib: root.join("cu13/lib") })
}

/// Installs NVIDIA's disassembler into the user's cache, unless it is there already.
pub fn nvdisasm() -> Result<PathBuf> {
    Ok(install(&["nvidia-cuda-nvdisasm==13.2.86"])?.join("cu13/bin/nvdisasm"))
}

/// Installs NVTX, which is only headers and serves every release, unless it is there already.
pub fn nvtx_headers() -> Result<PathBuf> {
    Ok(install(&["nvidia-nvtx==13.0.85"])?.join("cu13/include"))
}

/// Unpacks `wheels` into a folder named after the first, and returns their `nvidia` package.
fn install(wheels: &[&str]) -> Result<PathBuf> {
    Ok(python_packages(wheels)?.join("nvidia"))
}

/// A folder for `PYTHONPATH` with these pinned wheels, and none that they depend on.
pub fn python_packages(wheels: &[&str]) -> Result<PathBuf> {
    cache::folder(&wheels[0].replace("==", "-"), |target| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target"]);
        process::run(pip.arg(target).args(wheels))
    })
}
