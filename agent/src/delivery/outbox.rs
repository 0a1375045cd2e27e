//! Where the threads that produce batches and cubins meet the one that sends them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, bounded};
use gpuagent_proto::{Draft, MAX_CUBIN_BYTES, Process, places};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::queue::Queue;
use super::spool::Spool;
use crate::fault::{self, CALLBACK_PATIENCE};

/// Cubins wait in memory only up to this, and only while there is a collector to take them.
const CUBIN_MEMORY_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub enum Cubin {
    InMemory(Bytes),
    Spooled(PathBuf),
}

pub struct Outbox {
    queue: Mutex<Queue>,
    /// Apart from the queue, so that a module's loading rarely waits for a batch to be written.
    cubins: Mutex<VecDeque<(u64, Cubin)>>,
    cubin_room: Condvar,
    cubin_bell: (Sender<()>, Receiver<()>),
    spool_refuses_cubins: AtomicBool,
    spool_folder: PathBuf,
    progress: Condvar,
    pub(super) batch_ready: Notify,
    pub(super) cubin_ready: Notify,
}

fn bytes_in_memory(cubins: &VecDeque<(u64, Cubin)>) -> usize {
    cubins
        .iter()
        .map(|(_, cubin)| if let Cubin::InMemory(bytes) = cubin { bytes.len() } else { 0 })
        .sum()
}

impl Outbox {
    pub fn new(run: u64, stream: u64, process: Process, spool_bytes: u64) -> Self {
        let spool = Spool::new(places::spool_folder(), run, stream, spool_bytes);
        Self {
            queue: Mutex::new(Queue::new(run, stream, process, spool)),
            cubins: Mutex::default(),
            cubin_room: Condvar::new(),
            cubin_bell: bounded(1),
            spool_refuses_cubins: AtomicBool::new(false),
            spool_folder: places::spool_folder(),
            progress: Condvar::new(),
            batch_ready: Notify::new(),
            cubin_ready: Notify::new(),
        }
    }

    pub fn push(&self, draft: Draft) {
        self.queue.lock().push(draft);
        self.batch_ready.notify_one();
    }

    /// On one of the program's threads, which waits only if the worker has cubins to spool first.
    /// False if there is no room for it.
    pub fn push_cubin(&self, crc: u64, bytes: &[u8]) -> bool {
        let mut cubins = self.cubins.lock();
        let is_full = |cubins: &mut VecDeque<_>| bytes_in_memory(cubins) > CUBIN_MEMORY_BYTES;
        if !self.spool_refuses_cubins.load(Relaxed) {
            let waited = self.cubin_room.wait_while_for(&mut cubins, is_full, CALLBACK_PATIENCE);
            self.spool_refuses_cubins.fetch_or(waited.timed_out(), Relaxed);
        }
        if is_full(&mut cubins) || bytes.len() > MAX_CUBIN_BYTES {
            return false;
        }
        cubins.push_back((crc, Cubin::InMemory(Bytes::copy_from_slice(bytes))));
        let _ = self.cubin_bell.0.try_send(());
        true
    }

    /// Rings when it is time to call [`tend_cubins`](Self::tend_cubins).
    pub fn cubin_bell(&self) -> &Receiver<()> {
        &self.cubin_bell.1
    }

    pub fn tend_cubins(&self) {
        if bytes_in_memory(&self.cubins.lock()) > CUBIN_MEMORY_BYTES {
            self.spool_cubins(&mut self.queue.lock());
        }
        self.cubin_ready.notify_one();
    }

    pub(super) fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> T {
        let result = work(&mut self.queue.lock());
        self.progress.notify_all();
        result
    }

    pub(super) fn next_cubin(&self) -> Option<(u64, Cubin)> {
        self.cubins.lock().front().cloned()
    }

    pub(super) fn cubin_delivered(&self) {
        let delivered = self.with_queue(|_| self.cubins.lock().pop_front());
        self.cubin_room.notify_all();
        if let Some((_, Cubin::Spooled(path))) = delivered {
            let _ = std::fs::remove_file(path);
        }
    }

    pub(super) fn go_offline(&self) {
        self.with_queue(|queue| self.spool_everything(queue));
    }

    fn spool_everything(&self, queue: &mut Queue) {
        queue.go_offline();
        self.spool_cubins(queue);
    }

    /// The list is not locked during the writes, and does not shrink while the queue is.
    fn spool_cubins(&self, queue: &mut Queue) {
        let cubins = self.cubins.lock().clone();
        for (index, (crc, cubin)) in cubins.into_iter().enumerate() {
            if let Cubin::InMemory(bytes) = cubin {
                let spooled = queue
                    .spool
                    .put_cubin(crc, &bytes)
                    .map(|path| self.cubins.lock()[index].1 = Cubin::Spooled(path));
                self.spool_refuses_cubins.store(spooled.is_err(), Relaxed);
            }
        }
        self.cubin_room.notify_all();
    }

    /// Waits for the collector until `deadline`, and leaves the rest in the spool.
    pub fn close(&self, deadline: Instant) {
        self.tend_cubins();
        let is_done = |queue: &Queue| queue.is_empty() && self.cubins.lock().is_empty();
        let mut queue = self.queue.lock();
        self.progress.wait_while_until(
            &mut queue,
            |queue| queue.online && !is_done(queue),
            deadline,
        );
        if is_done(&queue) {
            queue.spool.remove();
        } else {
            self.spool_everything(&mut queue);
            let lost_cubins = self
                .cubins
                .lock()
                .iter()
                .filter(|(_, cubin)| matches!(cubin, Cubin::InMemory(_)))
                .count();
            if !queue.abandon(lost_cubins as u64) {
                let spool = &self.spool_folder;
                fault::report(format_args!(
                    "profile data was lost: no collector took it, and {} is full or cannot be written",
                    spool.display()
                ));
            }
        }
        // The sender must not touch the spool while the process is torn down around it.
        std::mem::forget(queue);
    }
}
