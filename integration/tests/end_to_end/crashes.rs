//! Nothing acknowledged is lost or doubled, wherever a writer is killed and however many there are.

use std::process::Stdio;
use std::thread::{scope, sleep};
use std::time::Instant;

use gpuagent_integration::{Background, Sandbox, finish, send};
use gpuagent_proto::Envelope;
use gpucollector_store::{Store, Writer};
use nix::sys::signal::Signal;

use crate::serve::kernels;
use crate::{assert_contains, assert_has};

#[test]
fn sixteen_agents_outlive_a_collector_that_is_killed_again_and_again() {
    let sandbox = Sandbox::default();
    let mut soak = sandbox.command(env!("CARGO_BIN_EXE_soak"));
    soak.arg("--agent")
        .arg(&sandbox.binaries.agent)
        .arg("--collector")
        .arg(&sandbox.binaries.collector);
    assert_contains!(finish(soak.args(["kills", "--cycles", "12"])).success().stdout, ", 0 lost");
}

/// A collector seals when it is asked to stop, and compacts every few times.
#[test]
fn a_kill_during_ingest_sealing_or_compaction_changes_no_total() {
    const KERNELS: u64 = 2000;
    let (sandbox, mut random) = (Sandbox::default(), fastrand::Rng::with_seed(1));
    let mut longest_stop = std::time::Duration::ZERO;
    for round in 0..40 {
        let collector = sandbox.serve();
        // The one before may or may not have been stored, and so goes again.
        let batches = (2 * round.max(1) - 1..=2 * round).chain([0]);
        send(&sandbox.socket(), batches.map(|number| kernels(1, number, KERNELS)).collect())
            .unwrap();
        scope(|threads| {
            threads.spawn(|| send(&sandbox.socket(), vec![kernels(1, 2 * round + 1, KERNELS)]));
            let asked = Instant::now();
            if round % 10 == 0 {
                collector.stop();
                longest_stop = longest_stop.max(asked.elapsed());
            } else {
                collector.signal(Signal::SIGTERM);
                sleep(longest_stop.mul_f64(random.f64().powi(2)));
                drop(collector);
            }
        });
        let summary = &sandbox.rows("summary")[0];
        let count = summary["kernel_count"].as_u64().unwrap();
        assert!([1, 2].map(|more| (2 * round + more) * KERNELS).contains(&count), "{summary}");
        assert_has!(summary, {"busy_ns": count * 10, "span_ns": count * 100 - 90});
    }
}

#[test]
fn a_killed_import_stores_all_or_nothing_and_racing_ones_store_it_once() {
    let (sandbox, mut random) = (Sandbox::default(), fastrand::Rng::with_seed(2));
    let event = |number| {
        format!(
            r#"{{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":{number},"dur":1,"args":{{"device":0,"stream":7}}}}"#
        )
    };
    let events: Vec<_> = (1..=10_000).map(event).collect();
    sandbox.write("trace.json", format!(r#"{{"traceEvents":[{}]}}"#, events.join(",")));
    let import = |run: &str| {
        Background::start(
            sandbox.collector("import trace.json --run").arg(run).stderr(Stdio::null()),
        )
    };
    let started = Instant::now();
    assert!(import("timed").wait().success());
    let whole = started.elapsed();
    for run in 0..12 {
        let _killed = import(&format!("killed{run}"));
        sleep(whole.mul_f64(random.f64()));
    }
    for racer in [(); 4].map(|()| import("killed0")) {
        assert!(racer.wait().success());
    }
    let runs = sandbox.rows("runs");
    assert_has!(runs[0], {"name": "killed0"});
    runs.iter().for_each(|run| assert_has!(run, {"gpu_records": 10_000, "complete": true}));
}

#[test]
fn eight_concurrent_runs_on_one_folder_give_one_exact_run() {
    let sandbox = Sandbox::default();
    let start = |rank| {
        let script = format!("flood {}\n kernel a\n kernel b\n end\n await-records", 2000 * rank);
        Background::start(sandbox.run(&script).env("GPUAGENT_RUN", "job").stderr(Stdio::null()))
    };
    let mut kernel_ns = 0;
    for mut run in (1..=8).map(start).collect::<Vec<_>>() {
        kernel_ns += run.json_line()["kernel_ns"].as_u64().unwrap();
        assert!(run.wait().success());
    }
    // An agent that a busy collector kept waiting has left the rest in the spool.
    let _collector = sandbox.serve();
    sandbox.wait_for_total("kernels", "total_ns", kernel_ns);
    let [run] = &sandbox.rows("runs")[..] else { panic!("one run") };
    assert_has!(run, {"processes": 8, "gpu_records": 72_000, "lost_records": 0});
}

#[test]
fn writers_that_take_the_same_batches_at_once_store_each_once_under_a_readers_eyes() {
    let sandbox = Sandbox::default();
    let store = Store::create(&sandbox.data()).unwrap();
    let batches: Vec<Envelope> = (0..60).map(|sequence| kernels(1, sequence, 10)).collect();
    scope(|threads| {
        let writers = [1, 2, 3, 5].map(|at_a_time| {
            let (mut writer, batches) = (Writer::new(store.clone()), &batches);
            threads.spawn(move || {
                for batches in batches.chunks(at_a_time) {
                    writer.append(batches).unwrap();
                    writer.seal_and_wait();
                }
            })
        });
        let mut seen = 0;
        while !writers.iter().all(|writer| writer.is_finished()) {
            let run = store.snapshot().unwrap().load(1).unwrap();
            let totals = run.parts.iter().flat_map(|part| part.activities_and_totals().unwrap().1);
            let count: u64 = totals.map(|totals| totals.count).sum();
            let batches = run.processes.values().flat_map(|facts| facts.batches.iter().cloned());
            assert!(count >= seen && count == 10 * batches.flatten().count() as u64);
            seen = count;
        }
    });
    assert_has!(sandbox.rows("summary")[0], {"kernel_count": 600, "busy_ns": 6000});
}
