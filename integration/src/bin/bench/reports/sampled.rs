//! A cubin with line information from NVIDIA's compiler, and made-up PC samples in it.

use std::fs;
use std::io::Write;

use anyhow::Result;
use gpuagent_integration::finish;
use gpuagent_proto::{BatchBuilder, Samples, cubin_crc};
use gpucollector_store::Store;

use crate::Bench;

pub const KERNELS: usize = 24;
/// Each compiles to one instruction at least.
const LINES: u64 = 200;
const INSTRUCTION_BYTES: u64 = 16;
const REASONS: [&str; 8] = [
    "selected",
    "long_scoreboard",
    "short_scoreboard",
    "wait",
    "barrier",
    "not_selected",
    "math_pipe_throttle",
    "lg_throttle",
];
/// A hand-over has a count for each kernel, instruction and two of the reasons.
pub const COUNTS_PER_HAND_OVER: u64 = KERNELS as u64 * LINES * 2;

pub struct Sampled {
    cubin: Vec<u8>,
    crc: u64,
    /// Holds the source, for `source` to show.
    _folder: gpuagent_integration::Sandbox,
}

pub fn kernel_name(number: usize) -> String {
    format!("stage_{number}")
}

impl Sampled {
    pub fn compile(bench: &Bench) -> Result<Self> {
        let body: String = (1..=LINES).map(|line| format!("  x = x * x + {line}.f;\n")).collect();
        let kernel = |number| {
            let name = kernel_name(number);
            format!(
                "extern \"C\" __global__ void {name}(float *p) {{\n  float x = *p;\n{body}  *p = x;\n}}\n"
            )
        };
        let folder = bench.sandbox();
        folder.write("stages.cu", (0..KERNELS).map(kernel).collect::<String>());
        let mut nvcc = folder.command(gpuagent_sim::nvcc()?.path);
        finish(nvcc.args(["-arch=sm_80", "-cubin", "-lineinfo", "stages.cu"])).success();
        let cubin = fs::read(folder.path("stages.cubin"))?;
        Ok(Self { crc: cubin_crc(&cubin), cubin, _folder: folder })
    }

    pub fn store_cubin(&self, store: &Store) -> Result<()> {
        let mut upload = store.upload_cubin()?;
        upload.write_all(&self.cubin)?;
        Ok(upload.finish().map(drop)?)
    }

    pub fn hand_over(&self, builder: &mut BatchBuilder, time_ns: i64) {
        let reasons = REASONS.map(|reason| builder.name(reason));
        let counts = || (0..LINES).flat_map(|line| [(line, 0), (line, 1 + line as usize % 7)]);
        for number in 0..KERNELS {
            let count: Vec<_> =
                counts().map(|(line, _)| fastrand::u64(1..=2 + line % 50)).collect();
            let samples = Samples {
                cubin_crc: self.crc,
                function: builder.name(&kernel_name(number)),
                period: 10,
                time_ns: Some(time_ns),
                offset: counts().map(|(line, _)| line * INSTRUCTION_BYTES).collect(),
                reason: counts().map(|(_, reason)| reasons[reason]).collect(),
                not_issued: count.iter().map(|&count| fastrand::u64(..=count)).collect(),
                count,
                ..Samples::default()
            };
            builder.samples(samples);
        }
    }
}
