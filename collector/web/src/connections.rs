//! Accepts HTTP connections, and bounds what idle ones can hold.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use axum::{Extension, Router};
use gpuagent_proto::access::Stream;
use gpuagent_proto::access::tls::TlsAcceptor;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// Beyond it the oldest is closed, so that holding connections open shuts no one out.
const MAX_CONNECTIONS: usize = 512;
/// For TLS, and for each request's headers.
const PATIENCE: Duration = Duration::from_secs(20);
/// Room for a long kernel name in the address.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Descriptors have run out, and some may soon be free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<TlsAcceptor>,
}

/// Our own end of the connection. Each request carries it as an extension.
#[derive(Clone, Copy)]
pub struct Reached(pub IpAddr);

impl Listener {
    pub(crate) async fn serve(self, site: Router) {
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MAX_CONNECTIONS {
                connections.pop_front().inspect(|oldest| oldest.abort());
            }
            connections.push_back(tokio::spawn(converse(stream, self.tls.clone(), site.clone())));
        }
    }
}

async fn converse(stream: TcpStream, tls: Option<TlsAcceptor>, site: Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let site = site.layer(Extension(Reached(stream.local_addr()?.ip().to_canonical())));
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(timeout(PATIENCE, tls.accept(stream)).await??),
        None => Box::new(stream),
    };
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(site))
        .await
        .map_err(io::Error::other)
}
