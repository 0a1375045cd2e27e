//! The thread that turns what CUPTI gave into batches.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, at, never, select};
use gpuagent_proto::{Cause, Kind};
use gpuagent_stacks::Sampler;

use crate::agent::{Agent, Exit};
use crate::capture::HostEvents;
use crate::cupti::{FilledBuffer, Record};
use crate::decode::Decoder;
use crate::mailbox::MANY_STALL_BYTES;

/// How long news waits for more news, which bounds both its delay and the rate of batches.
const LINGER: Duration = Duration::from_millis(100);
/// Samples end a window, and nothing more is coming but the flush that may follow it.
const LINGER_AFTER_SAMPLES: Duration = Duration::from_millis(20);

pub struct Worker {
    agent: &'static Agent,
    decoder: Decoder,
    host_events: HostEvents,
    module_unloads: u64,
    /// Pauses have been reported up to this time.
    reported_ns: i64,
    polled: Instant,
    /// Set while there is news.
    send_at: Option<Instant>,
}

impl Worker {
    pub fn new(agent: &'static Agent, now_ns: i64) -> Self {
        Self {
            agent,
            decoder: Decoder::new(agent.cupti, agent.capture.history(), now_ns as u64),
            host_events: HostEvents::default(),
            reported_ns: now_ns,
            polled: Instant::now(),
            module_unloads: 0,
            send_at: Some(Instant::now() + LINGER),
        }
    }

    pub fn run(mut self, exit: &Receiver<Exit>) {
        let Some(exit) = self.work_until(exit) else { return };
        self.poll(true);
        self.decode_waiting();
        let unread = self.agent.buffers.held_by_cupti() + self.agent.buffers.filled().len();
        self.agent.mailbox.lost(Cause::BufferNotReturned, unread as u64);
        self.send(exit.is_complete);
        self.agent.cupti.step_aside();
        self.agent.outbox.close(exit.delivery_deadline);
    }

    fn work_until(&mut self, stop: &Receiver<Exit>) -> Option<Exit> {
        loop {
            let poll_at = self.agent.capture.needs_polling().then(|| self.polled + Sampler::TICK);
            select! {
                recv(poll_at.map_or_else(never, at)) -> _ => self.poll(false),
                recv(self.agent.outbox.cubin_bell()) -> _ => self.agent.outbox.tend_cubins(),
                recv(self.agent.buffers.filled()) -> buffer => self.decode(buffer.ok()?),
                recv(self.agent.mailbox.bell()) -> _ => match self.agent.mailbox.stall_bytes() {
                    0 => self.send_within(LINGER),
                    1..MANY_STALL_BYTES => self.send_within(LINGER_AFTER_SAMPLES),
                    _ => self.send(false),
                },
                recv(self.send_at.map_or_else(never, at)) -> _ => self.send(false),
                recv(stop) -> message => return message.ok(),
            }
        }
    }

    fn send_within(&mut self, time: Duration) {
        let latest = Instant::now() + time;
        self.send_at = Some(self.send_at.map_or(latest, |sooner| sooner.min(latest)));
    }

    fn poll(&mut self, closing: bool) {
        self.polled = Instant::now();
        for event in self.agent.capture.take_host_events(closing) {
            self.host_events.add(event, &mut self.decoder.builder);
            self.send_if_full();
        }
        if !self.decoder.builder.is_empty() {
            self.send_within(LINGER);
        }
    }

    fn decode_waiting(&mut self) {
        let filled = self.agent.buffers.filled();
        filled.try_iter().take(filled.len()).for_each(|buffer| self.decode(buffer));
    }

    fn decode(&mut self, mut buffer: FilledBuffer) {
        let agent = self.agent;
        let unloads = agent.module_unloads.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.module_unloads, unloads) != unloads {
            self.decoder.forget_name_addresses();
        }
        agent
            .cupti
            .time_ns()
            .into_iter()
            .for_each(|now_ns| self.decoder.advance_clock(now_ns as u64));
        self.decoder.history = agent.capture.history();
        let awaited = agent.mailbox.awaited_launches();
        let read = agent.cupti.for_each_record(
            &mut buffer,
            #[inline(always)]
            |record| {
                if !awaited.is_empty()
                    && let Record::Work { what, correlation, .. } = record
                    && what.kind == Kind::Kernel
                    && awaited.contains(&correlation)
                {
                    agent.mailbox.add_launch(correlation, what.launch());
                }
                self.decoder.add(record);
                self.send_if_full();
            },
        );
        agent.mailbox.lost(Cause::UnreadableBuffer, read.is_err().into());
        agent.buffers.recycle(buffer);
        agent.mailbox.lost(Cause::InvalidTime, self.decoder.take_invalid_times());
        agent.sampling.note_work(self.decoder.take_work_by_context());
        if !self.decoder.builder.is_empty() {
            self.send_within(LINGER);
        }
    }

    #[inline]
    fn send_if_full(&mut self) {
        if self.decoder.builder.is_full() {
            self.send_built(false);
        }
    }

    fn send(&mut self, last: bool) {
        let mailbox = self.agent.mailbox;
        let measurements = mailbox.take_measurements();
        if !measurements.is_empty() {
            // A replayed launch's record is flushed before its counters are posted.
            self.decode_waiting();
        }
        for measurement in measurements {
            let launch = measurement
                .kernel
                .as_ref()
                .and_then(|kernel| mailbox.take_launch(kernel.correlation));
            measurement.add_to(&mut self.decoder.builder, launch);
            self.send_if_full();
        }
        let mut stalls = mailbox.take_stalls();
        while stalls.move_function_to(&mut self.decoder.builder) {
            self.send_if_full();
        }
        self.send_built(last);
        self.send_at = None;
    }

    #[cold]
    fn send_built(&mut self, last: bool) {
        let mut draft = self.decoder.take_draft();
        let batch = &mut draft.rest;
        self.host_events.start_new_batch();
        batch.last = last;
        if let Ok(now_ns) = self.agent.cupti.time_ns() {
            batch.pauses = self.agent.capture.history().pauses(self.reported_ns, now_ns);
            self.reported_ns = now_ns;
        }
        self.agent.mailbox.empty_into(batch);
        self.agent.outbox.push(draft);
    }
}
