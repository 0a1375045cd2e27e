//! The bounded pool of activity buffers, which go round from CUPTI to the worker and back.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::Cupti;

/// The least that NVIDIA advises.
pub const BUFFER_BYTES: usize = 1 << 20;
/// Half of the agent's memory at its worst, and 150,000 launches. Each is allocated when needed.
const POOL_SIZE: usize = 32;
/// For a CUPTI that must be given something when the pool is empty.
const THROWAWAY_BYTES: usize = 64 << 10;

/// Of `u64`, for the alignment that CUPTI needs.
type Buffer = Vec<u64>;

fn zeroed(bytes: usize) -> Buffer {
    vec![0; bytes / size_of::<u64>()]
}

/// Holds records that CUPTI wrote, and that CUPTI no longer touches.
pub struct FilledBuffer {
    pub(super) words: Buffer,
    pub(super) valid_bytes: usize,
}

pub struct BufferPool {
    free: (Sender<Buffer>, Receiver<Buffer>),
    lent: Mutex<Vec<Buffer>>,
    filled: (Sender<FilledBuffer>, Receiver<FilledBuffer>),
    allocated: AtomicUsize,
    discarded_records: AtomicU64,
    exchanges: AtomicU64,
}

impl Default for BufferPool {
    fn default() -> Self {
        Self {
            free: bounded(POOL_SIZE),
            lent: Mutex::new(Vec::with_capacity(POOL_SIZE)),
            filled: bounded(POOL_SIZE),
            allocated: AtomicUsize::new(0),
            discarded_records: AtomicU64::new(0),
            exchanges: AtomicU64::new(0),
        }
    }
}

impl BufferPool {
    pub fn filled(&self) -> &Receiver<FilledBuffer> {
        &self.filled.1
    }

    pub fn recycle(&self, buffer: FilledBuffer) {
        let _ = self.free.0.try_send(buffer.words);
    }

    pub fn held_by_cupti(&self) -> usize {
        self.lent.lock().len()
    }

    /// How often CUPTI has asked for a buffer or returned one.
    pub fn exchanges(&self) -> u64 {
        self.exchanges.load(Relaxed)
    }

    pub fn take_discarded_records(&self) -> u64 {
        self.discarded_records.swap(0, Relaxed)
    }

    /// The start and size of a buffer for CUPTI to fill. With none, CUPTI counts what it drops.
    pub(super) fn lend(&self, cupti: &Cupti) -> Option<(*mut u8, usize)> {
        self.exchanges.fetch_add(1, Relaxed);
        let may_grow = || {
            self.allocated
                .fetch_update(Relaxed, Relaxed, |n| (n < POOL_SIZE).then_some(n + 1))
                .is_ok()
        };
        let pooled =
            || self.free.1.try_recv().ok().or_else(|| may_grow().then(|| zeroed(BUFFER_BYTES)));
        let mut buffer = match (!cupti.has_stepped_aside()).then(pooled).flatten() {
            Some(buffer) => buffer,
            None if cupti.version.accepts_no_buffer() => return None,
            None => zeroed(THROWAWAY_BYTES),
        };
        let loan = (buffer.as_mut_ptr().cast(), size_of_val(&*buffer));
        self.lent.lock().push(buffer);
        Some(loan)
    }

    /// False if the buffer is not ours.
    pub(super) fn take_back(&self, cupti: &Cupti, start: *mut u8, valid_bytes: usize) -> bool {
        let mut lent = self.lent.lock();
        let Some(index) = lent.iter().position(|buffer| buffer.as_ptr().addr() == start.addr())
        else {
            return false;
        };
        let words = lent.swap_remove(index);
        drop(lent);
        self.exchanges.fetch_add(1, Relaxed);
        let size = size_of_val(&*words);
        let mut buffer = FilledBuffer { words, valid_bytes: valid_bytes.min(size) };
        if size == THROWAWAY_BYTES {
            let mut records = 0;
            let _ = cupti.for_each_record(&mut buffer, |_| records += 1);
            self.discarded_records.fetch_add(records, Relaxed);
        } else {
            // The channel has room for the whole pool.
            let _ = self.filled.0.try_send(buffer);
        }
        true
    }
}
