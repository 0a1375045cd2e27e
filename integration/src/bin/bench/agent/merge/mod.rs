//! The agent's own merge of PC samples, from records to batches, beside an ordered map's.

mod input;
mod ordered;

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use gpuagent_proto::BatchBuilder;
use gpuagent_sim::replay::PcRecords;
use gpuagent_stalls::{CubinName, StallTable};
use input::{Input, Record};
use itertools::izip;

use super::Spread;
use crate::Bench;
use crate::measure::{Row, Target};

const RECORDING: &str = "pcsampling/daxpy_4buffers_pcsampling.oracle_decoded.tsv";
/// As the agent asks of CUPTI.
const PCS_PER_BUFFER: usize = 1024;
const ROUNDS: usize = 7;

/// `built` takes each batch out of the builder.
fn merge(input: &Input, records: &[Record], mut built: impl FnMut(&mut BatchBuilder)) {
    let mut table = StallTable::default();
    for buffer in records.chunks(PCS_PER_BUFFER) {
        let mut intake = table.intake(&input.source, 0);
        for record @ &Record { cubin_crc: crc, function, offset, .. } in buffer {
            let describe = || (CubinName { crc, weak: false }, input.names[function].clone());
            intake.add((crc, function), describe, offset, input.counts(record));
        }
    }
    let mut builder = BatchBuilder::default();
    while table.move_function_to(&mut builder) {
        if builder.is_full() {
            built(&mut builder);
        }
    }
    built(&mut builder);
}

/// By the clock, as the kernel counts a thread's time in steps that are too coarse for this.
fn ns_a_record(input: &Input, merge: impl Fn(&[Record])) -> f64 {
    let started = Instant::now();
    input.batches.iter().for_each(|records| merge(records));
    started.elapsed().as_nanos() as f64 / input.batches.iter().map(Vec::len).sum::<usize>() as f64
}

fn ensure_same_rows(input: &Input) -> Result<()> {
    let (hasher, mut sums) = (RandomState::new(), [0u64; 2]);
    let add = |sum: &mut u64, builder: &mut BatchBuilder| {
        let batch = builder.take();
        for it in &batch.samples {
            for (&reason, numbers) in
                izip!(&it.reason, izip!(&it.offset, &it.count, &it.not_issued))
            {
                let row = (it.cubin_crc, batch.name(it.function), batch.name(reason), numbers);
                *sum = sum.wrapping_add(hasher.hash_one(row));
            }
        }
    };
    merge(input, &input.batches[0], |builder| add(&mut sums[0], builder));
    ordered::merge(input, &input.batches[0], |builder| add(&mut sums[1], builder));
    ensure!(sums[0] == sums[1] && sums[0] != 0, "the two merges give different rows");
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    let recorded = PcRecords::read(bench.recordings.join(RECORDING))?;
    let discard = |builder: &mut BatchBuilder| drop(black_box(builder.take_draft()));
    let mut medians = Vec::new();
    for (title, pcs) in [
        ("Agent merge of a PC record, among 1,000 PCs", 1_000),
        ("  among 10,000", 10_000),
        ("  among 100,000", 100_000),
        ("  among 1,000,000", 1_000_000),
    ] {
        let (input, mut ours, mut theirs) = (Input::new(&recorded, pcs), Vec::new(), Vec::new());
        ensure_same_rows(&input)?;
        for _ in 0..ROUNDS {
            ours.push(ns_a_record(&input, |records| merge(&input, records, discard)));
            theirs.push(ns_a_record(&input, |records| ordered::merge(&input, records, discard)));
        }
        let (ours, theirs) = (Spread::of(ours), Spread::of(theirs));
        let ratio = theirs.median / ours.median;
        Row::new(title, &ours).beside("BTreeMap", theirs).times(ratio, 3.0).show();
        medians.push(ours.median);
    }
    let Spread { least, most, .. } = Spread::of(medians);
    Row::new("  how flat that is", "the slowest over the fastest")
        .target(most / least, "times", Target::AtMost(1.5))
        .show();
    Ok(())
}
