//! Two of Parquet's [encodings], for columns of integers with no nulls.
//!
//! The library's own take a value at a time, and were half the cost of storing a span.
//!
//! [encodings]: https://parquet.apache.org/docs/file-format/data-pages/encodings/

use prost::encoding::encode_varint;

/// The size that the library writes, and reads fastest.
const MINIBLOCK_VALUES: usize = 64;
const MINIBLOCKS: usize = 4;
const BLOCK_VALUES: usize = MINIBLOCKS * MINIBLOCK_VALUES;
/// Each block's head interrupts what repeats.
const LONG_MINIBLOCK_VALUES: usize = 512;
const LONG_BLOCK_VALUES: usize = MINIBLOCKS * LONG_MINIBLOCK_VALUES;
/// With up to seven bits left over from the values before, a wider one would not fit a word.
const WIDEST_PACKED: u32 = 56;

fn put_signed(value: i64, out: &mut Vec<u8>) {
    encode_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

fn bits_needed(values: &[i64]) -> u32 {
    i64::BITS - values.iter().fold(0, |bits, value| bits | value).leading_zeros()
}

fn put_delta_head(block_values: usize, values: &[i64], out: &mut Vec<u8>) {
    for count in [block_values, MINIBLOCKS, values.len()] {
        encode_varint(count as u64, out);
    }
    put_signed(values[0], out);
}

/// `DELTA_BINARY_PACKED`. There must be a value, and those of a 32-bit column must be below 2³¹.
pub fn delta(values: &[i64], out: &mut Vec<u8>) {
    put_delta_head(BLOCK_VALUES, values, out);
    for (block, before) in values[1..].chunks(BLOCK_VALUES).zip(values.chunks(BLOCK_VALUES)) {
        let mut padded = [0; BLOCK_VALUES];
        let steps = &mut padded[..block.len()];
        for (step, value, before) in itertools::izip!(&mut *steps, block, before) {
            *step = value.wrapping_sub(*before);
        }
        let is_even = steps.iter().all(|&step| step == steps[0]);
        let least = if is_even { steps[0] } else { steps.iter().copied().fold(i64::MAX, i64::min) };
        steps.iter_mut().for_each(|step| *step = step.wrapping_sub(least));

        let miniblocks = padded.as_chunks::<MINIBLOCK_VALUES>().0;
        let widths: [_; MINIBLOCKS] = std::array::from_fn(|index| {
            Some(bits_needed(&miniblocks[index])).filter(|&it| it <= WIDEST_PACKED).unwrap_or(64)
        });
        put_signed(least, out);
        out.extend(widths.map(|width| width as u8));
        miniblocks.iter().zip(widths).for_each(|(steps, width)| pack(steps, width, out));
    }
}

/// As [`delta`], but equal steps give equal bytes wherever they are, for a compressor to find.
pub fn delta_in_bytes(values: &[i64], out: &mut Vec<u8>) {
    put_delta_head(LONG_BLOCK_VALUES, values, out);
    let steps = values[1..].iter().zip(values).map(|(value, before)| value.wrapping_sub(*before));
    let (least, most) = bounds(steps);
    let width = match bits_needed(&[most.wrapping_sub(least)]) {
        0 => 0,
        bits => bits.next_power_of_two().max(8),
    };
    let blocks = values[1..].chunks(LONG_BLOCK_VALUES).zip(values.chunks(LONG_BLOCK_VALUES));
    for (block, before) in blocks {
        put_signed(least, out);
        let used = block.len().div_ceil(LONG_MINIBLOCK_VALUES);
        out.extend((0..MINIBLOCKS).map(|index| if index < used { width as u8 } else { 0 }));
        let end = out.len() + used * LONG_MINIBLOCK_VALUES * width as usize / 8;
        let steps = block.iter().zip(before);
        let steps = steps.map(|(value, before)| value.wrapping_sub(*before).wrapping_sub(least));
        match width {
            0 => {}
            8 => plain::<1>(steps, out),
            16 => plain::<2>(steps, out),
            32 => plain::<4>(steps, out),
            _ => plain::<8>(steps, out),
        }
        out.resize(end, 0);
    }
}

/// The least and the most.
pub fn bounds(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)))
}

fn pack(values: &[i64; MINIBLOCK_VALUES], width: u32, out: &mut Vec<u8>) {
    match width {
        0 => {}
        64 => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
        _ => {
            // Each value stores a whole word, and the next overwrites what it had not filled.
            let (mut bytes, mut end) = ([0; MINIBLOCK_VALUES * 8], 0);
            let (mut word, mut filled) = (0, 0);
            for &value in values {
                word |= (value as u64) << filled;
                filled += width;
                bytes[end..end + 8].copy_from_slice(&word.to_le_bytes());
                end += filled as usize / 8;
                word >>= filled & !7;
                filled &= 7;
            }
            out.extend_from_slice(&bytes[..end]);
        }
    }
}

/// `PLAIN`, of values that are `SIZE` bytes long.
pub fn plain<const SIZE: usize>(values: impl ExactSizeIterator<Item = i64>, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + values.len() * SIZE, 0);
    for (bytes, value) in out[start..].as_chunks_mut::<SIZE>().0.iter_mut().zip(values) {
        bytes.copy_from_slice(&value.to_le_bytes()[..SIZE]);
    }
}
