//! Runs the aggregate reports and SQL on Ballista, which loses an executor in the middle of one.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Result, ensure};
use gpuagent_integration::{Background, Fate, Relay, Sandbox, Seaweed, free_ports, wait_until};

use crate::passed;
use crate::totals::Reference;

const QUERIES: [&[&str]; 5] = [
    &["summary"],
    &["kernels"],
    &["overlap"],
    &["stalls"],
    &["sql", "SELECT rank, count(*), sum(duration_ns) FROM kernels GROUP BY rank ORDER BY rank"],
];

/// A scheduler or an executor.
struct Daemon {
    _process: Background,
    host: Sandbox,
}

impl Daemon {
    fn start(host: Sandbox, words: &str) -> Self {
        let log = File::create(host.path("stderr")).unwrap();
        Self { _process: Background::start(host.collector(words).stderr(log)), host }
    }

    fn executor(host: Sandbox, scheduler: SocketAddr) -> Self {
        let executor = Self::start(host, &format!("cluster executor --scheduler {scheduler}"));
        wait_until("an executor has joined", || executor.said("registration succeed") > 0);
        executor
    }

    /// How often Ballista has logged this.
    fn said(&self, words: &str) -> usize {
        fs::read_to_string(self.host.path("stderr")).unwrap().matches(words).count()
    }
}

pub fn query(store: &Seaweed, reader: &Sandbox, reference: &Reference) -> Result<()> {
    let (binaries, address) = (&reader.binaries, (Ipv4Addr::LOCALHOST, free_ports(1)).into());
    let listen = format!("cluster scheduler --listen {address}");
    let _scheduler = Daemon::start(Sandbox::with(binaries.clone()), &listen);
    wait_until("the scheduler listens", || TcpStream::connect(address).is_ok());
    let url = format!("df://{address}");
    let compare = |query| reference.compare(reader, query, &["--cluster", &url]);

    // The second gets no answer from the bucket, so that it is sure to die within a task.
    let (relay, is_reading) = (Relay::start(vec![store.address]), Arc::new(AtomicBool::new(false)));
    let first = Daemon::executor(store.host(binaries), address);
    let doomed = Daemon::executor(Seaweed::host_using(relay.address, binaries), address);
    let flag = is_reading.clone();
    relay.judge(move |_| {
        flag.store(true, Ordering::Relaxed);
        Fate::Swallowed
    });
    thread::scope(|threads| {
        let query = threads.spawn(|| compare(QUERIES[0]));
        wait_until("the second executor is in a task", || is_reading.load(Ordering::Relaxed));
        drop(doomed);
        query.join().unwrap()
    })?;
    passed("killed an executor within a task of `summary`, which still equals one machine's");

    let executors = [first, Daemon::executor(store.host(binaries), address)];
    let finished = || executors.each_ref().map(|executor| executor.said("Finished task"));
    let before = finished();
    QUERIES.into_iter().try_for_each(compare)?;
    let tasks = [0, 1].map(|index| finished()[index] - before[index]);
    ensure!(!tasks.contains(&0), "the executors ran {tasks:?} tasks");
    let names = QUERIES.map(|query| query[0]).join(", ");
    passed(format_args!("equal to one machine's on Ballista, row for row: {names}"));
    passed(format_args!("the two executors ran {} and {} of their tasks", tasks[0], tasks[1]));
    Ok(())
}
