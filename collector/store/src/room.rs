//! Stops a writer short of a full disk, and lets it go on when there is room again.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use nix::sys::statvfs::statvfs;

use crate::error::{At, Error, Result};
use crate::folder::Store;
use crate::limits::Limits;

/// Enough to seal and compact, and for a spool on the same disk to get going.
const MOST_RESERVED_BYTES: u64 = 512 << 20;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A quota shows only when a write fails, so a refusal ends only once this much can be written.
const PROBE_BYTES: u64 = 4 << 20;

impl Limits {
    /// Of the disk that a folder is on: free bytes, and how many of them are to stay free.
    pub fn free_space(&self, folder: &Path) -> Result<(u64, u64)> {
        let disk = statvfs(folder).at(folder)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.fragment_size());
        let reserve = (bytes(disk.blocks()) / 10).min(MOST_RESERVED_BYTES);
        Ok((bytes(disk.blocks_available()), self.min_free_bytes.unwrap_or(reserve)))
    }
}

impl Store {
    pub fn free_space(&self) -> Result<(u64, u64)> {
        self.limits.free_space(self.root())
    }
}

/// Says once that batches are refused, and once that they no longer are.
#[derive(Default)]
pub struct Room {
    /// Why, and when it was last tried.
    refusal: Option<(String, Instant)>,
}

impl Room {
    pub fn admit(&mut self, store: &Store, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if let Some((why, _)) = self.refusal.as_ref().filter(|(_, at)| at.elapsed() < RETRY_AFTER) {
            return Err(Error::Refusing(why.clone()));
        }
        let outcome = self.check(store).and_then(|()| write());
        match (&outcome, &self.refusal) {
            (Ok(()), Some(_)) => tracing::info!("accepting batches again"),
            (Err(error), None) => {
                tracing::warn!("not accepting batches for now, so agents will spool them: {error}")
            }
            _ => {}
        }
        self.refusal = outcome.as_ref().err().map(|error| (error.to_string(), Instant::now()));
        outcome
    }

    fn check(&self, store: &Store) -> Result<()> {
        let (free, reserve) = store.free_space()?;
        // It takes more to start again than to go on, so that it does not flap.
        let margin = if self.refusal.is_some() { reserve / 2 } else { 0 };
        if free < reserve.saturating_add(margin) {
            return Err(Error::Refusing(format!(
                "the disk of {} is nearly full, with {} free and {} to be kept free",
                store.root().display(),
                ByteSize(free),
                ByteSize(reserve)
            )));
        }
        if margin > 0 {
            let (mut probe, bytes) =
                (store.staged_file()?, vec![1; PROBE_BYTES.min(margin) as usize]);
            probe.write_all(&bytes).and_then(|()| probe.as_file().sync_data()).at(store.root())?;
        }
        Ok(())
    }
}
