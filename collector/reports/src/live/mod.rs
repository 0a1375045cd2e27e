//! `tail`: what the last few seconds of batches say.

mod device;
mod digest;
mod frame;
mod glimpse;
mod union;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use device::{DeviceKey, LiveDevice};
use digest::Digest;
use foldhash::HashMap;
pub use frame::{DeviceNow, Frame, KernelNow};
pub use glimpse::Glimpse;
use gpuagent_proto::Batch;
use regex::Regex;
use serde::{Deserialize, Serialize};

pub use crate::notes::a_few;
pub use crate::report::ReasonRow;
pub use crate::report::metrics::counters::Counters;
use crate::{Name, Result, Selector, reasons};

/// A dozen sampling windows: enough to steady the shares, short enough to follow a change.
pub const MEMORY: Duration = Duration::from_secs(3);
/// Demangled names are kept between frames, up to this many.
const MAX_NAMES: usize = 20_000;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// Only samples with this stall reason, such as long_scoreboard
    #[arg(long, value_parser = reasons::parse)]
    pub reason: Option<String>,
    #[command(flatten)]
    pub selector: Selector,
}

/// A batch that has just come, and is about to be stored.
pub struct Arrival {
    pub at: Instant,
    pub run: u64,
    pub process: u64,
    pub batch: Batch,
}

/// One viewer's state.
pub struct Live {
    options: Options,
    kernel: Option<Regex>,
    /// `None` for a name that `--kernel` leaves out.
    names: HashMap<String, Option<Arc<Name>>>,
    digests: VecDeque<Digest>,
    devices: BTreeMap<DeviceKey, LiveDevice>,
    total_samples: u64,
    missed_at: Option<Instant>,
}

impl Live {
    pub fn new(options: Options) -> Result<Self> {
        Ok(Self {
            kernel: options.selector.kernel_pattern()?,
            options,
            names: HashMap::default(),
            digests: VecDeque::new(),
            devices: BTreeMap::new(),
            total_samples: 0,
            missed_at: None,
        })
    }

    pub fn add(&mut self, arrival: &Arrival) {
        self.forget_the_old(arrival.at);
        if let Some(process) = &arrival.batch.process
            && self.options.selector.has_live_process(arrival.run, process)
        {
            let digest = self.digest(arrival, process);
            self.digests.push_back(digest);
        }
    }

    /// Batches went by faster than this viewer could take them.
    pub fn missed_batches(&mut self, now: Instant) {
        self.missed_at = Some(now);
    }

    fn name(&mut self, raw: &str) -> Option<Arc<Name>> {
        if let Some(known) = self.names.get(raw) {
            return known.clone();
        }
        let name = Some(Arc::new(Name::new(raw.into())))
            .filter(|name| self.kernel.as_ref().is_none_or(|pattern| name.matches(pattern)));
        self.names.insert(raw.into(), name.clone());
        name
    }

    fn forget_the_old(&mut self, now: Instant) {
        let is_recent = |at: Instant| now.duration_since(at) < MEMORY;
        while self.digests.pop_front_if(|digest| !is_recent(digest.at)).is_some() {}
        self.devices.retain(|_, device| device.forget_the_old(now));
        self.missed_at = self.missed_at.filter(|&at| is_recent(at));
        if self.names.len() > MAX_NAMES {
            self.names.clear();
        }
    }
}
