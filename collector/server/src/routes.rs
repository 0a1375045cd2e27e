//! Takes each call to its service, if the caller has the right and the message is not too large.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use gpuagent_proto::ingest_server::IngestServer;
use gpuagent_proto::query_server::QueryServer;
use gpuagent_proto::{MAX_BATCH_BYTES, MAX_PROCESS_BYTES, Role};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::ServiceExt;

use crate::guest::{Guest, Rights};
use crate::{Metrics, ingest, query, standard};

/// Room for a whole batch, so that an agent does not wait for credit in the middle of one.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const FRAME_BYTES: u32 = 256 << 10;
/// An agent makes three calls at once: batches, commands and a cubin.
const MAX_CALLS: u32 = 8;
/// Twice what the agent sends at a time.
const MAX_CHUNK_BYTES: usize = 2 << 20;
/// For all but batches and cubins. It also bounds the patterns in a request.
const MAX_REQUEST_BYTES: usize = MAX_PROCESS_BYTES;
/// A node that loses power closes nothing, and would keep its seats for ever.
const PING_INTERVAL: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Routes {
    ingest: IngestServer<ingest::Service>,
    query: QueryServer<query::Service>,
    standard: tonic::service::Routes,
}

impl Routes {
    async fn call(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        // These say nothing of the data, so either role may call them.
        if request.uri().path().starts_with("/grpc.") {
            return self.standard.oneshot(request).await;
        }
        let method = request.uri().path().strip_prefix("/gpuagent.v1.Ingest/");
        let role = if method.is_some() { Role::Agent } else { Role::Reader };
        let most = match method {
            Some("Send") => MAX_BATCH_BYTES,
            Some("PutCubin") => MAX_CHUNK_BYTES,
            _ => MAX_REQUEST_BYTES,
        };
        match (request.extensions().get().expect("every guest has rights"), role) {
            (&Rights::Only(held), _) if held != role => {
                Ok(Status::permission_denied(held.limit()).into_http())
            }
            (_, Role::Agent) => self.ingest.max_decoding_message_size(most).oneshot(request).await,
            (_, Role::Reader) => self.query.max_decoding_message_size(most).oneshot(request).await,
        }
    }
}

pub async fn serve(
    ingest: ingest::Service,
    query: query::Service,
    metrics: Metrics,
    guests: UnboundedReceiver<io::Result<Guest>>,
) {
    let (standard, reporting) = standard::services(metrics, MAX_REQUEST_BYTES);
    let routes =
        Routes { ingest: IngestServer::new(ingest), query: QueryServer::new(query), standard };
    let serving = tonic::transport::Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(2 * STREAM_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(MAX_CALLS)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_INTERVAL))
        .serve_with_incoming(
            tower::service_fn(move |request| routes.clone().call(request)),
            UnboundedReceiverStream::new(guests),
        );
    tokio::select! {
        biased;
        () = reporting => {}
        served = serving => served.unwrap_or_else(|error| tracing::error!("stopped serving: {error}")),
    }
}
