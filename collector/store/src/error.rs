use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{} is in store format {found}, but this release reads format {expected}", path.display())]
    Format { path: PathBuf, found: String, expected: &'static str },
    #[error("cannot reach {}: {cause}", bucket.display())]
    Unreachable { bucket: PathBuf, cause: String },
    #[error("the service of {} ignores conditional puts (If-None-Match), so writers would overwrite each other", .0.display())]
    Unconditional(PathBuf),
    #[error("run {0:016x} is still being recorded")]
    StillRecording(u64),
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("much of {} is still waiting for the bucket", .0.display())]
    Behind(PathBuf),
    #[error("a file is damaged, and has been set aside as {}; try again to read the rest", .0.display())]
    JustSetAside(PathBuf),
    #[error("the run was removed or rewritten while it was being read; try again")]
    Changed,
    /// Why a writer takes no batches for now, or a setting cannot be used.
    #[error("{0}")]
    Refusing(String),
}

impl Error {
    /// Whether the file has been deleted: before it was opened or, over NFS, since.
    pub(crate) fn is_gone(&self) -> bool {
        let Self::File { cause, .. } = self else { return false };
        cause.downcast_ref::<io::Error>().is_some_and(|error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
        })
    }
}

/// Says which file a failure is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.into(), cause: cause.into() })
    }
}
