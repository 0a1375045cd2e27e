//! A part: up to about a million spans of one run, with their samples and rollups.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use gpuagent_proto::Span;

use crate::chunks::Chunks;
use crate::error::{Error, Result};
use crate::outline::Outline;
use crate::rollup::Totals;
use crate::shelved::Shelved;
use crate::tables::{
    Activity, ActivityRow, Checksum, Reading, Row, RowGroup, Sample, Site, Stripe, by_instruction,
    instructions_of, read_rows, stripes, write_rows, write_spans,
};

/// Where a span happened. Each side has a table of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    Gpu,
    Host,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Gpu, Self::Host];

    pub fn of(activity: &Activity) -> Self {
        if activity.shape.kind().on_gpu() { Self::Gpu } else { Self::Host }
    }

    fn table(self) -> &'static str {
        ["gpu", "host"][self as usize]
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
    pub activities: Vec<(Activity, Totals)>,
    /// By [`Side`].
    pub spans: [Vec<Span>; 2],
    pub stripes: Vec<Stripe>,
    pub sites: Vec<Site>,
    pub samples: Vec<Sample>,
    pub readings: Vec<Reading>,
}

pub(crate) enum Source {
    /// Just built from the log.
    Memory(Tables),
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
        let activities = self.activities.iter().enumerate();
        let activities: Vec<_> = activities
            .map(|(index, (activity, totals))| ActivityRow::new(index, activity, totals))
            .collect();
        let mut files = BTreeMap::new();
        let mut write = |table: &str, rows: usize, to: &dyn Fn(&Path) -> Result<Checksum>| {
            if rows > 0 {
                files.insert(table.into(), to(&commit.join(table_file(part, table)))?);
            }
            Ok::<_, Error>(())
        };
        write("activities", activities.len(), &|path| write_rows(path, &activities))?;
        for (side, spans) in Side::BOTH.into_iter().zip(&self.spans) {
            write(side.table(), spans.len(), &|path| write_spans(path, spans))?;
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
    /// Whether it has totals for this side. It has the spans too, unless it is rolled up.
    pub fn has(&self, side: Side) -> bool {
        self.outline.spans[side as usize] > 0
    }

    /// Each with the totals of its spans in this part.
    pub fn activities(&self) -> Result<Vec<(Activity, Totals)>> {
        let commit = match &self.source {
            Source::Memory(tables) => return Ok(tables.activities.clone()),
            Source::Commit(commit) => commit,
        };
        let rows =
            self.rows(commit, "activities", |_| true)?.into_iter().map(ActivityRow::into_parts);
        let rows: Vec<_> = rows.collect();
        let is_sound = rows.iter().all(|(_, totals)| totals.is_consistent());
        if is_sound { Ok(rows) } else { Err(commit.set_aside(&self.outline, "activities")) }
    }

    /// In order of their starts: all the spans that touch the window, and maybe others.
    pub fn spans(&self, side: Side, window: Window, detail: Detail) -> Result<Chunks<'_>> {
        let commit = match &self.source {
            Source::Memory(tables) => {
                return Ok(Chunks::in_memory(&tables.spans[side as usize], window));
            }
            Source::Commit(commit) => commit,
        };
        let Some((_, contents)) = commit.contents(&self.outline, side.table())? else {
            return Ok(Chunks::default());
        };
        let on_damage = move || commit.set_aside(&self.outline, side.table());
        let groups = RowGroup::touching(contents, window).ok_or_else(on_damage)?;
        Ok(Chunks::stored(groups, detail, self.outline.rows("activities"), on_damage))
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

    pub fn sites(&self) -> Result<Cow<'_, [Site]>> {
        self.table("sites", |tables| &tables.sites, |site| self.has_site(site.site))
    }

    /// All those in the window, and maybe others.
    pub fn samples(&self, window: Window) -> Result<Cow<'_, [Sample]>> {
        let is_sound = |sample: &Sample| self.has_site(sample.site);
        let keep = |sample: &Sample| sample.time_ns.is_none_or(|at| window.holds(at));
        self.some_of("samples", |tables| &tables.samples, is_sound, keep)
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
        self.some_of(table, in_memory, is_sound, |_| true)
    }

    /// It may have other rows besides those to `keep`.
    fn some_of<T: Row + Clone>(
        &self,
        table: &str,
        in_memory: fn(&Tables) -> &[T],
        is_sound: impl Fn(&T) -> bool,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Cow<'_, [T]>> {
        match &self.source {
            Source::Memory(tables) => Ok(in_memory(tables).into()),
            Source::Commit(commit) => match self.rows(commit, table, keep)? {
                rows if rows.iter().all(is_sound) => Ok(rows.into()),
                _ => Err(commit.set_aside(&self.outline, table)),
            },
        }
    }

    fn rows<T: Row>(
        &self,
        commit: &Shelved,
        table: &str,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let (mut kept, mut count) = (Vec::new(), 0);
        if let Some((path, contents)) = commit.contents(&self.outline, table)? {
            read_rows(&path, contents, |mut rows| {
                count += rows.len() as u64;
                rows.retain(&keep);
                if kept.is_empty() { kept = rows } else { kept.append(&mut rows) }
            })?;
        }
        let is_whole = count == self.outline.rows(table);
        if is_whole { Ok(kept) } else { Err(commit.set_aside(&self.outline, table)) }
    }
}
