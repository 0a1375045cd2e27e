pub type Result<T> = std::result::Result<T, Error>;

/// Each damaged file, and each change under a report, costs one.
const ATTEMPTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] gpucollector_store::Error),
    #[error("no run is called {0:?}; `gpucollector runs` lists them")]
    NoSuchRun(String),
    #[error("several runs have ids that start with {0:?}")]
    AmbiguousRun(String),
    #[error("--kernel: {0}")]
    Pattern(#[from] regex::Error),
    #[error("this report has no section {wanted:?}, only: {known}")]
    NoSuchSection { wanted: String, known: String },
    #[error("--to is before --from")]
    ReversedWindow,
    #[error("{cause}")]
    Crew { cause: String, may_pass: bool },
    #[error("the client, the scheduler and the executors must be of the same release")]
    OtherRelease,
}

impl Error {
    /// Whether a fresh look at the store can succeed.
    pub fn may_pass(&self) -> bool {
        use gpucollector_store::Error::{Changed, JustSetAside};
        matches!(self, Self::Store(Changed | JustSetAside(_)) | Self::Crew { may_pass: true, .. })
    }
}

/// Starts again for as long as a fresh look at the store can succeed.
pub fn persevere<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(error) if error.may_pass() => {}
            outcome => return outcome,
        }
    }
    attempt()
}
