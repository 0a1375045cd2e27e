//! Sets the stage for the tests in `collector/web/tests`, which drive headless Chromium.

use std::path::Path;
use std::process::Stdio;

use gpuagent_integration::{Background, Sandbox, Site, finish};
use gpuagent_sim::quote;

const WEB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../collector/web");
const MARKUP: &str = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>";

fn serve(sandbox: &Sandbox) -> Site {
    let toolkit = gpuagent_sim::nvdisasm().unwrap().ancestors().nth(2).unwrap().to_owned();
    Site::of(sandbox, sandbox.collector("serve --http 127.0.0.1:0").env("CUDA_HOME", toolkit))
}

fn drive(sandbox: &Sandbox, site: &Site, file: &str) {
    let has = |program| sandbox.command(program).arg("--version").output().is_ok();
    if !(has("chromium") && has("node") && Path::new(WEB).join("node_modules").exists()) {
        gpuagent_sim::skip::<()>("the page's tests need chromium, node and `npm ci`");
        return;
    }
    let mut node = sandbox.command("node");
    node.arg(format!("{WEB}/tests/{file}")).env("MARKUP", MARKUP);
    node.env("PAGE", format!("http://{}/", site.address)).env("TOKEN", &site.token);
    let output = node.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{out}{errors}");
}

#[test]
fn stored_runs_can_be_explored_and_exported() {
    let sandbox = crate::source::recorded("-lineinfo");
    let markup = quote(MARKUP);
    let script = sandbox.script(&format!(
        "module 1 bytes=code
         nvtx push {markup}
         alloc buffer bytes=4096
         kernel {markup} duration=900us
         flood 3000 jitter=0
           kernel often duration=2us gap=3us
           copy HtoD bytes=64 duration=1us stream=8
         end
         kernel last duration=5us gap=20ms
         nvtx pop
         sample {markup} reason=barrier count=5
         await-samples"
    ));
    let mut run = sandbox.run_with("--trace all");
    finish(run.env("GPUAGENT_RUN", MARKUP).arg(sandbox.simulator().app()).arg(script)).success();
    finish(&mut sandbox.collector("export --html report.html")).success();
    drive(&sandbox, &serve(&sandbox), "stored.js");
}

#[test]
fn live_data_moves() {
    let sandbox = Sandbox::default();
    let site = serve(&sandbox);
    let _ranks = [("0", "long_scoreboard"), ("1", "barrier")].map(|(rank, reason)| {
        let mut app = sandbox.app(&format!(
            "device {rank}
             context 1 device={rank}
             module 1 bytes=code
             function on_rank_{rank} stalls={reason}:9,selected:1
             loop 600s
               kernel on_rank_{rank} duration=5ms gap=5ms
             end"
        ));
        Background::start(app.env("RANK", rank).env("GPUAGENT_RUN", "job").stdout(Stdio::null()))
    });
    drive(&sandbox, &site, "live.js");
}

#[test]
fn every_view_of_real_recordings_is_drawn() {
    let Some(recordings) = gpuagent_sim::recordings() else { return };
    let sandbox = Sandbox::default();
    for file in [
        "kineto/hta_a100_alexnet_sync.json.gz",
        "nsys/v2022.2_a100_mpi_saxpy_nvtx.sqlite.gz",
        "ncu/details_rules_t4_numba.csv",
        "pcsampling/daxpy_4buffers_pcsampling.dat",
    ] {
        sandbox.import([recordings.join(file)]);
    }
    drive(&sandbox, &serve(&sandbox), "recordings.js");
}
