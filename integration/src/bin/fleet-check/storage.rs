//! Runs the job into the bucket while a collector, the network and the object store fail.

use std::process::Stdio;

use anyhow::{Result, ensure};
use gpuagent_integration::{Fate, Sandbox, Seaweed, wait_until};

use crate::collectors::Collectors;
use crate::job::Job;
use crate::passed;

/// Long enough that each failure comes while all ranks are sending.
const STEP_TAKES: &str = "250ms";

/// `reader` has no log of its own, so it sees only what is in the bucket.
pub fn record(store: &mut Seaweed, reader: &Sandbox, ranks: u64) -> Result<()> {
    let (nodes, mut collectors) =
        (store.host(&reader.binaries), Collectors::start(store, &reader.binaries));
    let mut job = Job::new(&nodes, ranks);
    let stored = || reader.total("kernels", "count");
    job.start(STEP_TAKES, |agent| collectors.connect(agent));
    job.next_phase();
    wait_until("the first phase is in the bucket", || stored() == job.kernels());
    passed(format_args!("{ranks} ranks reach the bucket through three collectors"));

    job.next_phase();
    wait_until("the first collector has a log", || {
        collectors.ranks_with(|_, at| at == [0]) > ranks / 8
    });
    collectors.all[0].kill();
    let stranded = collectors.ranks_with(|_, at| at.contains(&0));
    passed(format_args!("killed a collector, whose log has batches of {stranded} ranks"));

    store.kill();
    let before = collectors.logged();
    job.next_phase();
    wait_until("every rank is heard during the outage", || {
        collectors.ranks_with(|batch, _| !before.contains_key(batch)) == ranks
    });
    collectors.all[0].start();
    passed("killed the object store: ingest goes on, and the killed collector starts again");

    // No acknowledgement gets back, so agents send their batches again, most to another collector.
    collectors.balancer.judge(|_| Fate::Swallowed);
    let before = collectors.logged();
    job.next_phase();
    wait_until("batches go unacknowledged", || {
        collectors.ranks_with(|batch, _| !before.contains_key(batch)) > ranks / 2
    });
    collectors.balancer.judge(|_| Fate::Passed);
    collectors.balancer.cut_connections();
    let doubled = || collectors.ranks_with(|_, at| at.len() > 1);
    wait_until("batches are in two logs", || doubled() > ranks / 8);
    passed(format_args!("cut all connections: {} ranks have batches in two logs", doubled()));
    wait_until("the collectors have all failed to reach the bucket", || {
        collectors.all.iter().all(|collector| collector.said().contains("cannot reach s3://"))
    });

    store.restart();
    job.finish(|| {
        let mut serve = nodes.collector("serve");
        serve.stderr(Stdio::null());
        serve
    })?;
    wait_until("the logs are sealed", || collectors.logged().is_empty());
    collectors.stop();
    ensure!(
        stored() == job.kernels(),
        "{} kernels ran, and {} are stored",
        job.kernels(),
        stored()
    );
    passed(format_args!("the object store is back, and has each of {} kernels once", stored()));
    Ok(())
}
