//! The service that the command line calls.

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use bytes::Bytes;
use gpuagent_proto::query_server::Query;
use gpuagent_proto::{
    CollectSpoolRequest, DescribeRequest, Description, Done, Json, ReportPiece, SealRequest,
};
use gpucollector_store::Store;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Code, Request, Response, Status};

use crate::agents::Agents;
use crate::committer::Committer;
use crate::pickup::Pickup;
use crate::spool;
use crate::viewers::{ViewerRefusal, Viewers};

const PIECE_BYTES: usize = 64 << 10;
/// Each takes a thread, and memory for what it reads.
pub const MAX_REPORTS: usize = 16;

pub struct Service {
    pub agents: Agents,
    pub store: Store,
    pub viewers: Viewers,
    pub committer: Committer,
    pub pickup: Pickup,
    pub turns: Arc<Semaphore>,
}

type Sender<T> = mpsc::Sender<Result<T, Status>>;

fn invalid(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}

fn failed_report(error: gpucollector_render::Error) -> Status {
    let no_such_run = matches!(
        error,
        gpucollector_render::Error::Report(gpucollector_reports::Error::NoSuchRun(_))
    );
    Status::new(if no_such_run { Code::NotFound } else { Code::Unknown }, error.to_string())
}

fn parse<T: DeserializeOwned>(request: &Request<Json>) -> Result<T, Status> {
    serde_json::from_slice(&request.get_ref().text).map_err(invalid)
}

fn stream(
    seat: Result<mpsc::Receiver<Bytes>, ViewerRefusal>,
) -> Result<Response<BoxStream<Json>>, Status> {
    let texts = seat.map_err(|refusal| match refusal {
        ViewerRefusal::Full => Status::resource_exhausted(refusal.to_string()),
        ViewerRefusal::Invalid(error) => invalid(error),
    })?;
    Ok(Response::new(Box::pin(ReceiverStream::new(texts).map(|text| Ok(Json { text })))))
}

#[tonic::async_trait]
impl Query for Service {
    type ReportStream = ReceiverStream<Result<ReportPiece, Status>>;
    type TailStream = BoxStream<Json>;
    type GlimpseStream = BoxStream<Json>;

    async fn describe(&self, _: Request<DescribeRequest>) -> Result<Response<Description>, Status> {
        let data_folder = Bytes::copy_from_slice(self.store.root().as_os_str().as_bytes());
        Ok(Response::new(Description { version: env!("CARGO_PKG_VERSION").into(), data_folder }))
    }

    async fn report(&self, request: Request<Json>) -> Result<Response<Self::ReportStream>, Status> {
        let (request, store) =
            (parse::<gpucollector_render::Request>(&request)?, self.store.clone());
        let busy = format!("the collector has {MAX_REPORTS} reports in hand already; try again");
        let turn =
            self.turns.clone().try_acquire_owned().or(Err(Status::resource_exhausted(busy)))?;
        let (pieces, stream) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, Pieces(&pieces));
            let notes = request.write(&store, &mut out);
            drop((out, turn));
            pieces.blocking_send(
                notes
                    .map(|notes| ReportPiece { notes, ..ReportPiece::default() })
                    .map_err(failed_report),
            )
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn tail(&self, request: Request<Json>) -> Result<Response<Self::TailStream>, Status> {
        stream(self.viewers.watch(parse(&request)?))
    }

    async fn glimpse(
        &self,
        request: Request<Json>,
    ) -> Result<Response<Self::GlimpseStream>, Status> {
        stream(self.viewers.glimpses(parse(&request)?))
    }

    async fn control(&self, request: Request<Json>) -> Result<Response<Json>, Status> {
        let outcomes = self.agents.control(&parse(&request)?).await;
        Ok(Response::new(Json { text: serde_json::to_vec(&outcomes).map_err(invalid)?.into() }))
    }

    async fn collect_spool(
        &self,
        request: Request<CollectSpoolRequest>,
    ) -> Result<Response<Done>, Status> {
        if spool::is_trusted() {
            self.pickup.collect(Some(request.get_ref().run)).await;
        }
        Ok(Response::new(Done {}))
    }

    async fn seal(&self, _: Request<SealRequest>) -> Result<Response<Done>, Status> {
        self.committer.seal().await;
        Ok(Response::new(Done {}))
    }
}

struct Pieces<'a>(&'a Sender<ReportPiece>);

impl Write for Pieces<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let text = &text[..text.len().min(PIECE_BYTES)];
        let piece = ReportPiece { text: Bytes::copy_from_slice(text), notes: Vec::new() };
        self.0
            .blocking_send(Ok(piece))
            .map(|()| text.len())
            .or(Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
