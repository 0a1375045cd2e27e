//! Stall reasons in plain words, and counts of them.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::answer::weighted_percent;

/// A warp with this reason was not stalled at all.
const ISSUING: &str = "selected";

const MEANINGS: [(&str, &str); 20] = [
    (ISSUING, "issuing an instruction: not a stall"),
    ("not_selected", "ready, but another warp was chosen"),
    ("long_scoreboard", "waiting for global, local or texture memory"),
    ("short_scoreboard", "waiting for shared memory or a special function"),
    ("wait", "waiting on a fixed-latency instruction"),
    ("math_pipe_throttle", "waiting for a busy arithmetic unit"),
    ("mio_throttle", "queue for shared memory and special functions is full"),
    ("lg_throttle", "queue for global and local memory is full"),
    ("tex_throttle", "queue for texture memory is full"),
    ("barrier", "waiting at a barrier for the rest of its block"),
    ("membar", "waiting at a memory fence"),
    ("warpgroup_arrive", "waiting on a warpgroup matrix multiply"),
    ("gmma", "waiting on a warpgroup matrix multiply"),
    ("branch_resolving", "waiting to learn where a branch goes"),
    ("no_instructions", "waiting for its next instruction to be fetched"),
    ("imc_miss", "missed in the constant cache"),
    ("drain", "finished, but its stores have not"),
    ("sleeping", "asleep, or has yielded"),
    ("dispatch_stall", "held back by the dispatcher"),
    ("misc", "stalled for another hardware reason"),
];

/// `None` for a reason that a newer GPU has added.
pub fn meaning(reason: &str) -> Option<&'static str> {
    MEANINGS.iter().find(|known| known.0 == reason).map(|known| known.1)
}

/// Takes `Long-Scoreboard` for `long_scoreboard`.
pub fn parse(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.to_lowercase().replace(['-', ' '], "_"))
}

/// Helps with a `--reason` that is probably misspelt.
pub fn unknown_note(reason: &str) -> Option<String> {
    let known = || MEANINGS.iter().map(|known| known.0).join(", ");
    meaning(reason)
        .is_none()
        .then(|| format!("{reason:?} is not a known stall reason. They are: {}.", known()))
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Count {
    pub samples: u64,
    pub not_issued: u64,
    /// The cycles that the samples stand for, by which different periods can be compared.
    pub weight: u128,
}

impl Count {
    pub fn new(samples: u64, not_issued: u64, period: u32) -> Self {
        Self { samples, not_issued, weight: u128::from(samples) << period }
    }
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.not_issued += other.not_issued;
        self.weight += other.weight;
    }
}

/// The samples of one thing, by reason.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stalls {
    pub all: Count,
    by_reason: Vec<(Box<str>, Count)>,
}

impl Stalls {
    pub fn add(&mut self, reason: &str, count: Count) {
        self.all += count;
        match self.by_reason.iter_mut().find(|entry| *entry.0 == *reason) {
            Some(entry) => entry.1 += count,
            None => self.by_reason.push((reason.into(), count)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.by_reason.iter().for_each(|(reason, count)| self.add(reason, *count));
    }

    /// The commonest first.
    pub fn ranked(&self) -> impl ExactSizeIterator<Item = (&str, Count)> {
        let reasons = self.by_reason.iter().map(|(reason, count)| (&**reason, *count));
        reasons.sorted_by_key(|&(reason, count)| (Reverse(count.weight), reason))
    }

    /// The commonest reason that really is a stall.
    pub fn top_stall(&self) -> Option<(&str, Count)> {
        self.ranked().find(|(reason, _)| *reason != ISSUING)
    }

    /// Each reason that really is a stall, with its share of these samples, the commonest first.
    pub fn stall_shares(&self) -> impl Iterator<Item = (&str, f64)> {
        let stalls = self.ranked().filter(|(reason, _)| *reason != ISSUING);
        stalls.filter_map(|(reason, count)| {
            Some((reason, weighted_percent(count.weight, self.all.weight)?))
        })
    }

    pub fn top_reason(&self) -> Option<String> {
        self.top_stall().map(|(reason, _)| reason.into())
    }

    /// The top stall's share of these samples.
    pub fn top_reason_pct(&self) -> Option<f64> {
        self.stall_shares().next().map(|(_, share)| share)
    }

    pub fn samples_by_reason(&self) -> Map<String, Value> {
        self.ranked().map(|(reason, count)| (reason.into(), count.samples.into())).collect()
    }
}
