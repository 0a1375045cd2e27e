use std::fs;
use std::time::{Duration, Instant};

use gpuagent_sim::{Cupti, Simulator};

use super::*;
use crate::checks::turns::runs;
use crate::findings::{NONE, Verdict, failures};
use crate::workloads::Toolkit;

#[test]
fn the_median_round_decides_and_two_rounds_decide_nothing() {
    let plain = runs(&[1000, 2000, 1000]);
    let verdict = |ours| {
        Findings::gather(|found| judge_slowdown(found, &runs(ours), &plain, MAX_TRAINING_PCT))
            .verdict()
    };
    assert_eq!(verdict(&[1004, 2008, 1100]), Verdict::Pass);
    assert_eq!(verdict(&[1006, 2012, 1000]), Verdict::Fail);
    assert_eq!(verdict(&[1000, 2000]), Verdict::Skipped);
}

#[test]
fn the_floor_is_a_time_and_torch_profiler_an_added_time() {
    let [plain, floor, torch] = [100, 120, 150].map(|ms| runs(&[ms; 3]));
    let judge = |ms| {
        failures(|findings| {
            judge_beside_floor(findings, &runs(&[ms; 3]), &plain, Ok(floor.clone()));
            judge_share(findings, &runs(&[ms; 3]), &plain, &torch)
        })
    };
    assert_eq!(judge(124), NONE);
    assert_eq!(judge(127), ["over the floor: steps", "steps"]);
}

#[test]
fn on_the_simulator_the_floor_is_handed_the_records_that_the_agent_would_be() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for unused in ["libgpuagent.so", "gpucollector"] {
        fs::write(folder.join(unused), "").unwrap();
    }
    let rig = Rig::new(folder, folder, folder, Instant::now() + Duration::from_secs(600)).unwrap();
    let mut build = Toolkit::from_wheels().compile_discarding_client(rig.folder());
    rig.runner.run(&mut build).unwrap().successful().unwrap();

    let simulator = Simulator::build(Cupti::V13_0).unwrap();
    let play = |work: &str, graphs| {
        fs::write(folder.join("script"), format!(r#"print "{{\"ns\": 1}}"{}{work}"#, '\n'))
            .unwrap();
        let job = Job { command: vec![simulator.app().into()], ..rig.native("") };
        let (phases, bytes) = discarding(&rig, &job.args([folder.join("script")]), graphs)?;
        assert_eq!(phases.len(), 1);
        anyhow::Ok(bytes)
    };
    let (graph, kernel_record, graph_record) = ("graph 1\n kernel a\n kernel b\n end", 216, 56);
    assert_eq!(play(r#"repeat 20000 "kernel a""#, "").unwrap(), 20_000 * kernel_record);
    assert_eq!(play(graph, "kernels").unwrap(), 2 * kernel_record);
    assert_eq!(play(graph, "whole").unwrap(), graph_record);
    assert!(play("fail cuptiActivityEnable 15\n kernel a", "").is_err());
}
