//! Tells the layouts apart by their headers.

use std::io::Read;
use std::ops::ControlFlow::{Break, Continue};

use super::lines::{Splitter, each_line};
use super::number::whole;
use crate::Problem;
use crate::source::Source;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Headings are matched whatever their case, and with `_` for a space.
pub fn is(heading: &str, wanted: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b' ' } else { byte.to_ascii_lowercase() };
    heading.len() == wanted.len() && heading.bytes().map(plain).eq(wanted.bytes().map(plain))
}

pub fn position(cells: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    cells.iter().position(|cell| is(cell.as_ref(), wanted))
}

pub fn is_id(cell: &str) -> bool {
    whole(cell).is_some()
}

/// The columns that can name a kernel, the most exact first.
pub const NAMES: [&str; 4] = ["Mangled Name", "Demangled Name", "Kernel Name", "Function Name"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// A row for each launch and metric: the details page.
    Long,
    /// A row for each launch: the raw page, and the GUI's summary.
    Wide,
    /// A column for each launch: the GUI's raw export.
    Transposed,
    /// A row for each instruction.
    Source,
}

impl Layout {
    /// Absent if this is no header. An error if it is that of a table that cannot be used.
    pub fn of(cells: &[&str]) -> Result<Option<Self>, Problem> {
        let has = |wanted| position(cells, wanted).is_some();
        let has_name = NAMES.into_iter().any(has);
        let has_duration = || cells.iter().any(|cell| cell.starts_with("Duration ["));
        Ok(Some(match cells {
            [first, ids @ ..] if is(first, "ID") && are_ids(ids) => Self::Transposed,
            _ if has_name && has("Metric Name") && has("Metric Value") => Self::Long,
            _ if has_name && has("Invocations") => {
                return Err(Problem::Unusable(
                    "this is Nsight Compute's summary, which has no single launches. Export it \
                     again without --print-summary",
                ));
            }
            _ if has_name && has("Metric Name") => {
                return Err(Problem::Damaged("it has no Metric Value column".into()));
            }
            _ if has("Metric Name") && has("Metric Value") => {
                return Err(Problem::Unusable("its metrics have no Kernel Name column"));
            }
            _ if has_name && (has("ID") || has_duration()) => Self::Wide,
            _ if has("Address") && has("Source") => Self::Source,
            _ if has("Source") && (has("Line No") || is(cells[0], "#")) => {
                return Err(Problem::Unusable(
                    "this source page has no instructions. Export it again with --print-source sass",
                ));
            }
            _ if (has("Kernel") && has("Invocations"))
                || (has("Time(%)") && has("Calls"))
                || (has("Grid X") && has("Registers Per Thread")) =>
            {
                return Err(Problem::Unusable(
                    "this is nvprof's CSV, which cannot be imported. Profile with `ncu --csv` or \
                     `gpucollector run` instead",
                ));
            }
            _ => return Ok(None),
        }))
    }
}

fn are_ids(cells: &[&str]) -> bool {
    !cells.is_empty() && cells.iter().all(|cell| is_id(cell))
}

/// That of the first header within `limit` bytes, as the application's output can come before it.
pub fn find_separator(source: &Source, limit: u64) -> Result<Option<u8>, Problem> {
    let mut splitters = SEPARATORS.map(Splitter::new);
    let mut is_log = false;
    let found = each_line(source.text()?.take(limit), |line| {
        is_log |= line.text.starts_with("==PROF==");
        for splitter in &mut splitters {
            if line.text.contains(char::from(splitter.separator))
                && Layout::of(&splitter.cells(line.text))?.is_some()
            {
                return Ok(Break(splitter.separator));
            }
        }
        Ok(Continue(()))
    })?;
    match found {
        None if is_log => Err(Problem::Unusable(
            "this is Nsight Compute's output, but it holds no CSV. Check that ncu profiled a \
             kernel, and was given --csv",
        )),
        found => Ok(found),
    }
}
