//! Brings other collectors' live data to one viewer.
//!
//! A peer tells only of its own batches, so nothing can go round in a loop. It also says who it is,
//! so one that is named twice, or that is this collector itself, counts once.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gpuagent_proto::access::Collector;
use gpuagent_proto::query_client::QueryClient;
use gpuagent_proto::{Json, Role};
use gpucollector_reports::live::{self, Frame, Glimpse, Live};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::viewers::{TailRequest, json};

/// A glimpse names every recent kernel, so it is sent less often than a frame.
const INTERVAL: Duration = Duration::from_millis(500);
/// A peer sends at every interval, so one that is silent for this long is frozen or cut off.
const PATIENCE: Duration = Duration::from_secs(5);
/// By then the peer has forgotten the samples that it told of before.
const RETRY_AFTER: Duration = live::MEMORY;
const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Message {
    /// Chosen at random when it starts.
    pub collector: u64,
    pub glimpse: Glimpse,
}

#[derive(Default)]
struct Heard {
    /// By position among the peers, as is `trouble`.
    latest: BTreeMap<usize, Message>,
    trouble: BTreeMap<usize, String>,
    /// From connections that have ended.
    earlier_samples: u64,
}

/// Listens to them until it is dropped.
pub struct Peers {
    heard: Arc<Mutex<Heard>>,
    _listeners: JoinSet<()>,
}

struct Listener {
    peer: Collector,
    position: usize,
    own_id: u64,
    request: Json,
    heard: Arc<Mutex<Heard>>,
}

fn lock(heard: &Mutex<Heard>) -> MutexGuard<'_, Heard> {
    heard.lock().expect("no holder panics")
}

impl Peers {
    pub fn listen(peers: &[Collector], own_id: u64, options: live::Options) -> Self {
        let request = Json { text: json(&TailRequest { options, interval: INTERVAL }) };
        let heard = Arc::<Mutex<Heard>>::default();
        let listeners = peers.iter().cloned().enumerate().map(|(position, peer)| {
            Listener { peer, position, own_id, request: request.clone(), heard: heard.clone() }
                .run()
        });
        Self { _listeners: listeners.collect(), heard }
    }

    pub fn frame(&self, live: &mut Live) -> Frame {
        let heard = lock(&self.heard);
        let mut frame = live.frame(Instant::now(), heard.latest.values().map(|it| &it.glimpse));
        frame.total_samples += heard.earlier_samples;
        frame.notes.extend(live::a_few(heard.trouble.values().cloned()));
        frame
    }
}

impl Listener {
    async fn run(self) {
        loop {
            // One that is counted already is tried again too, as its other name may stop working.
            if let Err(cause) = self.follow().await {
                self.note_loss(&cause);
            }
            sleep(RETRY_AFTER).await;
        }
    }

    fn note_loss(&self, cause: &dyn ToString) {
        let (mut heard, address) = (lock(&self.heard), &self.peer.address);
        let last = heard.latest.remove(&self.position);
        heard.earlier_samples += last.map_or(0, |last| last.glimpse.total_samples);
        let note = format!("Missing the collector at {address}, for now: {}.", cause.to_string());
        heard.trouble.insert(self.position, note);
    }

    /// Succeeds only on finding that the peer is counted already.
    async fn follow(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        const SILENT: &str = "it does not answer";
        let channel =
            timeout(PATIENCE, self.peer.connect(Role::Reader)).await.or(Err(SILENT))??;
        let mut client = QueryClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let call = timeout(PATIENCE, client.glimpse(self.request.clone())).await.or(Err(SILENT))?;
        let mut messages = call.map_err(|status| status.message().to_owned())?.into_inner();
        loop {
            let next = timeout(PATIENCE, messages.message()).await.or(Err(SILENT))?;
            let text = next.ok().flatten().ok_or("it has stopped")?.text;
            let message: Message = serde_json::from_slice(&text)?;
            let mut heard = lock(&self.heard);
            heard.trouble.remove(&self.position);
            heard.latest.remove(&self.position);
            let mut counted = heard.latest.values().map(|other| other.collector);
            if message.collector == self.own_id || counted.any(|id| id == message.collector) {
                return Ok(());
            }
            heard.latest.insert(self.position, message);
        }
    }
}
