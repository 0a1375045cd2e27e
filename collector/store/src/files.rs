//! Local files: their names, their times, and making them last.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use gpuagent_proto::unix_time_ns;
use tempfile::NamedTempFile;

use crate::error::{At, Result};
use crate::shelf::Listed;

pub fn listed(folder: &Path, name: &str) -> Result<Listed> {
    let path = folder.join(name);
    let file = path.metadata().at(&path)?;
    let modified_ns = file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec());
    Ok(Listed { name: name.into(), bytes: file.len(), modified_ns, version: modified_ns as u64 })
}

pub fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// A name for a log: no two writers pick the same.
pub fn new_id() -> String {
    format!("{:016x}-{:08x}", unix_time_ns(), fastrand::u32(..))
}

/// Sorted. A folder that does not exist has none.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at(folder)?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.extend(entry.at(folder)?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}

/// Gives a staged file its name, durably.
pub fn publish(file: NamedTempFile, path: &Path) -> Result<File> {
    file.as_file().sync_data().at(path)?;
    let file = file.persist(path).at(path)?;
    sync_name(path).map(|()| file)
}

/// A new name survives a power cut only once its folder is synced.
pub fn sync_name(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}
