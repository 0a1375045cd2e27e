//! The service that agents call.

use std::io::Write;

use gpuagent_proto::ingest_server::Ingest;
use gpuagent_proto::{Ack, Command, CubinChunk, CubinId, CubinPresence, Envelope, Reply};
use gpucollector_store::Store;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::agents::Agents;
use crate::committer::{Committer, Route};

/// How many of one agent's batches may wait for the same sync.
const PIPELINE_DEPTH: usize = 256;

pub struct Service {
    pub agents: Agents,
    pub store: Store,
    pub committer: Committer,
    pub keeps_cubins: bool,
}

fn internal(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

#[tonic::async_trait]
impl Ingest for Service {
    type SendStream = BoxStream<Ack>;
    type ObeyStream = BoxStream<Command>;

    async fn send(
        &self,
        request: Request<Streaming<Envelope>>,
    ) -> Result<Response<Self::SendStream>, Status> {
        let (mut envelopes, committer) = (request.into_inner(), self.committer.clone());
        let (submitted, receipts) = mpsc::channel(PIPELINE_DEPTH);
        tokio::spawn(async move {
            let mut route = Route { is_new: true, is_live: true };
            while let Some(envelope) = envelopes.next().await {
                let receipt = async {
                    let envelope = envelope?;
                    envelope
                        .check_weight()
                        .map_err(|error| Status::invalid_argument(error.to_string()))?;
                    Ok::<_, Status>((envelope.sequence, committer.submit(envelope, route).await?))
                };
                let receipt = receipt.await;
                let failed = receipt.is_err();
                if submitted.send(receipt).await.is_err() || failed {
                    break;
                }
                route.is_new = false;
            }
        });
        let acks = ReceiverStream::new(receipts).then(async |receipt| {
            let (sequence, receipt) = receipt?;
            receipt.stored().await.map(|()| Ack { sequence })
        });
        Ok(Response::new(Box::pin(acks)))
    }

    async fn obey(
        &self,
        request: Request<Streaming<Reply>>,
    ) -> Result<Response<Self::ObeyStream>, Status> {
        let (commands, stream) = mpsc::channel(1);
        tokio::spawn(self.agents.clone().attend(request.into_inner(), commands));
        Ok(Response::new(Box::pin(ReceiverStream::new(stream).map(Ok))))
    }

    async fn has_cubin(
        &self,
        request: Request<CubinId>,
    ) -> Result<Response<CubinPresence>, Status> {
        Ok(Response::new(CubinPresence {
            present: !self.keeps_cubins || self.store.has_cubin(request.get_ref().crc),
        }))
    }

    async fn put_cubin(
        &self,
        request: Request<Streaming<CubinChunk>>,
    ) -> Result<Response<CubinId>, Status> {
        if !self.keeps_cubins {
            return Err(Status::failed_precondition("this collector keeps no cubins"));
        }
        let (mut chunks, mut upload) =
            (request.into_inner(), self.store.upload_cubin().map_err(internal)?);
        while let Some(chunk) = chunks.message().await? {
            block_in_place(|| upload.write_all(&chunk.data)).map_err(internal)?;
        }
        Ok(Response::new(CubinId { crc: block_in_place(|| upload.finish()).map_err(internal)? }))
    }
}
