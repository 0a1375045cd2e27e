//! The JSON API, and who may use it.

mod browser;
mod tracks;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use gpuagent_integration::{Background, Sandbox, Site, finish};

use crate::access::network::certify;
use crate::{assert_contains, assert_has};

const WORK: &str = "module 1 bytes=code
    nvtx push step
    kernel secret_kernel duration=100us
    copy HtoD bytes=4096 gap=30us
    nvtx pop
    sample secret_kernel reason=long_scoreboard count=70
    await-samples";

fn recorded() -> Sandbox {
    let sandbox = Sandbox::default();
    let mut run = sandbox.run_with("--run job --trace all");
    finish(run.arg(sandbox.simulator().app()).arg(sandbox.script(WORK))).success();
    sandbox
}

#[test]
fn every_report_is_the_same_as_on_the_command_line() {
    let sandbox = recorded();
    let site = Site::start(&sandbox);
    let refusal = site.get("/api/v1/nothing");
    assert_eq!(refusal.status, 404);
    let listed = refusal.body.split_once("only: ").unwrap().1.split_once(", source").unwrap().0;
    assert!(listed.split(", ").count() >= 17, "{listed}");
    let with_options = [
        (
            "kernels?by=config&kernel=%5Esecret&limit=1",
            "kernels --by config --kernel ^secret --limit 1",
        ),
        ("kernels?detail&section=histogram", "kernels --detail --section histogram"),
        ("ops?tree=true&self=false&run=job", "ops --tree --run job"),
        ("source?pattern=secret&no-sass", "source secret --no-sass"),
        ("diff?b=job&a=job", "diff job job"),
    ];
    for (question, words) in listed.split(", ").map(|name| (name, name)).chain(with_options) {
        assert_eq!(site.ask(question), sandbox.report(words), "{question}");
    }
    let csv = site.get("/api/v1/kernels?format=csv");
    assert_contains!(csv.head, "text/csv");
    assert_eq!(csv.body, finish(&mut sandbox.collector("kernels --format csv")).stdout);
    assert_has!(site.ask("flame")["rows"][0], {"gpu_ns": 100_000});
}

#[test]
fn a_wrong_question_is_told_what_is_wrong() {
    let sandbox = recorded();
    let site = Site::start(&sandbox);
    for (question, status, cause) in [
        ("kernels?run=other", 404, "no run is called"),
        ("kernels?colour=red", 400, "only: all, by, detail"),
        ("kernels?data=/etc", 400, "there is no parameter"),
        ("kernels?kernel=(", 400, "unclosed group"),
        ("kernels?from=5", 400, "with its unit"),
        ("kernels?from=2s&to=1s", 400, "before"),
        ("diff?a=job", 400, "is missing"),
        ("diff?a=--help&b=job", 404, "no run is called"),
        ("tracks?pixels=9999999", 400, "1..=8192"),
        ("tail?kernel=(", 400, "unclosed group"),
    ] {
        let reply = site.get(&format!("/api/v1/{question}"));
        assert_eq!(reply.status, status, "{question}: {}", reply.body);
        assert_contains!(reply.body, cause);
    }
}

