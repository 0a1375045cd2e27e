//! A job of 1,024 ranks on 128 hosts, whose clocks are apart and drift.

use gpuagent_integration::{Sandbox, finish};
use gpuagent_proto::{Batch, BatchBuilder, Device, Kind, Process, Shape, Span};
use gpucollector_store::Store;
use serde_json::Value;

use crate::{assert_contains, assert_has};

const STEPS: usize = 30;
const COMPUTE_NS: f64 = 10e6;
/// Of the collectives of successive steps, once the last rank has come.
const EXCHANGE_NS: [f64; 3] = [1e6, 6e6, 3e6];

struct Job {
    ranks: usize,
    ranks_per_host: usize,
    /// Each step's compute takes up to this share longer, at random.
    jitter: f64,
    /// These compute for 30% longer.
    slow: std::ops::Range<usize>,
    seed: u64,
}

const LARGE: Job = Job { ranks: 1024, ranks_per_host: 8, jitter: 0.1, slow: 0..0, seed: 1 };

impl Job {
    fn record(&self) -> Sandbox {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut compute_ns = |rank| {
            // A long tail, as real steps have.
            let late = random.f64().powi(4) * self.jitter;
            COMPUTE_NS * (1.0 + late + if self.slow.contains(&rank) { 0.3 } else { 0.0 })
        };
        let mut now = 0.0;
        let steps: Vec<_> = (0..STEPS)
            .map(|step| {
                let (start, computes) = (now, Vec::from_iter((0..self.ranks).map(&mut compute_ns)));
                now += computes.iter().copied().fold(0.0, f64::max) + EXCHANGE_NS[step % 3];
                (start, computes, now)
            })
            .collect();

        let sandbox = Sandbox::default();
        let mut import = Store::create(&sandbox.data()).unwrap().import().unwrap();
        for rank in 0..self.ranks {
            let host = rank / self.ranks_per_host;
            // The first host is behind the others by a step or more. Each drifts by up to 500 ppm.
            let mut random = fastrand::Rng::with_seed(host as u64);
            let skew = if host == 0 { 0.0 } else { 15e6 + random.f64() * 1e6 };
            let rate = 1.0 + (random.f64() - 0.5) * 1e-3;
            let mut builder = BatchBuilder::default();
            for (start, computes, end) in &steps {
                let ready = start + computes[rank];
                for (name, from, to) in [("gemm", *start, ready), ("ncclKernel", ready, *end)] {
                    let name = builder.name(name);
                    let shape = builder.shape(Shape {
                        kind: Kind::Kernel.into(),
                        name,
                        ..Shape::default()
                    });
                    let (start_ns, duration_ns) =
                        ((from * rate + skew) as i64, ((to - from) * rate) as u64);
                    builder.span(Span { shape, start_ns, duration_ns, ..Span::default() });
                }
            }
            let labels = [("rank".into(), rank.to_string())].into();
            let batch = Batch {
                process: Some(Process {
                    host: format!("host{host}"),
                    labels,
                    ..Process::default()
                }),
                devices: vec![Device { uuid: format!("gpu{rank}"), ..Device::default() }],
                last: true,
                ..builder.take()
            };
            import.add(rank as u32, &batch).unwrap();
        }
        import.end_file(1).unwrap();
        import.commit(1, "job").unwrap();
        sandbox
    }
}

fn table(sandbox: &Sandbox, words: &str) -> String {
    let table = finish(&mut sandbox.collector(words)).success().stdout;
    assert!(table.lines().count() <= 50, "{table}");
    table
}

fn stragglers(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    let rows = sandbox.rows(&format!("ranks {options}")).into_iter();
    rows.filter(|row| row["straggler"] == true).map(|row| row["rank"].clone()).collect()
}

#[test]
fn a_straggler_among_a_thousand_comes_first() {
    let sandbox = Job { slow: 617..618, ..LARGE }.record();
    let report = sandbox.report("ranks");
    let rows = report["rows"].as_array().unwrap();
    assert_has!(rows[0], {"rank": 617, "straggler": true, "outlier": true});
    assert_eq!((rows.len(), rows.iter().filter(|row| row["outlier"] == true).count()), (1024, 1));
    assert_has!(report["spread"][0], {"measure": "compute", "max_process": "rank 617"});

    assert_contains!(table(&sandbox, "ranks"), "The straggler is rank 617");
    assert_contains!(table(&sandbox, "diagnose"), "rank 617");
    assert_contains!(table(&sandbox, "summary"), "The 1,024 devices are busy for 100.0% to 100.0%");
}

#[test]
fn neither_skew_nor_chance_makes_a_straggler() {
    for (seed, jitter) in [(1, 0.0), (2, 0.1), (3, 1.0), (4, 1.0), (5, 3.0)] {
        let sandbox = Job { seed, jitter, ..LARGE }.record();
        assert_eq!(sandbox.notes("ranks"), "No straggler stands out.", "{jitter}");
        assert!(!table(&sandbox, "diagnose").contains("holds up the others"));
    }
}

#[test]
fn a_slow_host_is_named() {
    let sandbox = Job { slow: 40..48, ..LARGE }.record();
    assert!(
        sandbox.rows("ranks")[..8]
            .iter()
            .all(|row| row["host"] == "host5" && row["outlier"] == true)
    );
    assert_contains!(sandbox.notes("ranks"), "8 ranks stand out, all on host5");
}

/// By the first host's clock, a window holds other launches than by the others'.
#[test]
fn a_window_compares_the_same_launches_on_every_host() {
    let small = Job { ranks: 8, ranks_per_host: 1, jitter: 0.01, ..LARGE };
    let (even, uneven) = (small.record(), Job { slow: 0..1, ..small }.record());
    for from_ms in (100..114).step_by(3) {
        let window = format!("--from {from_ms}ms --to {}ms", from_ms + 200);
        assert!(stragglers(&even, &window).is_empty(), "{window}");
        assert_eq!(stragglers(&uneven, &window), [0], "{window}");
    }
}
