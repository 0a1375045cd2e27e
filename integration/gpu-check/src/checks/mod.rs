//! The checks. To add one, write a function that judges a workload, and list it here.

mod attribution;
mod counters;
mod graphs;
mod lifecycle;
mod memory;
mod overhead;
mod pytorch;
mod recording;
mod sampling;
mod speed;
mod tracing;
mod turns;

use anyhow::Result;

use crate::findings::Findings;
use crate::rig::Rig;

pub struct Check {
    pub name: &'static str,
    pub proves: &'static str,
    /// The timeout. These add up to more than the overall budget, as few are ever reached.
    pub seconds: u64,
    pub run: fn(&Rig, &mut Findings) -> Result<()>,
}

/// Quick and basic checks come first, so that a slow machine costs the least.
pub const CHECKS: &[Check] = &[
    Check {
        name: "kernel-times",
        proves: "Counts are exact and times match CUDA events, with sampling off and on",
        seconds: 30,
        run: tracing::kernel_times,
    },
    Check {
        name: "tiny-launches",
        proves: "A million tiny launches are each counted once",
        seconds: 25,
        run: tracing::tiny_launches,
    },
    Check {
        name: "copies",
        proves: "Copies on several streams are exact, and busy time is their union",
        seconds: 20,
        run: tracing::copies,
    },
    Check {
        name: "cubin-hash",
        proves: "Samples carry our hash of a cubin that the collector has stored",
        seconds: 20,
        run: sampling::cubin_hash,
    },
    Check {
        name: "stalls",
        proves: "Memory-, compute- and barrier-bound kernels show their known stall",
        seconds: 25,
        run: sampling::dominant_stalls,
    },
    Check {
        name: "sample-rate",
        proves: "Sample counts are increments, at the rate that the period sets",
        seconds: 40,
        run: sampling::rate,
    },
    Check {
        name: "graph-samples",
        proves: "Kernels inside CUDA graphs are sampled",
        seconds: 25,
        run: sampling::inside_graphs,
    },
    Check {
        name: "live-counters",
        proves: "Live counters tell memory-bound from compute-bound, alone or beside PC sampling",
        seconds: 30,
        run: counters::live,
    },
    Check {
        name: "replay",
        proves: "Replayed launches have their known counters, and leave the results unchanged",
        seconds: 35,
        run: counters::replay,
    },
    Check {
        name: "two-processes",
        proves: "Two processes share a GPU's sampler, and their one cubin merges",
        seconds: 25,
        run: lifecycle::two_processes,
    },
    Check {
        name: "preload",
        proves: "LD_PRELOAD alone starts the agent",
        seconds: 15,
        run: lifecycle::preload,
    },
    Check {
        name: "exit",
        proves: "The exit status and the last records survive each way of ending",
        seconds: 35,
        run: lifecycle::exit,
    },
    Check {
        name: "fork",
        proves: "A forked child neither hangs nor repeats its parent's records",
        seconds: 25,
        run: lifecycle::fork,
    },
    Check {
        name: "unprivileged",
        proves: "An ordinary user gets a trace, and either samples or the way to allow them",
        seconds: 25,
        run: lifecycle::unprivileged,
    },
    Check {
        name: "api-calls",
        proves: "A launch is one call, though both the runtime and the driver are traced",
        seconds: 15,
        run: attribution::calls,
    },
    Check {
        name: "control",
        proves: "A pause, a resume and deeper capture each hold within a second",
        seconds: 20,
        run: attribution::control,
    },
    Check {
        name: "gpu-memory",
        proves: "The agent adds at most 64 MiB of GPU memory",
        seconds: 30,
        run: memory::added,
    },
    Check {
        name: "sampling-buffer",
        proves: "Finds the smallest usable sampling buffer, and what each size costs",
        seconds: 45,
        run: memory::sampling_buffer,
    },
    Check {
        name: "recording",
        proves: "Keeps a small capture of our own workloads, for a replay fixture",
        seconds: 25,
        run: recording::keep,
    },
    Check {
        name: "pytorch",
        proves: "Training steps give the same kernels and times as in torch.profiler",
        seconds: 110,
        run: pytorch::training,
    },
    Check {
        name: "attribution",
        proves: "PyTorch's GPU time and memory are traced to their lines, ranges and calls",
        seconds: 60,
        run: attribution::pytorch,
    },
    Check {
        name: "triton",
        proves: "A kernel compiled at run time is counted, timed and sampled",
        seconds: 60,
        run: pytorch::triton,
    },
    Check {
        name: "torch-profiler",
        proves: "torch.profiler still works if it starts later, and reports say what is missing",
        seconds: 60,
        run: pytorch::profiler_starting_later,
    },
    Check {
        name: "overhead-launch",
        proves: "Measures what CUPTI's callbacks and API records add to a launch",
        seconds: 25,
        run: overhead::launch,
    },
    Check {
        name: "graphs-kernels",
        proves: "30 million graph nodes, traced one by one, keep valid times and flat costs",
        seconds: 125,
        run: graphs::by_kernel,
    },
    Check {
        name: "graphs-whole",
        proves: "30 million graph nodes, traced as whole graphs, keep valid times and flat costs",
        seconds: 85,
        run: graphs::whole,
    },
    Check {
        name: "overhead",
        proves: "Measures the slowdown from tracing, and from each sampling mode and period",
        seconds: 80,
        run: overhead::native,
    },
    Check {
        name: "overhead-pytorch",
        proves: "Measures the slowdown of training steps",
        seconds: 75,
        run: overhead::pytorch,
    },
];

/// These need many rounds, and so a run of their own.
pub const SPEED_CHECKS: &[Check] = &[
    Check {
        name: "speed-training",
        proves: "Training steps are at most 0.5% slower, with PC sampling on",
        seconds: 160,
        run: speed::training,
    },
    Check {
        name: "speed-launches",
        proves: "Tiny launches and graph replay are within 5% of CUPTI's own cost",
        seconds: 80,
        run: speed::launches,
    },
    Check {
        name: "speed-pytorch",
        proves: "From PyTorch they are too, and are slowed half as much as by torch.profiler",
        seconds: 190,
        run: speed::pytorch_launches,
    },
];

pub fn all() -> impl Iterator<Item = &'static Check> {
    CHECKS.iter().chain(SPEED_CHECKS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_check_is_documented() {
        let page = include_str!("../../../../docs/hardware.md");
        for Check { name, .. } in all() {
            assert!(page.contains(&format!("| `{name}` |")), "docs/hardware.md lacks {name}");
        }
    }
}
