//! Where each table's rows come from.

use foldhash::HashMap;
use gpuagent_proto::{Kind, Launch, Span};
use gpucollector_reports::scope::{Call, Cast, Frame, Item, Launched, Launcher, View};
use gpucollector_reports::source::{StackReader, origins};
use gpucollector_reports::{Name, Scope};
use gpucollector_store::{Detail, Reading, Sample, Side, Site};
use itertools::Itertools;

use crate::Result;

/// What the columns draw on. Each source fills in what it has.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub cast: &'a Cast,
    /// Indexes into the cast.
    pub run: usize,
    pub member: Option<usize>,
    pub gpu: Option<usize>,
    /// Of the kernel that a sample or a counter is about.
    pub kernel: Option<&'a Name>,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<u64>,
    pub launch: Option<Launch>,
    pub item: Option<&'a Item>,
    pub span: Option<&'a Span>,
    pub call: Option<&'a Call<'a>>,
    pub frame: Option<&'a Frame<'a>>,
    /// Its frames, a line each, and its weight.
    pub stack: Option<(&'a str, u64)>,
    pub sample: Option<(&'a Site, &'a Sample)>,
    pub counter: Option<Counter<'a>>,
}

#[derive(Clone, Copy)]
pub struct Counter<'a> {
    /// Shared by the metrics that were read together.
    pub serial: usize,
    pub reading: &'a Reading,
    pub position: usize,
}

impl<'a> Row<'a> {
    fn of_run(cast: &'a Cast, run: usize) -> Self {
        Self {
            cast,
            run,
            member: None,
            gpu: None,
            kernel: None,
            start_ns: None,
            duration_ns: None,
            launch: None,
            item: None,
            span: None,
            call: None,
            frame: None,
            stack: None,
            sample: None,
            counter: None,
        }
    }

    fn of_member(cast: &'a Cast, member: usize) -> Self {
        Self { member: Some(member), ..Self::of_run(cast, cast.members[member].run) }
    }

    /// `None` if the filters leave that process or device out.
    fn of_seat(cast: &'a Cast, view: &View, process: u64, device: u32) -> Option<Self> {
        let seat = &cast.seats[cast.seat(view.run, process, device)?];
        Some(Self { gpu: Some(seat.gpu), ..Self::of_member(cast, seat.member) })
    }

    fn of_span(cast: &'a Cast, item: &'a Item, span: &'a Span) -> Self {
        Self {
            gpu: Some(item.gpu).filter(|_| item.side() == Side::Gpu),
            start_ns: Some(span.start_ns),
            duration_ns: Some(span.duration_ns),
            launch: item.shape.launch,
            item: Some(item),
            span: Some(span),
            ..Self::of_member(cast, item.member)
        }
    }

    fn of_work(cast: &'a Cast, work: &'a Launched<'a>) -> Self {
        let (call, frame) = (work.call.as_ref(), work.frame.as_deref());
        Self { call, frame, ..Self::of_span(cast, work.item, &work.span) }
    }
}

/// The name of the innermost operator, or range, from this frame outwards.
pub fn innermost<'a>(frame: Option<&'a Frame<'a>>, kind: Kind) -> Option<&'a str> {
    Some(frame?.ancestry().find(|frame| frame.item.kind() == kind)?.item.name.full())
}

type Keep = fn(&Item) -> bool;
type Visit<'v> = &'v mut dyn FnMut(&Row) -> Result<()>;

#[derive(Clone, Copy)]
pub enum Source {
    Work(Keep),
    Host(Keep),
    Stacks,
    Allocations,
    Samples,
    Counters,
    Processes,
    Devices,
}

