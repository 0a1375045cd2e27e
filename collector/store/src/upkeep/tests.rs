//! Several writers on one bucket, which is in memory so that they really race.

use std::sync::Arc;
use std::thread;

use gpuagent_proto::{Batch, BatchBuilder, Envelope, Process, Shape, Span, journal};
use object_store::memory::InMemory;
use tempfile::TempDir;

use super::*;
use crate::shelf::{Bucket, Objects};

const RUN: u64 = 7;
const NODES: u64 = 3;
const HOUR_NS: i64 = 3_600_000_000_000;

/// A writer with a local folder of its own.
struct Host {
    keeper: Keeper,
    store: Store,
    _folder: TempDir,
}

impl Host {
    fn on(service: &Arc<InMemory>, retain: Option<Duration>) -> Self {
        let (objects, folder) = (
            Objects::new("s3://b/p", "p", service.clone(), None).unwrap(),
            TempDir::new().unwrap(),
        );
        let store = Store::on(Arc::new(Bucket::new(objects)), folder.path().into());
        let store = store.prepare().unwrap().with_limits(Limits { retain, ..Limits::of_bucket() });
        Self { keeper: Keeper::new(store.clone()), store, _folder: folder }
    }

    /// A kernel from each of these processes, of which every two share a host.
    fn seal(&mut self, streams: impl IntoIterator<Item = u64>, sequence: u64) {
        let (log, mut end) = (self.store.create_log().unwrap(), 0);
        for stream in streams {
            let mut builder = BatchBuilder::default();
            let shape = Shape { name: builder.name("k"), ..Shape::default() };
            let (shape, start_ns) = (builder.shape(shape), sequence as i64 * 100);
            builder.span(Span { shape, start_ns, duration_ns: 10, ..Span::default() });
            let process =
                Process { host: format!("node-{}", stream / 2 % NODES), ..Process::default() };
            let batch = Batch { process: Some(process), ..builder.take() };
            let envelope = Envelope::new(RUN, stream, sequence, &batch);
            end = journal::append(&log.file, end, &envelope).unwrap();
        }
        self.keeper.round(Some(log));
        assert!(!self.keeper.is_failing);
    }

    fn tidy_after(&mut self, hours: i64) {
        self.keeper.tidy(unix_time_ns() + hours * HOUR_NS).unwrap();
    }

    /// How many kernels there are, and how many of them still have their spans.
    fn kernels(&self) -> (u64, u64) {
        let run = self.store.snapshot().unwrap().load(RUN).unwrap();
        assert!(run.damage.is_empty());
        let totals = run.parts.iter().flat_map(|part| part.activities_and_totals().unwrap().1);
        let spans = run.parts.iter().map(|part| part.outline.rows("gpu")).sum();
        (totals.map(|totals| totals.count).sum(), spans)
    }

    fn count(&self, folder: &str) -> usize {
        self.store.shelf.files_in(&self.store.location().join(folder)).unwrap().len()
    }
}

fn all_at_once(hosts: &mut [Host], work: impl Fn(&mut Host) + Sync) {
    thread::scope(|threads| hosts.iter_mut().for_each(|host| _ = threads.spawn(|| work(host))));
}

#[test]
fn writers_that_all_have_every_batch_store_it_once_and_leave_no_litter() {
    let service = Arc::default();
    let mut hosts = [(); 4].map(|()| Host::on(&service, None));
    all_at_once(&mut hosts, |host| (0..30).for_each(|sequence| host.seal(0..6, sequence)));
    let [first, second, ..] = &mut hosts;
    assert_eq!(first.kernels(), (180, 180));
    assert!(first.count("runs") > 90, "nothing was merged");

    let series = Series::of_host(RUN, "node-0");
    let staged = TempDir::new().unwrap();
    std::fs::write(staged.path().join("0.gpu.parquet"), "of a writer that died").unwrap();
    let bucket = first.store.shelf.bucket().unwrap();
    let orphan = format!("parts/{series}/{}", bucket.upload(series, staged.path()).unwrap());
    first.tidy_after(7);
    assert!(first.count("runs") < 30, "replaced commits are still there");
    assert_eq!(first.count(&orphan), 1, "its writer may only be slow");
    second.tidy_after(31);
    second.tidy_after(32);
    assert_eq!(first.count(&orphan), 0);
    assert_eq!(first.count("parts"), 2 * first.count("runs"));
    assert_eq!(first.kernels(), (180, 180));

    first.store.remove_run(RUN).unwrap();
    assert_eq!(["runs", "parts", "stamps"].map(|folder| first.count(folder)), [0; 3]);
    second.seal([0], 0);
    assert_eq!(first.kernels(), (1, 1));
}

