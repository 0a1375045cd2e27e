//! PC sampling on one context, from `Enable` to `Disable`.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::abi::*;
use super::pc_buffer::{MAX_REASONS, PcBuffer};
use super::{Context, Cupti, Error};

/// What CUPTI still holds at `Disable` is lost unless it fits in here.
const CONFIGURED_PCS: usize = 8192;
const PCS_PER_CALL: usize = 1024;
/// Ends a drain that CUPTI keeps refilling. The next drain gets the rest.
const MAX_CALLS_PER_DRAIN: usize = 256;
/// Host memory for about 40,000 PCs between drains.
const SCRATCH_BYTES: u64 = 8 << 20;

/// `None` leaves a value to CUPTI.
#[derive(Clone, Copy, Debug)]
pub struct SamplerConfig {
    pub period: Option<u32>,
    pub hardware_buffer_bytes: Option<u64>,
    /// Sample between `start` and `stop`, and not all the time.
    pub windowed: bool,
}

/// Where a drain puts what it finds.
pub trait Harvest {
    fn pcs(&mut self, buffer: &PcBuffer);
    fn dropped(&mut self, samples: u64);
    /// CUPTI had more than it could hand over.
    fn overflowed(&mut self);
}

/// Holds the GPU's one sampling slot until [`disable`](Self::disable).
pub struct Sampler {
    cupti: &'static Cupti,
    context: Arc<Context>,
    /// CUPTI writes to this one at any time, so it is freed only after a successful `Disable`.
    configured: ManuallyDrop<PcBuffer>,
    output: PcBuffer,
}

macro_rules! params {
    ($type:ident, $sampler:expr $(, $field:ident: $value:expr)*) => {
        &mut $type {
            size: size_of::<$type>(),
            pPriv: std::ptr::null_mut(),
            ctx: $sampler.context.live_handle()?,
            $($field: $value,)*
        }
    };
}

fn attribute(kind: u32, value: u64) -> CUpti_PCSamplingConfigurationInfo {
    // On a little-endian machine, this also sets the union's 32-bit members.
    CUpti_PCSamplingConfigurationInfo {
        attributeType: kind,
        attributeStatus: 0,
        attributeData: [value, 0, 0],
    }
}

impl Sampler {
    pub fn enable(cupti: &'static Cupti, context: Arc<Context>) -> Result<Self, Error> {
        // Allocating between `Enable` and configuring has been seen to make the latter fail.
        let configured = PcBuffer::new(cupti.version, CONFIGURED_PCS);
        let output = PcBuffer::new(cupti.version, PCS_PER_CALL);
        let sampler = Self { cupti, context, configured: ManuallyDrop::new(configured), output };
        // SAFETY: the parameters are whole, and name a live context.
        match unsafe {
            call!(cupti, cuptiPCSamplingEnable(params!(CUpti_PCSamplingEnableParams, sampler)))
        } {
            Ok(()) => Ok(sampler),
            Err(error) => {
                drop(ManuallyDrop::into_inner(sampler.configured));
                Err(error)
            }
        }
    }

