//! Compaction, and what becomes of damaged files.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use gpuagent_integration::{Sandbox, finish};
use gpucollector_store::{Store, Writer};
use walkdir::WalkDir;

use crate::serve::kernels;
use crate::{assert_contains, assert_has};

/// Of the data folder, those whose names end so, in order.
pub fn files(sandbox: &Sandbox, ending: &str) -> Vec<PathBuf> {
    let all = WalkDir::new(sandbox.data()).sort_by_file_name().into_iter().flatten();
    all.map(|entry| entry.into_path())
        .filter(|path| path.to_string_lossy().ends_with(ending))
        .collect()
}

/// Makes it seem that they were written an hour ago.
pub fn age(paths: Vec<PathBuf>) {
    let then = SystemTime::now() - Duration::from_secs(3600);
    paths.iter().for_each(|path| _ = File::open(path).map(|file| file.set_modified(then)));
}

fn commit_each(sandbox: &Sandbox, batches: impl IntoIterator<Item = gpuagent_proto::Envelope>) {
    let mut writer = Writer::new(Store::create(&sandbox.data()).unwrap());
    for batch in batches {
        writer.append(&[batch]).unwrap();
        writer.seal_and_wait();
    }
}

#[test]
fn small_commits_are_merged_and_a_reader_that_began_before_reads_on() {
    let sandbox = Sandbox::default();
    commit_each(&sandbox, (0..3).map(|sequence| kernels(1, sequence, 10)));
    let early = Store::open(&sandbox.data()).unwrap().snapshot().unwrap().load(1).unwrap();
    commit_each(&sandbox, (3..100).map(|sequence| kernels(1, sequence, 10)));
    assert!(early.parts.iter().all(|part| part.activities_and_totals().unwrap().1[0].count == 10));

    age(files(&sandbox, "manifest.json"));
    sandbox.serve().stop();
    assert!(files(&sandbox, "manifest.json").len() < 16);
    assert_has!(sandbox.rows("summary")[0], {"kernel_count": 1000, "busy_ns": 10_000, "span_ns": 99_910});
    assert_eq!(sandbox.rows("timeline").len(), 1000);
    let too_late = early.parts[0].activities().unwrap_err().to_string();
    assert_contains!(too_late, "rewritten while it was being read");
    assert_eq!(files(&sandbox, ".damaged"), [] as [PathBuf; 0]);
}

#[test]
fn merging_keeps_samples_and_names() {
    let sandbox = Sandbox::default();
    for number in 1..=9 {
        let script = format!(
            "module 1 bytes=a\n kernel k{number}\n sample k{number} reason=wait count={number}\n await-samples"
        );
        finish(sandbox.run(&script).env("GPUAGENT_RUN", "job")).success();
    }
    let store = Store::open(&sandbox.data()).unwrap();
    assert!(store.snapshot().unwrap().load(gpuagent_proto::run_id("job")).unwrap().parts.len() < 9);
    assert_eq!(sandbox.rows("kernels").len(), 9);
    for number in [1, 5, 9] {
        assert_eq!(sandbox.total(&format!("stalls --by pc --kernel k{number}"), "samples"), number);
    }
}

#[test]
fn the_catalog_finds_runs_without_their_manifests_and_is_never_trusted_past_a_change() {
    let sandbox = Sandbox::default();
    for name in ["first", "second"] {
        finish(sandbox.run("kernel k").env("GPUAGENT_RUN", name)).success();
    }
    age(fs::read_dir(sandbox.data().join("runs"))
        .unwrap()
        .map(|run| run.unwrap().path())
        .collect());
    sandbox.serve().stop();
    assert_contains!(fs::read_to_string(sandbox.data().join("catalog.json")).unwrap(), "second");
    finish(sandbox.run("kernel k").env("GPUAGENT_RUN", "first")).success();
    assert_has!(sandbox.rows("runs")[0], {"name": "first", "gpu_records": 2});
    fs::write(sandbox.data().join("catalog.json"), "rubbish").unwrap();
    assert_eq!(sandbox.rows("runs").len(), 2);
}

#[test]
fn any_flipped_byte_is_noticed_and_named_and_the_rest_stays_readable() {
    let mut random = fastrand::Rng::with_seed(1);
    let cases = [("gpu.parquet", 300), ("activities.parquet", 200), ("manifest.json", 200)];
    for (ending, counted) in cases.repeat(4) {
        let sandbox = Sandbox::default();
        commit_each(&sandbox, (0..3).map(|sequence| kernels(1, sequence, 100)));
        let path = &files(&sandbox, ending)[1];
        let mut bytes = fs::read(path).unwrap();
        let at = random.usize(..bytes.len());
        bytes[at] ^= 1 << random.u8(..8);
        fs::write(path, bytes).unwrap();

        if ending.ends_with("parquet") {
            let longest = sandbox.rows("gaps --limit 1");
            assert_has!(longest[0], {"duration_ns": 90});
        }
        assert_eq!(sandbox.rows("timeline").len(), 200);
        assert_eq!(sandbox.total("kernels", "count"), counted);
        assert_contains!(sandbox.notes("summary"), ending);
    }
}
