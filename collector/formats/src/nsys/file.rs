//! An export as a whole, plain file that SQLite can open.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

use crate::Problem;
use crate::source::{BLOCK_BYTES, Source, read_block};

const HEADER_BYTES: usize = 100;

pub struct Export {
    original: PathBuf,
    /// Only its owner can open it, and it is deleted on drop.
    inflated: Option<NamedTempFile>,
}

impl Export {
    /// Inflates the file if need be, and checks its length.
    pub fn prepare(path: &Path, source: &Source, progress: &dyn Fn(u64)) -> Result<Self, Problem> {
        let inflated = source.is_gzipped.then(|| inflate(source, progress)).transpose()?;
        let export = Self { original: path.to_owned(), inflated };
        let mut file = export.open()?;
        let header = read_block(&mut file, HEADER_BYTES)?;
        let declared = header.first_chunk().map_or(u64::MAX, declared_length);
        // SQLite itself would read the missing part of a last page as zeros.
        if file.metadata().map_err(Problem::Unreadable)?.len() < declared {
            return Err(Problem::Truncated("SQLite"));
        }
        Ok(export)
    }

    pub fn fingerprint(&self) -> Result<u64, Problem> {
        let mut hash = Xxh3::new();
        each_block(self.open()?, |block| {
            hash.update(block);
            Ok(())
        })?;
        Ok(hash.digest())
    }

    fn open(&self) -> Result<File, Problem> {
        File::open(self.path()).map_err(Problem::Unreadable)
    }

    pub fn path(&self) -> &Path {
        self.inflated.as_ref().map_or(&self.original, NamedTempFile::path)
    }
}

fn inflate(source: &Source, progress: &dyn Fn(u64)) -> Result<NamedTempFile, Problem> {
    let mut inflated = NamedTempFile::new().map_err(Problem::Scratch)?;
    each_block(source.bytes()?, |block| {
        progress(source.position());
        inflated.write_all(block).map_err(Problem::Scratch)
    })?;
    Ok(inflated)
}

fn each_block(
    mut content: impl Read,
    mut take: impl FnMut(&[u8]) -> Result<(), Problem>,
) -> Result<(), Problem> {
    while let block = read_block(&mut content, BLOCK_BYTES)?
        && !block.is_empty()
    {
        take(&block)?;
    }
    Ok(())
}

/// See <https://sqlite.org/fileformat.html#the_database_header>.
fn declared_length(header: &[u8; HEADER_BYTES]) -> u64 {
    let page_bytes = match u16::from_be_bytes([header[16], header[17]]) {
        1 => 1 << 16,
        bytes => u64::from(bytes),
    };
    page_bytes * u64::from(u32::from_be_bytes([header[28], header[29], header[30], header[31]]))
}
