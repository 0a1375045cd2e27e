//! The data folder: a durable log, sealed into Parquet parts with rollups.
//!
//! ```text
//! FORMAT                     the format version
//! catalog.json               a cache of what the runs hold
//! log/ID.journal             acknowledged batches, not yet sealed
//! runs/RUN/N/manifest.json   a commit: one run's share of a log, an import, or earlier commits
//! runs/RUN/N/PART.TABLE.parquet
//! cubins/CRC.cubin
//! ```
//!
//! A commit appears by one rename and never changes, so readers need no lock, and any number of
//! writers can share a folder. With a bucket, only the log stays on this machine: see `shelf`.

mod catalog;
mod chunks;
mod commit;
mod cubins;
mod error;
mod facts;
mod files;
mod folder;
mod glance;
mod history;
mod import;
mod lanes;
mod ledger;
mod limits;
mod location;
mod log;
mod manifest;
mod outline;
mod part;
mod part_builder;
pub mod rollup;
mod room;
mod seal;
mod shelf;
mod shelved;
mod snapshot;
mod tables;
mod upkeep;
mod writer;

pub use chunks::{Chunks, Order};
pub use commit::Draft;
pub use cubins::CubinUpload;
pub use error::{Error, Result};
pub use facts::ProcessFacts;
pub use folder::Store;
pub use import::Import;
pub use limits::Limits;
pub use location::Location;
pub use outline::{Lane, Outline, RolledUp, SharedLane};
pub use part::{Detail, Part, Side, Window};
pub use shelved::PackedPart;
pub use snapshot::{Run, Snapshot};
pub use tables::{Activity, Columns, Reading, Sample, Site, Stripe, Striper, Track};
pub use writer::{Ticket, Writer};
