//! PC sampling across the program's contexts.

mod session;
mod slot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use foldhash::HashMap;
use gpuagent_proto::cubin_crc;
use parking_lot::Mutex;
use slot::{Evidence, IDLE_AFTER, Slot};

use crate::cubins::Cubins;
use crate::cupti::{Context, Cupti, SamplerConfig};
use crate::fault::CALLBACK_PATIENCE;
use crate::mailbox::Mailbox;
use crate::settings::{SamplingMode, Settings};

const OFF: &str = "GPUAGENT_SAMPLING=off turned PC sampling off.";
const EXCLUDED_BY_TRACING: &str = "Before CUPTI 12.8, PC sampling cannot run beside tracing. Use a \
    newer CUPTI, or set GPUAGENT_SAMPLING=only to sample in place of tracing.";

/// What every slot needs.
struct Shared {
    cupti: &'static Cupti,
    mailbox: &'static Mailbox,
    cubins: Mutex<Cubins>,
    paused: AtomicBool,
}

struct Entry {
    context: Arc<Context>,
    ended: AtomicBool,
    slot: Mutex<Slot>,
}

pub struct Sampling {
    shared: Arc<Shared>,
    config: SamplerConfig,
    tracing: bool,
    /// Why sampling will never run in this process.
    ruled_out: Option<&'static str>,
    /// Cleared when every context has been refused for good, to stop keeping cubins.
    cubins_wanted: AtomicBool,
    module_unloaded: AtomicBool,
    contexts: Mutex<Vec<Arc<Entry>>>,
    /// Kernel time by context since the last window, and when there last was any.
    work: Mutex<(HashMap<u32, u64>, Instant)>,
    reported: Mutex<Instant>,
}

impl Sampling {
    pub fn new(cupti: &'static Cupti, mailbox: &'static Mailbox, settings: &Settings) -> Self {
        let tracing = settings.sampling != SamplingMode::Only;
        let ruled_out = match settings.sampling {
            SamplingMode::Off => Some(OFF),
            _ => (tracing && !cupti.version.samples_while_tracing()).then_some(EXCLUDED_BY_TRACING),
        };
        Self {
            shared: Arc::new(Shared {
                cupti,
                mailbox,
                cubins: Mutex::default(),
                paused: settings.paused.into(),
            }),
            config: settings.sampler,
            tracing,
            ruled_out,
            cubins_wanted: AtomicBool::new(ruled_out.is_none()),
            module_unloaded: AtomicBool::new(false),
            contexts: Mutex::default(),
            work: Mutex::new((HashMap::default(), Instant::now())),
            reported: Mutex::new(Instant::now()),
        }
    }

    /// Before the first context.
    pub fn prepare(&self) {
        if self.ruled_out.is_none() {
            self.shared.cupti.preload_sampling_libraries();
            // If refused, CUPTI's own CRCs are translated to ours where they do not collide.
            self.shared.cupti.tolerate(self.shared.cupti.use_strong_crcs());
        }
    }

    pub fn context_created(&self, context: Context) {
        let context = Arc::new(context);
        let slot = Slot::new(self.shared.clone(), context.clone(), self.config, self.ruled_out);
        let mut contexts = self.contexts.lock();
        if contexts.is_empty() {
            *self.reported.lock() = Instant::now();
            self.cubins_wanted.store(!slot.has_given_up(), Relaxed);
        }
        self.cubins_wanted.fetch_or(!slot.has_given_up(), Relaxed);
        contexts.push(Arc::new(Entry {
            context,
            ended: AtomicBool::new(false),
            slot: Mutex::new(slot),
        }));
    }

    pub fn context_ending(&self, key: usize) {
        let Some(entry) = self.entries().into_iter().find(|entry| entry.context.key() == key)
        else {
            return;
        };
        entry.ended.store(true, Relaxed);
        match entry.slot.try_lock_for(CALLBACK_PATIENCE) {
            Some(mut slot) => slot.release(),
            None => entry.context.abandon(),
        }
        self.report_coverage();
        self.contexts.lock().retain(|other| !Arc::ptr_eq(other, &entry));
    }

