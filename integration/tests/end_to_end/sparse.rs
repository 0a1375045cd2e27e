//! A part whose kernels seldom repeat has no rollups, and answers as if it had.

use std::fs;

use gpuagent_integration::Sandbox;
use gpuagent_proto::{Batch, BatchBuilder, Envelope, Kind, Process, Shape, Span};
use gpucollector_store::{Store, Writer};
use itertools::Itertools;

use crate::assert_contains;
use crate::upkeep::files;

const PROCESSES: u64 = 3;
/// One batch's are few enough to get rollups, and two batches' are not.
const KERNELS: u64 = 1500;
const LAUNCHES: u64 = 3 * KERNELS;

/// Each process's first batch, then each one's second, and so on. The processes overlap in time.
fn batches(rounds: u64) -> Vec<Envelope> {
    let batch = |(round, process): (u64, u64)| {
        let (mut builder, mut random) =
            (BatchBuilder::default(), fastrand::Rng::with_seed(process));
        for launch in round * LAUNCHES..(round + 1) * LAUNCHES {
            let name = builder.name(&format!("k{}", random.u64(..KERNELS) + round));
            let shape = builder.shape(Shape { name, ..Shape::default() });
            let start_ns = (launch * 1000 + process * 300) as i64;
            builder.span(Span {
                shape,
                start_ns,
                duration_ns: random.u64(1..500),
                ..Span::default()
            });
        }
        let call = Shape { kind: Kind::Api.into(), name: builder.name("call"), ..Shape::default() };
        let shape = builder.shape(call);
        builder.span(Span { shape, start_ns: (round * LAUNCHES * 1000) as i64, ..Span::default() });
        let about = Process { pid: process as u32, ..Process::default() };
        Envelope::new(1, process, round, &Batch { process: Some(about), ..builder.take() })
    };
    (0..rounds).cartesian_product(0..PROCESSES).map(batch).collect()
}

fn stored(batches: &[Envelope], to_a_commit: usize) -> Sandbox {
    let sandbox = Sandbox::default();
    let mut writer = Writer::new(Store::create(&sandbox.data()).unwrap());
    for batches in batches.chunks(to_a_commit) {
        writer.append(batches).unwrap();
        writer.seal_and_wait();
    }
    sandbox
}

/// For each part.
fn lacks_totals(sandbox: &Sandbox) -> Vec<bool> {
    let run = Store::open(&sandbox.data()).unwrap().snapshot().unwrap().load(1).unwrap();
    run.parts.iter().map(|part| part.outline.lacks_totals).collect()
}

#[test]
fn reports_are_the_same_with_rollups_or_without() {
    let [with, without] = [1, 6].map(|each| stored(&batches(2), each));
    assert_eq!([&with, &without].map(lacks_totals), [vec![false; 6], vec![true]]);
    let reports =
        ["kernels", "kernels --from 2ms --to 7ms", "summary", "streams", "gaps", "timeline"];
    for report in reports {
        assert_eq!(with.rows(report), without.rows(report), "{report}");
    }
    assert_eq!(without.total("kernels", "count"), 6 * LAUNCHES);
}

#[test]
fn merging_loses_no_totals() {
    let batches = batches(3);
    let expected = stored(&batches, 9).rows("kernels");
    let sandbox = stored(&batches, 1);
    assert_eq!(lacks_totals(&sandbox), [true, false], "eight are merged");
    assert_eq!(sandbox.rows("kernels"), expected);
}

#[test]
fn damaged_spans_take_their_counts_with_them_and_that_is_said() {
    let sandbox = stored(&batches(2), 3);
    fs::write(&files(&sandbox, "gpu.parquet")[0], "rubbish").unwrap();
    assert_eq!(sandbox.total("kernels", "count"), 3 * LAUNCHES);
    assert_eq!(sandbox.total("summary", "kernel_count"), 3 * LAUNCHES);
    assert_contains!(sandbox.notes("kernels"), "gpu.parquet");
}

#[test]
fn damaged_calls_leave_the_kernels_whole() {
    let sandbox = stored(&batches(2), 3);
    fs::write(&files(&sandbox, "host.parquet")[0], "rubbish").unwrap();
    assert_eq!(sandbox.total("api", "count"), PROCESSES);
    assert_eq!(sandbox.total("kernels", "count"), 6 * LAUNCHES);
    assert_contains!(sandbox.notes("api"), "host.parquet");
}
