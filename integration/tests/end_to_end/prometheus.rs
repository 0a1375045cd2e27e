//! `/metrics`, as Prometheus and its linter see it.

use std::fs::{self, File};
use std::process::Command;

use gpuagent_integration::{Background, Sandbox, finish, send, wait_until};
use gpuagent_sim::conda;
use serde_json::{Value, json};

use crate::assert_contains;
use crate::serve::kernels;

const DASHBOARD: &str = include_str!("../../../deploy/grafana/gpuagent.json");
const MANUAL: &str = include_str!("../../../docs/prometheus.md");
/// Two kernels overlap by 30 us, and one has a name that is hard to quote.
const WORK: &str = r#"clock 1000s
    module 1 bytes=code
    kernel _Z4workv start=1000s duration=100us
    kernel "a\"} 1\nb\\" start=1000000070us duration=50us stream=8
    copy HtoD bytes=4096 start=1001s duration=5us
    sample _Z4workv reason=long_scoreboard count=70
    await-samples
    drop 3"#;

struct Scraped {
    sandbox: Sandbox,
    address: String,
    _collector: Background,
}

/// The address that a server's log gives after `words`.
fn announced(sandbox: &Sandbox, log: &str, words: &str) -> String {
    let address = || {
        let log = fs::read_to_string(sandbox.path(log)).unwrap();
        Some(log.split_once(words)?.1.split_once(['/', ' ', '\n'])?.0.to_owned())
    };
    wait_until("it listens", || address().is_some());
    address().unwrap()
}

fn start(sandbox: &Sandbox, log: &str, command: &mut Command) -> Background {
    Background::start(command.stderr(File::create(sandbox.path(log)).unwrap()))
}

impl Scraped {
    fn start() -> Self {
        let sandbox = Sandbox::default();
        let _collector = start(&sandbox, "log", &mut sandbox.collector("serve --http 127.0.0.1:0"));
        Self { address: announced(&sandbox, "log", "http://"), sandbox, _collector }
    }

    fn token(&self) -> String {
        fs::read_to_string(self.sandbox.data().join("http.token")).unwrap().trim().into()
    }

    fn curl(&self, arguments: &[&str], url: &str) -> String {
        finish(self.sandbox.command("curl").args(["-s", "--noproxy", "*", url]).args(arguments))
            .stdout
    }

    fn get(&self, arguments: &[&str]) -> String {
        self.curl(arguments, &format!("http://{}/metrics", self.address))
    }

    fn text(&self) -> String {
        self.get(&["--oauth2-bearer", &self.token()])
    }

    /// The values of the series that have all of these parts.
    fn values(&self, parts: &[&str]) -> Vec<f64> {
        let wanted =
            |line: &&str| !line.starts_with('#') && parts.iter().all(|part| line.contains(part));
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse().unwrap();
        self.text().lines().filter(wanted).map(value).collect()
    }
}

#[test]
fn two_processes_on_one_gpu_are_busy_once_and_promtool_finds_no_fault() {
    let scraped = Scraped::start();
    (0..2).for_each(|_| _ = scraped.sandbox.record(WORK));
    let simulated = |name| scraped.values(&[name, "simulated=\"true\""]);
    assert_eq!(simulated("gpuagent_busy_seconds_total"), [125e-6]);
    assert_eq!(simulated("gpuagent_kernel_seconds_total"), [300e-6]);
    assert_eq!(simulated("top_kernel_seconds_total{kernel=\"work\""), [200e-6]);
    assert_eq!(simulated("direction=\"HtoD\""), [8192.0]);
    assert_eq!(simulated("dropped_by_cupti"), [6.0]);
    assert_eq!(scraped.values(&["stall_samples_total", "long_scoreboard"]), [140.0]);

    let text = scraped.text();
    for line in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        assert_contains!(MANUAL, &format!("`{}`", line.split(' ').next().unwrap()));
    }
    let Some(promtool) = conda::installed("promtool") else { return };
    let mut check = scraped.sandbox.command(promtool);
    check.args(["check", "metrics"]).stdin(File::open(scraped.sandbox.write("m", text)).unwrap());
    let checked = finish(&mut check).success();
    assert_eq!(checked.stdout + &checked.stderr, "");
}

#[test]
fn a_batch_that_is_sent_again_counts_once() {
    let scraped = Scraped::start();
    let batches = [0, 0, 1, 0].map(|sequence| kernels(1, sequence, 5));
    send(&scraped.sandbox.socket(), batches.into()).unwrap();
    assert_eq!(scraped.values(&["gpuagent_launches_total", "simulated=\"false\""]), [10.0]);
    assert_eq!(scraped.values(&["gpucollector_events_total"]), [10.0]);
    assert_eq!(scraped.values(&["fate=\"repeated\""]), [2.0]);
}

#[test]
fn metrics_need_the_token_and_our_own_host_name() {
    let scraped = Scraped::start();
    let status = |arguments: &[&str]| {
        scraped.get(&[&["-o", "/dev/null", "-w", "%{http_code}"], arguments].concat())
    };
    let token = scraped.token();
    assert_eq!(status(&["--oauth2-bearer", &token]), "200");
    assert_eq!(status(&[]), "401");
    assert_eq!(status(&["--oauth2-bearer", &token, "-H", "Host: example.com"]), "403");
}

#[test]
fn prometheus_scrapes_it_and_answers_each_of_the_dashboards_queries() {
    let Some(program) = conda::program(&["prometheus"], "2.34.0", "prometheus") else { return };
    let scraped = Scraped::start();
    let sandbox = &scraped.sandbox;
    let _program = Background::start(&mut sandbox.app(
        "module 1 bytes=code
         function k stalls=barrier:1
         loop 600s quiet=1
         kernel k duration=2ms
         copy HtoD
         end",
    ));
    let job = json!({
        "job_name": "gpuagent",
        "scrape_interval": "500ms",
        "authorization": {"credentials_file": sandbox.data().join("http.token")},
        "static_configs": [{"targets": [scraped.address]}],
    });
    sandbox.write("prometheus.yml", json!({"scrape_configs": [job]}).to_string());
    // It does not say which port it took for 0.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut prometheus = sandbox.command(program);
    prometheus.arg(format!("--web.listen-address={address}")).arg("--storage.tsdb.path=tsdb");
    let _prometheus = start(sandbox, "prometheus.log", &mut prometheus);

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let queries: Vec<_> =
        panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()).collect();
    assert!(queries.len() >= 10);
    for query in queries {
        let query = query["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        let query = format!("query={}", query.replace("$host", ".*").replace("$simulated", "true"));
        wait_until(&format!("{query} has data"), || {
            let url = format!("http://{address}/api/v1/query");
            let answer = scraped.curl(&["--data-urlencode", &query], &url);
            let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
            assert_ne!(answer["status"], "error", "{query}: {answer}");
            let value = answer["data"]["result"][0]["value"][1].as_str();
            value.is_some_and(|value| value.parse().is_ok_and(f64::is_finite))
        });
    }
    assert_eq!(scraped.values(&["gpucollector_agents"]), [1.0]);
}
