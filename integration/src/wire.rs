//! Speaks to a collector as an agent would.

use std::path::Path;

use gpuagent_proto::ingest_client::IngestClient;
use gpuagent_proto::{Envelope, connect};
use tokio::sync::mpsc::unbounded_channel;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

/// Over one connection. Returns the sequence numbers that were acknowledged.
pub fn send(socket: &Path, envelopes: Vec<Envelope>) -> Result<Vec<u64>, Status> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let acks =
            IngestClient::new(connect(socket).await?).send(tokio_stream::iter(envelopes)).await?;
        acks.into_inner().map(|ack| ack.map(|ack| ack.sequence)).collect().await
    })
}

/// Like [`send`], but waits for each envelope's acknowledgement before it sends the next.
pub fn send_in_turn(socket: &Path, envelopes: Vec<Envelope>) -> Result<Vec<u64>, Status> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (outgoing, stream) = unbounded_channel();
        let mut client = IngestClient::new(connect(socket).await?);
        let mut acks = client.send(UnboundedReceiverStream::new(stream)).await?.into_inner();
        let mut sequences = Vec::new();
        for envelope in envelopes {
            outgoing.send(envelope).map_err(|_| Status::aborted("the collector hung up"))?;
            sequences.extend(acks.message().await?.map(|ack| ack.sequence));
        }
        Ok(sequences)
    })
}
