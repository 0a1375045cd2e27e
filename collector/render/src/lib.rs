//! Writes a report as a table, JSON or CSV, for the command line and the server alike.

mod csv;
mod json;
mod records;
mod table;
mod text;

use std::io::{self, Write};
use std::sync::Arc;

use gpucollector_reports::scope::Crew;
use gpucollector_reports::{Answer, Filter, Report, Scope, persevere};
use gpucollector_store::Store;
use serde::{Deserialize, Serialize};
pub use table::cell;
pub use text::{bar, fit, printable};

/// About a screenful.
const TABLE_ROWS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Report(#[from] gpucollector_reports::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub report: Report,
    pub filter: Filter,
    pub section: Option<String>,
    pub format: Format,
    /// Columns that a table may use.
    pub width: usize,
    /// Only the rows, to follow another report that has the notes.
    #[serde(default)]
    pub bare: bool,
}

impl Request {
    /// Returns the notes that the format has no place for.
    pub fn write(self, store: &Store, out: &mut dyn Write) -> Result<Vec<String>, Error> {
        self.write_with(store, None, out)
    }

    /// As [`write`](Self::write), with a crew to do the reading that it can.
    pub fn write_with(
        mut self,
        store: &Store,
        crew: Option<Arc<dyn Crew>>,
        out: &mut dyn Write,
    ) -> Result<Vec<String>, Error> {
        self.filter.selector.limit = self.format.limit(self.filter.selector.limit);
        persevere(|| {
            let scope = self.report.scope(store, &self.filter)?.with_crew(crew.clone());
            let answer = self.report.answer(&scope, self.section.as_deref())?;
            let written = self.write_answer(answer, &scope, out);
            scope.discard();
            Ok(written)
        })?
    }

    fn write_answer(
        &self,
        mut answer: Answer,
        scope: &Scope,
        out: &mut dyn Write,
    ) -> Result<Vec<String>, Error> {
        if self.bare {
            answer.notes.clear();
            answer.rows.total = answer.rows.total.min(scope.limit as u64);
        }
        self.format.write(answer, Layout { width: self.width, origin_ns: scope.origin_ns }, out)
    }
}

/// What a table needs to know besides its rows.
#[derive(Clone, Copy)]
pub struct Layout {
    pub width: usize,
    /// Moments are shown as the time since this.
    pub origin_ns: i64,
}

impl Format {
    /// Tables show the top rows unless asked for more. The other formats hold them all.
    pub fn limit(self, asked: Option<usize>) -> Option<usize> {
        asked.or((self == Self::Table).then_some(TABLE_ROWS))
    }

    /// Returns the notes that the format has no place for.
    pub fn write(
        self,
        answer: Answer,
        layout: Layout,
        out: &mut dyn Write,
    ) -> Result<Vec<String>, Error> {
        match self {
            Self::Table => table::write(answer, layout, out).map(|()| Vec::new()),
            Self::Json => json::write(answer, out).map(|()| Vec::new()),
            Self::Csv => csv::write(answer.rows, out).map(|()| answer.notes),
        }
    }
}
