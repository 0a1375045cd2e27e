//! The one form in which every report reaches every interface.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::Value;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Column {
    /// Ends in its unit, such as `_ns` or `_pct`.
    pub key: Cow<'static, str>,
    /// Only the columns that have one are shown to people.
    pub heading: Option<Cow<'static, str>>,
}

pub trait Row {
    const COLUMNS: &[Column];
    fn cells(self) -> Vec<Value>;
}

/// Declares a report's row. A field with `=> "HEADING"` is also shown in tables.
macro_rules! row {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty $(=> $heading:literal)?,)* }) => {
        $(#[$meta])*
        $visibility struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl $crate::answer::Row for $name {
            const COLUMNS: &[$crate::Column] = &[$($crate::Column { key: std::borrow::Cow::Borrowed(stringify!($field)), heading: row!(@heading $($heading)?) }),*];

            fn cells(self) -> Vec<serde_json::Value> {
                vec![$(self.$field.into()),*]
            }
        }
    };
    (@heading $heading:literal) => { Some(std::borrow::Cow::Borrowed($heading)) };
    (@heading) => { None };
}

/// Rows are made as they are read, so that those past a limit cost nothing.
pub struct Table<'a> {
    pub columns: Cow<'static, [Column]>,
    pub rows: Box<dyn Iterator<Item = Result<Vec<Value>>> + 'a>,
    /// How many rows there are before any limit.
    pub total: u64,
}

impl<'a> Table<'a> {
    pub(crate) fn new<R: Row + 'a>(
        rows: impl IntoIterator<Item = R, IntoIter: ExactSizeIterator + 'a>,
    ) -> Self {
        let rows = rows.into_iter();
        Self::streamed(rows.len() as u64, rows.map(Ok))
    }

    pub(crate) fn streamed<R: Row>(total: u64, rows: impl Iterator<Item = Result<R>> + 'a) -> Self {
        Self {
            columns: R::COLUMNS.into(),
            rows: Box::new(rows.map(|row| row.map(R::cells))),
            total,
        }
    }

    pub fn limited(self, limit: usize) -> Self {
        Self { rows: Box::new(self.rows.take(limit)), ..self }
    }
}

pub struct Answer<'a> {
    pub rows: Table<'a>,
    /// Further tables, each with its key.
    pub sections: Vec<(&'static str, Table<'a>)>,
    pub notes: Vec<String>,
}

impl<'a> Answer<'a> {
    pub(crate) fn new(rows: Table<'a>) -> Self {
        Self { rows, sections: Vec::new(), notes: Vec::new() }
    }

    pub(crate) fn with(mut self, key: &'static str, section: Table<'a>) -> Self {
        self.sections.push((key, section));
        self
    }

    pub(crate) fn noting(mut self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    pub fn only(mut self, key: &str) -> Result<Self> {
        let keys = || ["rows"].into_iter().chain(self.sections.iter().map(|section| section.0));
        match keys().position(|known| known == key) {
            Some(0) => {}
            Some(position) => self.rows = self.sections.swap_remove(position - 1).1,
            None => {
                return Err(Error::NoSuchSection { wanted: key.into(), known: keys().join(", ") });
            }
        }
        Ok(Self { sections: Vec::new(), ..self })
    }

    /// Says what would give a report with no rows something to show.
    pub(crate) fn if_empty(self, note: &str) -> Self {
        let is_empty = self.rows.total == 0;
        self.noting(is_empty.then_some(note))
    }
}

/// Absent when there is no whole to be a part of.
pub fn percent(part: u64, whole: u64) -> Option<f64> {
    weighted_percent(part.into(), whole.into())
}

pub fn weighted_percent(part: u128, whole: u128) -> Option<f64> {
    (whole > 0).then(|| 100.0 * part as f64 / whole as f64)
}

pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
