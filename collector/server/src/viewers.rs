//! Those who watch the live feed, over gRPC or on the web page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gpucollector_reports::live::{self, Live};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::MissedTickBehavior;

use crate::feed::Feed;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// Each goes through every batch that arrives.
const MAX_VIEWERS: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct TailRequest {
    pub options: live::Options,
    /// The least time between frames. One that is the same as the last is not sent.
    pub interval: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ViewerRefusal {
    #[error("the collector has {MAX_VIEWERS} viewers already; try again")]
    Full,
    #[error(transparent)]
    Invalid(#[from] gpucollector_reports::Error),
}

#[derive(Clone)]
pub struct Viewers {
    feed: Feed,
    seats: Arc<Semaphore>,
}

impl Viewers {
    pub(crate) fn new(feed: Feed) -> Self {
        Self { feed, seats: Semaphore::new(MAX_VIEWERS).into() }
    }

    /// Frames as JSON, until the receiver is dropped.
    pub fn watch(&self, request: TailRequest) -> Result<mpsc::Receiver<Bytes>, ViewerRefusal> {
        let seat = self.seats.clone().try_acquire_owned().or(Err(ViewerRefusal::Full))?;
        let (frames, receiver) = mpsc::channel(1);
        let following =
            follow(self.feed.clone(), Live::new(request.options)?, request.interval, frames);
        tokio::spawn(async {
            following.await;
            drop(seat);
        });
        Ok(receiver)
    }
}

/// Keeps up with the feed whether or not the viewer reads, and makes a frame only when it does.
async fn follow(feed: Feed, mut live: Live, interval: Duration, frames: mpsc::Sender<Bytes>) {
    let (backlog, mut groups) = feed.subscribe();
    backlog.into_iter().for_each(|group| group.iter().for_each(|arrival| live.add(arrival)));
    let mut ticks = tokio::time::interval(interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last = None;
    loop {
        tokio::select! {
            () = frames.closed() => return,
            group = groups.recv() => match group {
                Ok(group) => group.iter().for_each(|arrival| live.add(arrival)),
                Err(RecvError::Lagged(_)) => live.missed_batches(Instant::now()),
                Err(RecvError::Closed) => return,
            },
            _ = ticks.tick() => if let Ok(room) = frames.try_reserve() {
                let frame = live.frame(Instant::now());
                if last.as_ref() != Some(&frame) {
                    room.send(serde_json::to_vec(&frame).expect("every key is a text").into());
                    last = Some(frame);
                }
            },
        }
    }
}
