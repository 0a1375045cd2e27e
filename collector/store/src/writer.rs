//! Makes batches durable, and has its logs sealed in the background.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use gpuagent_proto::{Envelope, journal};

use crate::error::{At, Result};
use crate::folder::Store;
use crate::glance::event_bytes;
use crate::ledger::Ledger;
use crate::log::Log;
use crate::room::Room;
use crate::shelf::Series;
use crate::upkeep::Keeper;

/// About a million spans. Every report reads the open log, so this bounds their extra time.
const SEAL_EVENT_BYTES: usize = 12 << 20;
/// With names and shapes. Each batch repeats them, and so would each part if they made it small.
const SEAL_BYTES: u64 = 64 << 20;
const SEAL_AFTER_QUIET: Duration = Duration::from_secs(10);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

struct OpenLog {
    log: Log,
    end: u64,
    event_bytes: usize,
    created: Instant,
    written: Instant,
}

pub struct Writer {
    store: Store,
    /// Spares the log most repeats. Sealing and reading drop any that it lets through.
    ledger: Ledger,
    room: Room,
    open: Option<OpenLog>,
    /// One log at a time, so that ingest slows down if sealing cannot keep up.
    sealing: Option<JoinHandle<Keeper>>,
    keeper: Option<Keeper>,
    last_round: Instant,
    /// How many have begun, and how many are being waited for.
    rounds: u64,
    wanted_rounds: u64,
}

/// Stands for everything that had been appended when it was given out.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

impl Writer {
    /// Starts by sealing what earlier writers left.
    pub fn new(store: Store) -> Self {
        let mut writer = Self {
            store,
            ledger: Ledger::default(),
            room: Room::default(),
            open: None,
            sealing: None,
            keeper: None,
            last_round: Instant::now(),
            rounds: 0,
            wanted_rounds: 0,
        };
        writer.start_round(None);
        writer
    }

    /// Call when a run's batches are about to come by a new way, as another writer may have some.
    pub fn expect(&mut self, run: u64) -> Result<()> {
        if self.store.is_bucket() {
            return Ok(());
        }
        self.ledger.catch_up(&self.store, Series::whole(run)).map(drop)
    }

    /// Stores all of these valid batches durably and tells which were new. After a failure some may
    /// be stored, and it is safe to send them again.
    pub fn append(&mut self, envelopes: &[Envelope]) -> Result<Vec<bool>> {
        let mut in_this_call = HashSet::default();
        let mut are_new = Vec::with_capacity(envelopes.len());
        for envelope in envelopes {
            if !self.ledger.knows(envelope.run) {
                self.expect(envelope.run)?;
            }
            let name = (envelope.run, envelope.stream, envelope.sequence);
            are_new.push(!self.ledger.has(envelope) && in_this_call.insert(name));
        }
        let new: Vec<_> = envelopes
            .iter()
            .zip(&are_new)
            .filter_map(|(envelope, new)| new.then_some(envelope))
            .collect();
        if !new.is_empty() {
            self.room.admit(&self.store, || write(&self.store, &mut self.open, &new))?;
            new.iter().for_each(|envelope| self.ledger.record(envelope));
        }
        Ok(are_new)
    }

    /// Call after appending, and every second or so.
    pub fn seal_if_due(&mut self) {
        let is_due = |open: &OpenLog| {
            open.event_bytes >= SEAL_EVENT_BYTES
                || open.end >= SEAL_BYTES
                || open.created.elapsed() >= self.store.limits.seal_after
                || open.written.elapsed() >= SEAL_AFTER_QUIET
        };
        let is_idle = self.is_idle();
        let is_wanted = self.rounds < self.wanted_rounds;
        if self.open.as_ref().is_some_and(is_due) {
            // Ingest never waits for a bucket. A log that is let go is sealed by the next round.
            if is_idle || !self.store.is_bucket() { self.seal() } else { self.open = None }
        } else if is_idle && (is_wanted || self.last_round.elapsed() >= UPKEEP_INTERVAL) {
            self.start_round(None);
        }
    }

    /// As [`seal_and_wait`](Self::seal_and_wait), but appending can go on meanwhile.
    pub fn seal_soon(&mut self) -> Ticket {
        (self.open, self.wanted_rounds) = (None, self.rounds + 1);
        Ticket(self.wanted_rounds)
    }

    pub fn has_sealed(&self, Ticket(round): Ticket) -> bool {
        self.rounds > round || (self.rounds == round && self.is_idle())
    }

    fn is_idle(&self) -> bool {
        self.sealing.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Returns once everything appended so far is in Parquet, or has failed to get there.
    pub fn seal_and_wait(&mut self) {
        self.seal();
        self.wait_for_sealing();
    }

    fn seal(&mut self) {
        let log = self.open.take().map(|open| open.log);
        self.start_round(log);
    }

    fn start_round(&mut self, log: Option<Log>) {
        self.wait_for_sealing();
        let (store, keeper) = (self.store.clone(), self.keeper.take());
        (self.last_round, self.rounds) = (Instant::now(), self.rounds + 1);
        self.sealing = Some(thread::spawn(move || {
            let mut keeper = keeper.unwrap_or_else(|| Keeper::new(store));
            keeper.round(log);
            keeper
        }));
    }

    fn wait_for_sealing(&mut self) {
        if let Some(sealing) = self.sealing.take() {
            self.keeper = sealing.join().ok();
        }
    }
}

/// A log that fails is let go, for recovery to seal: after a failed sync, later ones prove nothing.
fn write(store: &Store, slot: &mut Option<OpenLog>, envelopes: &[&Envelope]) -> Result<()> {
    let now = Instant::now();
    let open = match slot.take() {
        Some(open) => open,
        None => {
            OpenLog { log: store.create_log()?, end: 0, event_bytes: 0, created: now, written: now }
        }
    };
    let Log { path, file, .. } = &open.log;
    let end = envelopes
        .iter()
        .try_fold(open.end, |end, envelope| journal::append(file, end, envelope))
        .at(path)?;
    // A log that someone has deleted still takes writes, but nobody would ever read them.
    file.sync_data().and_then(|()| path.metadata()).at(path)?;
    let event_bytes = open.event_bytes + envelopes.iter().copied().map(event_bytes).sum::<usize>();
    *slot = Some(OpenLog { end, event_bytes, written: now, ..open });
    Ok(())
}

impl Drop for Writer {
    /// The open log is left for the next writer to seal.
    fn drop(&mut self) {
        self.wait_for_sealing();
    }
}
