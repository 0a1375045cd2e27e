//! What the agent and the collector must agree on: the wire schema `gpuagent.v1`, how a batch is
//! built and checked, the files that hold batches, and where the two meet.

pub mod access;
mod builder;
mod communication;
mod cupti;
mod draft;
pub mod job;
pub mod journal;
mod labels;
mod launch;
mod loss;
mod parts;
pub mod places;
mod private;
mod program;
pub mod rollup;
mod shape_encoding;
mod socket;
mod spans;
pub mod spool;
mod validate;
mod weight;

use std::time::{SystemTime, UNIX_EPOCH};

pub use builder::BatchBuilder;
pub use communication::is_communication;
pub use draft::Draft;
pub use loss::LossUnit;
pub use parts::Parts;
pub use socket::connect;
pub use spans::Span;
pub use validate::{
    InvalidBatch, MAX_BATCH_BYTES, MAX_DURATION_NS, MAX_NAME_BYTES, MAX_STACKS, MAX_TIME_NS,
};
pub use weight::MAX_PROCESS_BYTES;
use xxhash_rust::xxh3::xxh3_64;

include!(concat!(env!("OUT_DIR"), "/gpuagent.v1.rs"));

/// The schema itself, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/schema.bin"));

/// Far above the largest cubins in cuDNN and NCCL.
pub const MAX_CUBIN_BYTES: usize = 256 << 20;

/// Gives the same as [`cubin_crc`], a piece at a time.
#[derive(Default)]
pub struct CubinHasher(blake3::Hasher);

impl CubinHasher {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    pub fn digest(&self) -> u64 {
        let mut start = [0; 8];
        self.0.finalize_xof().fill(&mut start);
        u64::from_be_bytes(start)
    }
}

/// Names a cubin by the start of its BLAKE3 hash, so that no one can make up another with the same
/// name. CUPTI's own CRC reads about thirty bytes, and collides.
pub fn cubin_crc(cubin: &[u8]) -> u64 {
    let mut hasher = CubinHasher::new();
    hasher.update(cubin);
    hasher.digest()
}

/// Processes that give their run the same name belong to the same run.
pub fn run_id(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

pub fn unix_time_ns() -> i64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.map_or(0, |elapsed| elapsed.as_nanos() as i64)
}
