//! Where commits, cubins and the catalog live: in the data folder itself, or in a bucket.
//!
//! A shelf only moves bytes. What they mean, and which of them count, is the same on either. In a
//! bucket, a path is an object's URL.

mod bucket;
mod fetched;
mod folder;
mod objects;
pub mod s3;
mod series;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::{Path, PathBuf};

pub use bucket::Bucket;
use bytes::Bytes;
pub use folder::Folder;
#[cfg(test)]
pub use objects::Objects;
pub use series::Series;

use crate::error::{Error, Result};

pub const FORMAT: &str = "FORMAT";
pub const FORMAT_VERSION: &str = "1";
pub const RUNS: &str = "runs";
pub const CUBINS: &str = "cubins";
pub const DAMAGED: &str = ".damaged";

#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub bytes: u64,
    pub modified_ns: i64,
    /// Differs if it is written again.
    pub version: u64,
}

/// What a series holds.
#[derive(Default)]
pub struct Listing {
    /// By number, each with its manifest unless that is missing.
    pub commits: BTreeMap<u64, Option<Listed>>,
    /// The names of the files that were set aside.
    pub damaged: Vec<String>,
}

pub trait Shelf: Debug + Send + Sync {
    fn root(&self) -> &Path;

    /// By the clock that dates the files, which is the only one that all hosts share.
    fn now_ns(&self) -> Result<i64>;

    fn read(&self, path: &Path) -> Result<Bytes>;

    /// Whole and durably, over whatever was there.
    fn write(&self, path: &Path, contents: Bytes) -> Result<()>;

    fn delete(&self, path: &Path) -> Result<()>;

    fn files_in(&self, folder: &Path) -> Result<Vec<Listed>>;

    /// Each with a stamp that changes whenever the series does, and the time after which that can
    /// be relied on.
    fn all_series(&self) -> Result<Vec<(Series, u64, i64)>>;

    fn series_of(&self, run: u64) -> Result<Vec<Series>>;

    /// From the commit numbered `first` on. It may miss one that appears meanwhile.
    fn list(&self, series: Series, first: u64) -> Result<Listing>;

    /// Makes the `staged` folder, manifest included, the commit after `last`. False if `last` is
    /// no longer the last. After an error it may or may not have been committed.
    fn commit(&self, series: Series, last: u64, staged: &Path) -> Result<bool>;

    /// Finishes for a writer that may have died just after it committed.
    fn settle(&self, series: Series) -> Result<()>;

    /// Deletes commits, of which no reader then sees half.
    fn discard(&self, series: Series, numbers: &BTreeSet<u64>) -> Result<()>;

    fn discard_run(&self, run: u64) -> Result<()>;

    /// Removes what is left of a series that has no commits.
    fn close(&self, series: Series) -> Result<()>;

    /// Leaves a file at `aside` to say that the one at `path` is damaged or missing.
    fn set_aside(&self, path: &Path, aside: &Path) -> Result<()>;

    /// For what a folder has no need of.
    fn bucket(&self) -> Option<&Bucket>;

    fn series_folder(&self, series: Series) -> PathBuf {
        self.root().join(RUNS).join(series.to_string())
    }

    fn commit_folder(&self, series: Series, number: u64) -> PathBuf {
        self.series_folder(series).join(format!("{number:08}"))
    }

    /// A free number does not show this, as it may have been used and freed again.
    fn ends_with(&self, series: Series, last: u64) -> Result<bool> {
        Ok(self.list(series, last)?.commits.into_keys().last().unwrap_or(0) == last)
    }

    /// Refuses another format, and tells whether any is stated.
    fn check_format(&self) -> Result<bool> {
        match self.read(&self.root().join(FORMAT)) {
            Ok(found) if found.trim_ascii() == FORMAT_VERSION.as_bytes() => Ok(true),
            Ok(found) => Err(Error::Format {
                path: self.root().into(),
                found: String::from_utf8_lossy(found.trim_ascii()).into(),
                expected: FORMAT_VERSION,
            }),
            Err(error) if error.is_gone() => Ok(false),
            Err(error) => Err(error),
        }
    }
}
