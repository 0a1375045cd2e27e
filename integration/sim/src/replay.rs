//! Scripts made from recordings of real GPUs.
//!
//! These readers share nothing with the collector's importers, so each checks the other.

mod kineto;
mod pc_samples;
mod recording;

pub use kineto::{kineto, kineto_flood};
pub use pc_samples::{PcRecords, pc_samples};
pub use recording::Recording;
