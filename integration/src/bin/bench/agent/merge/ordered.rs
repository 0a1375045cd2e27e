//! The baseline: a `BTreeMap` on (cubin CRC, function, offset). Its function is a number, so that
//! it never compares names.

use std::collections::BTreeMap;

use gpuagent_proto::{BatchBuilder, Samples};
use gpuagent_stalls::{Counter, Reasons};
use itertools::Itertools;

use super::input::{Input, Record};

pub fn merge(input: &Input, records: &[Record], mut built: impl FnMut(&mut BatchBuilder)) {
    let reasons = &input.source.reasons;
    let mut map = BTreeMap::<_, Vec<(u8, [u64; 2])>>::new();
    for record in records {
        let sums = map.entry((record.cubin_crc, record.function, record.offset)).or_default();
        for (index, samples) in input.counts(record) {
            let Some(Counter { reason, not_issued }) = reasons.counter(index) else { continue };
            let position = sums.iter().position(|sum| sum.0 == reason).unwrap_or_else(|| {
                sums.push((reason, [0; 2]));
                sums.len() - 1
            });
            sums[position].1[usize::from(not_issued)] += u64::from(samples);
        }
    }

    let mut builder = BatchBuilder::default();
    for ((cubin_crc, function), pcs) in &map.into_iter().chunk_by(|(key, _)| (key.0, key.1)) {
        let function = builder.name(&input.names[function]);
        let mut samples = Samples { cubin_crc, function, ..Samples::default() };
        let mut names = [None; Reasons::MAX_COUNTERS];
        for ((.., offset), sums) in pcs {
            for (reason, [count, not_issued]) in sums {
                let name = &mut names[usize::from(reason)];
                samples.offset.push(offset);
                samples
                    .reason
                    .push(*name.get_or_insert_with(|| builder.name(reasons.name(reason))));
                samples.count.push(count);
                samples.not_issued.push(not_issued);
            }
        }
        builder.samples(samples);
        if builder.is_full() {
            built(&mut builder);
        }
    }
    built(&mut builder);
}
