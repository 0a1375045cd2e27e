//! Hands batches to viewers as they arrive. It waits neither for a viewer nor for the disk.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use gpuagent_proto::MAX_BATCH_BYTES;
use gpucollector_reports::live::{Arrival, MEMORY};
use rangemap::RangeInclusiveSet;
use tokio::sync::broadcast;

/// A viewer that is further behind than this many batches, or bytes as encoded, skips ahead.
const BATCHES_BUFFERED: usize = 16 << 10;
const BYTES_BUFFERED: usize = 2 * MAX_BATCH_BYTES;
/// Kept with no viewer, so that a new one has something to show at once.
const BACKLOG_BYTES: usize = 4 << 20;
/// Far longer than an agent waits before it sends a batch again.
const STREAMS_KNOWN_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Recent {
    /// Each with its size.
    arrivals: VecDeque<(Arc<Arrival>, usize)>,
    bytes: usize,
    /// By run and process: the sequence numbers that have come, and when the last did.
    streams: HashMap<(u64, u64), (RangeInclusiveSet<u64>, Option<Instant>)>,
}

impl Recent {
    fn forget_while(&mut self, is_surplus: impl Fn(&Arrival, usize) -> bool) {
        while let Some((_, bytes)) = self.arrivals.pop_front_if(|it| is_surplus(&it.0, self.bytes))
        {
            self.bytes -= bytes;
        }
    }
}

#[derive(Clone)]
pub struct Feed {
    /// Only `recent` keeps a batch alive, so that one bound holds for all viewers.
    viewers: broadcast::Sender<Weak<Arrival>>,
    recent: Arc<Mutex<Recent>>,
}

impl Default for Feed {
    fn default() -> Self {
        Self { viewers: broadcast::Sender::new(BATCHES_BUFFERED), recent: Arc::default() }
    }
}

impl Feed {
    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().expect("no holder panics")
    }

    /// A batch that comes again is passed over.
    pub fn publish(&self, arrival: &Arc<Arrival>, sequence: u64, bytes: usize) {
        let mut recent = self.recent();
        let (sequences, heard) = recent.streams.entry((arrival.run, arrival.process)).or_default();
        *heard = Some(arrival.at);
        if sequences.contains(&sequence) {
            return;
        }
        sequences.insert(sequence..=sequence);
        recent.arrivals.push_back((arrival.clone(), bytes));
        recent.bytes += bytes;
        let is_watched = self.viewers.send(Arc::downgrade(arrival)).is_ok();
        let room = if is_watched { BYTES_BUFFERED } else { BACKLOG_BYTES };
        recent.forget_while(|_, bytes| bytes > room);
    }

    /// Call every second or so.
    pub fn forget_the_old(&self) {
        let (mut recent, now) = (self.recent(), Instant::now());
        recent.forget_while(|arrival, _| now - arrival.at >= MEMORY);
        recent.streams.retain(|_, (_, heard)| heard.is_some_and(|at| now - at < STREAMS_KNOWN_FOR));
    }

    /// The recent past, and all that follows it.
    pub fn subscribe(&self) -> (Vec<Arc<Arrival>>, broadcast::Receiver<Weak<Arrival>>) {
        let recent = self.recent();
        (recent.arrivals.iter().map(|it| it.0.clone()).collect(), self.viewers.subscribe())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_shown_once_and_a_viewer_may_lag_by_the_buffer() {
        let feed = Feed::default();
        let publish = |sequence| {
            let (at, batch) = (Instant::now(), Default::default());
            feed.publish(&Arrival { at, run: 1, process: 2, batch }.into(), sequence, 4 << 20);
        };
        [1, 0].into_iter().for_each(publish);
        let (backlog, mut viewer) = feed.subscribe();
        assert_eq!(backlog.len(), 1);

        (0..12).for_each(publish);
        let kept = std::iter::from_fn(|| viewer.try_recv().ok()).map(|it| it.upgrade().is_some());
        assert_eq!(Vec::from_iter(kept), [&[false; 2][..], &[true; 8]].concat());
    }
}
