//! Questions about a store, answered as typed rows. Nothing here knows of terminals or networks.

#[macro_use]
mod answer;
pub mod diff;
mod error;
mod filter;
pub mod live;
mod names;
mod notes;
mod reasons;
mod report;
pub mod scope;
pub mod source;
pub mod tracks;
pub mod units;

pub use answer::{Answer, Column, Table};
pub use error::{Error, Result, persevere};
pub use filter::{Filter, Moment, Selector, parse_label};
pub use names::Name;
pub use report::{DiagnoseOptions, Report};
pub use scope::{Scope, find_run};
