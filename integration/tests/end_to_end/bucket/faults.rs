//! An object store that is away, wrong or not to be trusted.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuagent_integration::{Binaries, Fate, Relay, Seaweed, finish, request_in, send, wait_until};

use super::{TRACE, relayed};
use crate::assert_contains;
use crate::serve::kernels;

fn answer(status: &str, body: &str) -> Fate {
    let headers = format!("ETag: \"1\"\r\nConnection: close\r\nContent-Length: {}", body.len());
    Fate::Replaced(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}"))
}

fn is_put_of(piece: &[u8], part_of_key: &str) -> bool {
    request_in(piece).is_some_and(|it| it.starts_with("PUT") && it.contains(part_of_key))
}

/// The service applies the next commit, but its writer hears this. True once that has happened.
fn spoil_next_commit(relay: &Relay, fate: Fate) -> Arc<AtomicBool> {
    let is_spoilt = Arc::new(AtomicBool::new(false));
    let flag = is_spoilt.clone();
    relay.judge(move |piece| {
        let is_next = is_put_of(piece, "manifest.json") && !flag.swap(true, Ordering::Relaxed);
        if is_next { fate.clone() } else { Fate::Passed }
    });
    is_spoilt
}

#[test]
fn a_commit_whose_answer_is_lost_counts_once() {
    let Some(service) = Seaweed::start() else { return };
    let (mut host, relay) = relayed(&service);
    host.variables.push(("AWS_TIMEOUT", "3s".into()));
    let fates =
        [answer("500 Internal Server Error", ""), Fate::Replaced("".into()), Fate::Swallowed];
    for (sequence, fate) in (0..).zip(fates) {
        let (is_spoilt, collector) = (spoil_next_commit(&relay, fate), host.serve());
        send(&host.socket(), vec![kernels(1, sequence, 10)]).unwrap();
        collector.stop();
        assert!(is_spoilt.load(Ordering::Relaxed));
        // One that never heard has kept its log, for the next to seal.
        host.serve().stop();
    }
    let reader = service.host(&host.binaries);
    assert_eq!((reader.total("kernels", "count"), service.keys("manifest.json").len()), (30, 3));

    let is_spoilt = spoil_next_commit(&relay, answer("503 Slow Down", ""));
    assert_contains!(host.import([host.write("trace.json", TRACE)]).stderr, "1 GPU event");
    assert!(is_spoilt.load(Ordering::Relaxed));
    assert_eq!(reader.total("kernels --all", "count"), 31);

    // A table that has changed is never decoded, and costs only itself.
    service.overwrite(&service.keys("activities.parquet")[0], "rubbish");
    assert_eq!(reader.total("kernels --all", "count"), 21);
    assert_contains!(reader.notes("kernels --all"), "activities.parquet.damaged");
}

#[test]
fn what_cannot_be_used_is_refused_clearly_and_no_secret_is_printed() {
    let Some(service) = Seaweed::start() else { return };
    let (host, relay) = relayed(&service);
    let refusal = |words: &str, variables: &[(&str, &str)], expected: &str| {
        let outcome = finish(host.collector(words).envs(variables.iter().copied()));
        assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
        assert_contains!(outcome.stderr, expected);
        for secret in [Seaweed::KEY_ID, Seaweed::SECRET, "hunter2"] {
            assert!(!outcome.stderr.contains(secret), "{}", outcome.stderr);
        }
    };
    refusal(
        "serve",
        &[("AWS_SECRET_ACCESS_KEY", "hunter2")],
        "403 Forbidden (SignatureDoesNotMatch)",
    );
    refusal("runs --data s3://absent", &[], "NoSuchBucket");
    refusal("serve --data s3://me:hunter2@fleet", &[], "s3://BUCKET/PREFIX");
    refusal("serve --data gs://fleet", &[], "s3://BUCKET/PREFIX");
    let endpoint = format!("http://me:hunter2@{}", relay.address);
    refusal("runs", &[("AWS_ENDPOINT_URL", &endpoint)], "without credentials");

    // As Amazon's answer does, these repeat the request.
    for status in ["403 Forbidden", "503 Service Unavailable"] {
        let body = format!("<Error><Code>Some</Code>{} token:hunter2</Error>", Seaweed::KEY_ID);
        relay.judge(move |_| answer(status, &body));
        refusal("serve", &[], &format!("{status} (Some)"));
    }

    relay.judge(
        |piece| if is_put_of(piece, "probes/") { answer("200 OK", "") } else { Fate::Passed },
    );
    refusal("serve", &[], "ignores conditional puts");
    assert_eq!(service.keys(""), [""; 0]);
}

#[test]
fn while_the_bucket_hangs_the_log_takes_its_backlog_and_no_more_and_then_catches_up() {
    let Some(service) = Seaweed::start() else { return };
    let (host, relay) = relayed(&service);
    let _collector = host.serve_with("--local local --seal-after 0s --backlog 100KB");
    relay.judge(|_| Fate::Swallowed);
    let is_taken = |sequence| send(&host.socket(), vec![kernels(1, sequence, 1000)]).is_ok();
    let taken = (0..200).take_while(|&sequence| is_taken(sequence)).count() as u64;
    let logs = fs::read_dir(host.path("local/log")).unwrap();
    let bytes: u64 = logs.map(|log| log.unwrap().metadata().unwrap().len()).sum();
    assert!(
        taken > 2 && (100_000..100_000 + 3 * bytes / taken).contains(&bytes),
        "{taken}, {bytes}"
    );

    relay.judge(|_| Fate::Passed);
    relay.cut_connections();
    wait_until("batches are taken again", || is_taken(taken));
    service.host(&Binaries::for_tests()).wait_for_total("kernels", "count", (taken + 1) * 1000);
}
