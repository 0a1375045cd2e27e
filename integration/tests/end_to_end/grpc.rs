//! gRPC's health and reflection services, as a stock client sees them.

use std::process::Stdio;

use gpuagent_integration::{Background, Finished, Sandbox, finish, send, wait_until};
use gpuagent_sim::conda;

use crate::assert_contains;
use crate::serve::kernels;

fn grpcurl(sandbox: &Sandbox) -> Option<impl Fn(&str, &str) -> Finished> {
    let program = conda::program(&["grpcurl"], "1.9.3", "grpcurl")?;
    Some(move |options: &str, words: &str| {
        let mut command = sandbox.command(&program);
        command.arg("-plaintext").args(options.split_whitespace());
        finish(command.arg(format!("unix://{}", sandbox.socket().display())).args(words.split(' ')))
    })
}

#[test]
fn grpcurl_lists_describes_and_calls_the_services() {
    let sandbox = Sandbox::default();
    let Some(grpcurl) = grpcurl(&sandbox) else { return };
    let _collector = sandbox.serve();
    let ask = |words| grpcurl("", words).success().stdout;
    let services = ask("list");
    for service in ["gpuagent.v1.Ingest", "gpuagent.v1.Query", "grpc.health.v1.Health"] {
        assert_contains!(services, service);
    }
    assert_contains!(ask("describe gpuagent.v1.Batch"), "shapes = 4");
    assert_contains!(ask("gpuagent.v1.Query/Describe"), env!("CARGO_PKG_VERSION"));
    assert_contains!(ask("grpc.health.v1.Health/Check"), "\"SERVING\"");
}

#[test]
fn ingest_is_unhealthy_while_batches_cannot_be_stored() {
    let sandbox = Sandbox::default();
    let Some(grpcurl) = grpcurl(&sandbox) else { return };
    let _collector =
        Background::start(sandbox.collector("serve --min-free 1000PB").stderr(Stdio::null()));
    let is = |service: &str, status: &str| {
        let request = format!(r#"-d {{"service":"gpuagent.v1.{service}"}}"#);
        grpcurl(&request, "grpc.health.v1.Health/Check").stdout.contains(&format!("\"{status}\""))
    };
    wait_until("it serves", || is("Ingest", "SERVING"));
    send(&sandbox.socket(), vec![kernels(1, 0, 1)]).unwrap_err();
    wait_until("it says that it cannot store", || is("Ingest", "NOT_SERVING"));
    assert!(is("Query", "SERVING"));
}
