//! Hands stored batches to viewers, without ever waiting for one.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use gpuagent_proto::MAX_BATCH_BYTES;
use gpucollector_reports::live::{Arrival, MEMORY};
use tokio::sync::broadcast;

/// A viewer that is further behind than this many groups, or bytes as encoded, skips ahead.
const GROUPS_BUFFERED: usize = 1024;
const BYTES_BUFFERED: usize = 2 * MAX_BATCH_BYTES;
/// Of those, what a new viewer is given so that it has something to show at once.
const BACKLOG_BYTES: usize = 4 << 20;

pub type Group = Arc<[Arrival]>;

#[derive(Clone)]
pub struct Feed {
    /// Only the backlog keeps a group alive, so that one bound holds for all viewers.
    viewers: broadcast::Sender<Weak<[Arrival]>>,
    backlog: Arc<Mutex<VecDeque<(Group, usize)>>>,
}

impl Default for Feed {
    fn default() -> Self {
        Self { viewers: broadcast::Sender::new(GROUPS_BUFFERED), backlog: Arc::default() }
    }
}

impl Feed {
    /// With no arrivals, it only lets the old ones go.
    pub fn publish(&self, arrivals: Vec<Arrival>, bytes: usize) {
        let mut backlog = self.backlog.lock().expect("no holder panics");
        if !arrivals.is_empty() {
            let group = Group::from(arrivals);
            let _ = self.viewers.send(Arc::downgrade(&group));
            backlog.push_back((group, bytes));
        }
        let room = if self.viewers.receiver_count() > 0 { BYTES_BUFFERED } else { BACKLOG_BYTES };
        let mut excess = backlog.iter().map(|entry| entry.1).sum::<usize>().saturating_sub(room);
        while let Some((_, bytes)) =
            backlog.pop_front_if(|(group, _)| excess > 0 || group[0].at.elapsed() >= MEMORY)
        {
            excess = excess.saturating_sub(bytes);
        }
    }

    /// The recent past, and all that follows it.
    pub fn subscribe(&self) -> (Vec<Group>, broadcast::Receiver<Weak<[Arrival]>>) {
        let backlog = self.backlog.lock().expect("no holder panics");
        let totals = backlog.iter().rev().scan(0, |total, (_, bytes)| {
            *total += bytes;
            Some(*total)
        });
        let recent = totals.take_while(|&total| total <= BACKLOG_BYTES).count();
        let recent = backlog.range(backlog.len() - recent..).map(|entry| entry.0.clone());
        (recent.collect(), self.viewers.subscribe())
    }
}
