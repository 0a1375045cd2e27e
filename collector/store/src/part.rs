//! A part: up to about a million spans of one run, with their samples and rollups.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use gpuagent_proto::{Kind, Span};
use itertools::Itertools;

use crate::chunks::{Chunks, Order};
use crate::error::{Error, Result};
use crate::outline::Outline;
use crate::rollup::Totals;
use crate::shelved::Shelved;
use crate::tables::{
    Activity, ByProcess, Checksum, Effort, Reading, Row, RowGroup, Sample, Site, Stripe,
    by_instruction, instructions_of, pick_activities, read_activities, read_rows, stripes,
    write_activities, write_rows, write_spans,
};

/// Where a span happened. Each side has a table of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    Gpu,
    Host,
    /// Allocations and frees, which are read from the start of a run whatever the window.
    Memory,
}

impl Side {
    pub const ALL: [Self; 3] = [Self::Gpu, Self::Host, Self::Memory];

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Allocation | Kind::Free => Self::Memory,
            _ if kind.on_gpu() => Self::Gpu,
            _ => Self::Host,
        }
    }

    fn table(self) -> &'static str {
        ["gpu", "host", "memory"][self as usize]
    }
}

/// Which fields of a span must be right. The others may be 0.
#[derive(Clone, Copy, Debug)]
pub enum Detail {
    Times,
    /// Times and bytes.
    Sizes,
    Everything,
}

/// From `from_ns` up to, but without, `to_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from_ns: i64,
    pub to_ns: i64,
}

impl Window {
    pub const ALL: Self = Self { from_ns: i64::MIN, to_ns: i64::MAX };

    #[inline]
    pub fn holds(self, time_ns: i64) -> bool {
        (self.from_ns..self.to_ns).contains(&time_ns)
    }

    /// The span starts inside, or is still running when the window opens.
    #[inline]
    pub fn touches(self, span: &Span) -> bool {
        span.start_ns < self.to_ns
            && (span.start_ns >= self.from_ns || span.end_ns() > self.from_ns)
    }

    /// Of a span that touches the window.
    #[inline]
    pub fn clip(self, span: &Span) -> (i64, i64) {
        (span.start_ns.max(self.from_ns), span.end_ns().min(self.to_ns))
    }

    pub fn covers(self, (first_ns, last_ns): (i64, i64)) -> bool {
        self.holds(first_ns) && self.holds(last_ns)
    }

    pub fn may_touch(self, (first_ns, last_ns): (i64, i64)) -> bool {
        first_ns < self.to_ns && last_ns >= self.from_ns
    }
}

#[derive(Default, Clone, serde::Serialize, serde::Deserialize)]
pub struct Tables {
    pub activities: Vec<Activity>,
    /// By activity, or empty.
    pub totals: Vec<Totals>,
    /// By [`Side`].
    pub spans: [ByProcess; Side::ALL.len()],
    pub stripes: Vec<Stripe>,
    pub sites: Vec<Site>,
    pub samples: Vec<Sample>,
    pub readings: Vec<Reading>,
}

pub(crate) enum Source {
    /// Just built from the log.
    Memory(Box<Tables>),
    Commit(Arc<Shelved>),
}

pub struct Part {
    pub outline: Outline,
    pub(crate) source: Source,
}

pub(crate) fn table_file(part: u32, table: &str) -> String {
    format!("{part}.{table}.parquet")
}

impl Tables {
    /// Drops the spans, and keeps one row of sorted samples for each site and instruction.
    pub(crate) fn roll_up(&mut self) {
        self.spans = Default::default();
        self.samples = by_instruction(&self.samples);
    }

    /// An empty table has no file.
    pub(crate) fn write(&self, commit: &Path, part: u32) -> Result<BTreeMap<String, Checksum>> {
        let Self { activities, totals, .. } = self;
        let mut files = BTreeMap::new();
        let mut write = |table: &str, rows: usize, to: &dyn Fn(&Path) -> Result<Checksum>| {
            if rows > 0 {
                files.insert(table.into(), to(&commit.join(table_file(part, table)))?);
            }
            Ok::<_, Error>(())
        };
        write("activities", activities.len(), &|path| write_activities(path, activities, totals))?;
        // Where spans seldom repeat, numbering their activities costs far more than compressing them.
        let lacks_totals = totals.is_empty();
        let effort = if lacks_totals { Effort::Thorough } else { Effort::Quick };
        for (side, spans) in Side::ALL.into_iter().zip(&self.spans) {
            write(side.table(), spans.iter().map(Vec::len).sum(), &|path| {
                write_spans(path, spans, effort)
            })?;
        }
        write("stripes", self.stripes.len(), &|path| write_rows(path, &self.stripes))?;
        write("sites", self.sites.len(), &|path| write_rows(path, &self.sites))?;
        write("samples", self.samples.len(), &|path| write_rows(path, &self.samples))?;
        let instructions = instructions_of(&self.samples);
        write("instructions", instructions.len(), &|path| write_rows(path, &instructions))?;
        write("readings", self.readings.len(), &|path| write_rows(path, &self.readings))?;
        Ok(files)
    }
}

