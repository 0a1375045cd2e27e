//! NVIDIA's CUPTI behind safe types. Nothing outside this module touches a raw pointer.

/// Calls into CUPTI, unless we have stepped aside, and turns the result code into a `Result`.
macro_rules! call {
    ($cupti:expr, $function:ident($($argument:expr),*)) => {
        $cupti.resolved(stringify!($function), $cupti.functions.$function)
            .and_then(|function| $cupti.check(stringify!($function), function($($argument),*)))
    };
}

/// Like `call!`, for a function that takes one struct: sets these fields, and returns the struct.
macro_rules! ask {
    ($cupti:expr, $function:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut params = super::abi::Parameters::blank_for($cupti.functions.$function);
        $(params.$field = $value;)*
        call!($cupti, $function(&mut params)).map(|()| params)
    }};
}

mod abi;
mod activity;
mod buffers;
mod callbacks;
mod error;
mod functions;
#[cfg(test)]
mod header_check;
mod kinds;
mod launches;
mod library;
mod metrics;
mod pc_buffer;
mod pm_sampler;
mod range_profiler;
mod records;
mod sampler;
mod version;
mod work;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};

pub use buffers::{BUFFER_BYTES, BufferPool, FilledBuffer};
use callbacks::Subscriber;
pub use callbacks::{Context, Listener};
pub use error::{Error, Trouble};
use functions::Functions;
pub use kinds::{Calls, Graphs, Kinds};
pub use launches::{Api, ApiCall, LaunchWatch};
pub use library::library_holding;
pub use metrics::{Chip, Metric, Schedule};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
pub use pc_buffer::PcBuffer;
pub use pm_sampler::{PmSample, PmSampler};
pub use range_profiler::RangeProfiler;
pub use records::Record;
pub use sampler::{Harvest, Sampler, SamplerConfig};
pub use version::Version;
pub use work::{Name, Work};

/// The one copy of CUPTI in this process.
pub struct Cupti {
    functions: Functions,
    pub version: Version,
    pub simulated: bool,
    pid: u32,
    stepped_aside: AtomicBool,
    /// Each tolerated failure, and whether it has been reported.
    tolerated: Mutex<BTreeMap<String, bool>>,
    subscriber: Mutex<Subscriber>,
    profiler_initialized: OnceCell<()>,
}

impl Cupti {
    /// Only once the driver has called us: some versions crash when used without a driver.
    pub fn load(explicit: Option<&Path>) -> Result<Self, Error> {
        let library = library::find_cupti(explicit)?;
        let mut cupti = Self {
            functions: Functions::resolve(&library),
            version: Version(0),
            simulated: library::is_simulated(&library),
            pid: process::id(),
            stepped_aside: AtomicBool::new(false),
            tolerated: Mutex::default(),
            subscriber: Mutex::default(),
            profiler_initialized: OnceCell::new(),
        };
        let mut version = 0;
        // SAFETY: the pointer is to a live `u32`.
        unsafe { call!(cupti, cuptiGetVersion(&mut version)) }?;
        cupti.version = Version(version);
        if cupti.version < Version::CUDA_12_0 {
            return Err(Error::TooOld(version));
        }
        Ok(cupti)
    }

    /// A forked child has our memory, but neither our threads nor a CUPTI that works. `fork` makes
    /// us step aside, so this is for the children that are made without it.
    pub fn is_in_forked_child(&self) -> bool {
        process::id() != self.pid
    }

    /// From now on every call fails without reaching CUPTI.
    pub fn step_aside(&self) {
        self.stepped_aside.store(true, Ordering::Relaxed);
    }

    pub fn has_stepped_aside(&self) -> bool {
        self.stepped_aside.load(Ordering::Relaxed)
    }

    /// For a call that capture can go on without.
    pub fn tolerate<T>(&self, result: Result<T, Error>) -> Option<T> {
        if let Err(error @ Error::Call { .. }) = &result {
            self.tolerated.lock().entry(error.to_string()).or_default();
        }
        result.ok()
    }

    /// Each one once.
    pub fn take_tolerated_failures(&self) -> Vec<String> {
        let mut tolerated = self.tolerated.lock();
        let new = tolerated.iter_mut().filter_map(|(failure, reported)| {
            (!std::mem::replace(reported, true)).then(|| failure.clone())
        });
        new.collect()
    }

    /// Now, on the clock of the activity records.
    pub fn time_ns(&self) -> Result<i64, Error> {
        let mut now = 0;
        // SAFETY: the pointer is to a live `u64`.
        unsafe { call!(self, cuptiGetTimestamp(&mut now)) }.map(|()| now as i64)
    }

    /// CUPTI's own idea of a cubin's CRC.
    pub fn weak_crc(&self, cubin: &[u8]) -> Result<u64, Error> {
        let mut params = abi::CUpti_GetCubinCrcParams {
            size: size_of::<abi::CUpti_GetCubinCrcParams>(),
            cubinSize: cubin.len(),
            cubin: cubin.as_ptr(),
            cubinCrc: 0,
        };
        // SAFETY: `params` describes a live slice.
        unsafe { call!(self, cuptiGetCubinCrc(&mut params)) }.map(|()| params.cubinCrc)
    }

    #[inline]
    fn resolved<F>(&self, name: &'static str, function: Option<F>) -> Result<F, Error> {
        if self.has_stepped_aside() {
            return Err(Error::SteppedAside);
        }
        function.ok_or(Error::Missing(name))
    }

    #[inline]
    fn check(&self, function: &'static str, code: u32) -> Result<(), Error> {
        if code == abi::CUPTI_SUCCESS { Ok(()) } else { Err(Error::Call { function, code }) }
    }
}

/// # Safety
/// `text` is null, or a C string that outlives `'a`.
unsafe fn c_text<'a>(text: *const c_char) -> std::borrow::Cow<'a, str> {
    if text.is_null() {
        return "(unnamed)".into();
    }
    // SAFETY: not null, so valid by the caller's promise.
    let text = unsafe { CStr::from_ptr(text) };
    // The strict check takes a word at a time, and the lossy one a byte.
    text.to_str().map_or_else(|_| text.to_string_lossy(), Into::into)
}
