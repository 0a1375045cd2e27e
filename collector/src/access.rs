//! `serve`'s options for where it listens and what it takes.

use std::path::PathBuf;

use anyhow::Result;
use gpuagent_proto::access::tls::Identity;
use gpuagent_proto::access::{Address, Collector, Credentials, Port};
use gpuagent_proto::{Role, places};
use gpucollector_server::{Access, DEFAULT_MAX_CONNECTIONS, Server, token_file};
use gpucollector_store::Store;

use crate::cli::Place;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
#[group(id = "access")]
pub struct Options {
    /// Also listen on tcp://HOST:PORT or tls://HOST:PORT; a path replaces the default socket,
    /// $XDG_RUNTIME_DIR/gpuagent/collector.sock. May be repeated
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,
    /// The certificate chain for tls://, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Besides its token, each tls:// client needs a certificate from this CA
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Allow tcp:// beyond loopback, where anyone on the way can read and change the traffic
    #[arg(long)]
    trusted_network: bool,
    /// Whether to keep programs' GPU code, which source lines need
    #[arg(long, value_enum, default_value = "on")]
    cubins: Switch,
    /// Refuse clients beyond this many at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_CONNECTIONS, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// Show what the collector at this address receives in the live view too. May be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    peer: Vec<Address>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Options {
    pub fn access(self, place: &Place, page: Option<Port>) -> Result<Access> {
        let mut addresses = self.listen;
        if addresses.is_empty() {
            addresses.extend(place.collector.clone());
        }
        if !addresses.iter().any(|address| matches!(address, Address::Unix(_))) {
            addresses.insert(0, Address::Unix(places::default_socket()));
        }
        let files = self.tls_cert.zip(self.tls_key);
        Ok(Access {
            addresses,
            page,
            identity: files.map(|(certificate, key)| Identity { certificate, key }),
            client_ca: self.tls_client_ca,
            trusted_network: self.trusted_network,
            keeps_cubins: self.cubins == Switch::On,
            max_connections: self.max_connections,
            peers: as_reader(self.peer)?,
        })
    }
}

/// Each with the reader's credentials, from the environment.
pub fn as_reader(addresses: Vec<Address>) -> Result<Vec<Collector>> {
    let collector = |address| {
        Ok(Collector { address, credentials: Credentials::from_environment(Role::Reader)? })
    };
    addresses.into_iter().map(collector).collect()
}

/// Names the tokens' files, never the tokens.
pub fn announce(server: &Server, store: &Store) {
    let addresses: Vec<_> = server.addresses.iter().map(Address::to_string).collect();
    tracing::info!(
        "listening on {}, storing in {}",
        addresses.join(" and "),
        store.location().display()
    );
    if server.addresses.iter().any(|address| matches!(address, Address::Tcp(_))) {
        let [agent, reader] = [Role::Agent, Role::Reader].map(|role| token_file(store, role));
        tracing::info!("agents need GPUAGENT_TOKEN_FILE={}", agent.display());
        tracing::info!("readers need GPUCOLLECTOR_TOKEN_FILE={}", reader.display());
    }
}
