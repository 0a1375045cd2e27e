//! The short cuts of a sweep give what reading everything would.

use gpuagent_proto::Direction::DeviceToHost;
use gpuagent_proto::Kind;
use gpuagent_proto::Memory::Pageable;
use gpucollector_store::Store;
use serde_json::Value;

use crate::report::diagnose::recording::{self, Recording};
use crate::source::{self, Granularity};
use crate::{Filter, Moment, Report, Scope};

fn scope(ranks: Vec<Recording>, apart: bool, filter: &Filter) -> (tempfile::TempDir, Scope) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path()).unwrap();
    recording::store_as(&store, "run", ranks, apart);
    (folder, Scope::new(&store, filter).unwrap())
}

fn rows(scope: &Scope, report: &Report) -> Vec<Value> {
    recording::objects(report.answer(scope, None).unwrap().rows)
}

#[test]
fn a_window_finds_a_launch_that_waited_long_behind_later_calls() {
    let mut recording = Recording::default();
    recording.idle(30e6).kernel("queued", 10.0);
    recording.host(Kind::Range, "early", 30e6, 50.0);
    recording.host(Kind::Api, "cudaLaunchKernel", 30e6 - 10.0, 5.0);
    recording.kernel("prompt", 10.0).host(Kind::Api, "cudaLaunchKernel", 50_000.0, 5.0);
    let filter = Filter { from: Some(Moment::At(30_000_000_000)), ..Filter::default() };
    let (_folder, scope) = scope(vec![recording], false, &filter);
    let ops = rows(&scope, &Report::Ops(Default::default()));
    assert_eq!((&ops[0]["name"], &ops[0]["gpu_ns"]), (&"early".into(), &10_000.into()));
}

#[test]
fn ranks_in_parts_of_their_own_read_as_if_in_one() {
    let rank = |rank: u32| {
        let slowness = f64::from(rank);
        Recording::of(60, |it| {
            it.idle(200.0 + 90.0 * slowness).kernel("tiny", 2.0 + slowness);
            it.host(Kind::Range, "step", 30.0, 25.0).host(Kind::Operator, "add", 25.0, 15.0);
            it.host(Kind::Api, "cudaLaunchKernel", 20.0, 5.0);
            it.kernel("nccl", 400.0 - 90.0 * slowness).copy(DeviceToHost, Pageable, 8, 20.0)
        })
    };
    let [together, apart] =
        [false, true].map(|apart| scope((0..3).map(rank).collect(), apart, &Filter::default()));
    assert_eq!([&together.1, &apart.1].map(|scope| scope.strands().len()), [1, 3]);
    let tree = serde_json::from_str(r#"{"Ops": {"tree": true, "by_self": false}}"#).unwrap();
    let diagnose = Report::Diagnose(Default::default());
    for report in [Report::Gaps, Report::Streams, Report::Api, Report::Ranks, tree, diagnose] {
        let [together, apart] = [&together.1, &apart.1].map(|scope| {
            let mut rows = rows(scope, &report);
            // It names the data folder.
            rows.iter_mut().for_each(|row| row["command"] = Value::Null);
            rows
        });
        assert!(!together.is_empty(), "{report:?}");
        assert_eq!(together, apart, "{report:?}");
    }
}

#[test]
fn many_samples_of_one_instruction_add_up_through_its_rollup() {
    let recording = Recording::of(10_000, |it| it.stalls("hot", &[("wait", 3), ("barrier", 1)]));
    let (_folder, scope) = scope(vec![recording], false, &Filter::default());
    assert_eq!(scope.views[0].part.instructions().unwrap().len(), 2);
    let places = source::samples(&scope, Granularity::Instruction).unwrap().places;
    let counts: Vec<_> = places[0].stalls.ranked().map(|(it, count)| (it, count.samples)).collect();
    assert_eq!(counts, [("wait", 30_000), ("barrier", 10_000)]);
}
