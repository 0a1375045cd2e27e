//! Rows that have been copied out of SQLite, and are read by their columns' names.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashMap;
use rusqlite::types::ValueRef;

/// Enough that handing them to another thread costs little, and few enough to stay in cache.
const VALUES_AT_ONCE: usize = 8 << 10;
const TEXT_BYTES_AT_ONCE: usize = 256 << 10;

pub struct Columns {
    names: Vec<String>,
    /// By a name's address and length, which are far quicker to hash than its text.
    asked: RefCell<HashMap<(usize, usize), Option<usize>>>,
}

impl Columns {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self { names: names.map(str::to_owned).collect(), asked: RefCell::default() }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    #[inline]
    fn position(&self, name: &'static str) -> Option<usize> {
        let search = || self.names.iter().rposition(|known| known == name);
        *self.asked.borrow_mut().entry((name.as_ptr().addr(), name.len())).or_insert_with(search)
    }
}

enum Value {
    Integer(i64),
    /// Within [`Rows::text`].
    Text(Range<usize>),
    Other,
}

#[derive(Default)]
pub struct Rows {
    values: Vec<Value>,
    text: Vec<u8>,
}

impl Rows {
    /// The next few, unless there are no more.
    pub fn take(found: &mut rusqlite::Rows, width: usize) -> rusqlite::Result<Option<Self>> {
        let Self { mut values, mut text } = Self::default();
        while values.len() < VALUES_AT_ONCE
            && text.len() < TEXT_BYTES_AT_ONCE
            && let Some(row) = found.next()?
        {
            for column in 0..width {
                values.push(match row.get_ref(column)? {
                    ValueRef::Integer(number) => Value::Integer(number),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        text.extend_from_slice(bytes);
                        Value::Text(text.len() - bytes.len()..text.len())
                    }
                    _ => Value::Other,
                });
            }
        }
        Ok((!values.is_empty()).then_some(Self { values, text }))
    }

    pub fn iter<'a>(&'a self, columns: &'a Columns) -> impl Iterator<Item = Row<'a>> {
        self.values.chunks(columns.len()).map(|values| Row { values, text: &self.text, columns })
    }
}

/// A column that the table lacks reads as NULL.
pub struct Row<'a> {
    values: &'a [Value],
    text: &'a [u8],
    columns: &'a Columns,
}

impl Row<'_> {
    pub fn integer<T: TryFrom<i64>>(&self, column: &'static str) -> Option<T> {
        let Value::Integer(number) = self.values[self.columns.position(column)?] else {
            return None;
        };
        number.try_into().ok()
    }

    /// For the schema's fields in which zero means unknown.
    pub fn or_zero<T: TryFrom<i64> + Default>(&self, column: &'static str) -> T {
        self.integer(column).unwrap_or_default()
    }

    pub fn text(&self, column: &'static str) -> Option<Cow<'_, str>> {
        let Value::Text(range) = &self.values[self.columns.position(column)?] else { return None };
        let bytes = &self.text[range.clone()];
        // The strict check is much the faster.
        Some(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.text("resolvedName").unwrap_or_default()
    }
}