    /// Returns the cubin's CRC if the collector may need it and has not been offered it.
    pub fn module_loaded(&self, cubin: &[u8]) -> Option<u64> {
        // The new module may take the addresses of the old, whose samples must come out first.
        if self.module_unloaded.swap(false, Relaxed) {
            self.for_each_slot(|_, slot| slot.drain());
        }
        if cubin.is_empty() || !self.cubins_wanted.load(Relaxed) {
            return None;
        }
        let (crc, weak_crc) =
            (cubin_crc(cubin), self.shared.cupti.tolerate(self.shared.cupti.weak_crc(cubin)));
        self.shared.cubins.lock().add(crc, weak_crc).then_some(crc)
    }

    pub fn module_unloading(&self) {
        self.module_unloaded.store(true, Relaxed);
    }

    pub fn note_work(&self, kernel_ns_by_context: impl Iterator<Item = (u32, u64)>) {
        let (work, last_seen) = &mut *self.work.lock();
        for (context, kernel_ns) in kernel_ns_by_context {
            *work.entry(context).or_default() += kernel_ns;
            *last_seen = Instant::now();
        }
    }

    /// True if any context is now being sampled.
    pub fn open_window(&self, work_unfinished: bool) -> bool {
        let (work, silent) = {
            let (work, last_seen) = &mut *self.work.lock();
            (std::mem::take(work), last_seen.elapsed() > IDLE_AFTER)
        };
        // A long kernel holds back every record, and without tracing there are none.
        let may_be_busy = !self.tracing || (work_unfinished && silent);
        let mut any = false;
        self.for_each_slot(|context, slot| {
            any |= slot
                .open_window(Evidence { kernel_ns: work.get(&context.id).copied(), may_be_busy });
        });
        any
    }

    pub fn close_window(&self) {
        self.for_each_slot(|_, slot| slot.close_window());
        self.report_coverage();
    }

    /// The slots are given up at the next window, and taken again when work comes.
    pub fn set_paused(&self, paused: bool) {
        self.shared.paused.store(paused, Relaxed);
    }

    pub fn shut_down(&self) {
        self.for_each_slot(|_, slot| slot.shut_down());
    }

    /// A device is covered while any of its contexts is sampled, and hindered only if none is.
    fn report_coverage(&self) {
        let elapsed_ns = std::mem::replace(&mut *self.reported.lock(), Instant::now())
            .elapsed()
            .as_nanos() as u64;
        let mut devices = BTreeMap::<u32, (u64, Option<String>)>::new();
        for entry in self.entries() {
            if let Some(mut slot) = entry.slot.try_lock_for(CALLBACK_PATIENCE) {
                let (sampled_ns, obstacle) = devices.entry(entry.context.device).or_default();
                *sampled_ns += slot.take_sampled_time().as_nanos() as u64;
                *obstacle = obstacle.take().or_else(|| slot.obstacle().map(str::to_owned));
            }
        }
        for (device, (sampled_ns, obstacle)) in devices {
            let obstacle = obstacle.filter(|_| sampled_ns == 0).unwrap_or_default();
            self.shared.mailbox.add_sampling(gpuagent_proto::Sampling {
                device,
                elapsed_ns,
                sampled_ns,
                obstacle,
            });
        }
    }

    /// A copy, so that the list is not locked while CUPTI is called.
    fn entries(&self) -> Vec<Arc<Entry>> {
        self.contexts.lock().clone()
    }

    fn for_each_slot(&self, mut work: impl FnMut(&Context, &mut Slot)) {
        for entry in self.entries() {
            if let Some(mut slot) = entry.slot.try_lock_for(CALLBACK_PATIENCE)
                && !entry.ended.load(Relaxed)
            {
                work(&entry.context, &mut slot);
            }
        }
    }
}
