//! `sql`: runs one read-only query.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gpucollector_render::{Format, Layout};
use gpucollector_reports::{Answer, Filter, Scope};
use gpucollector_sql::{Engine, Limits, Rows};
use gpucollector_store::Store;

use crate::cli::Place;
use crate::report::{flatten, print, width_of};

/// More than a report shows, as a query has its own LIMIT.
const TABLE_ROWS: usize = 100;

const EXAMPLES: &str = r#"Examples:
  gpucollector sql "SHOW TABLES"
  gpucollector sql "DESCRIBE kernels"
  gpucollector sql "SELECT operator_name, sum(duration_ns) AS gpu_ns FROM kernels GROUP BY 1 ORDER BY 2 DESC""#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// One SELECT, SHOW, DESCRIBE or EXPLAIN
    query: String,
    /// Stop the query after this long
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The most that sorts, joins, groups and the result may hold, in millions of bytes
    #[arg(long, value_name = "MB", default_value_t = 2000)]
    memory: usize,
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

pub fn sql(place: &Place, options: Options) -> Result<()> {
    let Options { query, timeout, memory, format, filter } = options;
    #[cfg(feature = "cluster")]
    let engine = crate::cluster::reach(place)?.map_or(Engine::Local, Engine::Cluster);
    #[cfg(not(feature = "cluster"))]
    let engine = crate::cluster::crew(place).map(|_| Engine::Local)?;
    let scope = Arc::new(Scope::new(&Store::open(&place.resolved_folder()?)?, &filter)?);
    let is_table = format == Format::Table;
    let limits = Limits {
        time: timeout,
        memory_bytes: memory.saturating_mul(1_000_000),
        rows: filter.selector.limit.unwrap_or(if is_table { TABLE_ROWS } else { usize::MAX }),
    };
    let rows = gpucollector_sql::query(scope.clone(), engine, query, limits)?;

    let mut answer = Answer { rows: rows.table(), sections: Vec::new(), notes: scope.notes() };
    let mut layout = Layout { width: width_of(io::stdout()), origin_ns: scope.origin_ns };
    if rows.is_cut {
        answer.notes.push("The query has more rows: see --limit.".into());
    } else if answer.rows.total == 0 {
        answer.notes.push("The query gave no rows.".into());
    }
    if is_table && answer.rows.total > 0 {
        answer.notes.extend(empty_columns_note(&rows));
        layout.width = layout.width.max(width_for_every_column(&rows));
    }
    print(|out| format.write(answer, layout, out).map_err(flatten))
}

/// A table leaves such columns out.
fn empty_columns_note(rows: &Rows) -> Option<String> {
    let is_empty = |column: &usize| rows.values().all(|row| row[*column].is_null());
    let keys: Vec<_> = (0..rows.keys.len()).filter(is_empty).map(|at| &*rows.keys[at]).collect();
    (!keys.is_empty()).then(|| format!("NULL in every row shown: {}.", keys.join(", ")))
}

/// A table drops the columns that do not fit, but a query asks for each of its own.
fn width_for_every_column(rows: &Rows) -> usize {
    // From a short number with its unit to the width that text is cut down to.
    const CELL_WIDTHS: (usize, usize) = (8, 30);
    const GAP_AND_SEPARATORS: usize = 4;
    let mut widths: Vec<_> = rows.keys.iter().map(String::len).collect();
    for row in rows.values() {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.to_string().len().clamp(CELL_WIDTHS.0, CELL_WIDTHS.1).max(*width);
        }
    }
    widths.iter().map(|width| width + GAP_AND_SEPARATORS).sum()
}
