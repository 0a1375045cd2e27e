//! Many collectors commit to one run in a bucket that is as slow to answer as a distant one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gpuagent_integration::{Fate, Relay, Sandbox, Seaweed, request_in, send, wait_until};

const RECORDS: u64 = 250;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 128)]
    collectors: u32,
    /// That their agents claim to be on. With 1, all compete for the same numbers
    #[arg(long, default_value_t = 128)]
    hosts: u32,
    /// By each collector
    #[arg(long, default_value_t = 10)]
    commits: u32,
    /// Between one collector's commits
    #[arg(long, default_value_t = 30)]
    seconds: u64,
    /// Added to each request
    #[arg(long, default_value_t = 20)]
    latency_ms: u64,
}

fn kind(request: &str) -> &'static str {
    match request.split(' ').next() {
        Some("PUT") if request.ends_with("manifest.json") => "PUT of a manifest",
        Some("PUT") => "PUT of anything else",
        Some("GET") if request.contains("list-type") => "LIST",
        Some("GET" | "HEAD") => "GET",
        _ => "DELETE",
    }
}

/// Returns the time that each batch took to leave the log for the bucket.
fn play(host: &Sandbox, index: u32, options: &Options) -> Vec<Duration> {
    let (period, started) = (Duration::from_secs(options.seconds), Instant::now());
    let commit = |sequence: u32| {
        let due = started + period * sequence + period * index / options.collectors;
        sleep(due.saturating_duration_since(Instant::now()));
        let name = format!("node-{}", index % options.hosts);
        let envelope = crate::agents::envelope(index, &name, sequence.into(), RECORDS);
        send(&host.socket(), vec![envelope]).unwrap();
        let sent = Instant::now();
        wait_until("the log is sealed", || host.path("local/log").read_dir().unwrap().count() == 0);
        sent.elapsed()
    };
    (0..options.commits).map(commit).collect()
}

pub fn run(sandbox: &Sandbox, options: &Options) -> Result<()> {
    let service = Seaweed::start().context("SeaweedFS needs micromamba, or weed on PATH")?;
    let (relay, binaries) = (Relay::start(vec![service.address]), &sandbox.binaries);
    let hosts = (0..options.collectors).map(|_| Seaweed::host_using(relay.address, binaries));
    let hosts: Vec<_> =
        hosts.map(|it| (it.serve_with("--local local --seal-after 0s"), it)).collect();

    let requests = Arc::new(Mutex::new(BTreeMap::<_, u32>::new()));
    let (heard, latency) = (requests.clone(), Duration::from_millis(options.latency_ms));
    relay.judge(move |piece| {
        if let Some(request) = request_in(piece) {
            *heard.lock().unwrap().entry(kind(request)).or_default() += 1;
            sleep(latency);
        }
        Fate::Passed
    });
    let started = Instant::now();
    let mut delays: Vec<_> = scope(|threads| {
        let players = (0..).zip(&hosts);
        let players =
            players.map(|(index, (_, host))| threads.spawn(move || play(host, index, options)));
        Vec::from_iter(players).into_iter().flat_map(|player| player.join().unwrap()).collect()
    });
    let (seconds, logs) = (started.elapsed().as_secs_f64(), delays.len() as f64);
    delays.sort();
    println!(
        "{} collectors sealed {logs} logs in {seconds:.0} s, {:.1} a second. From acknowledgement \
         to commit: median {:.2?}, worst {:.2?}",
        options.collectors,
        logs / seconds,
        delays[delays.len() / 2],
        delays[delays.len() - 1]
    );
    for (kind, count) in std::mem::take(&mut *requests.lock().unwrap()) {
        println!("{:>6.2} for each log, upkeep included: {kind}", f64::from(count) / logs);
    }
    drop(hosts);
    println!("{:>6.2} for each log: objects left", service.keys("").len() as f64 / logs);
    let stored = service.host(binaries).total("kernels", "count");
    ensure!(stored == delays.len() as u64 * RECORDS, "records have vanished or doubled");
    Ok(())
}
