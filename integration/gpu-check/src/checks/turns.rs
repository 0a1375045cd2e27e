//! Ways of running one workload take turns, so that a drift in clocks or temperature falls on all.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::findings::{Findings, percent_over};
use crate::record::Record;

/// One run's line for each phase of the workload.
pub type Phases = Vec<Record>;

/// Each way's runs, a round each. A way drops out at its first error, and the others go on.
pub fn take_turns<const WAYS: usize>(
    most_rounds: usize,
    time: Duration,
    mut run: impl FnMut(usize) -> Result<Phases>,
) -> [Result<Vec<Phases>>; WAYS] {
    let (started, mut series) = (Instant::now(), [const { Ok(Vec::new()) }; WAYS]);
    for round in 0..most_rounds {
        // Each round begins with another, as the first after a rest may find a cooler GPU.
        for way in (round..round + WAYS).map(|turn| turn % WAYS) {
            if let Ok(runs) = &mut series[way]
                && let Err(error) = run(way).map(|phases| runs.push(phases))
            {
                series[way] = Err(error);
            }
        }
        let each = started.elapsed() / (round as u32 + 1);
        if started.elapsed() + each.mul_f64(1.25) > time {
            break;
        }
    }
    series
}

pub fn phase_names(runs: &[Phases]) -> Result<Vec<String>> {
    runs[0].iter().map(|phase| phase.text("phase")).collect()
}

fn times(runs: &[Phases], phase: usize) -> Result<Vec<f64>> {
    ensure!(runs.iter().all(|phases| phase < phases.len()), "a run left out a phase");
    runs.iter().map(|phases| phases[phase].number("ns")).collect()
}

/// In percent, with each run compared with the base's of its own round.
pub fn slowdown(runs: &[Phases], base: &[Phases], phase: usize) -> Result<Spread> {
    let rounds = times(runs, phase)?.into_iter().zip(times(base, phase)?);
    Ok(Spread::of(rounds.map(|(time, base)| percent_over(time, base)).collect()))
}

/// How far runs with no agent differ from each other, which a slowdown has to exceed to count.
pub fn measure_noise(findings: &mut Findings, plain: &[Phases]) -> Result<()> {
    for (index, phase) in phase_names(plain)?.iter().enumerate() {
        let times = times(plain, index)?;
        let median = Spread::of(times.clone()).median;
        let noise = Spread::of(times.iter().map(|&time| percent_over(time, median)).collect());
        findings.measure(phase, format!("{:.0} ms, {}", median / 1e6, noise.range()));
    }
    Ok(())
}

pub fn measure_slowdown(findings: &mut Findings, plain: &[Phases], runs: &[Phases]) -> Result<()> {
    for (index, phase) in phase_names(plain)?.iter().enumerate() {
        findings.measure(phase, slowdown(runs, plain, index)?);
    }
    Ok(())
}

pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
    rounds: usize,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let rounds = values.len();
        let median = values[(rounds - 1) / 2].midpoint(values[rounds / 2]);
        Self { least: values[0], median, most: values[rounds - 1], rounds }
    }

    fn range(&self) -> String {
        match self.rounds {
            1 => "from one round, so of unknown spread".into(),
            rounds => format!("{:+.2}% to {:+.2}% in {rounds} rounds", self.least, self.most),
        }
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:+.2}%, {}", self.median, self.range())
    }
}

/// Runs of one phase, from their milliseconds.
#[cfg(test)]
pub fn runs(times: &[u64]) -> Vec<Phases> {
    let run = |ms| crate::record::parsed!([{"phase": "steps", "ns": ms * 1_000_000}]);
    times.iter().map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detail(measure: impl FnOnce(&mut Findings) -> Result<()>) -> String {
        Findings::gather(measure).iter().map(|finding| finding.detail.clone()).collect()
    }

    #[test]
    fn the_order_turns_and_a_way_that_fails_drops_out() {
        let mut order = Vec::new();
        let series: [_; 3] = take_turns(3, Duration::MAX, |way| {
            order.push(way);
            ensure!(order.len() != 5);
            Ok(Vec::new())
        });
        assert_eq!(order, [0, 1, 2, 1, 2, 0, 0, 1]);
        assert_eq!(series.map(|runs| runs.map(|runs| runs.len()).ok()), [Some(3), Some(3), None]);
        let [hurried] = take_turns(3, Duration::ZERO, |_| Ok(Vec::new()));
        assert_eq!(hurried.unwrap().len(), 1);
    }

    #[test]
    fn each_run_is_compared_with_the_plain_run_of_its_own_round() {
        let (plain, profiled) = (runs(&[100, 200, 400]), runs(&[103, 202, 408]));
        assert_eq!(
            detail(|findings| measure_slowdown(findings, &plain, &profiled)),
            "+2.00%, +1.00% to +3.00% in 3 rounds"
        );
    }

    #[test]
    fn noise_is_shown_around_the_median_and_never_from_one_run() {
        let noise = |times| detail(|findings| measure_noise(findings, &runs(times)));
        assert_eq!(noise(&[101, 99]), "100 ms, -1.00% to +1.00% in 2 rounds");
        assert_eq!(noise(&[100]), "100 ms, from one round, so of unknown spread");
    }
}
