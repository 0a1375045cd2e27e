//! The SQLite database that `nsys export` writes.

mod activity;
mod database;
mod file;
mod ids;
mod processes;
mod rows;
mod strings;
mod targets;

use std::cell::Cell;
use std::path::Path;
use std::thread;

use activity::Importer;
use database::Database;
use file::Export;

use crate::Problem;
use crate::output::Output;
use crate::source::Source;

/// Of the time that a compressed file takes. Its rows take the rest.
const INFLATING_SHARE: f64 = 0.25;
const ROWS_PER_UPDATE: u64 = 1 << 14;

/// Returns the fingerprint.
pub fn read(
    path: &Path,
    source: &Source,
    progress: &dyn Fn(u64),
    output: &mut Output,
) -> Result<u64, Problem> {
    let first_share = if source.is_gzipped { INFLATING_SHARE } else { 0.0 };
    let export =
        Export::prepare(path, source, &|done| progress((done as f64 * first_share) as u64))?;
    let database = Database::open(export.path())?;
    if !["StringIds", "META_DATA_EXPORT", "EXPORT_META_DATA"].iter().any(|it| database.has(it)) {
        return Err(Problem::foreign("it is a SQLite database of another kind"));
    }
    thread::scope(|threads| {
        let hashing = threads.spawn(|| export.fingerprint());
        let (rows, done) = (activity::count_rows(&database)?, Cell::new(0_u64));
        let count_row = || {
            done.update(|done| done + 1);
            if done.get().is_multiple_of(ROWS_PER_UPDATE) {
                let share = first_share + (1.0 - first_share) * done.get() as f64 / rows as f64;
                progress((source.size as f64 * share) as u64);
            }
        };
        Importer::new(&database, output, &count_row)?.run()?;
        hashing.join().expect("hashing does not panic")
    })
}
