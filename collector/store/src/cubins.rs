//! Cubins, each stored once under the hash of its own bytes.
//!
//! One that is meant for a bucket waits in the local folder, so that ingest needs no answer from it.

use std::io::{self, Write};
use std::path::PathBuf;

use bytes::Bytes;
use gpuagent_proto::{CubinHasher, MAX_CUBIN_BYTES};
use tempfile::NamedTempFile;

use crate::commit::UPLOAD_GRACE;
use crate::error::{At, Result};
use crate::files::{names_in, nanoseconds, publish};
use crate::folder::Store;
use crate::shelf::{CUBINS, Listed, Shelf};

/// A cubin on its way in. The store works out the CRC, so no client can choose it.
pub struct CubinUpload {
    store: Store,
    file: NamedTempFile,
    hasher: CubinHasher,
    bytes: usize,
}

pub fn cubin_name(crc: u64) -> String {
    format!("{crc:016x}.cubin")
}

impl Store {
    fn local_cubin(&self, crc: u64) -> PathBuf {
        self.root().join(CUBINS).join(cubin_name(crc))
    }

    /// Whether it need not be sent. A bucket is not asked.
    pub fn has_cubin(&self, crc: u64) -> bool {
        self.local_cubin(crc).exists()
    }

    pub fn cubin(&self, crc: u64) -> Result<Option<Bytes>> {
        let shelved = self.location().join(CUBINS).join(cubin_name(crc));
        match self.local().read(&self.local_cubin(crc)).or_else(|_| self.shelf.read(&shelved)) {
            Err(error) if error.is_gone() => Ok(None),
            read => read.map(Some),
        }
    }

    pub(crate) fn shelved_cubins(&self) -> Result<Vec<Listed>> {
        self.shelf.files_in(&self.location().join(CUBINS))
    }

    /// Moves those that wait into the bucket, if there is one.
    pub(crate) fn shelve_cubins(&self) -> Result<()> {
        let Some(bucket) = self.shelf.bucket() else { return Ok(()) };
        let (local, [waiting, shelved]) =
            (self.local(), [self.root(), self.location()].map(|root| root.join(CUBINS)));
        let shelve = |name: String| {
            // An old one is put again, or expiry might take it before its new samples are sealed.
            let old_ns = bucket.now_ns()? - nanoseconds(UPLOAD_GRACE / 2);
            if bucket.modified_ns(&shelved.join(&name))?.is_none_or(|at_ns| at_ns < old_ns) {
                match local.read(&waiting.join(&name)) {
                    Err(error) if error.is_gone() => {}
                    contents => bucket.write(&shelved.join(&name), contents?)?,
                }
            }
            local.delete(&waiting.join(name))
        };
        // A few at a time, as each is held in memory.
        let names = names_in(&waiting)?;
        names.chunks(4).flat_map(|few| self.each(few.to_vec(), shelve)).collect()
    }

    pub fn upload_cubin(&self) -> Result<CubinUpload> {
        Ok(CubinUpload {
            store: self.clone(),
            file: self.staged_file()?,
            hasher: CubinHasher::new(),
            bytes: 0,
        })
    }
}

impl Write for CubinUpload {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.bytes += chunk.len();
        if self.bytes > MAX_CUBIN_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "a cubin is over 256 MiB"));
        }
        self.hasher.update(chunk);
        self.file.write_all(chunk).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl CubinUpload {
    /// Returns the CRC.
    pub fn finish(mut self) -> Result<u64> {
        let crc = self.hasher.digest();
        let path = self.store.local_cubin(crc);
        self.flush().at(&path)?;
        publish(self.file, &path).map(|_| crc)
    }
}
