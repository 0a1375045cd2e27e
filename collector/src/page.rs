//! `serve`'s web page: where it listens, and what it may read.

use std::io::{ErrorKind, IsTerminal};
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use gpuagent_proto::access::{Address, Port, Token};
use gpuagent_proto::{Role, places};
use gpucollector_server::{Access, Error, Server};
use gpucollector_store::Store;
use gpucollector_web::{Audience, Library, Listener, token_file};

use crate::source::Sources;

/// Unless it is told where to listen, the page takes the first of these that is free.
const USUAL_PORTS: std::ops::Range<u16> = 7878..7978;

#[derive(clap::Args)]
#[command(next_help_heading = "Web page")]
#[group(id = "page")]
pub struct Options {
    /// Serve the page, its API and /metrics at HOST:PORT or https://HOST:PORT, or `off`
    /// [default: 127.0.0.1:7878, or the next free port]
    #[arg(long, value_name = "ADDR")]
    http: Option<Where>,
    /// Also answer to this name, such as a proxy's, without its port; may be repeated
    #[arg(long, value_name = "NAME")]
    http_host: Vec<String>,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone)]
struct Where(Option<Port>);

impl FromStr for Where {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.replacen("https://", "tls://", 1).replacen("http://", "tcp://", 1);
        match address.trim_end_matches('/').parse() {
            _ if text == "off" => Ok(Self(None)),
            Ok(Address::Tcp(port)) => Ok(Self(Some(port))),
            _ => Err("expected HOST:PORT, https://HOST:PORT or `off`"),
        }
    }
}

impl Options {
    pub fn port(&self) -> Option<Port> {
        let usual = || format!("127.0.0.1:{}", USUAL_PORTS.start).parse().expect("it is valid");
        self.http.clone().unwrap_or_else(usual).0
    }

    /// The page is served until the runtime ends.
    pub fn start(self, access: &Access, store: &Store, server: &Server) -> Result<()> {
        let Some(port) = &access.page else { return Ok(()) };
        self.sources.check()?;
        let path = token_file(store);
        let token = Token::read_or_create(&path, Role::Reader)
            .with_context(|| format!("cannot use the token in {}", path.display()))?;
        let mut bound = access.bind(port);
        for number in USUAL_PORTS.skip(1).chain([0]).filter(|_| self.http.is_none()) {
            match &bound {
                Err(Error::Listen { cause, .. }) if cause.kind() == ErrorKind::AddrInUse => {
                    bound = access.bind(&port.with_number(number));
                }
                _ => break,
            }
        }
        let (port, socket, tls) = bound?;
        let local = socket.local_addr()?;
        let mut hosts = self.http_host;
        if !local.ip().is_loopback() {
            hosts.extend([port.permitted(true)?.0.into(), places::host_name()]);
        }

        let url = url(&port, local);
        // A log outlives the terminal, and others may read it.
        if std::io::stderr().is_terminal() {
            tracing::info!("the web page is at {url}?token={}", token.reveal());
        } else {
            tracing::info!("the web page is at {url} and its token is in {}", path.display());
        }
        // A cubin can name any file, so a page that others reach shows only those it is told to.
        let desk = if hosts.is_empty() { self.sources } else { self.sources.confined() };
        let library = Library { store: store.clone(), desk: Arc::new(desk) };
        let (listener, audience) = (Listener { socket, tls }, Audience { token, hosts });
        tokio::spawn(gpucollector_web::serve(listener, audience, library, server));
        Ok(())
    }
}

fn url(port: &Port, local: SocketAddr) -> String {
    let scheme = if port.tls { "https" } else { "http" };
    if local.ip().is_unspecified() {
        format!("{scheme}://{}:{}/", places::host_name(), local.port())
    } else {
        format!("{scheme}{}/", &port.to_string()["tcp".len()..])
    }
}
