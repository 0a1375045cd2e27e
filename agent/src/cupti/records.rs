//! Reads the activity records in a filled buffer.

use std::ptr;

use gpuagent_proto::{Device, Kind};

use super::abi::*;
use super::{Cupti, Error, FilledBuffer, Name, Work};

pub enum Record {
    Work { what: Work, start: u64, end: u64, correlation: u32, bytes: u64, address: u64 },
    Device(Box<Device>),
    Other,
}

impl Cupti {
    /// After an error, the remaining records cannot be found.
    #[inline(always)]
    pub fn for_each_record(
        &self,
        buffer: &mut FilledBuffer,
        mut take: impl FnMut(Record),
    ) -> Result<(), Error> {
        let (start, size) = (buffer.words.as_mut_ptr().cast(), buffer.valid_bytes);
        let mut record = ptr::null_mut();
        if size == 0 {
            return Ok(());
        }
        loop {
            // SAFETY: the buffer holds `size` bytes of records, and `record` is null or the last one.
            match unsafe { call!(self, cuptiActivityGetNextRecord(start, size, &mut record)) } {
                // SAFETY: on success, CUPTI has pointed `record` at a whole record.
                Ok(()) => take(unsafe { read(record) }),
                Err(Error::Call { code: CUPTI_ERROR_MAX_LIMIT_REACHED, .. }) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}

/// The kinds of record name their common fields alike, but keep them at different offsets.
macro_rules! timed {
    ($record:ident, $what:expr, $bytes:expr) => {
        Record::Work {
            what: $what,
            start: $record.start,
            end: $record.end,
            correlation: $record.correlationId,
            bytes: $bytes,
            address: 0,
        }
    };
}

macro_rules! work {
    ($record:ident, $kind:ident, $graph_node:expr) => {{
        let place = [$record.deviceId, $record.contextId, $record.streamId, $record.graphId];
        Work::new(Kind::$kind, place, $graph_node)
    }};
}

macro_rules! copy {
    ($record:expr) => {{
        let c = $record;
        timed!(c, work!(c, Copy, c.graphNodeId).moving(c.copyKind, c.srcKind, c.dstKind), c.bytes)
    }};
}

/// # Safety
/// `record` points to a whole activity record.
#[inline(always)]
unsafe fn read(record: *const u8) -> Record {
    // SAFETY: every record starts with its kind, and each arm reads the layout of that kind.
    unsafe {
        match record.cast::<u32>().read_unaligned() {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                let k = CUpti_ActivityKernel::read(record);
                let registers = k.registersPerThread.into();
                let shared = k.staticSharedMemory.saturating_add(k.dynamicSharedMemory);
                let launch =
                    [k.gridX, k.gridY, k.gridZ, k.blockX, k.blockY, k.blockZ, registers, shared];
                timed!(k, work!(k, Kernel, k.graphNodeId).launching(Name(k.name), launch), 0)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => copy!(CUpti_ActivityMemcpy::read(record)),
            CUPTI_ACTIVITY_KIND_MEMCPY2 => copy!(CUpti_ActivityMemcpyPtoP::read(record)),
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let memset = CUpti_ActivityMemset::read(record);
                timed!(memset, work!(memset, Memset, memset.graphNodeId), memset.bytes)
            }
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                let graph = CUpti_ActivityGraphTrace::read(record);
                timed!(graph, work!(graph, Graph, 0), 0)
            }
            kind @ (CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME) => {
                let call = CUpti_ActivityAPI::read(record);
                let place =
                    [(kind == CUPTI_ACTIVITY_KIND_DRIVER).into(), call.cbid, call.threadId, 0];
                timed!(call, Work::new(Kind::Api, place, 0), 0)
            }
            CUPTI_ACTIVITY_KIND_MEMORY2 => memory(&CUpti_ActivityMemory::read(record)),
            // A device that `CUDA_VISIBLE_DEVICES` hides must not lend its name to a visible one's id.
            CUPTI_ACTIVITY_KIND_DEVICE => match CUpti_ActivityDevice::read(record) {
                CUpti_ActivityDevice { isCudaVisible: 0, .. } => Record::Other,
                visible => Record::Device(device(&visible)),
            },
            _ => Record::Other,
        }
    }
}

#[inline(always)]
fn memory(record: &CUpti_ActivityMemory) -> Record {
    let kind = match record.memoryOperationType {
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => Kind::Allocation,
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => Kind::Free,
        _ => return Record::Other,
    };
    Record::Work {
        what: Work::new(kind, [record.deviceId, 0, 0, 0], 0).moving(0, 0, record.memoryKind as u8),
        start: record.timestamp,
        end: record.timestamp,
        correlation: record.correlationId,
        bytes: record.bytes,
        address: record.address,
    }
}

#[cold]
fn device(record: &CUpti_ActivityDevice) -> Box<Device> {
    Box::new(Device {
        ordinal: record.id,
        uuid: Some(uuid::Uuid::from_bytes(record.uuid))
            .filter(|uuid| !uuid.is_nil())
            .map(String::from)
            .unwrap_or_default(),
        // The headers disagree on who frees this name, so it is left alone.
        name: Name(record.name).text().into_owned(),
        compute_major: record.computeCapabilityMajor,
        compute_minor: record.computeCapabilityMinor,
        sm_count: record.numMultiprocessors,
        max_warps_per_sm: record.maxWarpsPerMultiprocessor,
        max_blocks_per_sm: record.maxBlocksPerMultiprocessor,
        registers_per_sm: record.maxRegistersPerMultiprocessor,
        shared_bytes_per_sm: record.maxSharedMemoryPerMultiprocessor,
        clock_khz: record.coreClockRate,
        memory_bytes: record.globalMemorySize,
        memory_bytes_per_second: record.globalMemoryBandwidth.saturating_mul(1000),
    })
}
