//! What a user says of where a store is.

use std::fs;
use std::path::{Path, PathBuf};

use gpuagent_proto::places;
use xxhash_rust::xxh3::xxh3_64;

use crate::shelf::s3;

/// In a bucket's local folder, the URL that its logs are meant for.
pub const BUCKET: &str = "BUCKET";

#[derive(Clone, Debug)]
pub struct Location {
    /// A folder, `s3://BUCKET/PREFIX`, or a bucket's local folder, which stands for that bucket.
    pub data: PathBuf,
    /// For a bucket, in place of the usual local folder.
    pub local: Option<PathBuf>,
}

impl Location {
    /// Of any scheme, so that `gs://…` is refused rather than made a folder.
    fn url(&self) -> Option<&str> {
        let text = self.data.to_str()?;
        let (scheme, _) = text.split_once("://")?;
        scheme.chars().all(char::is_alphanumeric).then(|| text.trim_end_matches('/'))
    }

    /// The URL, if the store is in a bucket.
    pub fn bucket(&self) -> Option<String> {
        self.url().map(String::from).or_else(|| fs::read_to_string(self.data.join(BUCKET)).ok())
    }

    /// What [`Store::root`](crate::Store::root) will be.
    pub fn folder(&self) -> PathBuf {
        let Some(url) = self.url() else { return self.data.clone() };
        self.local.clone().unwrap_or_else(|| {
            // Two services may each have a bucket of the same name.
            let identity = xxh3_64(format!("{} {url}", s3::endpoint()).as_bytes());
            places::data_folder().join(format!("buckets/{identity:016x}"))
        })
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Location {
    fn from(data: &P) -> Self {
        Self { data: data.as_ref().into(), local: None }
    }
}

impl From<&Location> for Location {
    fn from(location: &Location) -> Self {
        location.clone()
    }
}
