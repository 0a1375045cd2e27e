//! The samples that wait for the next batch, by function.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use gpuagent_proto::{BatchBuilder, Samples};
use indexmap::IndexMap;

use crate::Reasons;
use crate::page::{Page, Sums, locate};

/// What an entry in `pages` takes, with its share of the empty ones.
const PAGE_BYTES: usize = 2 * size_of::<(u64, Page)>();

/// A cubin as a PC record names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CubinName {
    pub crc: u64,
    pub weak: bool,
}

/// What all the records of one sampler share.
#[derive(Default)]
pub struct Source {
    pub device: u32,
    pub period: u32,
    pub reasons: Reasons,
}

/// What samples must share, besides their offset, to be added up.
#[derive(PartialEq, Eq, Hash)]
struct Function {
    device: u32,
    period: u32,
    reasons: Arc<[String]>,
    cubin: CubinName,
    name: String,
}

#[derive(Default)]
struct Stalls {
    time_ns: i64,
    pages: IndexMap<u64, Page, RandomState>,
    /// The position of the page that was last added to.
    last: usize,
}

impl Stalls {
    /// Most functions fit one, and then nothing is hashed.
    #[inline]
    fn page(&mut self, first: u64) -> &mut Page {
        if self.pages.get_index(self.last).is_none_or(|(&known, _)| known != first) {
            self.turn_to(first);
        }
        &mut self.pages[self.last]
    }

    #[inline(never)]
    fn turn_to(&mut self, first: u64) {
        let entry = self.pages.entry(first);
        self.last = entry.index();
        entry.or_default();
    }
}

#[derive(Default)]
pub struct StallTable {
    functions: IndexMap<Function, Stalls, RandomState>,
    bytes: usize,
    sums: Sums,
}

/// A record's CRC, and the address of its function's name.
type FunctionId = (u64, usize);

/// Takes one buffer of records, in which a name's address stands for the name.
pub struct Intake<'a> {
    table: &'a mut StallTable,
    source: &'a Source,
    time_ns: i64,
    functions: HashMap<FunctionId, usize>,
    last: Option<(FunctionId, usize)>,
}

impl StallTable {
    pub fn intake<'a>(&'a mut self, source: &'a Source, time_ns: i64) -> Intake<'a> {
        Intake { table: self, source, time_ns, functions: HashMap::default(), last: None }
    }

    /// Roughly the memory that has gone into it.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False once there is no function left to move.
    pub fn move_function_to(&mut self, builder: &mut BatchBuilder) -> bool {
        let Some((function, stalls)) = self.functions.pop() else { return false };
        let most_rows = stalls.pages.values().map(Page::most_rows).sum();
        let mut samples = Samples {
            device: function.device,
            period: function.period,
            cubin_crc: function.cubin.crc,
            weak_crc: function.cubin.weak,
            function: builder.name(&function.name),
            time_ns: Some(stalls.time_ns),
            offset: Vec::with_capacity(most_rows),
            reason: Vec::with_capacity(most_rows),
            count: Vec::with_capacity(most_rows),
            not_issued: Vec::with_capacity(most_rows),
        };
        let mut names = [None; Reasons::MAX_COUNTERS];
        self.sums.make_room(function.reasons.len().max(1));
        for (first, page) in stalls.pages {
            self.sums.add_up(first, &page, |offset, reason, [count, not_issued]| {
                let reason = usize::from(reason);
                let name =
                    names[reason].get_or_insert_with(|| builder.name(&function.reasons[reason]));
                samples.offset.push(offset);
                samples.reason.push(*name);
                samples.count.push(count);
                samples.not_issued.push(not_issued);
            });
        }
        builder.samples(samples);
        true
    }
}

