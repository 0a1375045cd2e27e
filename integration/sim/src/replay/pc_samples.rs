//! PC samples, as a table of NVIDIA's own decoding.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::quote;

const STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Site<'a> {
    crc: u64,
    function: &'a str,
    function_index: u32,
    offset: u64,
    reason: &'a str,
}

#[derive(Default)]
struct Counts {
    samples: u64,
    not_issued: u64,
}

type Buffer<'a> = BTreeMap<Site<'a>, Counts>;

/// A script that hands over each recorded buffer in turn, and waits until the client has it all.
pub fn pc_samples(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let convert = || script(&parse(&fs::read_to_string(path)?)?);
    convert().with_context(|| format!("cannot replay {}", path.display()))
}

/// A recording as CUPTI handed it over.
pub struct PcRecords {
    /// The index and name of each counter that occurs.
    pub counters: Vec<(u16, String)>,
    /// Of each record, by a counter's index.
    pub counts: Vec<Vec<(u32, u32)>>,
}

impl PcRecords {
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let table = fs::read_to_string(path)?;
        let (mut counters, mut records) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for row in rows(&table) {
            let [record @ .., index, counter, samples] = row?;
            counters.insert(index.parse()?, counter.to_owned());
            records.entry(record).or_default().push((index.parse()?, samples.parse()?));
        }
        Ok(Self {
            counters: counters.into_iter().collect(),
            counts: records.into_values().collect(),
        })
    }
}

fn rows(table: &str) -> impl Iterator<Item = Result<[&str; 9]>> {
    table.lines().filter(|line| !line.starts_with('#')).skip(1).map(|row| {
        let fields: Vec<_> = row.split('\t').collect();
        fields.try_into().ok().with_context(|| format!("expected 9 columns in {row:?}"))
    })
}

fn parse(table: &str) -> Result<BTreeMap<u32, Buffer<'_>>> {
    let mut buffers = BTreeMap::<u32, Buffer>::new();
    for row in rows(table) {
        let [buffer, crc, function, index, _, offset, _, counter, samples] = row?;
        // The other counters are totals, which the simulator works out for itself.
        let Some(stall) = counter.strip_prefix(STALL_PREFIX) else { continue };
        let twin_of = stall.strip_suffix("_not_issued");
        let site = Site {
            crc: crc.parse()?,
            function,
            function_index: index.parse()?,
            offset: offset.parse()?,
            reason: twin_of.unwrap_or(stall),
        };
        let counts = buffers.entry(buffer.parse()?).or_default().entry(site).or_default();
        let count = if twin_of.is_some() { &mut counts.not_issued } else { &mut counts.samples };
        *count += samples.parse::<u64>()?;
    }
    Ok(buffers)
}

fn script(buffers: &BTreeMap<u32, Buffer>) -> Result<String> {
    let mut script = String::new();
    let mut modules = BTreeMap::new();
    for buffer in buffers.values() {
        let mut launched = None;
        for (site, Counts { samples, not_issued }) in buffer {
            let Site { crc, function, function_index, offset, reason } = site;
            let unused_id = modules.len() + 1;
            let module = *modules.entry(crc).or_insert(unused_id);
            if module == unused_id {
                // A recording has only the cubin's CRC, so that stands in for its bytes.
                writeln!(script, "module {module} bytes=\"cubin {crc}\"")?;
            }
            let target = format!("{} module={module}", quote(function));
            // A launch keeps the client from giving up on an idle context.
            if launched.replace((crc, function)) != Some((crc, function)) {
                writeln!(script, "function {target} index={function_index}\nkernel {target}")?;
            }
            writeln!(
                script,
                "sample {target} offset={offset} reason={reason} count={samples} \
                 not_issued={not_issued}"
            )?;
        }
        script.push_str("await-samples\n");
    }
    Ok(script)
}
