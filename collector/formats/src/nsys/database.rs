//! Reads tables whose presence and columns differ from one export to the next.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, mpsc};
use std::thread;

use foldhash::HashSet;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::rows::{Columns, Row, Rows};
use crate::{MAX_VALUE_BYTES, Problem};

pub struct Database {
    connection: Mutex<Connection>,
    tables: HashSet<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Scan<'a> {
    pub table: &'a str,
    /// Those that will be read, with spaces between, or none for all. SQLite's time goes by the column.
    pub columns: &'a str,
    /// Columns of ids into `StringIds`. The first that is set gives [`Row::name`].
    pub names: &'a [&'a str],
    /// `WHERE` and `ORDER BY`.
    pub clauses: &'a str,
}

impl Database {
    /// As immutable, so that SQLite takes no lock and creates no file beside it.
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES as i32)?;
        let tables = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self { connection: connection.into(), tables })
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
        let sql = self.sql(scan)?;
        let columns = Columns::new(self.connection().prepare(&sql)?.column_names());
        let (width, (sender, receiver)) = (columns.len(), mpsc::sync_channel(2));
        let query = move || {
            let connection = self.connection();
            let mut statement = connection.prepare(&sql)?;
            let mut found = statement.query([])?;
            while let Some(rows) = Rows::take(&mut found, width)?
                && sender.send(rows).is_ok()
            {}
            Ok(())
        };
        thread::scope(|threads| {
            let querying = threads.spawn(query);
            let visited = receiver
                .into_iter()
                .try_for_each(|rows: Rows| rows.iter(&columns).try_for_each(|row| visit(&row)));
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

    fn sql(
        &self,
        Scan { table, columns: wanted, names, clauses }: Scan,
    ) -> Result<String, Problem> {
        // This also refuses a column name that is not UTF-8, on which rusqlite would panic.
        let columns: HashSet<String> = self
            .connection()
            .prepare("SELECT name FROM pragma_table_xinfo(?)")?
            .query_map([table], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let present = names.iter().filter(|&&name| columns.contains(name));
        let ids: String = present.map(|column| format!("t.{column}, ")).collect();
        let select = |name: &str| columns.contains(name).then(|| format!("t.{name} AS \"{name}\""));
        let selected: Vec<_> = wanted.split(' ').filter_map(select).collect();
        let selected = if selected.is_empty() { "t.*".into() } else { selected.join(", ") };
        if ids.is_empty() || !self.has("StringIds") {
            return Ok(format!("SELECT {selected} FROM {table} AS t {clauses}"));
        }
        Ok(format!(
            "SELECT {selected}, s.value AS resolvedName FROM {table} AS t \
             LEFT JOIN StringIds AS s ON s.id = coalesce({ids}NULL) {clauses}"
        ))
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::TooBig) => Self::TooLarge,
            // Only sorting writes.
            Some(ErrorCode::DiskFull) => Self::Scratch(std::io::Error::other(error)),
            Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => {
                Self::Unreadable(std::io::Error::other(error))
            }
            _ => Self::Damaged(error.to_string()),
        }
    }
}
