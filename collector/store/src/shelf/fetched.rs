//! The tables last fetched from a bucket, for a report that reads them twice or asks ahead of time.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use indexmap::IndexMap;
use once_cell::sync::OnceCell;

const MOST_BYTES: u64 = 128 << 20;
const MOST_TABLES: usize = 4096;

/// Whichever thread comes first fills it, and the others wait for that.
pub type Slot = Arc<OnceCell<Bytes>>;

/// An uploaded table never changes, so none goes stale. The oldest comes first, with its size.
#[derive(Debug, Default)]
pub struct Fetched(Mutex<IndexMap<PathBuf, (Slot, u64)>>);

impl Fetched {
    /// Also tells whether the slot is new.
    pub fn slot(&self, path: &Path, bytes: u64) -> (Slot, bool) {
        let mut slots = self.0.lock().expect("no holder panics");
        if let Some((slot, _)) = slots.get(path) {
            return (slot.clone(), false);
        }
        let mut total = bytes;
        let fits = |(_, bytes): &&(Slot, u64)| {
            total = total.saturating_add(*bytes);
            total <= MOST_BYTES
        };
        let too_old = slots.len() - slots.values().rev().take(MOST_TABLES).take_while(fits).count();
        slots.drain(..too_old);
        (slots.entry(path.into()).or_insert((Slot::default(), bytes)).0.clone(), true)
    }
}
