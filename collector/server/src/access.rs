//! Where a collector listens, and whom it lets in.

use std::path::{Path, PathBuf};

use gpuagent_proto::Role;
use gpuagent_proto::access::tls::{self, Identity, TlsAcceptor};
use gpuagent_proto::access::{Address, Collector, Port, Token};
use gpuagent_proto::places::create_private_folder;
use gpucollector_store::Store;
use tokio::net::TcpListener;

use crate::Error;
use crate::door::{Door, Lock};
use crate::listener::{self, Claim};

/// A thousand nodes with eight processes each.
pub const DEFAULT_MAX_CONNECTIONS: u32 = 8192;

pub struct Access {
    pub addresses: Vec<Address>,
    /// Where the web page is, which the same rules hold for.
    pub page: Option<Port>,
    /// For the `tls://` addresses.
    pub identity: Option<Identity>,
    pub client_ca: Option<PathBuf>,
    pub trusted_network: bool,
    pub keeps_cubins: bool,
    pub max_connections: u32,
    /// The collectors whose live data its viewers see too.
    pub peers: Vec<Collector>,
}

pub fn token_file(store: &Store, role: Role) -> PathBuf {
    store.root().join("tokens").join(role.word())
}

fn token(store: &Store, role: Role) -> Result<Token, Error> {
    let path = token_file(store, role);
    create_private_folder(&path.with_file_name(""))
        .and_then(|()| Token::read_or_create(&path, role))
        .map_err(|cause| Error::Token { path, cause })
}

impl Access {
    /// One Unix socket, and the defaults.
    pub fn local(socket: &Path) -> Self {
        Self {
            addresses: vec![Address::Unix(socket.into())],
            page: None,
            identity: None,
            client_ca: None,
            trusted_network: false,
            keeps_cubins: true,
            max_connections: DEFAULT_MAX_CONNECTIONS,
            peers: Vec::new(),
        }
    }

    /// Refuses what would be less protected than it looks. It touches neither disk nor network.
    pub fn check(&self) -> Result<(), Error> {
        let mut wants_tls = false;
        let ports = self.addresses.iter().filter_map(|address| match address {
            Address::Tcp(port) => Some(port),
            Address::Unix(_) => None,
        });
        for port in ports.chain(&self.page) {
            port.permitted(self.trusted_network).map_err(Error::InClear)?;
            wants_tls |= port.tls;
        }
        if wants_tls == self.identity.is_some() { Ok(()) } else { Err(Error::HalfOfTls) }
    }

    /// Returns the port with its number filled in, and the acceptor if it is for TLS.
    pub fn bind(&self, port: &Port) -> Result<(Port, TcpListener, Option<TlsAcceptor>), Error> {
        let acceptor = |identity| tls::acceptor(identity, self.client_ca.as_deref());
        let acceptor = self.identity.as_ref().filter(|_| port.tls).map(acceptor);
        let acceptor = acceptor.transpose().map_err(Error::Tls)?;
        let (port, listener) = listener::bind_port(port, self.trusted_network)?;
        Ok((port, listener, acceptor))
    }

    pub(crate) fn open(&self, store: &Store) -> Result<(Vec<Door>, Vec<Claim>), Error> {
        self.check()?;
        let (mut doors, mut claims) = (Vec::new(), Vec::new());
        for address in &self.addresses {
            doors.push(match address {
                Address::Unix(socket) => {
                    let (claim, listener) = listener::bind(socket)?;
                    claims.push(claim);
                    Door::unix(address.clone(), listener)
                }
                Address::Tcp(port) => {
                    let (port, listener, tls) = self.bind(port)?;
                    let tokens = [token(store, Role::Agent)?, token(store, Role::Reader)?];
                    Door::tcp(Address::Tcp(port), listener, Lock { tokens, tls })
                }
            });
        }
        Ok((doors, claims))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_refuses_a_port_in_clear_and_half_of_tls() {
        let check = |address: &str, has_identity: bool, trusted_network| {
            let identity =
                has_identity.then(|| Identity { certificate: "c".into(), key: "k".into() });
            let mut access = Access { identity, trusted_network, ..Access::local("/c".as_ref()) };
            access.addresses.push(address.parse().unwrap());
            access.check()
        };
        assert!(matches!(check("0.0.0.0:7", false, false), Err(Error::InClear(_))));
        assert!(matches!(check("0.0.0.0:7", true, false), Err(Error::InClear(_))));
        assert!(matches!(check("tls://0.0.0.0:7", false, true), Err(Error::HalfOfTls)));
        assert!(matches!(check("localhost:7", true, false), Err(Error::HalfOfTls)));
        check("0.0.0.0:7", false, true).unwrap();
        check("tls://0.0.0.0:7", true, false).unwrap();
    }
}
