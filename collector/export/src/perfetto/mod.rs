//! A trace in Perfetto's own format. Chrome's JSON counts in floating-point microseconds, which
//! cannot hold a date to the nanosecond, and has no place for slices that overlap without nesting.

mod tracks;
mod wire;
mod writer;

use std::hash::BuildHasher;
use std::io::Write;

use gpuagent_proto::{Kind, Span};
use gpucollector_reports::scope::{Item, Launched, Launcher};
use gpucollector_reports::{Scope, units};
use gpucollector_store::{Detail, Side};
use itertools::Itertools;
use tracks::Tracks;
use writer::{Argument, Slice, Writer};

use crate::Result;
use crate::tables::rows::innermost;

type Arguments<'a> = Vec<(&'static str, Argument<'a>)>;

struct Trace<'a> {
    writer: Writer<'a>,
    tracks: Tracks<'a>,
    /// Perfetto drops what is before its time 0.
    zero_ns: i64,
    slices: u64,
}

pub fn write(scope: &Scope, out: &mut dyn Write) -> Result<String> {
    let mut writer = Writer::new(out)?;
    let tracks = Tracks::new(&scope.cast, &mut writer)?;
    let mut trace = Trace { writer, tracks, zero_ns: scope.origin_ns.min(0), slices: 0 };
    let is_slice = |item: &Item| matches!(item.kind(), Kind::Api | Kind::Range | Kind::Operator);
    for next in scope.sweep(Side::Host, scope.window, Detail::Everything).only(is_slice) {
        let (item, span) = next?;
        trace.add(item, &span, Vec::new())?;
    }
    for work in scope.launches(Launcher::Frames)? {
        let work = work?;
        trace.add(work.item, &work.span, arguments(&work))?;
    }
    Ok(format!("{} for https://ui.perfetto.dev", units::counted(trace.slices, "slice")))
}

impl Trace<'_> {
    fn add(&mut self, item: &Item, span: &Span, mut arguments: Arguments) -> Result<()> {
        let correlation = Some(span.correlation).filter(|&correlation| correlation != 0);
        arguments.extend(correlation.map(|number| ("correlation", Argument::Integer(number))));
        let arrow = correlation.map(|correlation| {
            foldhash::quality::FixedState::default().hash_one((item.member, correlation))
        });
        let track = self.tracks.find(item, span, &mut self.writer)?;
        self.slices += 1;
        Ok(self.writer.slice(Slice {
            track,
            start_ns: span.start_ns.abs_diff(self.zero_ns),
            duration_ns: span.duration_ns,
            category: item.kind().label(),
            name: &item.short_title(),
            arguments,
            arrow_out: arrow.filter(|_| item.kind() == Kind::Api),
            arrow_in: arrow.filter(|_| item.side() == Side::Gpu),
        })?)
    }
}

fn arguments<'a>(work: &'a Launched<'a>) -> Arguments<'a> {
    let (item, shape) = (work.item, &work.item.shape);
    let text = |key, text: Option<&'a str>| Some((key, Argument::Text(text?.into())));
    let sizes = |key, sizes: Option<[u32; 3]>| {
        Some((key, Argument::Text(sizes?.iter().join(" x ").into())))
    };
    let number =
        |key, number: Option<u64>| Some((key, Argument::Integer(number?.try_into().ok()?)));
    let has_bytes = matches!(item.kind(), Kind::Copy | Kind::Memset);
    let known = [
        text("name", (item.kind() == Kind::Kernel).then(|| item.name.full())),
        sizes("grid", shape.launch.map(|launch| launch.grid())),
        sizes("block", shape.launch.map(|launch| launch.block())),
        number("registers", shape.launch.map(|launch| launch.registers.into())),
        number("shared_bytes", shape.launch.map(|launch| launch.shared_bytes.into())),
        number("bytes", has_bytes.then_some(work.span.bytes)),
        text("source", shape.transfer.map(|transfer| transfer.source().label())),
        text("destination", shape.transfer.map(|transfer| transfer.destination().label())),
        number("graph", (shape.graph != 0).then_some(shape.graph.into())),
        text("collective", item.collective.as_deref()),
        text("operator", innermost(work.frame.as_deref(), Kind::Operator)),
        text("range", innermost(work.frame.as_deref(), Kind::Range)),
    ];
    known.into_iter().flatten().collect()
}