    pub fn configure(&mut self, config: SamplerConfig) -> Result<(), Error> {
        let wanted = [
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
                Some(CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS.into()),
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
                Some(self.configured.as_mut_ptr() as u64),
            ),
            (CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SCRATCH_BUFFER_SIZE, Some(SCRATCH_BYTES)),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
                config.period.map(u64::from),
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
                config.hardware_buffer_bytes,
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL,
                config.windowed.then_some(1),
            ),
        ];
        let (mut attributes, mut count) = (wanted.map(|_| attribute(0, 0)), 0);
        for (kind, value) in wanted {
            attributes[count] = attribute(kind, value.unwrap_or(0));
            count += usize::from(value.is_some());
        }
        let params = params!(CUpti_PCSamplingConfigurationInfoParams, self, numAttributes: count, pPCSamplingConfigurationInfo: attributes.as_mut_ptr());
        // SAFETY: `count` attributes are filled in, and the buffer among them outlives the sampling.
        unsafe { call!(self.cupti, cuptiPCSamplingSetConfigurationAttribute(params)) }?;
        attributes[..count].iter().try_for_each(|set| {
            self.cupti.check("setting a sampling attribute", set.attributeStatus)
        })
    }

    /// Each reason's index and name. Indexes differ from GPU to GPU.
    pub fn stall_reasons(&self) -> Result<Vec<(u16, String)>, Error> {
        let mut count = 0;
        let params =
            params!(CUpti_PCSamplingGetNumStallReasonsParams, self, numStallReasons: &mut count);
        // SAFETY: the parameters point to a live integer.
        unsafe { call!(self.cupti, cuptiPCSamplingGetNumStallReasons(params)) }?;
        if !(1..=MAX_REASONS).contains(&count) {
            return Err(Error::StallReasons(count));
        }
        let mut indexes = vec![0; count];
        let mut names = vec![[0; CUPTI_STALL_REASON_STRING_SIZE as usize]; count];
        let mut places: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
        let params = params!(CUpti_PCSamplingGetStallReasonsParams, self, numStallReasons: count, stallReasonIndex: indexes.as_mut_ptr(), stallReasons: places.as_mut_ptr());
        // SAFETY: there is room for `count` indexes, and for as many names of the documented size.
        unsafe { call!(self.cupti, cuptiPCSamplingGetStallReasons(params)) }?;
        let text = |name: &[u8]| {
            CStr::from_bytes_until_nul(name).unwrap_or_default().to_string_lossy().into_owned()
        };
        let small = |index: u32| u16::try_from(index).map_err(|_| Error::StallIndex(index));
        indexes
            .into_iter()
            .zip(&names)
            .map(|(index, name)| Ok((small(index)?, text(name))))
            .collect()
    }

    /// The period that is really in force.
    pub fn period(&self) -> Result<u32, Error> {
        let mut period = attribute(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, 0);
        let params = params!(CUpti_PCSamplingConfigurationInfoParams, self, numAttributes: 1, pPCSamplingConfigurationInfo: &mut period);
        // SAFETY: the parameters point to one live attribute.
        unsafe { call!(self.cupti, cuptiPCSamplingGetConfigurationAttribute(params)) }?;
        self.cupti.check("reading the sampling period", period.attributeStatus)?;
        Ok((period.attributeData[0] as u32).min(31))
    }

    pub fn start(&self) -> Result<(), Error> {
        // SAFETY: the parameters are whole, and name a live context.
        unsafe {
            call!(self.cupti, cuptiPCSamplingStart(params!(CUpti_PCSamplingEnableParams, self)))
        }
    }

    pub fn stop(&self) -> Result<(), Error> {
        // SAFETY: the parameters are whole, and name a live context.
        unsafe {
            call!(self.cupti, cuptiPCSamplingStop(params!(CUpti_PCSamplingEnableParams, self)))
        }
    }

    /// Takes what CUPTI has decoded so far, and tells whether the GPU took any samples at all.
    pub fn drain(&mut self, harvest: &mut impl Harvest) -> Result<bool, Error> {
        let mut any = false;
        for _ in 0..MAX_CALLS_PER_DRAIN {
            self.output.reset();
            let params = params!(CUpti_PCSamplingGetDataParams, self, pcSamplingData: self.output.as_mut_ptr());
            // SAFETY: the output buffer has the room that its header claims.
            unsafe { call!(self.cupti, cuptiPCSamplingGetData(params)) }?;
            let (output, configured) = (self.output.header(), self.configured.header());
            if output.hardwareBufferFull != 0 {
                return Err(Error::Call {
                    function: "cuptiPCSamplingGetData",
                    code: CUPTI_ERROR_OUT_OF_MEMORY,
                });
            }
            harvest.pcs(&self.output);
            harvest.dropped(output.droppedSamples);
            any |= output.totalSamples > 0 || output.totalNumPcs > 0;
            if [output.remainingNumPcs, configured.remainingNumPcs, configured.totalNumPcs]
                == [0; 3]
            {
                break;
            }
        }
        Ok(any)
    }

    /// Gives up the slot. CUPTI leaves its last samples in the configured buffer.
    pub fn disable(self, harvest: &mut impl Harvest) -> Result<(), Error> {
        let params = params!(CUpti_PCSamplingEnableParams, self);
        // SAFETY: the parameters are whole, and name a live context.
        unsafe { call!(self.cupti, cuptiPCSamplingDisable(params)) }?;
        let configured = ManuallyDrop::into_inner(self.configured);
        harvest.pcs(&configured);
        if configured.header().remainingNumPcs > 0 {
            harvest.overflowed();
        }
        Ok(())
    }
}
