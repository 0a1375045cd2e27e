//! What can go wrong with CUPTI.

use super::abi::*;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("found no libcupti.so.13 or .12; set GPUAGENT_CUPTI to its path")]
    NotFound,
    #[error("cannot load GPUAGENT_CUPTI: {0}")]
    Unloadable(String),
    #[error("CUPTI API version {0} is older than CUDA 12.0")]
    TooOld(u32),
    #[error("this CUPTI has no {0}")]
    Missing(&'static str),
    #[error("{function} returned {code}{}", meaning(*code))]
    Call { function: &'static str, code: u32 },
    #[error("CUPTI lists {0} stall reasons, as when it is older than the driver")]
    StallReasons(usize),
    #[error("CUPTI gives a stall reason the index {0}")]
    StallIndex(u32),
    #[error("this GPU offers none of the metrics")]
    NoMetrics,
    #[error("the counters' buffer overflowed")]
    CounterOverflow,
    #[error("CUPTI measured nothing of the launch")]
    NotReplayed,
    #[error("the context has ended")]
    ContextEnded,
    #[error("the agent has stepped aside")]
    SteppedAside,
}

/// What a failed sampling call means for the next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Forbidden,
    Unsupported,
    Overflow,
    /// Usually the GPU's one sampling slot is taken, for which no particular code is documented.
    Passing,
}

impl Error {
    pub fn trouble(&self) -> Trouble {
        match *self {
            Self::Call { code, .. } => match code {
                CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
                | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => Trouble::Forbidden,
                CUPTI_ERROR_NOT_COMPATIBLE
                | CUPTI_ERROR_NOT_SUPPORTED
                | CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
                | CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED
                | CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED => Trouble::Unsupported,
                CUPTI_ERROR_OUT_OF_MEMORY => Trouble::Overflow,
                _ => Trouble::Passing,
            },
            Self::CounterOverflow => Trouble::Overflow,
            Self::NotReplayed => Trouble::Passing,
            _ => Trouble::Unsupported,
        }
    }
}

/// Not `cuptiGetResultString`: after some of these codes, no further call is allowed.
fn meaning(code: u32) -> &'static str {
    match code {
        CUPTI_ERROR_OUT_OF_MEMORY => " (out of memory)",
        CUPTI_ERROR_NOT_COMPATIBLE => " (not compatible with what else is on)",
        CUPTI_ERROR_NOT_INITIALIZED => " (the driver may be too old for this CUPTI)",
        CUPTI_ERROR_HARDWARE_BUSY => " (the hardware is busy)",
        CUPTI_ERROR_NOT_SUPPORTED => " (not supported on this GPU)",
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => " (insufficient privileges)",
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => " (another profiler is attached)",
        CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => " (not allowed on this vGPU)",
        CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED => " (confidential computing is on)",
        CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED => " (not supported under MIG)",
        _ => "",
    }
}