impl Intake<'_> {
    /// `describe` is called only for a `function` that is new. `counts` are by CUPTI's index.
    #[inline]
    pub fn add(
        &mut self,
        function: FunctionId,
        describe: impl FnOnce() -> (CubinName, String),
        offset: u64,
        counts: impl Iterator<Item = (u32, u32)>,
    ) {
        let index = match self.last {
            Some((id, index)) if id == function => index,
            _ => self.turn_to(function, describe),
        };
        let (first, slot) = locate(offset);
        let page = self.table.functions[index].page(first);
        let before = page.heap_bytes();
        // A total is kept as no samples, which is quicker than leaving it out.
        let stall = |(index, samples)| Some((self.source.reasons.counter(index)?, samples));
        page.add(slot, counts.map(|count| stall(count).unwrap_or_default()));
        let overhead = if before == 0 { PAGE_BYTES } else { 0 };
        self.table.bytes += page.heap_bytes() - before + overhead;
    }

    #[inline(never)]
    fn turn_to(&mut self, id: FunctionId, describe: impl FnOnce() -> (CubinName, String)) -> usize {
        let index = *self.functions.entry(id).or_insert_with(|| {
            let (&Source { device, period, ref reasons }, (cubin, name)) =
                (self.source, describe());
            self.table.bytes += size_of::<(Function, Stalls)>() + name.len();
            let function = Function { device, period, reasons: reasons.names.clone(), cubin, name };
            let entry = self.table.functions.entry(function);
            let index = entry.index();
            entry.or_default().time_ns = self.time_ns;
            index
        });
        self.last = Some((id, index));
        index
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use itertools::izip;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const COUNTERS: [&str; 4] = ["wait", "wait_not_issued", "drain", "drain_not_issued"];

    /// Two contexts of one device, which number their counters in opposite orders.
    fn source(context: usize) -> (Source, [u16; 4]) {
        let indexes = [[0, 1, 2, 9], [9, 2, 1, 0]][context];
        let counters: Vec<_> = indexes.into_iter().zip(COUNTERS.map(String::from)).collect();
        (Source { reasons: Reasons::new(&counters), ..Source::default() }, indexes)
    }

    proptest! {
        #[test]
        fn each_key_comes_out_once_with_its_sums(buffers in vec((0..2usize, vec((
            0..2u64,
            0..2usize,
            prop::sample::select(&[0, 8, 16, 4080, 4096, 1 << 40, u64::MAX][..]),
            vec((0..4usize, prop_oneof![1..=u32::MAX, (0..32u32).prop_map(|bit| 1u32 << bit)]), 0..5),
        ), 0..30)), 1..5)) {
            let (mut table, mut expected) = (StallTable::default(), BTreeMap::<_, [u64; 2]>::new());
            for (number, (context, records)) in buffers.into_iter().enumerate() {
                let (source, indexes) = source(context);
                let mut intake = table.intake(&source, 0);
                for (crc, function, offset, counts) in records {
                    let name = ["f", "g"][function];
                    for &(counter, samples) in &counts {
                        let key = (crc, name, offset, COUNTERS[counter & !1]);
                        expected.entry(key).or_default()[counter & 1] += u64::from(samples);
                    }
                    // An address holds another name in the next buffer.
                    let address = (function + number) % 2;
                    let describe = || (CubinName { crc, weak: false }, name.into());
                    let counts = counts.iter().map(|&(counter, n)| (indexes[counter].into(), n));
                    let (unknown, empty) = ((5, 7), (indexes[0].into(), 0));
                    intake.add((crc, address), describe, offset, counts.chain([unknown, empty]));
                }
            }

            let mut builder = BatchBuilder::default();
            while table.move_function_to(&mut builder) {}
            let (batch, mut rows) = (builder.take(), Vec::new());
            for it in &batch.samples {
                for (&offset, &reason, &count, &twin) in izip!(&it.offset, &it.reason, &it.count, &it.not_issued) {
                    rows.push(((it.cubin_crc, batch.name(it.function), offset, batch.name(reason)), [count, twin]));
                }
            }
            rows.sort();
            prop_assert_eq!(rows, Vec::from_iter(expected));
        }
    }
}
