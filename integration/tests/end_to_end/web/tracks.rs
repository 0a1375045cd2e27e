//! The timeline, summed up by pixel.

use gpuagent_integration::{Sandbox, Site, finish};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::assert_has;

fn sum(track: &Value, field: usize) -> u64 {
    track["blocks"].as_array().unwrap().iter().map(|block| block[field].as_u64().unwrap()).sum()
}

#[test]
fn every_zoom_accounts_for_every_event_in_few_blocks() {
    let sandbox = Sandbox::default();
    sandbox.record(
        "flood 60000 rate=100000
           kernel short duration=2us gap=1us
           kernel long duration=7us gap=1us
           copy HtoD duration=3us stream=8
         end",
    );
    let files = walkdir::WalkDir::new(sandbox.data()).into_iter().map(Result::unwrap);
    let stored = files.filter(|file| file.path().to_string_lossy().ends_with(".stripes.parquet"));
    assert!(stored.count() > 0, "the coarse zooms would not test them");

    let site = Site::start(&sandbox);
    let streams = sandbox.rows("streams");
    let stream = |number: u64| streams.iter().find(|row| row["stream"] == number).unwrap();
    for pixels in [1, 100, 1000, 8192] {
        let answer = site.ask(&format!("tracks?pixels={pixels}"));
        let [kernels, copies] = answer["rows"].as_array().unwrap().iter().collect_array().unwrap();
        assert_has!(stream(7), {"kernel_count": sum(kernels, 3), "active_ns": sum(kernels, 2)});
        assert_has!(stream(8), {"copy_count": sum(copies, 3), "active_ns": sum(copies, 2)});
        assert!(kernels["blocks"].as_array().unwrap().len() <= 2 * pixels + 1);
    }
    assert_eq!(sum(&site.ask("tracks?pixels=100&kernel=short")["rows"][0], 3), 20_000);
}

#[test]
fn a_coarse_zoom_names_its_blocks_among_more_kernels_than_it_has_blocks() {
    let sandbox = Sandbox::default();
    let kernel = |number| match number {
        4321 => "kernel longest duration=50ms\n".into(),
        _ => format!("kernel brief_{number} duration=2us gap=1us\n"),
    };
    sandbox.record(&format!("flood 20000 rate=100000\n{}end", (0..5000).map(kernel).join("")));
    let answer = Site::start(&sandbox).ask("tracks?pixels=100");
    let track = &answer["rows"][0];
    assert_eq!(sum(track, 3), 20_000);
    let blocks = track["blocks"].as_array().unwrap().iter();
    let long = blocks.filter(|block| block[1].as_u64().unwrap() > 40_000_000);
    let names = long.map(|block| &answer["names"][block[5].as_u64().unwrap() as usize]["name"]);
    assert_eq!(names.collect_vec(), ["longest"; 4]);
}

#[test]
fn a_microsecond_of_a_day_shows_single_events_under_their_ranges() {
    let sandbox = Sandbox::default();
    let range = |name, ts, dur| json!({"ph": "X", "cat": "user_annotation", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur});
    let kernel = |name, ts: f64, dur| json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": ts, "dur": dur, "args": {"device": 0, "stream": 7}});
    let events = json!({"traceEvents": [
        range("day", 0_u64, 86_400_000_000_u64), range("noon", 43_200_000_000, 10),
        kernel("dawn", 0.0, 5.0), kernel("a", 43_200_000_001.25, 0.25), kernel("b", 43_200_000_001.75, 0.125),
    ]});
    finish(sandbox.collector("import").arg(sandbox.write("day.json", events.to_string())))
        .success();
    let answer = Site::start(&sandbox).ask("tracks?from=43200000001us&to=43200000002us");
    let noon = 43_200_000_000_000_u64;
    assert_has!(answer["rows"][0], {"kind": "ranges", "blocks": [
        [0, 2 * noon, 2 * noon, 1, 0, 0], [noon, 10_000, 10_000, 1, 1, 1]
    ]});
    assert_has!(answer["rows"][1], {"stream": 7, "blocks": [
        [noon + 1250, 250, 250, 1, 0, 2], [noon + 1750, 125, 125, 1, 0, 3]
    ]});
    let names =
        answer["names"].as_array().unwrap().iter().map(|name| name["name"].as_str().unwrap());
    assert_eq!(names.collect_vec(), ["day", "noon", "a", "b"]);
}

#[test]
fn a_limit_counts_only_the_tracks_that_have_something_in_the_window() {
    let sandbox = Sandbox::default();
    let kernel =
        |stream| format!("kernel k stream={stream} start={}s duration=1ms\n", 1000 + stream);
    sandbox.record(&format!("clock 1000s\n{}", (1..=9).map(kernel).join("")));
    let answer = Site::start(&sandbox).ask("tracks?from=5500ms&limit=2");
    let streams = answer["rows"].as_array().unwrap().iter().map(|row| &row["stream"]);
    assert_eq!(streams.collect_vec(), [7, 8]);
}
