//! Takes in what ended processes left in the spool.

use std::collections::{HashSet, VecDeque};
use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use gpuagent_proto::spool::SpoolFolder;
use gpuagent_proto::{journal, places};
use gpucollector_store::Store;
use tokio::sync::Mutex;
use tokio::task::block_in_place;
use tonic::{Code, Status};

use crate::committer::{Committer, Route};

/// So that a collector that is refusing finds out before it has read the whole spool.
const MAX_UNACKNOWLEDGED: usize = 64;

#[derive(Clone)]
pub struct Pickup {
    store: Store,
    keeps_cubins: bool,
    committer: Committer,
    /// A folder's lock keeps out other processes, but not this one's other tasks. The
    /// folders in it could not be taken in last time, which has been said.
    turn: Arc<Mutex<HashSet<PathBuf>>>,
}

type Failure = Box<dyn Error + Send + Sync>;

/// As opposed to a full disk or a newer format, which another attempt may get past.
fn is_damage(failure: &Failure) -> bool {
    failure.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::InvalidData)
        || failure
            .downcast_ref::<Status>()
            .is_some_and(|status| status.code() == Code::InvalidArgument)
}

impl Pickup {
    pub fn new(store: Store, committer: Committer, keeps_cubins: bool) -> Self {
        Self { store, keeps_cubins, committer, turn: Arc::default() }
    }

    /// A folder is removed only once all of it is durable here.
    pub async fn collect(&self, run: Option<u64>) {
        let mut stuck = self.turn.lock().await;
        for folder in SpoolFolder::abandoned(&places::spool_folder(), run) {
            let path = folder.path().display();
            let settled = match self.take_in(&folder).await {
                Ok(batches) => folder
                    .remove()
                    .inspect(|()| tracing::info!("took {batches} batches from {path}")),
                Err(failure) if is_damage(&failure) => folder.set_aside().inspect(|()| {
                    tracing::warn!("set {path} aside, having stored what could be read: {failure}")
                }),
                Err(failure) => Err(io::Error::other(failure)),
            };
            match settled {
                Ok(()) => _ = stuck.remove(folder.path()),
                Err(error) if stuck.insert(folder.path().into()) => {
                    tracing::warn!("leaving {path} until it can be taken in: {error}")
                }
                Err(_) => {}
            }
        }
    }

    async fn take_in(&self, folder: &SpoolFolder) -> Result<usize, Failure> {
        let (mut receipts, mut batches, mut damage) = (VecDeque::new(), 0, None);
        for envelope in journal::Reader::new(folder.journal(), 0) {
            let route = Route { is_new: batches == 0, is_live: false };
            match async { Ok(self.committer.submit(envelope?, route).await?) }.await {
                Ok(receipt) => receipts.push_back(receipt),
                Err(failure) if is_damage(&failure) => _ = damage.get_or_insert(failure),
                Err(failure) => return Err(failure),
            }
            batches += 1;
            if receipts.len() > MAX_UNACKNOWLEDGED
                && let Some(oldest) = receipts.pop_front()
            {
                oldest.stored().await?;
            }
        }
        for receipt in receipts {
            receipt.stored().await?;
        }
        if self.keeps_cubins {
            block_in_place(|| self.take_cubins(folder))?;
        }
        damage.map_or(Ok(batches), Err)
    }

    fn take_cubins(&self, folder: &SpoolFolder) -> Result<(), Failure> {
        for crc in folder.cubin_crcs()?.into_iter().filter(|&crc| !self.store.has_cubin(crc)) {
            let mut upload = self.store.upload_cubin()?;
            io::copy(&mut File::open(folder.cubin_path(crc))?, &mut upload)?;
            upload.finish()?;
        }
        Ok(())
    }
}
