//! Tells the long gaps of start-up from those of the steady state.
//!
//! A pause before a kernel is first launched in some way is loading, compiling or tuning, except
//! for as much of it as comes again before a launch that is nothing new.

use foldhash::HashMap;
use gpuagent_proto::Launch;

use super::Account;
use crate::names::ByAddress;
use crate::scope::{Item, Launched};

/// Beyond this many between two kernels, pauses are no start-up.
const PAUSES_HELD: usize = 1000;
/// With shapes that never repeat, every launch would be a first.
const WAYS_EXCUSED: usize = 8;

pub struct Pause<'a> {
    pub start_ns: i64,
    pub ns: u64,
    pub until: Launched<'a>,
}

/// Those of one device.
#[derive(Default)]
pub struct Pauses<'a> {
    /// Since the last kernel. They are judged by the next.
    pending: Vec<Pause<'a>>,
    kernels: HashMap<ByAddress<'a>, Kernel<'a>>,
    start_up_ns: u64,
}

#[derive(Default)]
struct Kernel<'a> {
    /// Libraries set up again for each shape and stream.
    ways: Vec<(Option<Launch>, u32)>,
    /// The longest pause that was excused, in case it recurs.
    excused: Option<Pause<'a>>,
}

fn charge<'a>(pauses: &mut Vec<Pause<'a>>, account: &mut Account<'a>) {
    pauses.drain(..).for_each(|pause| account.add(pause.start_ns, pause.ns, &pause.until, None));
}

impl<'a> Pauses<'a> {
    pub fn add(&mut self, pause: Pause<'a>, account: &mut Account<'a>) {
        self.pending.push(pause);
        if self.pending.len() > PAUSES_HELD {
            charge(&mut self.pending, account);
        }
    }

    /// Returns whether this is the kernel's very first launch. `is_known` if its item has come before.
    #[inline]
    pub fn end_at(&mut self, item: &'a Item, is_known: bool, account: &mut Account<'a>) -> bool {
        (!is_known || !self.pending.is_empty()) && self.judge(item, account)
    }

    #[inline(never)]
    fn judge(&mut self, item: &'a Item, account: &mut Account<'a>) -> bool {
        let kernel = self.kernels.entry(ByAddress(&item.name)).or_default();
        let (is_first, way) = (kernel.ways.is_empty(), (item.shape.launch, item.shape.stream));
        if kernel.ways.len() < WAYS_EXCUSED && !kernel.ways.contains(&way) {
            kernel.ways.push(way);
            self.start_up_ns += self.pending.iter().map(|pause| pause.ns).sum::<u64>();
            let excused = self.pending.drain(..).chain(kernel.excused.take());
            kernel.excused = excused.max_by_key(|pause| pause.ns);
        } else if let Some(again_ns) = self.pending.iter().map(|pause| pause.ns).max() {
            if let Some(pause) = kernel.excused.take() {
                let ns = pause.ns.min(again_ns);
                self.start_up_ns -= ns;
                self.pending.push(Pause { ns, ..pause });
            }
            charge(&mut self.pending, account);
        }
        is_first
    }

    /// Returns the time that was excused, which includes the pauses after the last kernel.
    pub fn finish(mut self, account: &mut Account<'a>) -> u64 {
        if self.kernels.is_empty() {
            charge(&mut self.pending, account);
        }
        self.start_up_ns + self.pending.iter().map(|pause| pause.ns).sum::<u64>()
    }
}
