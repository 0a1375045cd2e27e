//! What a probe left behind, and what follows from it.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use gpuagent_proto::Kind;
use gpucollector_reports::units::{counted, duration};
use gpucollector_store::{ProcessFacts, Store};
use itertools::Itertools;

use super::finding::Status::{Problem, Warning};
use super::finding::{Check, Finding};
use super::probe::{Ending, PERIOD_VARIABLE};
use super::{cupti, symptoms};

/// Several sampling windows fall within this much kernel time.
const SAMPLED_KERNEL_NS: u64 = 1_000_000_000;
/// A job of many processes could repeat one complaint with many variations.
const MAX_COMPLAINTS: usize = 20;
const SIMULATED: &str = "Simulated";

pub struct Evidence {
    pub is_built_in: bool,
    pub asked_period: Option<u32>,
    pub ending: Ending,
    /// Those in which the agent started.
    pub processes: Vec<ProcessFacts>,
    /// What any report on the run would say: losses and the agent's notices.
    pub notes: Vec<String>,
    pub work: Work,
}

#[derive(Default)]
pub struct Work {
    records: u64,
    kernel_ns: u64,
    samples: u64,
    periods: BTreeSet<u32>,
    has_weak_crcs: bool,
}

impl Work {
    pub fn in_store(store: &Store) -> Result<Self> {
        let (mut work, snapshot) = (Self::default(), store.snapshot()?);
        for (run, _) in snapshot.runs()? {
            for part in snapshot.load(run)?.parts {
                let (activities, totals) = part.activities_and_totals()?;
                for (activity, totals) in activities.iter().zip(totals) {
                    let kind = activity.shape.kind();
                    work.records += if kind.on_gpu() { totals.count } else { 0 };
                    work.kernel_ns += if kind == Kind::Kernel { totals.total_ns } else { 0 };
                }
                for site in part.sites()?.iter() {
                    work.samples += site.samples;
                    work.periods.insert(site.period);
                    work.has_weak_crcs |= site.weak_crc;
                }
            }
        }
        Ok(work)
    }
}

