//! Reads the source files that a cubin names. It can name anything, so only what is plainly source
//! code is read.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// Of the languages that are compiled for NVIDIA's GPUs.
const EXTENSIONS: &[&str] = &[
    "cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tcc",
    "tpp", "hip", "ptx", "py", "cuf", "f", "f90", "f95", "f03", "f08", "jl", "rs", "mojo",
];

pub fn read(named: &Path, source_dirs: &[PathBuf], is_confined: bool) -> Result<Vec<u8>> {
    ensure!(is_source(named), "its extension is not a source file's");
    let mut candidates = endings(named)
        .flat_map(|ending| source_dirs.iter().map(move |folder| folder.join(&ending)))
        .chain([named.into()]);
    let allowed: Vec<_> = source_dirs.iter().flat_map(|folder| folder.canonicalize()).collect();
    let is_allowed = |path: &PathBuf| !is_confined || allowed.iter().any(|it| path.starts_with(it));
    let path = candidates.find_map(|candidate| candidate.canonicalize().ok().filter(is_allowed));
    let path = path.context(if is_confined {
        "a page that others can reach shows only what is under `serve --source-dir`"
    } else {
        "it is not here. If it has moved, use --source-dir"
    })?;
    ensure!(is_source(&path), "it is a link to something that is not a source file");
    ensure!(fs::metadata(&path)?.is_file(), "it is not a regular file");

    // Without the flag, a FIFO that has just taken its place would block.
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_SOURCE_BYTES, "it is over {} MiB", MAX_SOURCE_BYTES >> 20);
    ensure!(!bytes.contains(&0), "it is not text");
    Ok(bytes)
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// `a/b/k.cu`, `b/k.cu` and `k.cu`. None of them climbs out of a folder that it is joined to.
fn endings(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_DEPTH: usize = 32;
    let names = path.components().rev().take(MAX_DEPTH).map_while(|component| match component {
        Component::Normal(name) => Some(name),
        _ => None,
    });
    let names: Vec<&OsStr> = names.collect();
    (1..=names.len()).rev().map(move |depth| names[..depth].iter().rev().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_ending_comes_first_and_none_climbs() {
        let endings: Vec<_> = endings(Path::new("/build/../../src/./ops/k.cu")).collect();
        assert_eq!(endings, ["src/ops/k.cu", "ops/k.cu", "k.cu"].map(PathBuf::from));
    }
}
