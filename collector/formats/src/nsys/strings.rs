//! The `StringIds` table. A join would look a name up, and copy it, for each row that uses it.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use crate::Problem;

const MAX_KNOWN_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 64;

pub struct Strings {
    /// `None` if the export has no such table.
    connection: Option<Connection>,
    known: HashMap<i64, String>,
    known_bytes: usize,
}

impl Strings {
    pub fn new(connection: Option<Connection>) -> Result<Self, Problem> {
        connection.iter().try_for_each(ensure_key)?;
        Ok(Self { connection, known: HashMap::default(), known_bytes: 0 })
    }

    /// Empty if there is none.
    pub fn get(&mut self, id: Option<i64>) -> Result<&str, Problem> {
        let Some((connection, id)) = self.connection.as_ref().zip(id) else { return Ok("") };
        if self.known_bytes > MAX_KNOWN_BYTES {
            (self.known, self.known_bytes) = Default::default();
        }
        Ok(match self.known.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let text = look_up(connection, id)?.unwrap_or_default();
                self.known_bytes += ENTRY_BYTES + text.len();
                place.insert(text)
            }
        })
    }
}

/// An export that was trimmed by copying its tables has none, and each look-up would read it all.
fn ensure_key(connection: &Connection) -> rusqlite::Result<()> {
    const KEY: &str = "SELECT 1 FROM pragma_table_info('StringIds') WHERE name = 'id' AND pk = 1";
    const KEYED_COPY: &str = "CREATE TEMP TABLE StringIds AS SELECT id, value FROM main.StringIds;
        CREATE INDEX temp.by_id ON StringIds(id)";
    if connection.prepare(KEY)?.exists([])? { Ok(()) } else { connection.execute_batch(KEYED_COPY) }
}

fn look_up(connection: &Connection, id: i64) -> rusqlite::Result<Option<String>> {
    let text = |row: &rusqlite::Row| {
        Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes().unwrap_or_default()).into_owned())
    };
    connection.query_row("SELECT value FROM StringIds WHERE id = ?", [id], text).optional()
}
