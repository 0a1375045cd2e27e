//! Keeps each batch until it is acknowledged: in memory, else in the spool, else as totals.

use std::collections::VecDeque;

use gpuagent_proto::{Batch, Cause, Draft, Envelope, Process};
use prost::Message;

use super::spool::{Priority, Spool};
use super::tally::Tally;

/// Not yet sent. With the window, most of a second at a million launches a second.
const MEMORY_LIMIT_BYTES: usize = 4 << 20;
/// With no collector and no spool. It must all be added up at exit, when time is short.
const OFFLINE_LIMIT_BYTES: usize = 256 << 10;
/// Sent but not acknowledged. Enough to keep the collector busy while it syncs its log.
const WINDOW_BYTES: usize = 4 << 20;

struct InFlight {
    envelope: Envelope,
    spool_position: Option<u64>,
}

pub struct Queue {
    pub spool: Spool,
    /// Starts true, so that nothing touches the disk before the first attempt to connect.
    pub online: bool,
    process: Process,
    /// The name of the next batch.
    next: Envelope,
    waiting: VecDeque<Envelope>,
    in_flight: VecDeque<InFlight>,
    shed: Option<Tally>,
}

fn bytes_in<'a>(envelopes: impl IntoIterator<Item = &'a Envelope>) -> usize {
    envelopes.into_iter().map(|envelope| envelope.batch.len()).sum()
}

fn decoded(our_own: Envelope) -> Batch {
    Batch::decode(our_own.batch).unwrap_or_default()
}

impl Queue {
    pub fn new(run: u64, stream: u64, process: Process, spool: Spool) -> Self {
        let next = Envelope { run, stream, ..Envelope::default() };
        Self {
            spool,
            online: true,
            process,
            next,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            shed: None,
        }
    }

    fn wrap(&self, batch: &mut Batch) -> Envelope {
        batch.process = Some(self.process.clone());
        Envelope::new(self.next.run, self.next.stream, self.next.sequence, batch)
    }

    pub fn push(&mut self, mut draft: Draft) {
        draft.rest.process = Some(self.process.clone());
        let envelope = Envelope { batch: draft.encode(), ..self.next };
        let limit = if self.online { MEMORY_LIMIT_BYTES } else { OFFLINE_LIMIT_BYTES };
        let fits = bytes_in(self.waiting.iter().chain([&envelope])) <= limit;
        if (self.online && fits) || self.spool.append(&envelope, Priority::Batch).is_err() {
            if !fits {
                return self.shed(decoded(envelope));
            }
            self.waiting.push_back(envelope);
        }
        self.next.sequence += 1;
    }

    fn shed(&mut self, batch: Batch) {
        let mut tally = self.shed.take().unwrap_or_default();
        let was_crowded = tally.is_crowded();
        tally.add(batch);
        // The spool holds many more names than memory does, so it is tried as a tally fills up.
        if !was_crowded
            && tally.is_crowded()
            && self.spool_as(self.next.sequence, tally.rollups(), Priority::Rollups)
        {
            self.next.sequence += 1;
        } else {
            self.shed = Some(tally);
        }
    }

    fn spool_as(&mut self, sequence: u64, mut batch: Batch, priority: Priority) -> bool {
        let envelope = Envelope { sequence, ..self.wrap(&mut batch) };
        self.spool.append(&envelope, priority).is_ok()
    }

    fn take_shed(&mut self) -> Option<Envelope> {
        let mut rollups = self.shed.take()?.rollups();
        let envelope = self.wrap(&mut rollups);
        self.next.sequence += 1;
        Some(envelope)
    }

    /// New batches go ahead of spooled ones, so that `tail` is live while the spool drains.
    pub fn next_to_send(&mut self) -> Option<Envelope> {
        if bytes_in(self.in_flight.iter().map(|sent| &sent.envelope)) >= WINDOW_BYTES {
            return None;
        }
        let (envelope, spool_position) = match self.waiting.pop_front().or_else(|| self.take_shed())
        {
            Some(envelope) => (envelope, None),
            None => {
                self.spool.next_unsent().map(|(envelope, position)| (envelope, Some(position)))?
            }
        };
        self.in_flight.push_back(InFlight { envelope: envelope.clone(), spool_position });
        Some(envelope)
    }