impl Source {
    /// Finding what launched the GPU's work means reading the host's spans too, so it is optional.
    pub fn visit(self, scope: &Scope, needs_launcher: bool, visit: Visit) -> Result<()> {
        let cast = &scope.cast;
        match self {
            Self::Work(keep) if needs_launcher => launches(scope, keep, visit),
            Self::Work(keep) => spans(scope, Side::Gpu, keep, visit),
            Self::Host(keep) => spans(scope, Side::Host, keep, visit),
            Self::Stacks => stacks(scope, visit),
            Self::Allocations => allocations(scope, visit),
            Self::Samples => samples(scope, visit),
            Self::Counters => counters(scope, visit),
            Self::Processes => {
                (0..cast.members.len()).try_for_each(|member| visit(&Row::of_member(cast, member)))
            }
            Self::Devices => cast.gpus.iter().enumerate().try_for_each(|(index, gpu)| {
                visit(&Row { gpu: Some(index), ..Row::of_run(cast, gpu.run) })
            }),
        }
    }
}

fn spans(scope: &Scope, side: Side, keep: Keep, visit: Visit) -> Result<()> {
    for next in scope.sweep(side, scope.window, Detail::Everything).only(keep) {
        let (item, span) = next?;
        if scope.window.holds(span.start_ns) {
            visit(&Row::of_span(&scope.cast, item, &span))?;
        }
    }
    Ok(())
}

fn launches(scope: &Scope, keep: Keep, visit: Visit) -> Result<()> {
    for work in scope.launches_that_start(Launcher::Frames)? {
        let work = work?;
        if keep(work.item) {
            visit(&Row::of_work(&scope.cast, &work))?;
        }
    }
    Ok(())
}

fn stacks(scope: &Scope, visit: Visit) -> Result<()> {
    if !scope.has_launchers(&[Kind::Stack])? {
        return Ok(());
    }
    let (mut texts, mut reader) = (HashMap::default(), StackReader::default());
    for work in origins::kernels_and_graphs(scope, Launcher::Everything)? {
        let work = work?;
        if let Some((Item { name, .. }, weight)) = work.stack {
            let frames = texts
                .entry(std::sync::Arc::as_ptr(name))
                .or_insert_with(|| reader.steps(name).iter().join("\n"));
            visit(&Row { stack: Some((frames, weight)), ..Row::of_work(&scope.cast, &work) })?;
        }
    }
    Ok(())
}

fn allocations(scope: &Scope, visit: Visit) -> Result<()> {
    spans(scope, Side::Memory, |_| true, &mut |row| {
        let cast = row.cast;
        let seat = row.item.and_then(|item| {
            cast.seat(row.run, cast.members[item.member].facts.id, item.shape.device)
        });
        seat.map_or(Ok(()), |seat| visit(&Row { gpu: Some(cast.seats[seat].gpu), ..*row }))
    })
}

fn samples(scope: &Scope, visit: Visit) -> Result<()> {
    for view in scope.views_in(scope.window) {
        let sites = view.part.sites()?;
        let names: Vec<_> = sites.iter().map(|site| scope.name(&site.function)).collect();
        for sample in view.part.samples(scope.window)?.iter() {
            let (site, (name, matches)) =
                (&sites[sample.site as usize], &names[sample.site as usize]);
            if *matches
                && let Some(row) = Row::of_seat(&scope.cast, view, site.process, site.device)
            {
                visit(&Row { kernel: Some(name), sample: Some((site, sample)), ..row })?;
            }
        }
    }
    Ok(())
}

fn counters(scope: &Scope, visit: Visit) -> Result<()> {
    let mut serial = 0;
    for view in scope.views_in(scope.window) {
        for reading in view.part.readings()?.iter() {
            let name = reading.kernel.as_ref().map(|kernel| scope.name(kernel));
            if name.as_ref().is_none_or(|(_, matches)| *matches)
                && reading.start_ns.is_none_or(|start_ns| scope.window.holds(start_ns))
                && let Some(row) = Row::of_seat(&scope.cast, view, reading.process, reading.device)
            {
                let row = Row {
                    kernel: name.as_ref().map(|(name, _)| &**name),
                    start_ns: reading.start_ns,
                    duration_ns: reading.duration_ns,
                    launch: reading.launch(),
                    ..row
                };
                for position in 0..reading.metrics.len() {
                    visit(&Row { counter: Some(Counter { serial, reading, position }), ..row })?;
                }
                serial += 1;
            }
        }
    }
    Ok(())
}
