use gpuagent_proto::{BatchBuilder, Cause, Process, Samples, Shape, Span};
use tempfile::TempDir;

use super::*;

struct Rig {
    metrics: Metrics,
    now: Instant,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let metrics = Metrics::new(Store::create(folder.path()).unwrap(), Agents::default());
        Self { now: metrics.started, metrics, _folder: folder }
    }

    fn add(&self, batch: &Batch) {
        let stream = gpuagent_proto::run_id(&batch.process.as_ref().unwrap().host);
        self.metrics.add(&Envelope { stream, ..Envelope::default() }, batch, true, self.now);
    }

    fn series(&self, start: &str) -> Vec<String> {
        let text = self.metrics.text_at(self.now);
        text.lines().filter(|line| line.starts_with(start)).map(Into::into).collect()
    }

    fn total(&self, start: &str) -> f64 {
        let value = |line: &String| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        self.series(start).iter().map(value).sum()
    }
}

/// `launches` of one kernel, back to back.
fn batch(host: &str, kernel: &str, launches: i64, duration_ns: u64) -> Batch {
    let mut builder = BatchBuilder::default();
    let name = builder.name(kernel);
    let shape = builder.shape(Shape { name, ..Shape::default() });
    for start_ns in (0..launches).map(|launch| launch * duration_ns as i64) {
        builder.span(Span { shape, start_ns, duration_ns, ..Span::default() });
    }
    Batch { process: Some(Process { host: host.into(), ..Process::default() }), ..builder.take() }
}

#[test]
fn series_are_bounded_and_the_stale_ones_go() {
    let mut rig = Rig::new();
    for n in 0..3000 {
        let mut batch = batch(&format!("host{n}"), &format!("kernel{n}"), 1, 10_000 - n);
        batch.withheld_seconds = 9;
        rig.add(&batch);
    }
    assert_eq!(rig.series("gpuagent_busy").len(), 1024);
    assert_eq!(rig.series("gpuagent_unfinished").len(), 1024);
    assert_eq!(rig.total("gpucollector_device_limit_reached"), 1.0);
    let top = rig.series("gpuagent_top_kernel_seconds");
    assert!(top.len() == 20 && top[0].contains("\"kernel0\""), "{top:?}");

    rig.now += LIFETIME;
    rig.add(&batch("late", "late", 1, 1));
    for family in ["gpuagent_busy", "gpuagent_top_kernel_seconds"] {
        assert!(matches!(&rig.series(family)[..], [one] if one.contains("\"late\"")));
    }
    assert!(rig.series("gpuagent_unfinished").is_empty());
}

#[test]
fn a_kernel_that_was_hot_long_ago_gives_way() {
    let mut rig = Rig::new();
    (0..20).for_each(|n| rig.add(&batch("h", &format!("old{n}"), 1, 1000)));
    rig.now += LIFETIME / 2;
    rig.add(&batch("h", "new", 1, 100));
    assert!(rig.series("gpuagent_top_kernel_seconds")[0].contains("\"new\""));
}

#[test]
fn stall_reasons_are_bounded_and_weighted_by_period() {
    let (rig, mut batch) = (Rig::new(), batch("h", "k", 0, 0));
    batch.names = (0..100).map(|n| format!("reason{n}")).collect();
    let (reason, count) = ((0..100).collect(), vec![2; 100]);
    batch.samples.push(Samples { period: 5, reason, count, ..Samples::default() });
    rig.add(&batch);
    assert_eq!(rig.series("gpuagent_stall_samples").len(), 33);
    assert_eq!(rig.total("gpuagent_stall_samples"), 200.0);
    assert_eq!(rig.total("gpuagent_stall_cycles"), 6400.0);
}

#[test]
fn a_flood_is_metered_only_while_someone_scrapes_and_its_losses_always() {
    let (rig, mut flood) = (Rig::new(), batch("h", "k", 100_000, 1));
    flood.add_loss(Cause::DroppedByCupti, 7);
    (0..3).for_each(|_| rig.add(&flood));
    assert_eq!(rig.total("gpuagent_launches"), 1e5);
    assert_eq!(rig.total("gpucollector_unmetered"), 2e5);
    assert_eq!(rig.total("gpuagent_lost_total{cause=\"dropped_by_cupti\",unit=\"records\""), 21.0);
    (0..3).for_each(|_| rig.add(&flood));
    assert_eq!(rig.total("gpuagent_launches"), 4e5);
}

#[test]
fn spooled_work_is_no_burst() {
    let rig = Rig::new();
    rig.metrics.add(&Envelope::default(), &batch("h", "k", 5, 1), false, rig.now);
    assert_eq!(rig.total("gpucollector_events"), 5.0);
    assert!(rig.series("gpuagent_busy").is_empty());
}
