//! The Parquet tables of a part.

#[macro_use]
mod column;
mod activities;
mod encodings;
mod file;
mod readings;
mod samples;
mod span_columns;
mod spans;
pub mod stripes;

pub use activities::{Activity, ActivityRow};
pub use column::Row;
pub use file::{Checksum, read_rows, write_rows};
pub use readings::Reading;
pub use samples::{Sample, Site, by_instruction, instructions_of};
pub use span_columns::{Columns, RowGroup};
pub use spans::write_spans;
pub use stripes::{Stripe, Striper, Track};
