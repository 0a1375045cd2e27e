//! A store: a local folder for logs and unfinished work, and a shelf for all that is sealed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuagent_proto::places::create_private_folder;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::error::{At, Error, Result};
use crate::limits::Limits;
use crate::location::{BUCKET, Location};
use crate::shelf::{Bucket, CUBINS, FORMAT, FORMAT_VERSION, Folder, RUNS, Series, Shelf, s3};

pub const STAGING: &str = "staging";

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    pub(crate) shelf: Arc<dyn Shelf>,
    pub(crate) limits: Limits,
}

impl Store {
    /// For reading. A folder or a prefix that does not exist is an empty store.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        let store = Self::find(&location.into())?;
        store.shelf.check_format().map(|_| store)
    }

    /// For writing.
    pub fn create(location: impl Into<Location>) -> Result<Self> {
        Self::find(&location.into())?.prepare()
    }

    fn find(location: &Location) -> Result<Self> {
        let root = std::path::absolute(location.folder()).at(&location.data)?;
        let Some(url) = location.bucket() else {
            return Ok(Self::on(Arc::new(Folder(root.clone())), root));
        };
        let bucket = Bucket::new(s3::connect(&url)?);
        let owner = Location::from(&root).bucket();
        if owner.is_some_and(|owner| owner != url) || root.join(FORMAT).exists() {
            return Err(format!(
                "it belongs to another store, so {url} needs another local folder"
            ))
            .at(&root);
        }
        Ok(Self::on(Arc::new(bucket), root))
    }

    pub(crate) fn on(shelf: Arc<dyn Shelf>, root: PathBuf) -> Self {
        let limits = if shelf.bucket().is_some() { Limits::of_bucket() } else { Limits::default() };
        Self { root, shelf, limits }
    }

    pub(crate) fn prepare(self) -> Result<Self> {
        let has_format = match self.try_writing().and_then(|()| self.shelf.check_format()) {
            // A collector that restarts during an outage goes on with its log.
            Err(Error::Unreachable { .. }) if self.root.join(BUCKET).exists() => true,
            checked => checked?,
        };
        let runs = (!self.is_bucket()).then(|| self.root.join(RUNS));
        for folder in [self.logs(), self.root.join(CUBINS), self.staging()].iter().chain(&runs) {
            create_private_folder(folder).at(folder)?;
        }
        if !has_format {
            let version = format!("{FORMAT_VERSION}\n");
            self.shelf.write(&self.location().join(FORMAT), version.into())?;
        }
        if self.is_bucket() && !self.root.join(BUCKET).exists() {
            let url = self.location().display().to_string();
            self.local().write(&self.root.join(BUCKET), url.into())?;
        }
        Ok(self)
    }

    /// Fails unless a bucket can be written, and takes conditional puts. It leaves nothing there.
    pub fn try_writing(&self) -> Result<()> {
        self.shelf.bucket().map_or(Ok(()), |bucket| bucket.now_ns().map(drop))
    }

    /// For the writers that are made from it.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The folder on this machine: the store itself, or a bucket's local folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What `--data` takes to name it: the folder, or the bucket's URL.
    pub fn location(&self) -> &Path {
        self.shelf.root()
    }

    pub fn is_bucket(&self) -> bool {
        self.shelf.bucket().is_some()
    }

    pub(crate) fn local(&self) -> Folder {
        Folder(self.root.clone())
    }

    /// Where a host's part in a run is committed.
    pub(crate) fn series(&self, run: u64, host: impl FnOnce() -> String) -> Series {
        if self.is_bucket() { Series::of_host(run, &host()) } else { Series::whole(run) }
    }

    /// For work that waits on the shelf: in a bucket, all at once.
    pub(crate) fn each<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> U + Send + Sync,
    ) -> Vec<U> {
        if self.is_bucket() {
            items.into_par_iter().with_max_len(1).map(work).collect()
        } else {
            items.into_iter().map(work).collect()
        }
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.root.join("log")
    }

    /// For what is still being written, or already being deleted.
    pub(crate) fn staging(&self) -> PathBuf {
        self.root.join(STAGING)
    }

    pub(crate) fn staged_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.staging()).at(&self.staging())
    }
}
