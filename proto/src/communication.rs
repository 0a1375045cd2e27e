//! Tells communication kernels from the rest, by name.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// Compute kernels also have names such as `reduce_kernel` and `gather_kernel`, so
/// these are libraries' names and whole collectives.
const COMMUNICATION_MARKS: [&str; 13] = [
    "nccl",
    "rccl",
    "nvshmem",
    "deep_ep",
    "mscclpp",
    "cross_device_reduce",
    "allreduce",
    "all_reduce",
    "allgather",
    "all_gather",
    "reducescatter",
    "reduce_scatter",
    "alltoall",
];

/// Takes a mangled or a demangled name.
pub fn is_communication(name: &str) -> bool {
    static MARKS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        // It has a vectorised search only for this kind of match, and for one letter case.
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(COMMUNICATION_MARKS)
            .expect("the marks are few and short")
    });
    MARKS.is_match(&name.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn communication_is_known_by_more_than_nccls_prefix() {
        for name in [
            "ncclDevKernel_Generic",
            "_Z21ncclKernel_AllReduce",
            "vllm::cross_device_reduce_1stage",
            "twoShotAllReduceKernel",
        ] {
            assert!(is_communication(name), "{name}");
        }
        for name in [
            "at::native::reduce_kernel<512>",
            "vectorized_gather_kernel",
            "_scatter_gather_elementwise_kernel",
        ] {
            assert!(!is_communication(name), "{name}");
        }
    }
}
