//! Makes large files of each format, by repeating what a real one holds.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;

/// Reads the first file, and writes that many times its contents to the second.
pub type Repeat = fn(&Path, usize, &Path) -> Result<()>;

fn inflated(path: &Path) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    GzDecoder::new(File::open(path)?).read_to_end(&mut contents)?;
    Ok(contents)
}

/// Each time later, and with new correlation ids.
pub fn kineto(from: &Path, times: usize, to: &Path) -> Result<()> {
    let mut trace: serde_json::Value = serde_json::from_slice(&inflated(from)?)?;
    let (mut out, mut separator) = (BufWriter::new(File::create(to)?), "{\"traceEvents\": [");
    for _ in 0..times {
        for event in trace["traceEvents"].as_array_mut().into_iter().flatten() {
            for (pointer, step) in
                [("/ts", 4_000_000), ("/args/correlation", 100_000), ("/args/External id", 100_000)]
            {
                if let Some(value) = event.pointer_mut(pointer) {
                    *value = value.as_u64().map(|old| old + step).into();
                }
            }
            writeln!(out, "{}{event}", std::mem::replace(&mut separator, ","))?;
        }
    }
    Ok(out.write_all(b"]}").and_then(|()| out.flush())?)
}

/// Its kernels and calls, each time later, and with new correlation ids.
pub fn nsys(from: &Path, times: usize, to: &Path) -> Result<()> {
    fs::write(to, inflated(from)?)?;
    let database = rusqlite::Connection::open(to)?;
    for table in ["CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"] {
        let again = format!(
            "UPDATE copy SET start = start + 10000000000, end = end + 10000000000,
                correlationId = correlationId + 100000;
            INSERT INTO {table} SELECT * FROM copy;"
        );
        database.execute_batch(&format!(
            "BEGIN; CREATE TEMP TABLE copy AS SELECT * FROM {table}; {} DROP TABLE copy; COMMIT",
            again.repeat(times - 1)
        ))?;
    }
    Ok(())
}

/// UTF-8, or UTF-16 as PowerShell writes it.
fn text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    let Some(wide) = bytes.strip_prefix(b"\xff\xfe") else { return Ok(String::from_utf8(bytes)?) };
    let units: Vec<_> = wide.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
    Ok(String::from_utf16(&units)?)
}

/// Nsight Compute's rows that begin with a launch's id, each time with new ids.
pub fn ncu_rows(from: &Path, times: usize, to: &Path) -> Result<()> {
    let (text, mut out) = (text(from)?, BufWriter::new(File::create(to)?));
    let mut rows = Vec::new();
    for line in text.lines() {
        let cells = line.strip_prefix('"').and_then(|line| line.split_once('"'));
        match cells.and_then(|(id, rest)| Some((id.parse::<usize>().ok()?, rest))) {
            Some(row) => rows.push(row),
            None => writeln!(out, "{line}")?,
        }
    }
    let launches = rows.last().context("no launches")?.0 + 1;
    for time in 0..times {
        for (id, rest) in &rows {
            writeln!(out, "\"{}\"{rest}", time * launches + id)?;
        }
    }
    Ok(out.flush()?)
}

/// The one column of the raw export of Nsight Compute's GUI.
pub fn ncu_columns(from: &Path, times: usize, to: &Path) -> Result<()> {
    let (text, mut out) = (text(from)?, BufWriter::new(File::create(to)?));
    writeln!(out, "ID{}", (0..times).map(|id| format!(",{id}")).collect::<String>())?;
    for line in text.lines().skip(1) {
        let (name, value) = line.split_at(line.find(',').context("a row has no value")?);
        writeln!(out, "{name}{}", value.repeat(times))?;
    }
    Ok(out.flush()?)
}

/// All of it, as a source page of several launches is.
pub fn whole(from: &Path, times: usize, to: &Path) -> Result<()> {
    Ok(fs::write(to, fs::read(from)?.repeat(times))?)
}

/// The buffers that follow a version and their count.
pub fn pc_samples(from: &Path, times: usize, to: &Path) -> Result<()> {
    let contents = fs::read(from)?;
    let (version, rest) = contents.split_at(4);
    let (&count, buffers) = rest.split_first_chunk().context("no count of buffers")?;
    let count = u32::from_le_bytes(count) * times as u32;
    Ok(fs::write(to, [version, &count.to_le_bytes(), &buffers.repeat(times)].concat())?)
}
