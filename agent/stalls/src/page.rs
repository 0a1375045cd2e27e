//! The counts for 256 neighbouring instructions, and how they are added up.

use std::mem::take;

use crate::reasons::Counter;

/// Instructions take 16 bytes. Any other offset falls in a page of its own, and is kept exactly.
const INSTRUCTION_BITS: u32 = 4;
const SLOTS: usize = 1 << u8::BITS;

/// An offset's page, which is the offset of its first slot, and its slot there.
#[inline]
pub fn locate(offset: u64) -> (u64, u8) {
    let slot = (offset >> INSTRUCTION_BITS) as u8;
    (offset - (u64::from(slot) << INSTRUCTION_BITS), slot)
}

/// From the top: a part of a number of samples, the reason, whether they were not issued, the slot.
struct Count(u32);

const SAMPLES_SHIFT: u32 = 15;
const LOW_BITS: u32 = u32::BITS - SAMPLES_SHIFT;

impl Count {
    #[inline]
    fn new(slot: u8, Counter { reason, not_issued }: Counter, samples: u32) -> Self {
        let counter = u32::from(reason) << 1 | u32::from(not_issued);
        Self(samples << SAMPLES_SHIFT | counter << u8::BITS | u32::from(slot))
    }
}

/// Memory is most of what a large table costs, so a count takes four bytes, and the few that do not
/// fit take four more.
#[derive(Default)]
pub struct Page {
    low_parts: Vec<Count>,
    high_parts: Vec<Count>,
}

impl Page {
    #[inline(always)]
    pub fn add(&mut self, slot: u8, counts: impl Iterator<Item = (Counter, u32)>) {
        for (counter, samples) in counts {
            if samples >> LOW_BITS != 0 {
                self.high_parts.push(Count::new(slot, counter, samples >> LOW_BITS));
            }
            self.low_parts.push(Count::new(slot, counter, samples));
        }
    }

    pub fn most_rows(&self) -> usize {
        self.low_parts.len()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        (self.low_parts.capacity() + self.high_parts.capacity()) * size_of::<Count>()
    }
}

/// All zeros between pages.
#[derive(Default)]
pub struct Sums {
    /// By reason and slot: the samples, and those among them that were not issued.
    by_reason: Vec<[[u64; 2]; SLOTS]>,
}

impl Sums {
    pub fn make_room(&mut self, reasons: usize) {
        self.by_reason.resize(self.by_reason.len().max(reasons), [[0; 2]; SLOTS]);
    }

    /// Gives each offset and reason once, with its sums. `first` is the offset of the first slot.
    #[inline]
    pub fn add_up(&mut self, first: u64, page: &Page, mut row: impl FnMut(u64, u8, [u64; 2])) {
        let mut reasons_by_slot = [0u64; SLOTS];
        for (parts, shift) in [(&page.low_parts, 0), (&page.high_parts, LOW_BITS)] {
            for &Count(bits) in parts {
                let [slot, counter, ..] = bits.to_le_bytes().map(usize::from);
                let (reason, samples) = (counter >> 1 & 63, u64::from(bits >> SAMPLES_SHIFT));
                self.by_reason[reason][slot][counter & 1] += samples << shift;
                reasons_by_slot[slot] |= u64::from(samples > 0) << reason;
            }
        }
        for (slot, mut reasons) in reasons_by_slot.into_iter().enumerate() {
            while reasons != 0 {
                let reason = reasons.trailing_zeros() as usize;
                reasons &= reasons - 1;
                let offset = first + ((slot as u64) << INSTRUCTION_BITS);
                row(offset, reason as u8, take(&mut self.by_reason[reason][slot]));
            }
        }
    }
}
