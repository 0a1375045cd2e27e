//! Those who watch the live feed, over gRPC or on the web page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gpuagent_proto::access::Collector;
use gpucollector_reports::live::{self, Live};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::MissedTickBehavior;

use crate::feed::Feed;
use crate::peers::{Message, Peers};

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
    /// Tells this collector from its peers.
    id: u64,
    peers: Arc<[Collector]>,
    seats: Arc<Semaphore>,
}

impl Viewers {
    pub(crate) fn new(feed: Feed, peers: Vec<Collector>) -> Self {
        let seats = Semaphore::new(MAX_VIEWERS).into();
        Self { feed, id: fastrand::u64(..), peers: peers.into(), seats }
    }

    /// Of these collectors alone, for a process that is not one itself.
    pub fn of(peers: Vec<Collector>) -> Self {
        Self::new(Feed::default(), peers)
    }

    /// Frames as JSON, until the receiver is dropped.
    pub fn watch(&self, request: TailRequest) -> Result<mpsc::Receiver<Bytes>, ViewerRefusal> {
        let peers = Peers::listen(&self.peers, self.id, request.options.clone());
        let mut last = None;
        self.seat(request, move |live| {
            let frame = Some(peers.frame(live)).filter(|frame| last.as_ref() != Some(frame))?;
            Some(json(last.insert(frame)))
        })
    }

    /// For a viewer at a peer: a message at every interval, of this collector's own batches.
    pub(crate) fn glimpses(
        &self,
        request: TailRequest,
    ) -> Result<mpsc::Receiver<Bytes>, ViewerRefusal> {
        let collector = self.id;
        self.seat(request, move |live| {
            Some(json(&Message { collector, glimpse: live.glimpse(Instant::now()) }))
        })
    }

    fn seat(
        &self,
        request: TailRequest,
        tell: impl FnMut(&mut Live) -> Option<Bytes> + Send + 'static,
    ) -> Result<mpsc::Receiver<Bytes>, ViewerRefusal> {
        let seat = self.seats.clone().try_acquire_owned().or(Err(ViewerRefusal::Full))?;
        let (frames, receiver) = mpsc::channel(1);
        let following =
            follow(self.feed.clone(), Live::new(request.options)?, request.interval, frames, tell);
        tokio::spawn(async {
            following.await;
            drop(seat);
        });
        Ok(receiver)
    }
}

pub(crate) fn json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("every key is a text").into()
}

/// Keeps up with the feed whether or not the viewer reads, and has it told only when it does.
async fn follow(
    feed: Feed,
    mut live: Live,
    interval: Duration,
    frames: mpsc::Sender<Bytes>,
    mut tell: impl FnMut(&mut Live) -> Option<Bytes>,
) {
    let (backlog, mut arrivals) = feed.subscribe();
    backlog.into_iter().for_each(|arrival| live.add(&arrival));
    let mut ticks = tokio::time::interval(interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = frames.closed() => return,
            arrival = arrivals.recv() => match arrival.map(|arrival| arrival.upgrade()) {
                Ok(Some(arrival)) => live.add(&arrival),
                Ok(None) | Err(RecvError::Lagged(_)) => live.missed_batches(Instant::now()),
                Err(RecvError::Closed) => return,
            },
            _ = ticks.tick() => if let Ok(room) = frames.try_reserve() && let Some(text) = tell(&mut live) {
                room.send(text);
            },
        }
    }
}