impl Part {
    /// Whether anything happened on this side. It has the spans, unless it is rolled up.
    pub fn has(&self, side: Side) -> bool {
        self.outline.spans(side) > 0
    }

    pub fn activity_count(&self) -> usize {
        match &self.source {
            Source::Memory(tables) => tables.activities.len(),
            Source::Commit(_) => self.outline.rows("activities") as usize,
        }
    }

    pub fn activities(&self) -> Result<Vec<Activity>> {
        Ok(self.all_activities(false)?.0)
    }

    /// The totals are by activity. If the part lacks them, all of its spans are read.
    pub fn activities_and_totals(&self) -> Result<(Vec<Activity>, Vec<Totals>)> {
        if !self.outline.lacks_totals {
            return self.all_activities(true);
        }
        let activities = self.activities()?;
        let mut totals = vec![Totals::default(); activities.len()];
        for side in Side::ALL {
            self.each_start(side, Window::ALL, |span| totals[span.shape as usize].add(span))?;
        }
        Ok((activities, totals))
    }

    /// The spans that start in the window, with what their totals need.
    #[inline]
    pub fn each_start(
        &self,
        side: Side,
        window: Window,
        mut visit: impl FnMut(&Span),
    ) -> Result<()> {
        for chunk in self.spans(side, window, Detail::Sizes)? {
            chunk?.iter().filter(|span| window.holds(span.start_ns)).for_each(|span| visit(&span));
        }
        Ok(())
    }

    fn all_activities(&self, with_totals: bool) -> Result<(Vec<Activity>, Vec<Totals>)> {
        let mut all = (Vec::new(), Vec::new());
        self.read_activities(with_totals, |activities, totals| {
            all.0.extend(activities);
            all.1.extend(totals);
        })?;
        Ok(all)
    }

    /// In order, and few enough at a time to stay in cache. The totals are those that are stored,
    /// or none.
    pub fn read_activities(
        &self,
        with_totals: bool,
        mut take: impl FnMut(Vec<Activity>, Vec<Totals>),
    ) -> Result<()> {
        let commit = match &self.source {
            Source::Memory(tables) => {
                let totals = if with_totals { tables.totals.clone() } else { Vec::new() };
                take(tables.activities.clone(), totals);
                return Ok(());
            }
            Source::Commit(commit) => commit,
        };
        let (mut rows, mut is_sound) = (0, true);
        if let Some((path, contents)) = commit.contents(&self.outline, "activities")? {
            read_activities(&path, contents, with_totals, |activities, totals| {
                rows += activities.len() as u64;
                is_sound &= totals.iter().all(Totals::is_consistent);
                if is_sound {
                    take(activities, totals);
                }
            })?;
        }
        match is_sound && rows == self.outline.rows("activities") {
            true => Ok(()),
            false => Err(commit.set_aside(&self.outline, "activities")),
        }
    }

