//! Writes a scope in the formats of other tools, and defines the tables that SQL also reads.

mod flame;
pub mod output;
mod parquet;
mod perfetto;
pub mod tables;

use std::io;
use std::path::Path;

use clap::ValueEnum;
use gpucollector_reports::Scope;
use output::Packing;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] gpucollector_reports::Error),
    #[error(transparent)]
    Store(#[from] gpucollector_store::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error(transparent)]
    Arrow(#[from] arrow_schema::ArrowError),
    #[error(transparent)]
    Parquet(#[from] ::parquet::errors::ParquetError),
    #[error("it exists, and is not {0}")]
    InTheWay(&'static str),
    #[error("no kernel or graph launch is selected, so there is no GPU time to show")]
    NoGpuTime,
}

pub struct Written {
    /// In words.
    pub what: String,
    /// What a reader must know of it, besides the scope's own notes.
    pub notes: Vec<String>,
}

impl From<String> for Written {
    fn from(what: String) -> Self {
        Self { what, notes: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    /// A timeline for ui.perfetto.dev (.pftrace, .pftrace.gz)
    Perfetto,
    /// A folder with a file for each table that `sql` has (.parquet)
    Parquet,
    /// An interactive flame graph, from your code down to stall reasons (.svg)
    Flamegraph,
    /// The same as folded stacks, for other flame graph tools (.folded, .folded.gz)
    Folded,
    /// The same for `go tool pprof` (.pprof, .pb.gz)
    Pprof,
}

impl Format {
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Perfetto => &[".pftrace", ".pftrace.gz", ".perfetto-trace", ".perfetto-trace.gz"],
            Self::Parquet => &[".parquet"],
            Self::Flamegraph => &[".svg"],
            Self::Folded => &[".folded", ".folded.gz"],
            Self::Pprof => &[".pprof", ".pprof.gz", ".pb.gz"],
        }
    }

    /// The format that a name's ending stands for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let fits = |format: &Self| format.endings().iter().any(|ending| name.ends_with(ending));
        Self::value_variants().iter().copied().find(fits)
    }

    /// All or nothing.
    pub fn write(self, scope: &Scope, path: &Path) -> Result<Written> {
        let packing = Packing::of(path);
        match self {
            Self::Perfetto => {
                output::file(path, packing, |out| Ok(perfetto::write(scope, out)?.into()))
            }
            Self::Parquet => {
                output::folder(path, |folder| Ok(parquet::write(scope, folder)?.into()))
            }
            Self::Flamegraph => flame::write(scope, path, packing, flame::svg::write),
            Self::Folded => flame::write(scope, path, packing, flame::folded::write),
            Self::Pprof => flame::write(scope, path, Packing::Gzip, flame::pprof::write),
        }
    }
}
