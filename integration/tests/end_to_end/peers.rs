//! The live view of one job that sends to several collectors.

use std::fs::File;
use std::os::unix::net::UnixStream;

use gpuagent_integration::{Background, Sandbox, finish, send, wait_until};
use gpuagent_proto::{Batch, BatchBuilder, Device, Envelope, Kind, Process, Samples, Shape, Span};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{assert_contains, assert_has};

const SAMPLES_OF_A_RANK: u64 = 7;

fn serve(sandbox: &Sandbox, name: &str, options: &str) -> Background {
    let mut serve =
        sandbox.collector(&format!("--data {name} serve --listen {name}.sock {options}"));
    serve.env("GPUCOLLECTOR_TOKEN_FILE", sandbox.path("c/tokens/reader"));
    let server =
        Background::start(serve.stderr(File::create(sandbox.path(format!("{name}.log"))).unwrap()));
    wait_until("it listens", || UnixStream::connect(sandbox.path(format!("{name}.sock"))).is_ok());
    server
}

/// Busy for 90% of a millisecond, but for rank 77, which manages 20%.
fn batch(rank: u32) -> Batch {
    let mut builder = BatchBuilder::default();
    let name = builder.name("gemm");
    let shape = builder.shape(Shape { kind: Kind::Kernel.into(), name, ..Shape::default() });
    let duration_ns = if rank == 77 { 100_000 } else { 450_000 };
    for start_ns in [0, 1_000_000 - duration_ns as i64] {
        builder.span(Span { shape, start_ns, duration_ns, ..Span::default() });
    }
    let samples = Samples {
        function: name,
        reason: vec![builder.name("barrier")],
        offset: vec![0],
        count: vec![SAMPLES_OF_A_RANK],
        not_issued: vec![0],
        ..Samples::default()
    };
    let (host, labels) = (format!("host{}", rank / 8), [("rank".into(), rank.to_string())].into());
    Batch {
        process: Some(Process { host, labels, run_name: "job".into(), ..Process::default() }),
        devices: vec![Device { uuid: format!("gpu{rank}"), ..Device::default() }],
        samples: vec![samples],
        ..builder.take()
    }
}

fn send_step(sandbox: &Sandbox, name: &str, ranks: std::ops::Range<u32>, step: u64) {
    let envelopes = ranks.map(|rank| Envelope::new(1, rank.into(), step, &batch(rank)));
    send(&sandbox.path(format!("{name}.sock")), envelopes.collect()).unwrap();
}

fn tail(sandbox: &Sandbox, options: &str) -> Background {
    Background::start(
        &mut sandbox.collector(&format!("tail --format json --duration 90s {options}")),
    )
}

fn frame_where(tail: &mut Background, is_wanted: impl Fn(&Value) -> bool) -> Value {
    std::iter::repeat_with(|| tail.json_line()).find(is_wanted).unwrap()
}

fn misses(frame: &Value, name: &str) -> bool {
    frame["notes"].to_string().contains(&format!("{name}.sock, for now"))
}

#[test]
fn three_collectors_show_one_job_and_count_nothing_twice() {
    let sandbox = Sandbox::default();
    let _c = serve(&sandbox, "c", "--listen tcp://127.0.0.1:0 --peer a.sock,b.sock,c.sock");
    let log = || std::fs::read_to_string(sandbox.path("c.log")).unwrap();
    wait_until("it names its port", || log().contains("readers need"));
    let port = log().split([' ', ',']).find(|word| word.contains("://")).unwrap().to_owned();
    let _b = serve(&sandbox, "b", "--peer a.sock --peer c.sock");
    let _a = serve(&sandbox, "a", &format!("--peer a.sock,b.sock,b.sock,{port}"));

    let mut views = [
        "--collector a.sock",
        "--collector c.sock",
        "--collector a.sock --peer a.sock,b.sock,c.sock",
    ]
    .map(|options| tail(&sandbox, options));
    views.iter_mut().for_each(|view| _ = view.json_line());
    for (name, ranks) in [("a", 0..100), ("b", 100..200), ("c", 200..300)] {
        send_step(&sandbox, name, ranks, 0);
    }
    // The agent of rank 0 moves to another collector.
    send_step(&sandbox, "b", 0..1, 1);
    let all = 301 * SAMPLES_OF_A_RANK;
    for view in &mut views {
        let frame = frame_where(view, |frame| frame["total_samples"].as_u64() >= Some(all));
        assert_has!(frame, {"total_samples": all, "runs": ["job"], "notes": []});
        assert_has!(frame["kernels"][0], {"name": "gemm", "launches": 602, "samples": all});
        assert_eq!(frame["devices"].as_array().unwrap().len(), 300);
        let last = frame_where(view, |frame| frame["devices"].as_array().unwrap().is_empty());
        assert_eq!(last["total_samples"], all);
    }

    let mut lines =
        Background::start(&mut sandbox.collector("--collector b.sock tail --duration 90s"));
    lines.line();
    send_step(&sandbox, "a", 1..100, 1);
    send_step(&sandbox, "c", 100..300, 1);
    let mut lines = std::iter::repeat_with(|| lines.line());
    lines.find(|line| line.contains("299 GPUs on 38 hosts")).unwrap();
    let rest: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_contains!(rest[0], "rank 77 on host9 GPU 0");
    assert!(rest.len() < 15, "{rest:#?}");
}

#[test]
fn a_peer_that_is_down_or_frozen_is_named_and_tried_again() {
    let sandbox = Sandbox::default();
    let _a = serve(&sandbox, "a", "--peer b.sock");
    let mut view = tail(&sandbox, "--collector a.sock");
    frame_where(&mut view, |frame| misses(frame, "b"));

    let b = serve(&sandbox, "b", "");
    frame_where(&mut view, |frame| !misses(frame, "b"));
    send_step(&sandbox, "b", 0..1, 0);
    frame_where(&mut view, |frame| frame["total_samples"] == SAMPLES_OF_A_RANK);

    b.signal(Signal::SIGSTOP);
    let frame = frame_where(&mut view, |frame| misses(frame, "b"));
    assert_has!(frame, {"devices": [], "total_samples": SAMPLES_OF_A_RANK});
    b.signal(Signal::SIGCONT);
    let frame = frame_where(&mut view, |frame| !misses(frame, "b"));
    assert_eq!(frame["total_samples"], SAMPLES_OF_A_RANK);
}

#[test]
fn a_peer_needs_the_readers_token() {
    let sandbox = Sandbox::default();
    let _a = serve(&sandbox, "a", "--listen tcp://127.0.0.1:0");
    let log = || std::fs::read_to_string(sandbox.path("a.log")).unwrap();
    wait_until("it names its port", || log().contains("readers need"));
    let port = log().split([' ', ',']).find(|word| word.contains("://")).unwrap().to_owned();
    let mut tail = sandbox.collector(&format!("tail --duration 2s --peer {port}"));
    let lines = finish(tail.env("GPUCOLLECTOR_TOKEN_FILE", sandbox.path("a/tokens/agent"))).stdout;
    assert_contains!(lines, &format!("Missing the collector at {port}"));
    assert_contains!(lines, "token");
}
