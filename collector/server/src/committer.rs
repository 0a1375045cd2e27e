//! The one thread that writes the log. Batches that arrive together share a sync.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use gpuagent_proto::{Envelope, MAX_BATCH_BYTES};
use gpucollector_reports::live::Arrival;
use gpucollector_store::{Store, Writer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tonic::Status;

use crate::feed::Feed;
use crate::metrics::{Fate, Metrics};

/// What may wait for the log, from all agents together. Beyond it, they wait.
const QUEUE_BYTES: usize = MAX_BATCH_BYTES;
/// What even an empty batch takes once it is decoded.
const LEAST_BYTES: usize = 2 << 10;
const TICK: Duration = Duration::from_secs(1);
const TICK_WHILE_AWAITED: Duration = Duration::from_millis(5);

/// How a batch reached us.
#[derive(Clone, Copy)]
pub struct Route {
    /// The first of a connection or a spool file, so some other collector may have had a turn.
    pub is_new: bool,
    pub is_live: bool,
}

struct Submission {
    envelope: Envelope,
    arrival: Arc<Arrival>,
    route: Route,
    stored: oneshot::Sender<Result<(), Status>>,
    _room: OwnedSemaphorePermit,
}

enum Job {
    Append(Box<Submission>),
    Seal { then_stop: bool, done: oneshot::Sender<()> },
}

#[derive(Clone)]
pub struct Committer {
    jobs: Sender<Job>,
    room: Arc<Semaphore>,
    feed: Feed,
    metrics: Metrics,
}

/// Resolves when the batch is durable.
pub struct Receipt(oneshot::Receiver<Result<(), Status>>);

fn stopping<E>(_: E) -> Status {
    Status::unavailable("the collector is stopping")
}

impl Receipt {
    pub async fn stored(self) -> Result<(), Status> {
        self.0.await.map_err(stopping)?
    }
}

impl Committer {
    pub fn start(store: Store, feed: Feed, metrics: Metrics) -> Self {
        let (jobs, queue) = unbounded();
        let room = Arc::new(Semaphore::new(QUEUE_BYTES));
        let committer = Self { jobs, room, feed: feed.clone(), metrics: metrics.clone() };
        std::thread::spawn(move || work(Writer::new(store), &queue, &feed, &metrics));
        committer
    }

    pub async fn submit(&self, envelope: Envelope, route: Route) -> Result<Receipt, Status> {
        let bytes = envelope.batch.len().clamp(LEAST_BYTES, QUEUE_BYTES);
        let _room = self.room.clone().acquire_many_owned(bytes as u32).await.map_err(stopping)?;
        let batch = envelope.open().map_err(|error| {
            self.metrics.count(Fate::Invalid);
            Status::invalid_argument(error.to_string())
        })?;
        let (run, process) = (envelope.run, envelope.stream);
        let arrival = Arc::new(Arrival { at: Instant::now(), run, process, batch });
        if route.is_live {
            self.feed.publish(&arrival, envelope.sequence, bytes);
        }
        let (stored, receipt) = oneshot::channel();
        self.jobs
            .send(Job::Append(Box::new(Submission { envelope, arrival, route, stored, _room })))
            .map_err(stopping)?;
        Ok(Receipt(receipt))
    }

    pub async fn seal(&self) {
        self.seal_and(false).await;
    }

    pub async fn stop(&self) {
        self.seal_and(true).await;
    }

    async fn seal_and(&self, then_stop: bool) {
        let (done, sealed) = oneshot::channel();
        let _ = self.jobs.send(Job::Seal { then_stop, done });
        let _ = sealed.await;
    }
}

fn work(mut writer: Writer, queue: &Receiver<Job>, feed: &Feed, metrics: &Metrics) {
    let (mut awaited, mut tidied) = (Vec::new(), Instant::now());
    loop {
        let tick = if awaited.is_empty() { TICK } else { TICK_WHILE_AWAITED };
        let first = match queue.recv_timeout(tick) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        let (mut group, mut seals) = (Vec::new(), Vec::new());
        for job in first.into_iter().chain(queue.try_iter()) {
            match job {
                Job::Append(submission) => group.push(*submission),
                Job::Seal { then_stop, done } => seals.push((then_stop, done)),
            }
        }
        commit(&mut writer, group, metrics);
        if tidied.elapsed() >= TICK {
            feed.forget_the_old();
            tidied = Instant::now();
        }
        for (then_stop, done) in seals {
            if then_stop {
                writer.seal_and_wait();
                let _ = done.send(());
                return;
            }
            awaited.push((writer.seal_soon(), done));
        }
        writer.seal_if_due();
        for (_, done) in awaited.extract_if(.., |(ticket, _)| writer.has_sealed(*ticket)) {
            let _ = done.send(());
        }
    }
}

fn commit(writer: &mut Writer, group: Vec<Submission>, metrics: &Metrics) {
    let envelopes: Vec<_> = group.iter().map(|submission| submission.envelope.clone()).collect();
    let rerouted = group.iter().filter(|submission| submission.route.is_new);
    for run in rerouted.map(|submission| submission.envelope.run).collect::<BTreeSet<_>>() {
        // This only spares the log some repeats, so its failure is no reason to refuse a batch.
        let _ = writer.expect(run);
    }
    let outcome = writer.append(&envelopes);

    let now = Instant::now();
    for (index, Submission { envelope, arrival, route, stored, .. }) in
        group.into_iter().enumerate()
    {
        match outcome.as_ref().map(|are_new| are_new[index]) {
            Ok(true) => metrics.add(&envelope, &arrival.batch, route.is_live, now),
            Ok(false) => metrics.count(Fate::Repeated),
            Err(_) => metrics.count(Fate::Deferred),
        }
        let _ = stored.send(
            outcome.as_ref().map(drop).map_err(|error| Status::unavailable(error.to_string())),
        );
    }
}
