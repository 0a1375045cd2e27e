//! Finds and calls a running collector.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use gpuagent_proto::access::{self, Address, Collector, Credentials};
use gpuagent_proto::query_client::QueryClient;
use gpuagent_proto::{CollectSpoolRequest, DescribeRequest, Json, Role, SealRequest, places};
use gpucollector_render::Request;
use gpucollector_server::{ControlRequest, Outcome, TailRequest};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use crate::cli::Place;

/// A collector that takes longer to say who it is has been frozen.
const GREETING_PATIENCE: Duration = Duration::from_secs(2);
/// A network adds a look-up and several round trips, any of which may have to be repeated.
const TCP_PATIENCE: Duration = Duration::from_secs(10);
/// Far above the largest frame, or the outcomes of a command to a full collector.
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// More threads would only wait for the one that writes the log.
const MAX_THREADS: usize = 8;

pub fn runtime() -> io::Result<Runtime> {
    let threads = std::thread::available_parallelism()?.get().min(MAX_THREADS);
    Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

pub struct Client {
    query: QueryClient<Channel>,
    pub address: Address,
    pub data_folder: PathBuf,
}

/// The collector has no such run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(String);

/// The message alone, without gRPC's trimmings.
fn plain(status: Status) -> anyhow::Error {
    let message = status.message().to_owned();
    if status.code() == Code::NotFound { NotFound(message).into() } else { anyhow!(message) }
}

/// Connects as `role` with what the environment provides, and does `first` in the same time limit.
async fn greet<T>(
    address: &Address,
    role: Role,
    first: impl AsyncFnOnce(Channel) -> Result<T>,
) -> Result<T> {
    let collector =
        Collector { address: address.clone(), credentials: Credentials::from_environment(role)? };
    let patience =
        if matches!(address, Address::Tcp(_)) { TCP_PATIENCE } else { GREETING_PATIENCE };
    let greeting = timeout(patience, async { first(collector.connect(role).await?).await });
    greeting.await.unwrap_or_else(|late| Err(anyhow!(late))).map_err(|error| {
        let context = match error.downcast_ref() {
            Some(access::Error::Refused(_)) => format!("cannot use {address}"),
            _ => format!("no collector answers on {address}"),
        };
        error.context(context)
    })
}

/// Fails as an agent would that had this environment.
pub async fn try_as_agent(address: &Address) -> Result<()> {
    greet(address, Role::Agent, async |_| Ok(())).await
}

impl Client {
    pub async fn connect(socket: &Path) -> Result<Self> {
        Self::reach(&Address::Unix(socket.into())).await
    }

    pub async fn reach(address: &Address) -> Result<Self> {
        greet(address, Role::Reader, async |channel| {
            let mut query = QueryClient::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES);
            let description = query.describe(DescribeRequest {}).await.map_err(plain)?.into_inner();
            let data_folder = OsStr::from_bytes(&description.data_folder).into();
            Ok(Self { query, address: address.clone(), data_folder })
        })
        .await
    }

    /// This user's collectors on this host, `serve` before those of `run`, that write to `data`.
    pub async fn discover(data: Option<&Path>) -> Vec<Self> {
        let entries = fs::read_dir(places::socket_folder()).into_iter().flatten().flatten();
        let mut sockets: Vec<_> = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("sock".as_ref()))
            .collect();
        sockets.sort_by_key(|socket| *socket != places::default_socket());
        let mut clients = Vec::new();
        for socket in sockets {
            clients
                .extend(Self::connect(&socket).await.ok().filter(|client| client.writes_to(data)));
        }
        clients
    }

    /// The one that the user names, or else all that can be found: at least one.
    pub async fn running(place: &Place) -> Result<Vec<Self>> {
        let clients = match &place.collector {
            Some(address) => vec![Self::reach(address).await?],
            None => Self::discover(place.named_folder().as_deref()).await,
        };
        ensure!(
            !clients.is_empty(),
            "no collector is running here; start `gpucollector serve` or `gpucollector run` first"
        );
        Ok(clients)
    }

    /// Any folder will do for `None`.
    pub fn writes_to(&self, data: Option<&Path>) -> bool {
        data.is_none_or(|data| {
            data.canonicalize()
                .is_ok_and(|data| self.data_folder.canonicalize().is_ok_and(|ours| ours == data))
        })
    }

    /// Returns the notes that the format has no place for.
    pub async fn report(&mut self, request: &Request, out: &mut dyn Write) -> Result<Vec<String>> {
        let request = Json { text: serde_json::to_vec(request)?.into() };
        let mut pieces = self.query.report(request).await.map_err(plain)?.into_inner();
        let mut notes = Vec::new();
        while let Some(piece) = pieces.message().await.map_err(plain)? {
            out.write_all(&piece.text)?;
            notes.extend(piece.notes);
        }
        Ok(notes)
    }

    pub async fn tail(&mut self, request: &TailRequest) -> Result<Streaming<Json>> {
        let request = Json { text: serde_json::to_vec(request)?.into() };
        Ok(self.query.tail(request).await.map_err(plain)?.into_inner())
    }

    pub async fn control(&mut self, request: &ControlRequest) -> Result<Vec<Outcome>> {
        let request = Json { text: serde_json::to_vec(request)?.into() };
        Ok(serde_json::from_slice(
            &self.query.control(request).await.map_err(plain)?.get_ref().text,
        )?)
    }

    pub async fn seal(&mut self) -> Result<()> {
        self.query.seal(SealRequest {}).await.map(drop).map_err(plain)
    }

    pub async fn collect_spool(&mut self, run: u64) -> Result<()> {
        self.query.collect_spool(CollectSpoolRequest { run }).await.map(drop).map_err(plain)
    }
}
