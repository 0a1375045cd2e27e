//! The reports, one to a file.

pub(crate) mod api;
pub(crate) mod collectives;
pub(crate) mod coverage;
pub(crate) mod diagnose;
pub(crate) mod gaps;
mod kernel_detail;
pub(crate) mod kernels;
mod memory;
pub(crate) mod metrics;
pub(crate) mod nodes;
pub(crate) mod ops;
pub(crate) mod overlap;
mod range_stalls;
pub(crate) mod ranks;
mod runs;
mod stacks;
pub(crate) mod stalls;
mod straggler;
pub(crate) mod streams;
pub(crate) mod summary;
mod timeline;
mod top;
pub(crate) mod transfers;

pub use diagnose::Options as DiagnoseOptions;
use gpucollector_store::Store;
use serde::{Deserialize, Serialize};
pub use stalls::{ReasonRow, reason_rows};

use crate::{Answer, Filter, Result, Scope};

const NO_GPU_WORK: &str =
    "No GPU work was recorded here. Check the filters, and that the program used CUDA.";
const NO_CALLS: &str =
    "No CUDA calls were recorded here. Record them with `gpucollector run --trace api`.";
const NO_OPERATORS: &str = "No GPU work was launched inside an operator or NVTX range here. Record \
    ranges with `gpucollector run --trace nvtx`, or import a PyTorch profile.";

#[derive(Clone, Debug, clap::Subcommand, Serialize, Deserialize)]
pub enum Report {
    /// List the runs, the latest first
    Runs,
    /// Show each device's busy and idle time, and the top kernels
    Summary,
    /// Rank what costs GPU time, and say what to do about it
    Diagnose(diagnose::Options),
    /// Rank kernels by their GPU time
    Kernels(kernels::Options),
    /// Show why warps were stalled, from PC samples
    Stalls(stalls::Options),
    /// Show GPU time by call stack, or by line of your program
    Stacks(stacks::Options),
    /// Show memory in use over time, the largest allocations and those never freed
    Memory,
    /// Show hardware counters, occupancy and what bounds each kernel
    Metrics(metrics::Options),
    /// Show copies by direction and size
    Transfers,
    /// List the longest idle gaps, with their causes
    Gaps,
    /// Show how much of the transfers and communication runs beside compute
    Overlap,
    /// Show the work and active time of each stream
    Streams,
    /// List GPU work in time order
    Timeline,
    /// Show GPU time by operator or NVTX range
    Ops(ops::Options),
    /// Show GPU time by CUDA graph node and by single run of an operator
    Nodes(nodes::Options),
    /// Show time in CUDA calls, blocking and launch delay
    Api,
    /// Compare ranks, and find the straggler
    Ranks,
}

impl Report {
    /// Widens the filter where the report is about more than the latest run.
    pub fn scope(&self, store: &Store, filter: &Filter) -> Result<Scope> {
        if let Self::Runs = self {
            Scope::of_each_run(store, filter)
        } else {
            Scope::new(store, filter)
        }
    }

    /// Whether a [`Crew`](crate::scope::Crew) would do all its reading of parts.
    pub fn suits_a_crew(&self) -> bool {
        match self {
            Self::Summary | Self::Overlap => true,
            Self::Kernels(options) => !options.detail,
            Self::Stalls(options) => !options.is_by_range(),
            _ => false,
        }
    }

    /// With `section`, that table takes the place of the main one.
    pub fn answer<'a>(&self, scope: &'a Scope, section: Option<&str>) -> Result<Answer<'a>> {
        let mut answer = match self {
            Self::Runs => Ok(runs::answer(scope)),
            Self::Summary => summary::answer(scope),
            Self::Kernels(options) => kernels::answer(scope, options),
            Self::Stalls(options) => stalls::answer(scope, options),
            Self::Stacks(options) => stacks::answer(scope, options),
            Self::Memory => memory::answer(scope),
            Self::Diagnose(options) => diagnose::answer(scope, options),
            Self::Metrics(options) => metrics::answer(scope, options),
            Self::Transfers => transfers::answer(scope),
            Self::Gaps => gaps::answer(scope),
            Self::Overlap => overlap::answer(scope),
            Self::Streams => streams::answer(scope),
            Self::Timeline => timeline::answer(scope),
            Self::Ops(options) => ops::answer(scope, options),
            Self::Nodes(options) => nodes::answer(scope, options),
            Self::Api => api::answer(scope),
            Self::Ranks => ranks::answer(scope),
        }?;
        if scope.cast.runs.is_empty() || matches!(self, Self::Runs) {
            answer.notes.clone_from(&scope.remarks);
        } else {
            answer.notes.splice(..0, scope.notes());
        }
        if let Some(key) = section {
            answer = answer.only(key)?;
        }
        Ok(Answer { rows: answer.rows.limited(scope.limit), ..answer })
    }
}