#[test]
fn writers_that_expire_at_once_keep_the_totals_and_then_nothing() {
    let (service, retain) = (Arc::default(), Some(Duration::from_secs(10 * 3600)));
    let mut hosts = [(); 3].map(|()| Host::on(&service, retain));
    (0..6).for_each(|sequence| hosts[sequence as usize % 3].seal(0..4, sequence));
    let mut all_tidy_after = |hours: i64| {
        // Each twice and out of turn, as a writer that is behind would.
        let now_ns = unix_time_ns() + hours * HOUR_NS;
        all_at_once(&mut hosts, |host| (0..2).for_each(|_| host.keeper.tidy_all(now_ns).unwrap()));
        (hosts[0].kernels(), hosts[0].count("runs") + hosts[0].count("stamps"))
    };
    assert_eq!(all_tidy_after(9).0, (24, 24));
    assert_eq!(all_tidy_after(11).0, (24, 0));
    assert_eq!(all_tidy_after(21).0, (0, 0));
    assert_eq!(all_tidy_after(22), ((0, 0), 0));
}

#[test]
fn a_part_without_rollups_gets_them_when_its_spans_expire() {
    let mut host = Host::on(&Arc::default(), Some(Duration::from_secs(10 * 3600)));
    host.seal((0..3000).map(|process| process * NODES * 2), 0);
    let run = host.store.snapshot().unwrap().load(RUN).unwrap();
    assert!(run.parts.iter().all(|part| part.outline.lacks_totals));
    host.tidy_after(11);
    assert_eq!(host.kernels(), (3000, 0));
}

#[test]
fn a_shard_that_has_expired_says_so_for_as_long_as_another_lives() {
    let mut host = Host::on(&Arc::default(), None);
    host.seal([0, 2], 0);
    let series = Series::of_host(RUN, "node-0");
    host.store.rewrite(series, &[1].into(), Change::Delete).unwrap();
    (1..3).for_each(|hours| host.tidy_after(hours));
    let run = host.store.snapshot().unwrap().load(RUN).unwrap();
    assert_eq!((host.kernels(), run.expired_until_ns), ((1, 1), Some(10)));
}

#[test]
fn a_report_reads_only_the_start_of_a_long_backlog_and_says_so() {
    let host = Host::on(&Arc::default(), None);
    let batch = vec![0; 12 << 20].into();
    let envelope = Envelope { batch, ..Envelope::new(RUN, 0, 0, &Batch::default()) };
    for _ in 0..8 {
        journal::append(&host.store.create_log().unwrap().file, 0, &envelope).unwrap();
    }
    let snapshot = host.store.snapshot().unwrap();
    assert_eq!(snapshot.logged[&RUN].len(), 6);
    assert!(matches!(snapshot.whole(), Err(Error::Behind(_))));
}

#[test]
fn a_number_that_was_used_and_freed_is_not_taken_again() {
    let mut host = Host::on(&Arc::default(), None);
    (0..8).for_each(|sequence| host.seal([0], sequence));
    host.tidy_after(1);
    assert_eq!(host.count("runs"), 1);
    let (mut late, series) = (host.store.draft().unwrap(), Series::of_host(RUN, "node-0"));
    assert!([0, 3].iter().all(|&last| !late.commit_after(series, last).unwrap()));
    assert!(late.commit_after(series, 9).unwrap());
}
