//! Rows that have been copied out of SQLite, and are read by their columns' names.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::sync::mpsc::SyncSender;

use rusqlite::functions::{Aggregate, Context};
use rusqlite::types::{Null, ValueRef};

pub const NAME_ID: &str = "the id of its name";

/// Enough that handing them to another thread costs little, and few enough to stay in cache.
const VALUES_AT_ONCE: usize = 8 << 10;
const TEXT_BYTES_AT_ONCE: usize = 256 << 10;

/// Far more than the names that are asked of one table.
const SLOTS: usize = 1 << 10;

pub struct Columns {
    names: Vec<String>,
    /// The last name asked for at each hash of an address, which is far quicker than its text's.
    asked: Box<[Cell<Option<Place>>; SLOTS]>,
}

type Place = (&'static str, Option<usize>);

impl Columns {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, asked: Box::new([const { Cell::new(None) }; SLOTS]) }
    }

    #[inline]
    fn position(&self, name: &'static str) -> Option<usize> {
        let slot = &self.asked[name.as_ptr().addr() % SLOTS];
        match slot.get() {
            Some((asked, position)) if std::ptr::eq(asked, name) => position,
            _ => {
                let position = self.search(name);
                slot.set(Some((name, position)));
                position
            }
        }
    }

    #[cold]
    fn search(&self, name: &str) -> Option<usize> {
        self.names.iter().rposition(|known| known == name)
    }
}

enum Value {
    Integer(i64),
    /// Within [`Rows::texts`].
    Text(usize),
    Other,
}

#[derive(Default)]
pub struct Rows {
    values: Vec<Value>,
    /// Within `bytes`.
    texts: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

/// An SQL aggregate that sends on its rows. SQLite gives a function its arguments at a fraction of
/// the cost of stepping through a result's columns.
pub struct Gatherer(pub SyncSender<Option<Rows>>);

impl Gatherer {
    fn send(&self, rows: Rows) -> rusqlite::Result<()> {
        let unwanted = |_| rusqlite::Error::UserFunctionError("its reader has stopped".into());
        self.0.send(Some(rows)).map_err(unwanted)
    }
}

impl Aggregate<Rows, Null> for Gatherer {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Rows> {
        Ok(Rows::default())
    }

    fn step(&self, row: &mut Context, rows: &mut Rows) -> rusqlite::Result<()> {
        if rows.values.len() + row.len() > VALUES_AT_ONCE || rows.bytes.len() > TEXT_BYTES_AT_ONCE {
            let values = Vec::with_capacity(VALUES_AT_ONCE);
            self.send(std::mem::replace(rows, Rows { values, ..Rows::default() }))?;
        }
        let Rows { values, texts, bytes } = rows;
        values.extend((0..row.len()).map(|column| match row.get_raw(column) {
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Text(text) | ValueRef::Blob(text) => {
                texts.push(bytes.len()..bytes.len() + text.len());
                bytes.extend_from_slice(text);
                Value::Text(texts.len() - 1)
            }
            _ => Value::Other,
        }));
        Ok(())
    }

    fn finalize(&self, _: &mut Context, rows: Option<Rows>) -> rusqlite::Result<Null> {
        rows.map_or(Ok(()), |rows| self.send(rows)).map(|()| Null)
    }
}

impl Rows {
    pub fn iter<'a>(&'a self, columns: &'a Columns) -> impl Iterator<Item = Row<'a>> {
        self.values.chunks(columns.names.len()).map(|values| Row { values, rows: self, columns })
    }
}

/// A column that the table lacks reads as NULL.
pub struct Row<'a> {
    values: &'a [Value],
    rows: &'a Rows,
    columns: &'a Columns,
}

impl Row<'_> {
    #[inline]
    pub fn integer<T: TryFrom<i64>>(&self, column: &'static str) -> Option<T> {
        let Value::Integer(number) = self.values[self.columns.position(column)?] else {
            return None;
        };
        number.try_into().ok()
    }

    /// For the schema's fields in which zero means unknown.
    #[inline]
    pub fn or_zero<T: TryFrom<i64> + Default>(&self, column: &'static str) -> T {
        self.integer(column).unwrap_or_default()
    }

    pub fn text(&self, column: &'static str) -> Option<Cow<'_, str>> {
        let Value::Text(text) = self.values[self.columns.position(column)?] else { return None };
        let bytes = &self.rows.bytes[self.rows.texts[text].clone()];
        // The strict check is much the faster.
        Some(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }

    pub fn name_id(&self) -> Option<i64> {
        self.integer(NAME_ID)
    }
}
