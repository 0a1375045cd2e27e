//! Merges PC samples on (cubin CRC, function, offset), from CUPTI's records to a batch.
//!
//! No instruction is ever looked up. Its counts are appended to a list for its 4 KiB of code, and
//! each list is added up at the end in one small array. So the cost of a record does not depend on
//! how many instructions there are.

mod page;
mod reasons;
mod table;

pub use reasons::{Counter, Reasons};
pub use table::{CubinName, Intake, Source, StallTable};
