//! The Parquet tables of a part.

#[macro_use]
mod column;
mod activities;
mod encodings;
mod file;
mod groups;
mod readings;
mod samples;
mod span_columns;
mod spans;
pub mod stripes;

pub use activities::{Activity, pick_activities, read_activities, write_activities};
pub use column::Row;
pub use file::{Checksum, ROW_GROUP_ROWS, read_rows, write_rows};
pub use groups::{ByProcess, Group, groups};
pub use readings::Reading;
pub use samples::{Sample, Site, by_instruction, instructions_of};
pub use span_columns::{Columns, RowGroup};
pub use spans::{Effort, write_spans};
pub use stripes::{Stripe, Striper, Track};
