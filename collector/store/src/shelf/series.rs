//! The unit whose commits are numbered, and so the unit that writers compete for.

use std::fmt;
use std::num::ParseIntError;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A bucket takes a few round trips to give out a number, so hundreds of hosts cannot share one
/// series. More would make the commits of a collector that serves many hosts needlessly small.
const SHARDS: u64 = 32;

/// A run or, in a bucket, one shard of it. All that a process sends is in one series, so a repeated
/// batch is found by looking there alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Series {
    pub run: u64,
    pub shard: Option<u8>,
}

impl Series {
    pub fn whole(run: u64) -> Self {
        Self { run, shard: None }
    }

    pub fn of_host(run: u64, host: &str) -> Self {
        Self { run, shard: Some((xxh3_64(host.as_bytes()) % SHARDS) as u8) }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.run)?;
        self.shard.map_or(Ok(()), |shard| write!(f, "/{shard:02}"))
    }
}

impl From<Series> for String {
    fn from(series: Series) -> Self {
        series.to_string()
    }
}

impl TryFrom<String> for Series {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (run, shard) = text.split_once('/').unzip();
        Ok(Self {
            run: u64::from_str_radix(run.unwrap_or(&text), 16)?,
            shard: shard.map(str::parse).transpose()?,
        })
    }
}
