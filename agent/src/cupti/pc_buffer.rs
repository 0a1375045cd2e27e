//! The nest of arrays in which CUPTI returns PC samples.

use gpuagent_stalls::Reasons;

use super::abi::*;
use super::{Name, Version};

/// Room for each PC.
pub const MAX_REASONS: usize = Reasons::MAX_COUNTERS;

/// The samples of one instruction.
pub struct PcRecord<'a> {
    pub cubin_crc: u64,
    pub function: Name,
    pub offset: u64,
    reasons: &'a [CUpti_PCSamplingStallReason],
}

impl PcRecord<'_> {
    /// Each reason's index, with its count.
    pub fn counts(&self) -> impl Iterator<Item = (u32, u32)> {
        self.reasons.iter().map(|reason| (reason.pcSamplingStallReasonIndex, reason.samples))
    }
}

/// All on the heap, so that moving it moves nothing that CUPTI points to.
pub struct PcBuffer {
    header: Vec<CUpti_PCSamplingData>,
    /// `CUpti_PCSamplingPCData`s, whose size depends on the version.
    pcs: Vec<u64>,
    /// `CUpti_PCSamplingStallReason`s. Zeroed words cost no memory until CUPTI writes to them.
    reasons: Vec<u64>,
    stride: usize,
    capacity: usize,
}

impl PcBuffer {
    pub fn new(version: Version, capacity: usize) -> Self {
        let stride = pc_data_stride(version);
        let mut buffer = Self {
            header: vec![CUpti_PCSamplingData::default()],
            pcs: vec![0; capacity * stride / size_of::<u64>()],
            reasons: vec![0; capacity * MAX_REASONS],
            stride,
            capacity,
        };
        buffer.reset();
        buffer
    }

    /// Empties it, and restores the capacities that CUPTI overwrites with counts.
    pub fn reset(&mut self) {
        let (pcs, reasons) =
            (self.pcs.as_mut_ptr().cast::<CUpti_PCSamplingPCData>(), self.reasons.as_mut_ptr());
        for index in 0..self.capacity {
            // SAFETY: both vectors were sized for `capacity` elements of these strides.
            unsafe {
                pcs.byte_add(index * self.stride).write(CUpti_PCSamplingPCData {
                    size: self.stride,
                    stallReasonCount: MAX_REASONS,
                    stallReason: reasons.add(index * MAX_REASONS).cast(),
                    ..Default::default()
                });
            }
        }
        self.header[0] = CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: self.capacity,
            pPcData: pcs,
            ..Default::default()
        };
    }

    pub fn as_mut_ptr(&mut self) -> *mut CUpti_PCSamplingData {
        self.header.as_mut_ptr()
    }

    pub fn header(&self) -> CUpti_PCSamplingData {
        // SAFETY: the vector has one element. Volatile, as CUPTI's own thread updates its counts.
        unsafe { self.header.as_ptr().read_volatile() }
    }

    pub fn is_empty(&self) -> bool {
        self.header().totalNumPcs == 0
    }

    /// Only while CUPTI is not writing to it.
    pub fn records(&self) -> impl Iterator<Item = PcRecord<'_>> {
        let pcs = self.pcs.as_ptr().cast::<CUpti_PCSamplingPCData>();
        // SAFETY: the counts are capped at our capacities, and the reasons are in our own vector.
        (0..self.header().totalNumPcs.min(self.capacity)).map(move |index| unsafe {
            let pc = pcs.byte_add(index * self.stride).read();
            PcRecord {
                cubin_crc: pc.cubinCrc,
                function: Name(pc.functionName),
                offset: pc.pcOffset,
                reasons: std::slice::from_raw_parts(
                    pc.stallReason,
                    pc.stallReasonCount.min(MAX_REASONS),
                ),
            }
        })
    }
}

// SAFETY: its pointers lead into its own vectors, or to names that never change.
unsafe impl Send for PcBuffer {}
