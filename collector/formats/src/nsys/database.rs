//! Reads tables whose presence and columns differ from one export to the next.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, mpsc};
use std::thread;

use foldhash::HashSet;
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::functions::FunctionFlags;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::rows::{Columns, Gatherer, NAME_ID, Row};
use super::strings::Strings;
use crate::{MAX_VALUE_BYTES, Problem};

const CHUNKS_AHEAD: usize = 8;

pub struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
    tables: HashSet<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Scan<'a> {
    pub table: &'a str,
    /// Those that will be read, with spaces between, or none for all. SQLite's time goes by the column.
    pub columns: &'a str,
    /// Columns of ids into `StringIds`. The first that is set gives [`Row::name_id`].
    pub names: &'a [&'a str],
    /// `WHERE` and `ORDER BY`.
    pub clauses: &'a str,
}

/// As immutable, so that SQLite takes no lock and creates no file beside it.
fn connect(path: &Path) -> Result<Connection, Problem> {
    let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES as i32)?;
    Ok(connection)
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let connection = connect(path)?;
        let tables = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self { path: path.into(), connection: connection.into(), tables })
    }

    /// For scans beside this one's.
    pub fn reopen(&self) -> Result<Self, Problem> {
        Self::open(&self.path)
    }

    /// They have a connection of their own, so a visitor may use them.
    pub fn strings(&self) -> Result<Strings, Problem> {
        Strings::new(self.has("StringIds").then(|| connect(&self.path)).transpose()?)
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().expect("no holder panics")
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    pub fn count(&self, table: &str) -> Result<i64, Problem> {
        if !self.has(table) {
            return Ok(0);
        }
        Ok(self
            .connection()
            .query_one(&format!("SELECT count(*) FROM {table}"), [], |it| it.get(0))?)
    }

    /// A table that is absent has no rows. SQLite runs on another thread meanwhile, so `visit`
    /// must not use the database.
    pub fn scan(
        &self,
        scan: Scan,
        mut visit: impl FnMut(&Row) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if !self.has(scan.table) {
            return Ok(());
        }
        let (names, sql) = self.sql(scan)?;
        let (columns, (sender, receiver)) = (Columns::new(names), mpsc::sync_channel(CHUNKS_AHEAD));
        let query = move || {
            let (connection, gatherer) = (self.connection(), Gatherer(sender.clone()));
            let outcome = connection
                .create_aggregate_function("gather", -1, FunctionFlags::SQLITE_DIRECTONLY, gatherer)
                .and_then(|()| connection.query_one(&sql, [], |_| Ok(())));
            // The connection keeps its sender, so the channel does not close.
            _ = sender.send(None);
            Ok(outcome?)
        };
        thread::scope(|threads| {
            let querying = threads.spawn(query);
            let visited = (receiver.into_iter().map_while(|rows| rows))
                .try_for_each(|rows| rows.iter(&columns).try_for_each(|row| visit(&row)));
            visited.and(querying.join().expect("a query does not panic"))
        })
    }

    /// For a table that needs no names, order or filter, and a visitor that cannot fail.
    pub fn for_each(&self, table: &str, mut visit: impl FnMut(&Row)) -> Result<(), Problem> {
        self.scan(Scan { table, ..Scan::default() }, |row| {
            visit(row);
            Ok(())
        })
    }

    /// The names of its columns, and a query that gives each row to `gather`.
    fn sql(
        &self,
        Scan { table, columns: wanted, names, clauses }: Scan,
    ) -> Result<(Vec<String>, String), Problem> {
        let all: Vec<String> = self
            .connection()
            .prepare("SELECT name FROM pragma_table_xinfo(?)")?
            .query_map([table], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let is_wanted =
            |name: &&String| wanted.is_empty() || wanted.split(' ').any(|it| it == *name);
        let mut columns = all.iter().filter(is_wanted).cloned().collect_vec();
        let quoted = |name: &str| format!("t.\"{}\"", name.replace('"', "\"\""));
        let mut values = columns.iter().map(|name| quoted(name)).collect_vec();
        let ids = names.iter().filter(|&name| all.iter().any(|it| it == name));
        values.push(ids.rfold("NULL".into(), |rest, id| format!("ifnull(t.{id}, {rest})")));
        columns.push(NAME_ID.into());

        let aliases = (0..values.len()).map(|index| format!("c{index}")).collect_vec();
        let selected = values.iter().zip(&aliases).map(|(it, alias)| format!("{it} AS {alias}"));
        let rows = format!("SELECT {} FROM {table} AS t {clauses}", selected.format(", "));
        Ok((columns, format!("SELECT gather({}) FROM ({rows})", aliases.join(", "))))
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::TooBig) => Self::TooLarge,
            // Only sorting and indexing write.
            Some(ErrorCode::DiskFull) => Self::Scratch(std::io::Error::other(error)),
            Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => {
                Self::Unreadable(std::io::Error::other(error))
            }
            _ => Self::Damaged(error.to_string()),
        }
    }
}
