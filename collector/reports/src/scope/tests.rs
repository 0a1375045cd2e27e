//! The short cuts of a sweep give what reading everything would.

use clap::{Args, FromArgMatches};
use gpuagent_proto::Direction::DeviceToHost;
use gpuagent_proto::Memory::Pageable;
use gpuagent_proto::{Batch, BatchBuilder, Device, Kind, Process, Shape, Span};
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

#[test]
fn processes_that_share_a_gpu_are_as_busy_by_stored_lanes_as_by_their_spans() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut random) = (Store::create(folder.path()).unwrap(), fastrand::Rng::with_seed(1));
    // Each commit overlaps the next by a tenth.
    for commit in 0..4 {
        let mut draft = store.draft().unwrap();
        for (pid, uuid) in [(1, "GPU-a"), (2, "GPU-a"), (3, "GPU-b"), (4, "GPU-a")] {
            let mut builder = BatchBuilder::default();
            let names = ["gemm", "nccl"].map(|name| builder.name(name));
            let shapes = names.map(|name| builder.shape(Shape { name, ..Shape::default() }));
            for _ in 0..200 {
                let (shape, start_ns) =
                    (shapes[random.usize(..2)], commit * 9000 + random.i64(0..10_000));
                builder.span(Span {
                    shape,
                    start_ns,
                    duration_ns: random.u64(..40),
                    ..Span::default()
                });
            }
            let labels = [("odd".into(), (pid % 2).to_string())].into();
            let process = Some(Process { pid, labels, ..Process::default() });
            let devices = vec![Device { uuid: uuid.into(), ..Device::default() }];
            let batch = Batch { process, devices, ..builder.take() };
            draft.add(pid.into(), commit as u64, &batch).unwrap();
        }
        draft.commit(1).unwrap();
    }
    for words in ["", "--from 5us --to 30us", "--label odd=0"] {
        let [by_lanes, by_spans] = ["", "--kernel ."].map(|all_kernels| {
            let words = format!("report {words} {all_kernels}");
            let grammar = Filter::augment_args(clap::Command::new("report"));
            let filter =
                Filter::from_arg_matches(&grammar.get_matches_from(words.split_whitespace()));
            let scope = Scope::new(&store, &filter.unwrap()).unwrap();
            assert!(scope.views.iter().all(|view| view.part.outline.shared_lanes.len() == 1));
            let mixes = [scope.gpu_mixes().unwrap(), scope.seat_mixes().unwrap()].concat();
            mixes.iter().map(|mix| (mix.extent, Vec::from_iter(mix.states()))).collect::<Vec<_>>()
        });
        assert!(by_spans.len() >= 3);
        assert_eq!(by_lanes, by_spans, "{words}");
    }
}
