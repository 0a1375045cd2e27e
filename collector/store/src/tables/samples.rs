//! The `sites`, `samples` and `instructions` tables.

use std::sync::Arc;

table! {
    /// One function's samples for one reason: the rollup of the [`Sample`]s that point to it.
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    pub struct Site {
        site: u32,
        process: u64,
        device: u32,
        cubin_crc: u64,
        weak_crc: bool,
        function: Arc<str>,
        reason: Arc<str>,
        period: u32,
        samples: u64,
        not_issued: u64,
    }
}

table! {
    #[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
    pub struct Sample {
        site: u32,
        offset: u64,
        time_ns: Option<i64>,
        samples: u64,
        not_issued: u64,
    }
}

/// With fewer samples than this, or fewer to an instruction, reading them is as quick.
const LEAST_SAMPLES: usize = 16 << 10;
const LEAST_SAMPLES_TO_AN_INSTRUCTION: usize = 4;

/// One row of sorted samples for each site and instruction, with the time of the first.
pub fn by_instruction(samples: &[Sample]) -> Vec<Sample> {
    let alike = samples.chunk_by(|a, b| (a.site, a.offset) == (b.site, b.offset));
    let sum = |rows: &[Sample]| Sample {
        samples: rows.iter().map(|row| row.samples).sum(),
        not_issued: rows.iter().map(|row| row.not_issued).sum(),
        ..rows[0]
    };
    alike.map(sum).collect()
}

/// The `instructions` table, which is empty where it would save a reader nothing.
pub fn instructions_of(samples: &[Sample]) -> Vec<Sample> {
    let rows = (samples.len() >= LEAST_SAMPLES).then(|| by_instruction(samples));
    rows.filter(|it| it.len() * LEAST_SAMPLES_TO_AN_INSTRUCTION <= samples.len())
        .unwrap_or_default()
}
