//! `stalls`: PC samples by reason, kernel, source line, instruction or range.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{coverage, range_stalls};
use crate::answer::weighted_percent;
use crate::reasons::{self, Count, Stalls};
use crate::source::{self, Frame, Granularity, Only, Place, Samples};
use crate::{Answer, Name, Result, Scope, Table};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// What each row is about
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Only samples with this stall reason, such as long_scoreboard
    #[arg(long, value_parser = reasons::parse)]
    reason: Option<String>,
}

impl Options {
    pub(super) fn is_by_range(&self) -> bool {
        self.by == By::Range
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
enum By {
    #[default]
    Reason,
    Kernel,
    /// Source line
    Line,
    /// Instruction
    Pc,
    /// Innermost NVTX range or operator, as an estimate
    Range,
}

row! {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct ReasonRow {
        reason: String => "REASON",
        share_pct: Option<f64> => "SHARE",
        samples: u64 => "SAMPLES",
        not_issued_samples: u64,
        meaning: Option<String> => "MEANING",
    }
}

row! {
    struct KernelRow {
        name: String,
        short_name: String => "KERNEL",
        share_pct: Option<f64> => "SHARE",
        samples: u64 => "SAMPLES",
        top_reason: Option<String> => "TOP STALL",
        top_reason_pct: Option<f64> => "OF ITS SAMPLES",
        reasons: Map<String, Value>,
    }
}

row! {
    struct LineRow {
        name: String,
        short_name: String => "KERNEL",
        file: Option<String>,
        line: Option<u32>,
        location: Option<String> => "LINE",
        share_pct: Option<f64> => "SHARE",
        samples: u64 => "SAMPLES",
        top_reason: Option<String> => "TOP STALL",
        top_reason_pct: Option<f64> => "OF ITS SAMPLES",
        outermost: Option<String> => "INLINED AT",
        inlined: Vec<Value>,
        reasons: Map<String, Value>,
    }
}

row! {
    struct PcRow {
        name: String,
        short_name: String => "KERNEL",
        offset: Option<u64> => "OFFSET",
        share_pct: Option<f64> => "SHARE",
        samples: u64 => "SAMPLES",
        top_reason: Option<String> => "TOP STALL",
        top_reason_pct: Option<f64> => "OF ITS SAMPLES",
        file: Option<String>,
        line: Option<u32>,
        location: Option<String> => "LINE",
        inlined: Vec<Value>,
        cubin_crc: Option<String> => "CUBIN",
        weak_crc: bool,
        reasons: Map<String, Value>,
    }
}

pub fn reason_rows(stalls: &Stalls, whole_weight: u128) -> Vec<ReasonRow> {
    let row = |(reason, count): (&str, Count)| ReasonRow {
        reason: reason.into(),
        share_pct: weighted_percent(count.weight, whole_weight),
        samples: count.samples,
        not_issued_samples: count.not_issued,
        meaning: reasons::meaning(reason).map(Into::into),
    };
    stalls.ranked().map(row).collect()
}

fn kernel_row(place: &Place, whole_weight: u128) -> KernelRow {
    KernelRow {
        name: place.kernel.full().into(),
        short_name: place.kernel.short(),
        share_pct: weighted_percent(place.stalls.all.weight, whole_weight),
        samples: place.stalls.all.samples,
        top_reason: place.stalls.top_reason(),
        top_reason_pct: place.stalls.top_reason_pct(),
        reasons: place.stalls.samples_by_reason(),
    }
}

/// Each call that the line was inlined at, from the innermost outwards.
fn inlined(frames: &[Frame]) -> Vec<Value> {
    let call = |[callee, caller]: &[Frame; 2]| {
        let function = callee.function.clone().map(Name::new);
        let function = function.as_ref().map(Name::full);
        json!({"function": function, "file": caller.file, "line": caller.line})
    };
    frames.array_windows().map(call).collect()
}

fn line_row(place: &Place, whole_weight: u128) -> LineRow {
    let KernelRow { name, short_name, share_pct, samples, top_reason, top_reason_pct, reasons } =
        kernel_row(place, whole_weight);
    let (file, line) = place.line().map(|(file, line)| (file.to_string(), line)).unzip();
    LineRow {
        name,
        short_name,
        file,
        line,
        location: place.frames.first().map(Frame::to_string),
        share_pct,
        samples,
        top_reason,
        top_reason_pct,
        outermost: place.frames.iter().skip(1).next_back().map(Frame::to_string),
        inlined: inlined(&place.frames),
        reasons,
    }
}

fn pc_row(place: &Place, whole_weight: u128) -> PcRow {
    let (row, instruction) = (line_row(place, whole_weight), place.instruction);
    PcRow {
        name: row.name,
        short_name: row.short_name,
        offset: instruction.map(|at| at.offset),
        share_pct: row.share_pct,
        samples: row.samples,
        top_reason: row.top_reason,
        top_reason_pct: row.top_reason_pct,
        file: row.file,
        line: row.line,
        location: row.location,
        inlined: row.inlined,
        cubin_crc: instruction.map(|at| format!("{:016x}", at.cubin_crc)),
        weak_crc: instruction.is_some_and(|at| at.weak_within.is_some()),
        reasons: row.reasons,
    }
}

pub fn answer<'a>(scope: &'a Scope, options: &Options) -> Result<Answer<'a>> {
    let granularity = match options.by {
        By::Reason | By::Kernel | By::Range => Granularity::Kernel,
        By::Line => Granularity::Line,
        By::Pc => Granularity::Instruction,
    };
    let only = Only { reason: options.reason.as_deref(), kernel: None };
    let Samples { places, weight, notes: mut about_rows } =
        source::some_samples(scope, granularity, only)?;
    let places = places.into_iter();
    let rows = match options.by {
        By::Reason => {
            let mut all = Stalls::default();
            places.for_each(|place| all.merge(&place.stalls));
            Table::new(reason_rows(&all, weight))
        }
        By::Kernel => Table::new(places.map(move |place| kernel_row(&place, weight))),
        By::Line => Table::new(places.map(move |place| line_row(&place, weight))),
        By::Pc => Table::new(places.map(move |place| pc_row(&place, weight))),
        By::Range => {
            let (rows, note) = range_stalls::table(scope, places.as_slice(), weight)?;
            about_rows.extend(note.map(Into::into));
            rows
        }
    };
    let misspelt =
        options.reason.as_deref().filter(|_| rows.total == 0).and_then(reasons::unknown_note);
    let (coverage, notes) = coverage::of(scope);
    let why_empty = if weight > 0 {
        "No sample has this reason."
    } else {
        coverage::why_no_samples(scope, &notes)
    };
    Ok(Answer::new(rows)
        .with("coverage", coverage)
        .if_empty(why_empty)
        .noting(notes)
        .noting(about_rows)
        .noting(misspelt))
}
