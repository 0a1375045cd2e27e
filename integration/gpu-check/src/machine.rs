//! Finds out what this machine has, and builds the workloads for it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};

use crate::record::Record;
use crate::rig::{Rig, open_to_all};
use crate::runner::Output;
use crate::workloads::{self, Toolkit};

/// Labelled facts for the head of the report.
pub type Description = Vec<(&'static str, String)>;

/// Either sign will do: containers lack nvidia-smi, and device files can be made on first use.
pub fn has_gpu() -> bool {
    ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| Path::new(device).exists())
        || Command::new("nvidia-smi").arg("-L").output().is_ok_and(|list| list.status.success())
}

pub fn prepare(rig: &mut Rig) -> Result<Description> {
    let toolkit = Toolkit::find()?;
    build(rig, &toolkit, ["device"], &[])?;
    let device = rig.unprofiled(&rig.native("device")).context("CUDA finds no usable GPU")?;
    let device = &device[0];
    let architecture = device.text("architecture")?;
    let others = workloads::native_programs().filter(|&program| program != "device");
    // The checks whose workloads did build are still worth running.
    let unbuilt = build(rig, &toolkit, others, &["-arch", &architecture]).err();
    let floor = rig.runner.run(&mut toolkit.compile_discarding_client(rig.folder()));
    let floor = floor.and_then(Output::successful).context("nvcc cannot build the floor");
    rig.cuptis = [toolkit.cuptis(), wheel_cuptis(rig)].concat();

    let gpu =
        format!("{}, {architecture}, {} SMs", device.text("name")?, device.count("sm_count")?);
    let driver = format!("{}, for CUDA {}", driver_version(rig), release(device, "driver_api")?);
    let mut description = vec![
        ("GPU", gpu),
        ("Driver", driver),
        ("CUDA toolkit", release(device, "runtime")?),
        ("CUPTI", choose_cupti(rig)),
    ];
    let problems = unbuilt.into_iter().chain(floor.err());
    description.extend(problems.map(|error| ("Problem", format!("{error:#}"))));
    Ok(description)
}

fn build(
    rig: &Rig,
    toolkit: &Toolkit,
    programs: impl IntoIterator<Item = &'static str>,
    flags: &[&str],
) -> Result<()> {
    let (runner, folder) = (&rig.runner, rig.folder());
    let build_one = |program| {
        let output = runner.run(toolkit.compile(folder, program).args(flags))?;
        output.successful().with_context(|| format!("nvcc cannot build {program}.cu"))?;
        Ok(open_to_all(&folder.join(program))?)
    };
    thread::scope(|scope| {
        let builds: Vec<_> =
            programs.into_iter().map(|program| scope.spawn(move || build_one(program))).collect();
        builds.into_iter().try_for_each(|build| build.join().expect("a build does not panic"))
    })
}

/// CUDA writes 13.0 as 13000.
fn release(device: &Record, key: &str) -> Result<String> {
    let version = device.count(key)?;
    Ok(format!("{}.{}", version / 1000, version % 1000 / 10))
}

fn driver_version(rig: &Rig) -> String {
    let query = ["--id=0", "--query-gpu=driver_version", "--format=csv,noheader"];
    let output = rig.runner.run(Command::new("nvidia-smi").args(query));
    output.and_then(Output::successful).map_or("unknown".into(), |found| found.stdout.trim().into())
}

/// Lets the agent find CUPTI as it would for a user, and helps only if that fails. Not finding one
/// is left for the checks to report, as PyTorch's may still work.
fn choose_cupti(rig: &mut Rig) -> String {
    let unaided = match cupti_version(rig) {
        Ok(version) => return format!("API version {version}, found by the agent"),
        Err(error) => error,
    };
    for library in rig.cuptis.clone() {
        rig.cupti = Some(library.clone());
        if let Ok(version) = cupti_version(rig) {
            return format!("API version {version}, from GPUAGENT_CUPTI={}", library.display());
        }
    }
    rig.cupti = None;
    format!("none worked: {unaided:#}")
}

fn cupti_version(rig: &Rig) -> Result<u64> {
    let job = rig.native("launches").args(["1", "return"]).sampling("off");
    rig.profile(&job)?.run.count("cupti_version")
}

fn wheel_cuptis(rig: &Rig) -> Vec<PathBuf> {
    let libraries = rig.unprofiled(&rig.python("wheel_cupti.py")).unwrap_or_default();
    libraries.iter().filter_map(|library| library.get("path").ok()).collect()
}
