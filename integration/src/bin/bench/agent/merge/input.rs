//! PC records for any number of instructions, each with the counts of a recorded one.

use std::ops::Range;

use gpuagent_sim::replay::PcRecords;
use gpuagent_stalls::{Reasons, Source};

const PCS_PER_FUNCTION: usize = 250;
const FUNCTIONS_PER_CUBIN: u64 = 16;
/// How often each PC comes, as in the recording.
const DRAINS: usize = 4;
/// Small batches are many and all differ, so that no branch predictor learns them.
const LEAST_RECORDS: usize = 400_000;

pub struct Record {
    pub cubin_crc: u64,
    /// Stands for the address of its name.
    pub function: usize,
    pub offset: u64,
    counts: Range<usize>,
}

pub struct Input {
    pub source: Source,
    pub names: Vec<String>,
    /// The records to merge for each batch.
    pub batches: Vec<Vec<Record>>,
    counts: Vec<(u32, u32)>,
}

impl Input {
    /// A drain gives one function after another, in any order, and likewise its instructions.
    pub fn new(recorded: &PcRecords, pcs: usize) -> Self {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(1), Vec::new());
        let mut functions: Vec<_> = (0..pcs / PCS_PER_FUNCTION).collect();
        let mut offsets: Vec<_> = (0..).step_by(16).take(PCS_PER_FUNCTION).collect();
        // As long as the training trace's.
        let name = |function| format!("_Z6kernelILi{function}EE{}", "S1_".repeat(80));
        let names = functions.iter().map(name).collect();
        let batch = |_| {
            let mut records = Vec::new();
            for _ in 0..DRAINS {
                random.shuffle(&mut functions);
                for &function in &functions {
                    let cubin_crc = function as u64 / FUNCTIONS_PER_CUBIN;
                    random.shuffle(&mut offsets);
                    records.extend(offsets.iter().map(|&offset| {
                        let first = counts.len();
                        counts.extend(&recorded.counts[random.usize(..recorded.counts.len())]);
                        Record { cubin_crc, function, offset, counts: first..counts.len() }
                    }));
                }
            }
            records
        };
        let batches = (0..LEAST_RECORDS.div_ceil(pcs * DRAINS)).map(batch).collect();
        let source = Source { reasons: Reasons::new(&recorded.counters), ..Source::default() };
        Self { source, names, batches, counts }
    }

    pub fn counts(&self, record: &Record) -> impl Iterator<Item = (u32, u32)> {
        self.counts[record.counts.clone()].iter().copied()
    }
}
