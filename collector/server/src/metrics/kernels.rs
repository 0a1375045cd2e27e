//! The kernels that have taken the most GPU time lately.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpucollector_reports::Name;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::page::{Labels, Page, label, seconds};
use super::recent::Recent;
use super::{LIFETIME, Sums};

const SHOWN: usize = 20;
/// Far more than are shown, so that one which leaves the top and returns has its true total.
const TRACKED: usize = 2048;
/// Of a kernel's heat.
const HALF_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Kernel {
    name: Arc<Name>,
    sums: Sums,
    /// GPU time, of which the older counts less, as it was at that moment.
    heat: (f64, Instant),
}

impl Kernel {
    fn heat(&self, now: Instant) -> f64 {
        self.heat.0 * (-now.duration_since(self.heat.1).div_duration_f64(HALF_LIFE)).exp2()
    }
}

/// A hash of the full name, as short ones collide, and whether it is simulated.
type Key = (u64, bool);

pub struct Kernels(Recent<Key, Kernel>);

/// Apart from the table, so that no batch waits while names are demangled.
pub struct Top(Vec<(Key, Kernel)>);

impl Default for Kernels {
    fn default() -> Self {
        Self(Recent::new(TRACKED, LIFETIME))
    }
}

impl Kernels {
    pub fn add(&mut self, name: &str, simulated: bool, sums: Sums, now: Instant) {
        if self.0.is_full() {
            let coldest = self.ranked(now).skip(TRACKED / 2).map(|(&key, _)| key).collect_vec();
            coldest.iter().for_each(|key| self.0.remove(key));
        }
        let new = || Kernel {
            name: Name::new(name.into()).into(),
            sums: Sums::default(),
            heat: (0.0, now),
        };
        if let Some(kernel) = self.0.touch((xxh3_64(name.as_bytes()), simulated), now, new) {
            kernel.sums += sums;
            kernel.heat = (kernel.heat(now) + sums.ns as f64, now);
        }
    }

    fn ranked(&self, now: Instant) -> impl Iterator<Item = (&Key, &Kernel)> {
        let heated = self.0.iter().map(|entry| (entry.1.heat(now), entry));
        heated.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, entry)| entry)
    }

    pub fn top(&mut self, now: Instant) -> Top {
        self.0.forget_the_stale(now);
        Top(self.ranked(now).take(SHOWN).map(|(&key, kernel)| (key, kernel.clone())).collect())
    }
}

impl Top {
    pub fn write(&self, page: &mut Page) {
        let series = |value: fn(Sums) -> f64| {
            self.0.iter().map(move |&((hash, simulated), ref kernel)| {
                let labels: Labels = vec![
                    label("kernel", kernel.name.short()),
                    label("kernel_id", format!("{hash:016x}")),
                    label("simulated", simulated),
                ];
                (labels, value(kernel.sums))
            })
        };
        page.add(
            "gpuagent_top_kernel_seconds_total",
            "GPU time of each kernel that has lately been among the hottest.",
            series(|sums| seconds(sums.ns)),
        );
        page.add(
            "gpuagent_top_kernel_launches_total",
            "Launches of each kernel that has lately been among the hottest.",
            series(|sums| sums.count as f64),
        );
    }
}
