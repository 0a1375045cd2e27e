//! What repeats from one record to the next: the key that every record is looked up by.

use std::borrow::Cow;
use std::ffi::c_char;
use std::hash::{Hash, Hasher};
use std::{array, ptr};

use gpuagent_proto::{Direction, Kind, Launch, Memory, Transfer};

use super::c_text;

/// A kernel's name, compared by address. A module's unloading frees the address for another name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub(super) *const c_char);

impl Name {
    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn text(&self) -> Cow<'_, str> {
        // SAFETY: the address came from a record, and CUPTI keeps names for its clients to share.
        unsafe { c_text(self.0) }
    }
}

/// In whole words, which stay in registers. A copy in memory that is written in small pieces and
/// compared in large ones stalls the processor for longer than the rest of a record takes.
#[derive(Clone, Copy, Eq)]
pub struct Work {
    pub kind: Kind,
    pub name: Name,
    pub graph_node: u64,
    place: [u64; 2],
    /// A kernel's launch, or a copy's direction and kinds of memory.
    details: [u64; 4],
}

#[inline(always)]
fn paired<const PAIRS: usize>(halves: &[u32]) -> [u64; PAIRS] {
    array::from_fn(|pair| u64::from(halves[2 * pair]) | u64::from(halves[2 * pair + 1]) << 32)
}

#[inline(always)]
fn unpaired<const HALVES: usize>(pairs: &[u64]) -> [u32; HALVES] {
    array::from_fn(|half| (pairs[half / 2] >> (half % 2 * 32)) as u32)
}

impl Work {
    /// `place` is device, context, stream and graph. For an API call it is 1 if that is the
    /// driver's, its id, and the thread.
    #[inline(always)]
    pub(super) fn new(kind: Kind, place: [u32; 4], graph_node: u64) -> Self {
        Self { kind, name: Name(ptr::null()), graph_node, place: paired(&place), details: [0; 4] }
    }

    /// `launch` is grid, block, registers and shared memory.
    #[inline(always)]
    pub(super) fn launching(self, name: Name, launch: [u32; 8]) -> Self {
        Self { name, details: paired(&launch), ..self }
    }

    /// In CUPTI's numbers.
    #[inline(always)]
    pub(super) fn moving(self, direction: u8, source: u8, destination: u8) -> Self {
        Self { details: [direction.into(), source.into(), destination.into(), 0], ..self }
    }

    #[inline(always)]
    pub fn place(&self) -> [u32; 4] {
        unpaired(&self.place)
    }

    #[inline]
    pub fn launch(&self) -> Launch {
        unpaired::<8>(&self.details).into()
    }

    pub fn transfer(&self) -> Transfer {
        let [direction, source, destination, _] = self.details.map(|code| code as u8);
        Transfer {
            direction: Direction::from_cupti(direction).into(),
            source: Memory::from_cupti(source).into(),
            destination: Memory::from_cupti(destination).into(),
        }
    }

    #[inline(always)]
    fn words(&self) -> [u64; 9] {
        let Self { kind, name, graph_node, place: [a, b], details: [c, d, e, f] } = *self;
        [kind as u64, name.address() as u64, graph_node, a, b, c, d, e, f]
    }
}

impl PartialEq for Work {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.words(), other.words());
        (0..ours.len()).all(|word| ours[word] == theirs[word])
    }
}

/// The hasher's multiplications wait for each other, so it gets one sum of products that do not.
impl Hash for Work {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (mut sum, mut factor) = (0u64, 1u64);
        for word in self.words() {
            sum = sum.wrapping_add(word.wrapping_mul(factor));
            factor = factor.wrapping_mul(ODD);
        }
        hasher.write_u64(sum);
    }
}
