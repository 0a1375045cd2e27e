//! The files of acknowledged batches. A log's writer locks it, and it is deleted once sealed.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::path::PathBuf;

use bytesize::ByteSize;
use gpuagent_proto::{Envelope, journal};

use crate::error::{At, Error, Result};
use crate::files::{names_in, new_id, publish};
use crate::folder::Store;

const EXTENSION: &str = ".journal";
pub const DAMAGED_EXTENSION: &str = "damaged";

pub struct Log {
    pub path: PathBuf,
    pub file: File,
    /// This process wrote it, and so has validated its batches.
    pub is_own: bool,
}

impl Store {
    pub(crate) fn create_log(&self) -> Result<Log> {
        self.check_backlog()?;
        let path = self.logs().join(format!("{}{EXTENSION}", new_id()));
        // Locked before it has its name, so that no other writer takes it for abandoned.
        let staged = self.staged_file()?;
        staged.as_file().lock().at(&path)?;
        Ok(Log { file: publish(staged, &path)?, path, is_own: true })
    }

    fn check_backlog(&self) -> Result<()> {
        let Some(limit) = self.limits.backlog_bytes else { return Ok(()) };
        // Without the open logs of others who share the folder.
        let logs = self.open_logs(File::options().read(true))?.flatten();
        let waiting = logs.filter(|log| log.file.try_lock_shared().is_ok());
        match waiting.filter_map(|log| log.file.metadata().ok()).map(|log| log.len()).sum() {
            bytes if bytes < limit => Ok(()),
            bytes => Err(Error::Refusing(format!(
                "{} of logs are still waiting for {}",
                ByteSize(bytes),
                self.location().display()
            ))),
        }
    }

    fn logs_ending(&self, ending: &str) -> Result<impl Iterator<Item = PathBuf>> {
        let names = names_in(&self.logs())?.into_iter().filter(move |name| name.ends_with(ending));
        Ok(names.map(|name| self.logs().join(name)))
    }

    /// One at a time, and without those that are sealed and deleted meanwhile.
    pub(crate) fn open_logs(
        &self,
        options: &OpenOptions,
    ) -> Result<impl Iterator<Item = Result<Log>> + use<>> {
        let (paths, options) = (self.logs_ending(EXTENSION)?.collect::<Vec<_>>(), options.clone());
        let open = move |path: PathBuf| {
            Ok(Log { file: options.open(&path).at(&path)?, path, is_own: false })
        };
        Ok(paths.into_iter().map(open).filter(|log| !log.as_ref().is_err_and(Error::is_gone)))
    }

    pub(crate) fn damaged_logs(&self) -> Result<Vec<Error>> {
        Ok(self.logs_ending(DAMAGED_EXTENSION)?.map(Error::Damaged).collect())
    }
}

impl Log {
    /// Each run's envelopes, and whether any had to be left out as damaged.
    pub fn by_run(&self) -> Result<(BTreeMap<u64, Vec<Envelope>>, bool)> {
        let (mut runs, mut is_damaged) = (BTreeMap::<_, Vec<_>>::new(), false);
        for entry in journal::Reader::new(&self.file, 0) {
            match entry {
                Ok(envelope) => runs.entry(envelope.run).or_default().push(envelope),
                // The store's format was checked, so another version here is a damaged byte.
                Err(error)
                    if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::Unsupported) =>
                {
                    is_damaged = true
                }
                Err(error) => return Err(error).at(&self.path),
            }
        }
        Ok((runs, is_damaged))
    }
}
