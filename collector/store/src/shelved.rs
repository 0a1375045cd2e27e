//! Where a commit's tables are, and what becomes of one that is damaged.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::folder::Store;
use crate::manifest::{MANIFEST, Manifest, read_checked_json};
use crate::outline::Outline;
use crate::part::{Part, Source, Tables, table_file};
use crate::shelf::{DAMAGED, Series, Shelf};

pub struct Shelved {
    shelf: Arc<dyn Shelf>,
    series: Series,
    number: u64,
    upload: Option<u64>,
}

/// All that another process needs to read a part, once it has opened the same store.
#[derive(Serialize, Deserialize)]
pub struct PackedPart<'a> {
    outline: Cow<'a, Outline>,
    source: PackedSource<'a>,
}

#[derive(Serialize, Deserialize)]
enum PackedSource<'a> {
    /// It is only in this machine's log so far, so it travels whole.
    Memory(Cow<'a, Tables>),
    Commit {
        series: Series,
        number: u64,
        upload: Option<u64>,
    },
}

impl Part {
    pub fn pack(&self) -> PackedPart<'_> {
        let source = match &self.source {
            Source::Memory(tables) => PackedSource::Memory(Cow::Borrowed(tables)),
            Source::Commit(place) => {
                let Shelved { series, number, upload, .. } = **place;
                PackedSource::Commit { series, number, upload }
            }
        };
        PackedPart { outline: Cow::Borrowed(&self.outline), source }
    }
}

impl Store {
    /// Reads nothing yet.
    pub fn unpack(&self, packed: PackedPart) -> Part {
        let source = match packed.source {
            PackedSource::Memory(tables) => Source::Memory(tables.into_owned().into()),
            PackedSource::Commit { series, number, upload } => {
                Source::Commit(Shelved::new(&self.shelf, series, number, upload).into())
            }
        };
        Part { outline: packed.outline.into_owned(), source }
    }
}

impl Shelved {
    pub fn new(shelf: &Arc<dyn Shelf>, series: Series, number: u64, upload: Option<u64>) -> Self {
        Self { shelf: shelf.clone(), series, number, upload }
    }

    fn folder(&self) -> PathBuf {
        self.shelf.commit_folder(self.series, self.number)
    }

    fn path(&self, part: &Outline, table: &str) -> PathBuf {
        let folder = match self.shelf.bucket().zip(self.upload) {
            Some((bucket, upload)) => bucket.upload_folder(self.series, upload),
            None => self.folder(),
        };
        folder.join(table_file(part.number, table))
    }

    /// Read whole, so that it can be checked, and so that it does not matter if it is then deleted.
    pub fn contents(&self, part: &Outline, table: &str) -> Result<Option<(PathBuf, Bytes)>> {
        let Some(checksum) = part.files.get(table) else { return Ok(None) };
        let path = self.path(part, table);
        let read = || match self.shelf.read(&path) {
            Ok(contents) if checksum.matches(&contents) => Ok(contents),
            Err(error) if !error.is_gone() => Err(error),
            _ => Err(self.set_aside(part, table)),
        };
        let contents = match self.shelf.bucket() {
            Some(it) => it.fetched.slot(&path, checksum.bytes).0.get_or_try_init(read)?.clone(),
            None => read()?,
        };
        Ok(Some((path, contents)))
    }

    /// Has another thread fetch it from a bucket. A failure is left for the reader to meet.
    pub fn fetch_ahead(&self, part: &Outline, table: &str) {
        let Some((bucket, &checksum)) = self.shelf.bucket().zip(part.files.get(table)) else {
            return;
        };
        let (shelf, path) = (self.shelf.clone(), self.path(part, table));
        if let (slot, true) = bucket.fetched.slot(&path, checksum.bytes) {
            let read = move || shelf.read(&path).ok().filter(|it| checksum.matches(it)).ok_or(());
            rayon::spawn_fifo(move || _ = slot.get_or_try_init(read));
        }
    }

    /// Later readers then do without the table, and say so.
    pub fn set_aside(&self, part: &Outline, table: &str) -> Error {
        // A run that was removed and recorded again has other files under the same names.
        let manifest = read_checked_json::<Manifest>(&*self.shelf, &self.folder().join(MANIFEST));
        let is_ours =
            |it: &Outline| it.number == part.number && it.files.get(table) == part.files.get(table);
        if !manifest.is_ok_and(|it| it.upload == self.upload && it.parts.iter().any(is_ours)) {
            return Error::Changed;
        }
        // Beside the commit, where every reader of the run sees it.
        let aside = self.folder().with_extension(table_file(part.number, table) + DAMAGED);
        match self.shelf.set_aside(&self.path(part, table), &aside) {
            Ok(()) => Error::JustSetAside(aside),
            Err(_) => Error::Damaged(self.path(part, table)),
        }
    }
}
