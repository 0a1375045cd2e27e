//! How much a writer lets the store keep.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Past this size new captures are rolled up, unless there is a rolling window.
    pub raw_bytes: u64,
    /// Spans are kept for this long, and their totals for twice as long.
    pub retain: Option<Duration>,
    pub max_bytes: Option<u64>,
    /// With less free space nothing is accepted. By default it follows the size of the disk.
    pub min_free_bytes: Option<u64>,
    /// A log is sealed at this age.
    pub seal_after: Duration,
    /// With this much in logs that wait for a bucket, nothing is accepted.
    pub backlog_bytes: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            raw_bytes: 10 << 30,
            retain: None,
            max_bytes: None,
            min_free_bytes: None,
            // Each part repeats its kernels' names, so a slow stream is left to add up for a while.
            seal_after: Duration::from_secs(600),
            backlog_bytes: None,
        }
    }
}

impl Limits {
    /// A bucket does not fill up, and other hosts see only what is sealed.
    pub(crate) fn of_bucket() -> Self {
        Self {
            raw_bytes: u64::MAX,
            seal_after: Duration::from_secs(30),
            backlog_bytes: Some(1 << 30),
            ..Self::default()
        }
    }

    pub(crate) fn is_rolling(&self) -> bool {
        self.retain.is_some() || self.max_bytes.is_some()
    }
}