impl Evidence {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.complaints();
        let is_explained = findings.iter().any(|finding| finding.status == Problem);
        findings.push(self.ending(is_explained));
        let versions = self.processes.iter().map(|facts| facts.process.cupti_version);
        findings.extend(versions.unique().flat_map(cupti::findings));
        let gpus = self.processes.iter().flat_map(|facts| facts.devices.values());
        if let names @ [_, ..] = &gpus.map(|gpu| &gpu.name).unique().collect_vec()[..] {
            findings.push(Check::Driver.ok(format!("CUDA finds {}.", names.iter().join(", "))));
        }
        if !self.processes.is_empty() && !is_explained {
            findings.push(self.tracing());
            findings.extend(self.sampling());
        }
        findings
    }

    /// That the probe met the simulator, if it did.
    pub fn caveat(&self) -> Option<String> {
        self.notes.iter().find(|note| note.starts_with(SIMULATED)).cloned()
    }

    /// The agent says some things both on stderr and to the collector.
    fn complaints(&self) -> Vec<Finding> {
        let sampling = self.processes.iter().flat_map(|facts| facts.sampling.values());
        let obstacles = sampling.map(|it| &*it.obstacle).filter(|obstacle| !obstacle.is_empty());
        let notes = self.notes.iter().map(String::as_str).filter(|it| !it.starts_with(SIMULATED));
        let said =
            self.ending.agents_lines().chain(obstacles).map(symptoms::of_agent).collect_vec();
        // What is lost once the agent has stopped is an effect of that, and would mislead.
        let has_stopped = said.iter().any(|finding| finding.status == Problem);
        let notes = notes.filter(|note| !(has_stopped && note.starts_with("Lost ")));
        said.into_iter()
            .chain(notes.map(symptoms::of_agent))
            .unique_by(|finding| (finding.check, finding.remedy.clone()))
            .take(MAX_COMPLAINTS)
            .collect()
    }

    fn ending(&self, is_explained: bool) -> Finding {
        let who = if self.is_built_in { "The built-in probe" } else { "The command" };
        let words = self.ending.last_words();
        let failed = |status, how: String| {
            let remedy = if self.is_built_in {
                "Check that `nvidia-smi` works. If it does, set GPUAGENT_CUPTI to another CUPTI."
            } else {
                "Run it by itself. If it works then, try GPUAGENT_SAMPLING=off or another CUPTI."
            };
            let words = if words.is_empty() { ".".into() } else { format!(": {words}") };
            Check::Probe.found(status, format!("{who} {how}{words}"), remedy)
        };
        match self.ending.status {
            Err(limit) => {
                let how = format!("hung, or needs over {}", humantime::format_duration(limit));
                let is_profiled = !self.is_built_in && self.work.records > 0;
                let mut finding = failed(if is_profiled { Warning } else { Problem }, how);
                finding.remedy.iter_mut().for_each(|it| *it += " --timeout gives it longer.");
                finding
            }
            Ok(status) if status.signal().is_some() => {
                failed(Problem, format!("crashed with {}", status.to_string().replace(':', "")))
            }
            Ok(status) if !status.success() => {
                let code = status.code().unwrap_or_default();
                symptoms::of_driver(words)
                    .unwrap_or_else(|| failed(Problem, format!("failed with status {code}")))
            }
            Ok(_) if self.processes.is_empty() && !is_explained => Check::Probe.found(
                Problem,
                format!("{who} ended, and the agent was never started."),
                "Probe with a command that uses CUDA, and check that no wrapper, such as sudo or a \
                 container, drops CUDA_INJECTION64_PATH on the way.",
            ),
            Ok(_) => Check::Probe.ok(format!("{who} ran to its end.")),
        }
    }

    fn tracing(&self) -> Finding {
        match self.work.records {
            0 => Check::Tracing.found(
                Warning,
                "No kernel, copy or memset was recorded.",
                "Probe with a command that runs one. If it did, another profiler in the program, \
                 such as torch.profiler, has taken CUPTI over: turn it off.",
            ),
            records => Check::Tracing.ok(format!("Recorded {}.", counted(records, "GPU event"))),
        }
    }

    /// Obstacles are among the complaints. These are the faults that the agent does not name.
    fn sampling(&self) -> Vec<Finding> {
        let Work { kernel_ns, samples, ref periods, has_weak_crcs, .. } = self.work;
        let mut reports =
            self.processes.iter().flat_map(|facts| facts.sampling.values()).peekable();
        let is_whole = self.work.records > 0 && self.processes.iter().all(|facts| facts.ended);
        if is_whole && reports.peek().is_none() {
            let text = "CUPTI traced work, but described no context that could be sampled.";
            return vec![Check::Sampling.found(Warning, text, symptoms::OTHER_CUPTI)];
        }
        if !reports.any(|report| report.sampled_ns > 0) {
            return Vec::new();
        }
        let use_default = format!("Set {}=default.", PERIOD_VARIABLE);
        let is_fallback = self.asked_period.is_some_and(|it| periods.iter().any(|&p| p != it));
        let outcome = match samples {
            0 if kernel_ns >= SAMPLED_KERNEL_NS => Check::Sampling.found(
                Warning,
                format!("Kernels ran for {} with never a sample.", duration(kernel_ns as f64)),
                use_default + " If there are still none, also GPUAGENT_SAMPLING_BUFFER=default.",
            ),
            0 => Check::Sampling.ok("The sampler runs. The probe had too little work to sample."),
            _ if is_fallback => Check::Sampling.found(
                Warning,
                "Samples came only once the agent fell back to CUPTI's own period.",
                use_default,
            ),
            _ => Check::Sampling.ok(format!("Took {}.", counted(samples, "PC sample"))),
        };
        let weak_crcs = has_weak_crcs.then(|| {
            Check::Sampling.found(
                Warning,
                "CUPTI named cubins by its own CRC, which collides, so some samples have no source \
                 line.",
                "Use a newer CUPTI.",
            )
        });
        let allowed = Check::Permissions.ok("The GPU's performance counters can be read.");
        [outcome, allowed].into_iter().chain(weak_crcs).collect()
    }
}