    /// All the spans that touch the window, and maybe others. Each process's are in order.
    pub fn spans(&self, side: Side, window: Window, detail: Detail) -> Result<Chunks<'_>> {
        self.spans_in(Order::WithinProcess, side, window, detail)
    }

    pub fn spans_in(
        &self,
        order: Order,
        side: Side,
        window: Window,
        detail: Detail,
    ) -> Result<Chunks<'_>> {
        let commit = match &self.source {
            Source::Memory(tables) => {
                return Ok(Chunks::in_memory(&tables.spans[side as usize], window, order));
            }
            Source::Commit(commit) => commit,
        };
        let Some((_, contents)) = commit.contents(&self.outline, side.table())? else {
            return Ok(Chunks::default());
        };
        let on_damage = move || commit.set_aside(&self.outline, side.table());
        let groups = RowGroup::touching(contents, window).ok_or_else(on_damage)?;
        Ok(Chunks::stored(groups, detail, order, self.outline.rows("activities"), on_damage))
    }

    /// Says that its activities and these spans will soon be read.
    pub fn fetch_ahead(&self, side: Side) {
        if let Source::Commit(commit) = &self.source {
            ["activities", side.table()]
                .iter()
                .for_each(|it| commit.fetch_ahead(&self.outline, it));
        }
    }

    /// Track by track, if it has some that merge no more than `grain_ns` at a time.
    pub fn stripes(&self, grain_ns: u64) -> Result<Option<Cow<'_, [Stripe]>>> {
        if self.outline.extent.is_none_or(|extent| stripes::grain_ns(extent) > grain_ns) {
            return Ok(None);
        }
        let activities = self.outline.rows("activities");
        let is_sound = |stripe: &Stripe| u64::from(stripe.activity) < activities;
        let stripes = self.table("stripes", |tables| &tables.stripes, is_sound)?;
        Ok((!stripes.is_empty()).then_some(stripes))
    }

    /// The activities that those stripes name, and their numbers. `None` if there are no such
    /// stripes, or if all the activities are as quick to read.
    pub fn striped_activities(&self, grain_ns: u64) -> Result<Option<(Vec<u32>, Vec<Activity>)>> {
        let Source::Commit(commit) = &self.source else { return Ok(None) };
        if self.outline.rows("activities") <= self.outline.rows("stripes") {
            return Ok(None);
        }
        let Some(stripes) = self.stripes(grain_ns)? else { return Ok(None) };
        let numbers = stripes.iter().map(|it| it.activity).sorted_unstable().dedup().collect_vec();
        let file = commit.contents(&self.outline, "activities")?;
        let picked = file.map(|(path, contents)| pick_activities(&path, contents, &numbers));
        match picked.transpose()? {
            Some(picked) if picked.len() == numbers.len() => Ok(Some((numbers, picked))),
            _ => Err(commit.set_aside(&self.outline, "activities")),
        }
    }

    pub fn sites(&self) -> Result<Cow<'_, [Site]>> {
        self.table("sites", |tables| &tables.sites, |site| self.has_site(site.site))
    }

    /// Those in the window, and those that have no time.
    pub fn samples(&self, window: Window) -> Result<Vec<Sample>> {
        let keep = |sample: &Sample| sample.time_ns.is_none_or(|at| window.holds(at));
        match &self.source {
            Source::Memory(tables) => Ok(tables.samples.iter().copied().filter(keep).collect()),
            Source::Commit(commit) => {
                self.rows(commit, "samples", |sample: &Sample| self.has_site(sample.site), keep)
            }
        }
    }

    /// The samples, some of which may be added up across their times.
    pub fn instructions(&self) -> Result<Cow<'_, [Sample]>> {
        let table = if self.outline.rows("instructions") > 0 { "instructions" } else { "samples" };
        self.table(table, |tables| &tables.samples, |sample| self.has_site(sample.site))
    }

    /// In the order in which they arrived.
    pub fn readings(&self) -> Result<Cow<'_, [Reading]>> {
        let is_sound =
            |row: &Reading| [row.metrics.len(), row.units.len()] == [row.values.len(); 2];
        self.table("readings", |tables| &tables.readings, is_sound)
    }

    fn has_site(&self, site: u32) -> bool {
        u64::from(site) < self.outline.rows("sites")
    }

    fn table<T: Row + Clone>(
        &self,
        table: &str,
        in_memory: fn(&Tables) -> &[T],
        is_sound: impl Fn(&T) -> bool,
    ) -> Result<Cow<'_, [T]>> {
        match &self.source {
            Source::Memory(tables) => Ok(in_memory(tables).into()),
            Source::Commit(commit) => Ok(self.rows(commit, table, is_sound, |_| true)?.into()),
        }
    }

    fn rows<T: Row>(
        &self,
        commit: &Shelved,
        table: &str,
        is_sound: impl Fn(&T) -> bool,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let (mut kept, mut count) = (Vec::new(), 0);
        if let Some((path, contents)) = commit.contents(&self.outline, table)? {
            read_rows(&path, contents, |row| {
                count += 1;
                kept.extend(Some(row).filter(&keep));
            })?;
        }
        let is_whole = count == self.outline.rows(table) && kept.iter().all(is_sound);
        if is_whole { Ok(kept) } else { Err(commit.set_aside(&self.outline, table)) }
    }
}