    pub fn awaits_acknowledgement(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// False if it is not the acknowledgement that was due.
    pub fn acknowledge(&mut self, sequence: u64) -> bool {
        let Some(sent) = self.in_flight.pop_front_if(|sent| sent.envelope.sequence == sequence)
        else {
            return false;
        };
        sent.spool_position.into_iter().for_each(|position| self.spool.acknowledge(position));
        true
    }

    /// Moves to the spool all that fits there. The rest stays in memory, for the next connection.
    pub fn go_offline(&mut self) {
        self.online = false;
        let _ = self.spool.restore();
        self.spool.rewind();
        for sent in self.in_flight.drain(..).rev().filter(|sent| sent.spool_position.is_none()) {
            self.waiting.push_front(sent.envelope);
        }
        self.waiting.retain(|envelope| self.spool.append(envelope, Priority::Batch).is_err());
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
            && self.in_flight.is_empty()
            && self.shed.is_none()
            && !self.spool.has_batches()
    }

    /// At exit, replaces what is still in memory with its totals, or else with its count. False if
    /// even that is lost.
    pub fn abandon(&mut self, lost_cubins: u64) -> bool {
        if lost_cubins > 0 {
            self.shed.get_or_insert_default().add_loss(Cause::CubinUndelivered, lost_cubins);
        }
        // Those sent before may have been stored, so each tally takes the name of its own batch:
        // the collector keeps whichever of the two came first.
        let waiting = std::mem::take(&mut self.waiting)
            .into_iter()
            .map(|envelope| (envelope.sequence, Tally::of(decoded(envelope))));
        let shed = self.shed.take().map(|tally| (self.next.sequence, tally));
        let mut all_counted = self.spool.restore().is_ok();
        for (sequence, tally) in shed.into_iter().chain(waiting) {
            all_counted &= self.spool_as(sequence, tally.rollups(), Priority::Rollups)
                || self.spool_as(sequence, tally.losses(), Priority::LossReport);
        }
        all_counted
    }
}

#[cfg(test)]
mod tests {
    use gpuagent_proto::{BatchBuilder, Shape, Span};

    use super::*;

    fn queue(spool_bytes: u64) -> (Queue, tempfile::TempDir) {
        let root = tempfile::tempdir().unwrap();
        let spool = Spool::new(root.path().into(), 1, 2, spool_bytes);
        (Queue::new(1, 2, Process::default(), spool), root)
    }

    fn batch(spans: usize) -> Draft {
        let mut builder = BatchBuilder::default();
        let name = builder.name("k");
        builder.shape(Shape { name, ..Shape::default() });
        (0..spans).for_each(|_| builder.span(Span::default()));
        builder.take_draft()
    }

    fn deliver_all(queue: &mut Queue) -> Vec<Envelope> {
        std::iter::from_fn(|| {
            queue.next_to_send().inspect(|sent| assert!(queue.acknowledge(sent.sequence)))
        })
        .collect()
    }

    #[test]
    fn what_was_not_acknowledged_goes_again_after_what_is_new() {
        let (mut queue, _root) = queue(1 << 20);
        (0..3).for_each(|_| queue.push(batch(1)));
        while queue.next_to_send().is_some() {}
        assert!(!queue.acknowledge(1));
        assert!(queue.acknowledge(0));
        queue.go_offline();
        queue.online = true;
        queue.push(batch(1));
        let sequences: Vec<_> = deliver_all(&mut queue).iter().map(|sent| sent.sequence).collect();
        assert_eq!(sequences, [3, 1, 2]);
        assert!(queue.is_empty());
    }

    #[test]
    fn with_no_room_anywhere_every_record_is_kept_or_added_up() {
        let (mut queue, _root) = queue(2 << 20);
        queue.go_offline();
        (0..30).for_each(|_| queue.push(batch(100_000)));
        let delivered = deliver_all(&mut queue);
        let batches: Vec<_> =
            delivered.iter().map(|sent| Batch::decode(&*sent.batch).unwrap()).collect();
        let kept: usize = batches.iter().map(Batch::span_count).sum();
        let shed: u64 =
            batches.iter().flat_map(|batch| &batch.rollups).map(|rollup| rollup.count).sum();
        assert!(kept > 0 && shed > 0);
        assert_eq!(kept as u64 + shed, 3_000_000);
        assert_eq!(
            delivered.iter().map(|sent| sent.sequence).max(),
            Some(delivered.len() as u64 - 1)
        );
    }
}
