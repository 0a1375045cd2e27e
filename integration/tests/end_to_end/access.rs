//! Who gets in, and how much they may ask for. Nothing here leaves loopback: the refusal to do so
//! in clear is tested where it is decided, in `Port::permitted` and `Access::check`.

mod agents;
mod limits;
pub mod network;
mod users;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use gpuagent_integration::{Background, Sandbox, finish, wait_until};
use gpuagent_proto::Role;
use gpuagent_proto::access::{Collector, Credentials, Error, TokenSource};
use tonic::transport::Channel;

use crate::assert_contains;

/// A collector on a port of the system's choosing.
struct Served<'a> {
    sandbox: &'a Sandbox,
    address: String,
    _process: Background,
}

fn token_file(sandbox: &Sandbox, role: Role) -> PathBuf {
    sandbox.data().join("tokens").join(role.word())
}

impl<'a> Served<'a> {
    fn start(sandbox: &'a Sandbox, scheme: &str, options: &str) -> Self {
        let mut serve =
            sandbox.collector(&format!("serve --listen {scheme}://127.0.0.1:0 {options}"));
        let _process = Background::start(serve.stderr(File::create(sandbox.path("log")).unwrap()));
        let mut served = Self { sandbox, address: String::new(), _process };
        wait_until("the collector listens", || served.log().contains("readers need"));
        let log = served.log();
        served.address = log.split([' ', ',']).find(|word| word.contains("://")).unwrap().into();
        served
    }

    fn log(&self) -> String {
        fs::read_to_string(self.sandbox.path("log")).unwrap()
    }

    fn host_and_port(&self) -> &str {
        self.address.split_once("://").unwrap().1
    }

    /// The command line, with the reader's token.
    fn ask(&self, words: &str) -> Command {
        ask(self.sandbox, &self.address, words)
    }

    async fn connect(&self, role: Role) -> Result<Channel, Error> {
        let token = Some(TokenSource::File(token_file(self.sandbox, role)));
        let credentials = Credentials { token, ..Credentials::default() };
        Collector { address: self.address.parse().unwrap(), credentials }.connect(role).await
    }
}

fn ask(sandbox: &Sandbox, address: &str, words: &str) -> Command {
    let mut command = sandbox.collector(&format!("--collector {address} {words}"));
    command.env("GPUCOLLECTOR_TOKEN_FILE", token_file(sandbox, Role::Reader));
    command
}

/// Returns all that it said.
#[track_caller]
fn assert_refused(command: &mut Command, reason: &str) -> String {
    let finished = finish(command);
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(1), ""), "{}", finished.stderr);
    assert_contains!(finished.stderr, reason);
    finished.stderr
}
