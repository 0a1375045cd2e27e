//! A store in SeaweedFS, on loopback.

mod faults;

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};

use gpuagent_integration::{Binaries, Fate, Relay, Sandbox, Seaweed, finish, request_in, send};
use gpuagent_proto::run_id;

use crate::serve::kernels;
use crate::{assert_contains, assert_has};

const TRACE: &str = r#"{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "imported", "pid": 0,
    "tid": 7, "ts": 1000, "dur": 5, "args": {"device": 0, "stream": 7}}]}"#;

/// A host whose requests go through a relay.
fn relayed(service: &Seaweed) -> (Sandbox, Relay) {
    let relay = Relay::start(vec![service.address]);
    (Seaweed::host_using(relay.address, &Binaries::for_tests()), relay)
}

#[test]
fn a_fleet_that_loses_a_collector_and_its_object_store_agrees_with_one_machine() {
    if Seaweed::program().is_none() {
        return;
    }
    let sandbox = Sandbox::default();
    let mut check = sandbox.command(env!("CARGO_BIN_EXE_fleet-check"));
    check.args(["--no-cluster", "--agent"]).arg(&sandbox.binaries.agent);
    check.arg("--collector").arg(&sandbox.binaries.collector);
    assert_contains!(finish(&mut check).success().stdout, "rank 37 is named as the straggler");
}

#[test]
fn every_command_works_from_a_host_that_has_only_the_bucket() {
    let Some(service) = Seaweed::start() else { return };
    let [writer, reader] = [(); 2].map(|()| service.host(&Binaries::for_tests()));
    let script = "module 1 bytes=code\n kernel k\n sample k reason=wait count=5\n await-samples";
    let said = finish(writer.run(script).env("GPUAGENT_RUN", "job")).success().stderr;
    assert_contains!(said, "run job, stored in s3://fleet/profiles");
    let trace = writer.write("trace.json", TRACE);
    for outcome in ["1 GPU event", "already imported"] {
        let said = finish(writer.collector("import --run file").arg(&trace)).success().stderr;
        assert_contains!(said, outcome);
    }
    let local =
        fs::read_dir(writer.data().join("buckets")).unwrap().next().unwrap().unwrap().path();
    for folder in ["log", "cubins", "staging"] {
        assert_eq!(fs::read_dir(local.join(folder)).unwrap().count(), 0, "{folder}");
    }

    assert_has!(reader.rows("kernels")[0], {"name": "imported", "count": 1});
    assert_eq!(reader.total("stalls --run job", "samples"), 5);
    // It has been fetched, as only then is it found to be no real one.
    assert_contains!(reader.notes("source k --run job"), "is unreadable");
    assert_contains!(finish(&mut reader.collector("diff job file")).success().stdout, "imported");
    finish(&mut reader.collector("export --run job -o job.pftrace")).success();
    assert!(reader.path("job.pftrace").metadata().unwrap().len() > 0);
    assert_contains!(finish(&mut reader.collector("doctor")).stdout, "takes conditional puts");
    assert!(!reader.data().exists(), "reading creates nothing");

    // The local folder stands for its bucket, and serves no other.
    assert_eq!(writer.rows(&format!("runs --data {}", local.display())).len(), 2);
    let other = finish(writer.collector("serve --data s3://fleet/other --local").arg(&local));
    assert_contains!(other.stderr, "belongs to another store");

    finish(&mut reader.collector("rm job file")).success();
    assert_contains!(reader.notes("runs"), "no runs in s3://fleet/profiles");
    assert_eq!([service.keys(".parquet"), service.keys("manifest.json")].concat(), [""; 0]);
}

#[test]
fn a_report_fetches_only_what_its_run_and_window_need_and_each_file_once() {
    let Some(service) = Seaweed::start() else { return };
    let (writer, (reader, relay)) = (service.host(&Binaries::for_tests()), relayed(&service));
    let job = run_id("job");
    // A commit for each microsecond, in which there are ten kernels.
    for sequence in 0..5 {
        let collector = writer.serve();
        send(&writer.socket(), vec![kernels(job, sequence, 10), kernels(1, sequence, 10)]).unwrap();
        collector.stop();
    }
    let requests = Arc::new(Mutex::new(Vec::<String>::new()));
    let heard = requests.clone();
    relay.judge(move |piece| {
        heard.lock().unwrap().extend(request_in(piece).map(String::from));
        Fate::Passed
    });
    let tables_for = |report: &str| {
        assert!(!reader.rows(&format!("{report} --run job")).is_empty());
        let requests = std::mem::take(&mut *requests.lock().unwrap());
        let (tables, others): (Vec<_>, Vec<_>) =
            requests.iter().partition(|request| request.ends_with(".parquet"));
        // The format, the shards twice, the commits of the one shard, and their manifests.
        assert_eq!(others.len(), 4 + 5, "{requests:#?}");
        assert!(
            requests[1..].iter().all(|it| it.contains(&format!("{job:016x}"))),
            "{requests:#?}"
        );
        assert_eq!(BTreeSet::from_iter(&tables).len(), tables.len(), "{requests:#?}");
        ["activities", "gpu"].map(|table| tables.iter().filter(|it| it.contains(table)).count())
    };
    assert_eq!(tables_for("kernels"), [5, 0]);
    assert_eq!(tables_for("kernels --from @2000 --to @3000"), [1, 0]);
    assert_eq!(tables_for("kernels --from @2500 --to @4000"), [2, 1]);
    assert_eq!(tables_for("gaps --from @2000 --to @4000"), [2, 2]);
    assert_eq!(tables_for("streams"), [5, 5]);
}
