//! What a manifest says of a part, so that most of its files need not be opened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::part::{Side, Window};
use crate::rollup::Mix;
use crate::tables::Checksum;

/// What one process ran on one device. A part that is rolled up has one for each slice of its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lane {
    pub process: u64,
    pub device: u32,
    pub mix: Mix,
}

/// What several processes ran on one GPU, where their lanes overlap and so do not add up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedLane {
    /// Each process, and its number for the GPU.
    pub seats: Vec<(u64, u32)>,
    pub mix: Mix,
}

/// Why a part has totals, but no spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RolledUp {
    ByAgent,
    StoreFull,
    Expired,
    Damaged,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    pub number: u32,
    /// From the first thing in it to the last. Absent if nothing in it has a time.
    pub extent: Option<(i64, i64)>,
    /// By [`Side`].
    pub(crate) spans: Vec<u64>,
    pub samples: u64,
    pub readings: u64,
    pub lanes: Vec<Lane>,
    /// A short cut, which a part may lack.
    pub shared_lanes: Vec<SharedLane>,
    pub rolled_up: Option<RolledUp>,
    /// Its activities have too few spans each for their rollups to pay, so those are left empty.
    pub lacks_totals: bool,
    /// Roughly the memory that it takes to rewrite it.
    pub(crate) weight: u64,
    /// By table. An empty table has no file.
    pub(crate) files: BTreeMap<String, Checksum>,
}

impl Outline {
    /// Whether or not they are rolled up.
    pub fn spans(&self, side: Side) -> u64 {
        self.spans.get(side as usize).copied().unwrap_or(0)
    }

    /// What has no time is in every window.
    pub fn may_touch(&self, window: Window) -> bool {
        self.extent.is_none_or(|extent| window.may_touch(extent))
    }

    pub fn lies_within(&self, window: Window) -> bool {
        self.extent.is_none_or(|extent| window.covers(extent))
    }

    pub fn first_ns(&self) -> i64 {
        self.extent.map_or(i64::MIN, |extent| extent.0)
    }

    pub(crate) fn rows(&self, table: &str) -> u64 {
        self.files.get(table).map_or(0, |file| file.rows)
    }

    /// Gives up a damaged table, and those that make no sense without it.
    pub(crate) fn do_without(&mut self, table: &str) {
        let tables: &[_] = match table {
            "gpu" | "host" | "memory" if !self.lacks_totals => {
                &["gpu", "host", "memory", "stripes"]
            }
            "host" | "memory" => {
                let side = if table == "host" { Side::Host } else { Side::Memory };
                self.spans.get_mut(side as usize).into_iter().for_each(|count| *count = 0);
                &[table, "stripes"]
            }
            "activities" | "gpu" => {
                self.spans.clear();
                &["activities", "gpu", "host", "memory", "stripes"]
            }
            "stripes" | "instructions" => &[table],
            "sites" | "samples" => {
                self.samples = 0;
                &["sites", "samples", "instructions"]
            }
            _ => {
                self.readings = 0;
                &[table]
            }
        };
        self.files.retain(|table, _| !tables.contains(&table.as_str()));
        if tables.contains(&"gpu") {
            self.rolled_up.get_or_insert(RolledUp::Damaged);
        }
    }
}