#[test]
fn no_data_goes_without_the_token_or_to_another_site() {
    let sandbox = recorded();
    let site = Site::start(&sandbox);
    let bearer = format!("Authorization: Bearer {}", site.token);
    let wrong = format!("Authorization: Bearer reader-{}", "0".repeat(64));
    let own = format!("Host: {}", site.address);
    for path in ["/api/v1/kernels", "/api/v1/tail", "/display/kernels", "/metrics"] {
        let refused: [(&[&str], _); 9] = [
            (&[&own], 401),
            (&[&own, &wrong], 401),
            (&[&bearer], 403),
            (&["Host: evil.example", &bearer], 403),
            (&["Host: localhost.evil.example", &bearer], 403),
            (&["Host: 192.0.2.1", &bearer], 403),
            (&[&own, "Origin: http://evil.example", &bearer], 403),
            (&[&own, "Origin: http://127.0.0.1:1", &bearer], 403),
            (&[&own, "Origin: null", &bearer], 403),
        ];
        for (headers, status) in refused {
            let reply = site.request(path, headers);
            assert_eq!(reply.status, status, "{path} with {headers:?}");
            assert!(reply.body.starts_with(r#"{"error":"#), "{}", reply.body);
        }
    }
    let origin = format!("Origin: http://{}", site.address);
    assert_contains!(
        site.request("/api/v1/kernels", &[&own, &origin, &bearer]).body,
        "secret_kernel"
    );
    let in_address = format!("/api/v1/kernels?token={}", site.token);
    assert_contains!(site.request(&in_address, &["Host: [::1]:9"]).body, "secret_kernel");
    assert_contains!(site.request("/", &[&own]).head, "default-src 'self'");
    assert_eq!(site.request("/../Cargo.toml", &[&own]).status, 404);

    assert!(!fs::read_to_string(sandbox.path("serve.log")).unwrap().contains(&site.token));
    let file = fs::metadata(sandbox.data().join("http.token")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    let token = site.token.clone();
    drop(site);
    assert_eq!(Site::start(&sandbox).token, token);
}

#[test]
fn a_terminal_is_given_the_address_with_the_token() {
    let sandbox = Sandbox::default();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let _serve = Background::start(sandbox.collector("serve").stderr(terminal.slave));
    let lines = BufReader::new(fs::File::from(terminal.master)).lines();
    let line = lines.map(Result::unwrap).find(|line| line.contains("web page")).unwrap();
    let token = fs::read_to_string(sandbox.data().join("http.token")).unwrap();
    assert_contains!(line, " http://127.0.0.1:");
    assert_contains!(line, &format!("/?token={}", token.trim()));
}

#[test]
fn the_page_keeps_the_rules_for_tcp() {
    let sandbox = recorded();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, cause) in [
        ("0.0.0.0:0", "in clear"),
        ("https://127.0.0.1:0", "needs --tls-cert"),
        (&taken.local_addr().unwrap().to_string(), "cannot listen"),
    ] {
        let failed = finish(sandbox.collector("serve --http").arg(address));
        assert_eq!(failed.status.code(), Some(1));
        assert_contains!(failed.stderr, cause);
    }

    certify(&sandbox, "ca", None);
    certify(&sandbox, "localhost", Some("ca"));
    let serve = "serve --http https://127.0.0.1:0 --tls-cert localhost.pem --tls-key localhost.key";
    let site = Site::of(&sandbox, &mut sandbox.collector(serve));
    let url = format!("https://{}/api/v1/kernels", site.address);
    let mut curl = sandbox.command("curl");
    curl.args([
        "-sS",
        "--noproxy",
        "*",
        "--cacert",
        "ca.pem",
        "--oauth2-bearer",
        &site.token,
        &url,
    ]);
    assert_contains!(finish(&mut curl).success().stdout, "secret_kernel");
}

#[test]
fn a_page_that_others_reach_shows_only_the_sources_it_is_given() {
    let sandbox = crate::source::recorded("-lineinfo");
    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    let shows_source = |options: &str| {
        let mut serve = sandbox.collector(&format!("serve --http 127.0.0.1:0 {options}"));
        let site = Site::of(&sandbox, &mut serve);
        let by_name = site.request("/", &["Host: Team.example"]).status;
        assert_eq!(by_name == 200, options.contains("team.example"));
        site.ask("source?pattern=scale&no-sass").to_string().contains("return from[")
    };
    assert!(shows_source(""));
    assert!(!shows_source("--http-host team.example"));
    assert!(!shows_source("--http-host team.example --source-dir elsewhere"));
    assert!(shows_source("--http-host team.example --source-dir ."));
}
