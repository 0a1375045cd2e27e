//! The slowdown that each setting causes.

use anyhow::Result;

use super::sampling::DEFAULT_PERIOD;
use super::turns::{Spread, measure_noise, measure_slowdown, take_turns};
use crate::findings::Findings;
use crate::job::Job;
use crate::record::Record;
use crate::rig::Rig;

const MOST_ROUNDS: usize = 5;

/// A sampling mode and period, or `None` for no agent.
type Setting = Option<(&'static str, u32)>;

pub fn native(rig: &Rig, findings: &mut Findings) -> Result<()> {
    let settings = [
        None,
        Some(("off", DEFAULT_PERIOD)),
        Some(("windows", DEFAULT_PERIOD)),
        Some(("always", DEFAULT_PERIOD)),
        Some(("always", 18)),
        Some(("always", 16)),
    ];
    compare(rig, findings, &rig.native("pace"), settings)
}

pub fn pytorch(rig: &Rig, findings: &mut Findings) -> Result<()> {
    let settings = [None, Some(("windows", DEFAULT_PERIOD)), Some(("always", DEFAULT_PERIOD))];
    compare(rig, findings, &rig.python("training.py").args(["plain"]), settings)
}

/// Tiny launches go as fast as the host can make them. Stacks need the launches' records, as NVTX
/// does, so the difference between those two is the callbacks: CUPTI's cost and the agent's.
pub fn launch(rig: &Rig, findings: &mut Findings) -> Result<()> {
    const ROUNDS: usize = 3;
    let job = rig.native("launches").args(["100000", "return"]).sampling("off");
    let each_ns =
        |facts: &[Record]| anyhow::Ok(facts[0].number("event_ns")? / facts[0].number("launches")?);
    let traced = |parts| {
        let capture = rig.profile(&job.clone().trace(parts))?;
        capture.ensure_at_work()?;
        each_ns(&capture.facts)
    };
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let plain = each_ns(&rig.unprofiled(&job)?)?;
        let (kernels, records, callbacks) = (traced("")?, traced("nvtx")?, traced("stacks")?);
        rounds.push([plain, kernels - plain, records - kernels, callbacks - records]);
    }
    let subjects =
        ["a launch, with no agent", "tracing adds", "API records add", "callbacks and stacks add"];
    for (index, subject) in subjects.into_iter().enumerate() {
        let Spread { least, median, most, .. } =
            Spread::of(rounds.iter().map(|round| round[index]).collect());
        findings.measure(
            subject,
            format!("{median:.0} ns, {least:.0} to {most:.0} in {ROUNDS} rounds"),
        );
    }
    Ok(())
}

/// The first setting is `None`.
fn compare<const WAYS: usize>(
    rig: &Rig,
    findings: &mut Findings,
    job: &Job,
    settings: [Setting; WAYS],
) -> Result<()> {
    // A sampler that gives up half-way looks cheap, and only this shows it.
    let mut coverage_pct = [const { Vec::new() }; WAYS];
    let series: [_; WAYS] = take_turns(MOST_ROUNDS, rig.runner.time_left(), |way| {
        let Some((mode, period)) = settings[way] else { return rig.unprofiled(job) };
        let capture = rig.profile(&job.clone().sampling(mode).period(period))?;
        capture.ensure_at_work()?;
        if mode != "off" {
            coverage_pct[way].push(capture.stalls("reason", ".")?.coverage_pct()?);
        }
        Ok(capture.facts)
    });

    let mut plain = Vec::new();
    for ((setting, runs), coverage_pct) in settings.into_iter().zip(series).zip(coverage_pct) {
        let name = match setting {
            None => {
                plain = runs?;
                findings.case("no agent", |findings| measure_noise(findings, &plain));
                continue;
            }
            Some(("off", _)) => "tracing alone".into(),
            Some((mode, period)) => format!("{mode}, period {period}"),
        };
        findings.case(&name, |findings| {
            let runs = runs?;
            if let Some(least) = coverage_pct.into_iter().reduce(f64::min) {
                findings.measure("least coverage", format!("{least:.1}%"));
            }
            measure_slowdown(findings, &plain, &runs)
        });
    }
    Ok(())
}
