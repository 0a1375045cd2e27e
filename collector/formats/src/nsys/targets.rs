//! What an export says about its host, GPUs and ranks. Its environment is never read.

use foldhash::HashMap;
use gpuagent_proto::Device;

use super::database::{Database, Scan};
use super::ids::ProcessId;
use super::rows::Row;
use crate::Problem;
use crate::draft::Draft;
use crate::output::Identity;
use crate::record::device_name;

#[derive(Default)]
pub struct Targets {
    /// What the rows' times count from.
    pub start_ns: i64,
    host: Option<String>,
    ranks: HashMap<ProcessId, u32>,
    /// By the host's numbering.
    gpus: HashMap<u32, Device>,
    /// By pid and the process's own numbering, which `CUDA_VISIBLE_DEVICES` changes.
    visible: HashMap<(u32, u32), Device>,
}

impl Targets {
    pub fn read(database: &Database) -> Result<Self, Problem> {
        let mut targets = Self::default();
        database.for_each("TARGET_INFO_SESSION_START_TIME", |row| {
            targets.start_ns = row.or_zero("utcEpochNs");
        })?;
        let clauses = "WHERE name = 'Hostname'";
        let hostname = Scan { table: "TARGET_INFO_SYSTEM_ENV", clauses, ..Scan::default() };
        database.scan(hostname, |row| {
            targets.host = row.text("value").map(String::from);
            Ok(())
        })?;
        database.for_each("MPI_RANKS", |row| {
            let process = ProcessId::from_global(row.or_zero("globalTid"));
            targets.ranks.extend(row.integer("rank").map(|rank| (process, rank)));
        })?;
        // The name of the next table until 2021.
        database.for_each("TARGET_INFO_CUDA_GPU", |row| {
            targets.gpus.extend(row.integer("deviceId").map(|id| (id, gpu(row))));
        })?;
        database.for_each("TARGET_INFO_GPU", |row| {
            targets.gpus.insert(row.or_zero("id"), gpu(row));
        })?;
        database.for_each("TARGET_INFO_CUDA_DEVICE", |row| targets.add_visible(row))?;
        Ok(targets)
    }

    pub fn identity(&self, process: ProcessId, draft: &Draft) -> Identity {
        let pid = process.pid();
        let describe = |ordinal| self.visible.get(&(pid, ordinal)).or(self.gpus.get(&ordinal));
        Identity {
            host: self.host.clone(),
            pid,
            rank: self.ranks.get(&process).copied(),
            world_size: None,
            devices: draft.devices(|ordinal| describe(ordinal).cloned()),
        }
    }

    fn add_visible(&mut self, row: &Row) {
        let whole = row.integer("gpuId").and_then(|id| self.gpus.get(&id));
        let whole = whole.cloned().unwrap_or_default();
        // A MIG instance has an identity and a size of its own.
        let device = Device {
            uuid: uuid(row).unwrap_or(whole.uuid),
            sm_count: row.integer("numMultiprocessors").unwrap_or(whole.sm_count),
            ..whole
        };
        self.visible.insert((row.or_zero("pid"), row.or_zero("cudaId")), device);
    }
}

fn gpu(row: &Row) -> Device {
    Device {
        ordinal: 0,
        uuid: uuid(row).unwrap_or_default(),
        name: device_name(&row.text("name").unwrap_or_default()),
        compute_major: row.or_zero("computeMajor"),
        compute_minor: row.or_zero("computeMinor"),
        sm_count: row.or_zero("smCount"),
        max_warps_per_sm: row.or_zero("maxWarpsPerSm"),
        max_blocks_per_sm: row.or_zero("maxBlocksPerSm"),
        registers_per_sm: row.or_zero("maxRegistersPerSm"),
        shared_bytes_per_sm: row.or_zero("maxShmemPerSm"),
        clock_khz: (row.or_zero::<u64>("clockRate") / 1000) as u32,
        memory_bytes: row.or_zero("totalMemory"),
        memory_bytes_per_second: row.or_zero("memoryBandwidth"),
    }
}

/// As the agent writes it, so that one GPU is known as one. All zeros means unknown.
fn uuid(row: &Row) -> Option<String> {
    let text = row.text("uuid")?;
    let bare = text.trim_start_matches("GPU-").trim_start_matches("MIG-");
    let is_uuid = bare.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    (is_uuid && bare.contains(|digit| !"0-".contains(digit))).then(|| bare.to_ascii_lowercase())
}
