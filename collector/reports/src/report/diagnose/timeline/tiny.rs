//! Sequences of tiny kernels that come again and again.

use foldhash::HashMap;
use gpuagent_proto::Kind;
use gpucollector_store::rollup::Class;

use crate::names::ByAddress;
use crate::scope::Launched;

/// About what a launch costs the host.
pub const TINY_NS: u64 = 10_000;
const LONGEST_RUN: usize = 16;
const RUNS_KEPT: usize = 10_000;
/// Less often than this is no pattern.
const LEAST_REPEATS: u64 = 4;

#[derive(Default)]
pub struct TinyRuns<'a> {
    pub kernels: u64,
    pub tiny_kernels: u64,
    pub kernels_in_graphs: u64,
    repeats: HashMap<Vec<ByAddress<'a>>, u64>,
}

impl<'a> TinyRuns<'a> {
    /// `run` is the one that is open on the work's device. It ends at a larger kernel, or
    /// where it starts over.
    #[inline]
    pub fn add(
        &mut self,
        Launched { item, span, .. }: &Launched<'a>,
        run: &mut Vec<ByAddress<'a>>,
    ) {
        let is_tiny = span.duration_ns < TINY_NS
            && item.kind() == Kind::Kernel
            && item.class == Some(Class::Compute);
        self.kernels += 1;
        self.tiny_kernels += u64::from(is_tiny);
        self.kernels_in_graphs += u64::from(item.shape.graph != 0);
        let name = ByAddress(&item.name);
        if run.first().is_some_and(|first| !is_tiny || *first == name || run.len() == LONGEST_RUN) {
            self.count(run);
            run.clear();
        }
        if is_tiny {
            run.push(name);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.kernels += other.kernels;
        self.tiny_kernels += other.tiny_kernels;
        self.kernels_in_graphs += other.kernels_in_graphs;
        for (run, repeats) in other.repeats {
            *self.repeats.entry(run).or_default() += repeats;
        }
    }

    fn count(&mut self, run: &[ByAddress<'a>]) {
        if let Some(known) = self.repeats.get_mut(run) {
            *known += 1;
        } else if self.repeats.len() < RUNS_KEPT {
            self.repeats.insert(run.into(), 1);
        }
    }

    /// The run that makes up the most launches, if that is a twentieth of all, and how often it came.
    pub fn commonest(&self) -> Option<(&[ByAddress<'a>], u64)> {
        let runs = self.repeats.iter().map(|(run, &repeats)| (run.as_slice(), repeats));
        runs.filter(|&(run, repeats)| {
            repeats >= LEAST_REPEATS && run.len() as u64 * repeats * 20 >= self.kernels
        })
        .max_by_key(|&(run, repeats)| (run.len() as u64 * repeats, run.len(), &run[0].0.raw))
    }
}
