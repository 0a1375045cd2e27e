//! Disassembles one function with NVIDIA's `nvdisasm`.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use gpucollector_reports::source::listing::Sass;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

pub fn disassemble(cubin: &[u8], symbol_index: usize) -> Result<Sass> {
    let program = find().context(
        "nvdisasm is not in PATH or CUDA_HOME. It comes with the CUDA toolkit, and in the \
         nvidia-cuda-nvdisasm wheel",
    )?;
    let mut command = Command::new(program);
    command.args(["--print-code", "--cuda-function-index", &symbol_index.to_string()]);
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(cubin)?;
    command.arg(file.path());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().context("cannot run nvdisasm")?;
    let output = BufReader::new(child.stdout.take().expect("it is piped").take(MAX_OUTPUT_BYTES));
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let lines = output.split(b'\n').map_while(Result::ok);
        sender.send(lines.filter_map(|line| instruction(str::from_utf8(&line).ok()?)).collect())
    });
    let sass = receiver.recv_timeout(PATIENCE);
    child.kill().and_then(|()| child.wait())?;
    let sass: Sass = sass.ok().context("nvdisasm did not finish")?;
    ensure!(!sass.is_empty(), "nvdisasm cannot read the cubin. It may be older than the compiler");
    Ok(sass)
}

fn find() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkit = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin"));
    let folders = env::split_paths(&path).chain(toolkit);
    folders.map(|folder| folder.join("nvdisasm")).find(|program| program.is_file())
}

/// Reads a line such as `/*00e0*/  @!P0 BRA 0x120 ;`.
fn instruction(line: &str) -> Option<(u64, String)> {
    let (offset, text) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let words: Vec<_> = text.trim_end_matches([';', ' ']).split_whitespace().collect();
    Some((u64::from_str_radix(offset, 16).ok()?, words.join(" ")))
}
