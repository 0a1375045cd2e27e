//! Tokens and TLS.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use gpuagent_integration::{Sandbox, finish, wait_until};
use gpuagent_proto::ingest_client::IngestClient;
use gpuagent_proto::query_client::QueryClient;
use gpuagent_proto::{CubinId, DescribeRequest, Json, Role};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::{Served, ask, assert_refused, token_file};
use crate::assert_contains;

pub fn secret(sandbox: &Sandbox, role: Role) -> String {
    fs::read_to_string(token_file(sandbox, role)).unwrap().trim().into()
}

/// Writes `NAME.pem` and `NAME.key`: a CA's, or with an `issuer`, those of 127.0.0.1.
pub fn certify(sandbox: &Sandbox, name: &str, issuer: Option<&str>) {
    let mut words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -keyout {name}.key -out {name}.pem"
    );
    if let Some(issuer) = issuer {
        words += &format!(
            " -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=IP:127.0.0.1"
        );
    }
    finish(sandbox.command("openssl").args(words.split(' '))).success();
}

#[test]
fn tcp_takes_the_readers_token_which_is_private_and_never_shown() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    sandbox.record("kernel over_the_socket");
    assert_contains!(finish(&mut served.ask("kernels")).success().stdout, "over_the_socket");

    let [agent, reader] = [Role::Agent, Role::Reader].map(|role| secret(&sandbox, role));
    let with = |token: &str| {
        let mut command = served.ask("kernels");
        command.env_remove("GPUCOLLECTOR_TOKEN_FILE").env("GPUCOLLECTOR_TOKEN", token);
        command
    };
    finish(&mut with(&reader)).success();
    let mut said = [
        assert_refused(&mut with(""), "TCP needs the reader's token"),
        assert_refused(&mut with(&agent), "can only send"),
        assert_refused(&mut with(&agent.replace("agent", "reader")), "has not proved"),
        assert_refused(&mut with(&format!("{reader}0")), "not a token"),
        assert_refused(with("").env("GPUCOLLECTOR_TOKEN_FILE", &reader), "the token's file"),
    ]
    .concat();
    wait_until("the refusal is logged", || served.log().contains("refused 127.0.0.1"));
    said += &served.log();
    for token in [agent, reader] {
        assert!(!said.contains(&token[token.len() - 16..]), "{said}");
    }

    let file = token_file(&sandbox, Role::Reader);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap();
    assert_refused(&mut served.ask("kernels"), "chmod 600");
}

#[tokio::test]
async fn health_takes_either_token_and_is_closed_without_one() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    let check =
        async |channel| HealthClient::new(channel).check(HealthCheckRequest::default()).await;
    for role in [Role::Agent, Role::Reader] {
        check(served.connect(role).await.unwrap()).await.unwrap();
    }
    let stranger = tonic::transport::Endpoint::new(format!("http://{}", served.host_and_port()));
    check(stranger.unwrap().connect_lazy()).await.unwrap_err();
}

#[tokio::test]
async fn the_collector_holds_each_token_to_its_role() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    for role in [Role::Agent, Role::Reader] {
        let channel = served.connect(role).await.unwrap();
        let mut query = QueryClient::new(channel.clone());
        let refusals = [
            IngestClient::new(channel).has_cubin(CubinId::default()).await.err(),
            query.describe(DescribeRequest {}).await.err(),
            query.control(Json::default()).await.err(),
            query.tail(Json::default()).await.err(),
        ];
        let denied =
            refusals.map(|status| status.is_some_and(|s| s.code() == Code::PermissionDenied));
        let is_agent = role == Role::Agent;
        assert_eq!(denied, [!is_agent, is_agent, is_agent, is_agent]);
    }
}

#[test]
fn tls_checks_the_collector_and_if_asked_its_clients() {
    let sandbox = Sandbox::default();
    for (name, issuer) in
        [("ca", None), ("other", None), ("ours", Some("ca")), ("theirs", Some("other"))]
    {
        certify(&sandbox, name, issuer);
    }
    let runs = |served: &Served, ca: &str, identity: Option<&str>| {
        let mut command = served.ask("runs");
        command.env("GPUCOLLECTOR_TLS_CA", ca);
        if let Some(name) = identity {
            command.env("GPUCOLLECTOR_TLS_CERT", format!("{name}.pem"));
            command.env("GPUCOLLECTOR_TLS_KEY", format!("{name}.key"));
        }
        command
    };
    let served = Served::start(&sandbox, "tls", "--tls-cert ours.pem --tls-key ours.key");
    finish(&mut runs(&served, "ca.pem", None)).success();
    assert_refused(&mut runs(&served, "", None), "GPUCOLLECTOR_TLS_CA");
    assert_refused(&mut runs(&served, "other.pem", None), "UnknownIssuer");
    assert_refused(&mut runs(&served, "ours.key", None), "holds no certificate");
    assert_refused(runs(&served, "ca.pem", None).env_remove("GPUCOLLECTOR_TOKEN_FILE"), "token");
    assert_refused(&mut ask(&sandbox, served.host_and_port(), "runs"), "only one end uses tls://");
    drop(served);

    let options = "--tls-cert ours.pem --tls-key ours.key --tls-client-ca ca.pem";
    let served = Served::start(&sandbox, "tls", options);
    finish(&mut runs(&served, "ca.pem", Some("ours"))).success();
    assert_refused(&mut runs(&served, "ca.pem", None), "CertificateRequired");
    assert_refused(&mut runs(&served, "ca.pem", Some("theirs")), "UnknownCA");
}

#[test]
fn whoever_takes_the_port_first_hears_only_a_nonce() {
    let sandbox = Sandbox::default();
    drop(Served::start(&sandbox, "tcp", ""));
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = squatter.local_addr().unwrap().to_string();
    let heard = thread::spawn(move || {
        let (mut stream, mut heard) = (squatter.accept().unwrap().0, Vec::new());
        stream.write_all(b"GPUA\0\0").unwrap();
        stream.read_to_end(&mut heard).map(|_| heard).unwrap()
    });
    assert_refused(&mut ask(&sandbox, &address, "runs"), "has not proved");
    let heard = heard.join().unwrap();
    assert_eq!((&heard[..12], heard.len()), (&b"GPUA\0\x26\x08\x01\x18\x01\x22\x20"[..], 12 + 32));
}

#[test]
fn a_go_between_cannot_borrow_the_collectors_proof() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, target) =
        (relay.local_addr().unwrap().to_string(), served.host_and_port().to_owned());
    thread::spawn(move || {
        for near in relay.incoming().take(2).map(Result::unwrap) {
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    assert_refused(&mut ask(&sandbox, &address, "runs"), "the port is forwarded");
    finish(ask(&sandbox, &address, "runs").env("GPUCOLLECTOR_TRUSTED_NETWORK", "on")).success();
}

#[test]
fn a_client_of_another_release_is_told_so() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    let (mut stream, mut answer) =
        (TcpStream::connect(served.host_and_port()).unwrap(), Vec::new());
    stream.write_all(b"GPUA\0\x02\x08\x63").unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert_contains!(String::from_utf8_lossy(&answer), "speaks protocol 1 and its client 99");
}

#[test]
fn commands_that_work_on_files_refuse_a_port() {
    let sandbox = Sandbox::default();
    let served = Served::start(&sandbox, "tcp", "");
    sandbox.record("kernel k");
    sandbox.write("trace.json", r#"{"traceEvents": []}"#);
    for words in ["import trace.json", "rm latest", "export -o out.pftrace", "source k", "diff a b"]
    {
        assert_refused(&mut served.ask(words), "this command works on files");
    }
}
