//! The least that durable ingest can cost anyone: no Parquet, no rollups and no live feed.

use std::convert::Infallible;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use gpuagent_proto::access::greeting::{hear_hello, say};
use gpuagent_proto::{Ack, Envelope, Greeting, MAX_BATCH_BYTES, journal};
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

/// As the collector has them. The library's defaults would make the floor higher.
const WINDOW_BYTES: u32 = 2 << 20;
const FRAME_BYTES: u32 = 256 << 10;

pub struct Log {
    file: File,
    end: u64,
    synced: u64,
    is_slow: bool,
}

impl Log {
    pub fn create(path: &Path, is_slow: bool) -> Result<Self> {
        Ok(Self { file: File::create(path)?, end: 0, synced: 0, is_slow })
    }

    /// Decodes, checksums, writes and syncs a batch. Unless they come slowly, as many of a
    /// process's share a sync as the collector lets wait.
    pub fn keep(&mut self, envelope: &Envelope) -> Result<Ack> {
        let is_last = std::hint::black_box(envelope.open()?).last;
        self.end = journal::append(&self.file, self.end, envelope)?;
        if self.is_slow || is_last || self.end - self.synced >= MAX_BATCH_BYTES as u64 {
            self.file.sync_data()?;
            self.synced = self.end;
        }
        Ok(Ack { sequence: envelope.sequence })
    }

    /// Keeps what comes over gRPC, all on this thread, until `stop` is dropped.
    pub fn serve(
        self,
        listener: std::os::unix::net::UnixListener,
        stop: oneshot::Receiver<()>,
    ) -> Result<()> {
        let log = Arc::new(Mutex::new(self));
        let send = service_fn(move |envelopes: Request<Streaming<Envelope>>| {
            let log = log.clone();
            let acks = envelopes.into_inner().map(move |envelope| {
                let kept = log.lock().expect("no holder panics").keep(&envelope?);
                kept.map_err(|error| Status::internal(error.to_string()))
            });
            std::future::ready(Ok(Response::new(acks)))
        });
        let service = service_fn(move |request| {
            let (send, grpc) = (send.clone(), Grpc::new(ProstCodec::default()));
            let mut grpc = grpc.apply_max_message_size_config(Some(MAX_BATCH_BYTES), None);
            async move { Ok::<_, Infallible>(grpc.streaming(send, request).await) }
        });
        listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let clients = UnixListenerStream::new(listener.try_into()?).then(greet);
            let server = Server::builder()
                .initial_stream_window_size(WINDOW_BYTES)
                .initial_connection_window_size(2 * WINDOW_BYTES)
                .max_frame_size(FRAME_BYTES);
            let stopped = async { _ = stop.await };
            Ok(server.serve_with_incoming_shutdown(service, clients, stopped).await?)
        })
    }
}

async fn greet(client: std::io::Result<UnixStream>) -> Result<UnixStream> {
    let mut client = client?;
    hear_hello(&mut client).await?;
    say(&mut client, Greeting::default()).await?;
    Ok(client)
}
