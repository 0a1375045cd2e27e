//! Spans, and the packed rows that a batch holds them in. `batch.proto` gives the layout.
//!
//! A row is about as small as six varints, but is written and read without a branch.

use std::array;
use std::cmp::Reverse;

use crate::{Kind, Spans};

const NUMBERS: usize = 6;
/// Four bits for the length of each number.
const HEAD_BYTES: usize = NUMBERS / 2;
/// Numbers are moved as whole words, so reading and writing reach past a row's end.
const WRITE_BYTES: usize = HEAD_BYTES + NUMBERS * 8;
const READ_BYTES: usize = HEAD_BYTES + NUMBERS * 15;
/// By length, the part of a word that belongs to a number.
const MASKS: [u64; 16] = {
    let (mut masks, mut length) = ([u64::MAX; 16], 0);
    while length < 8 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// One occurrence of a [`Shape`](crate::Shape).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub shape: u32,
    pub start_ns: i64,
    pub duration_ns: u64,
    pub correlation: i64,
    pub bytes: u64,
    pub operator: i64,
}

impl Span {
    /// By start, with an enclosing span before those inside it, however they arrived.
    #[inline]
    pub fn order(&self) -> (i64, Reverse<u64>, i64, i64) {
        (self.start_ns, Reverse(self.duration_ns), self.correlation, self.operator)
    }

    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.start_ns + self.duration_ns as i64
    }
}

impl Kind {
    #[inline]
    pub fn on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::Memset | Self::Graph)
    }
}

#[inline]
fn step(from: i64, to: i64) -> u64 {
    let difference = to.wrapping_sub(from);
    ((difference << 1) ^ (difference >> 63)) as u64
}

#[inline]
fn take_step(from: i64, step: u64) -> i64 {
    from.wrapping_add((step >> 1) as i64 ^ -((step & 1) as i64))
}

#[derive(Default)]
pub(crate) struct SpanWriter {
    rows: Vec<u8>,
    count: u32,
    previous: Span,
}

impl SpanWriter {
    #[inline(always)]
    pub fn push(&mut self, span: Span) {
        let previous = std::mem::replace(&mut self.previous, span);
        let numbers: [u64; NUMBERS] = [
            span.shape.into(),
            step(previous.start_ns, span.start_ns),
            span.duration_ns,
            step(previous.correlation, span.correlation),
            span.bytes,
            step(previous.operator, span.operator),
        ];
        let start = self.rows.len();
        self.rows.extend_from_slice(&[0; WRITE_BYTES]);
        let row = &mut self.rows[start..][..WRITE_BYTES];
        let (mut head, mut end) = (0, HEAD_BYTES);
        for (index, number) in numbers.into_iter().enumerate() {
            let length = (u64::BITS - number.leading_zeros()).div_ceil(8);
            row[end..][..8].copy_from_slice(&number.to_le_bytes());
            head |= length << (4 * index);
            end += length as usize;
        }
        row[..HEAD_BYTES].copy_from_slice(&head.to_le_bytes()[..HEAD_BYTES]);
        self.rows.truncate(start + end);
        self.count += 1;
    }

    pub fn finish(self) -> Spans {
        Spans { count: self.count, rows: self.rows.into() }
    }
}

/// A row's numbers and its size.
#[inline(always)]
fn read_row(row: &[u8; READ_BYTES]) -> ([u64; NUMBERS], usize) {
    let word = |at: usize| u64::from_le_bytes(row[at..][..8].try_into().expect("eight bytes"));
    let (head, mut end, mut numbers) = (word(0), HEAD_BYTES, [0; NUMBERS]);
    // Not `array::from_fn`, which is not always inlined.
    for (index, number) in numbers.iter_mut().enumerate() {
        let length = (head >> (4 * index)) as usize & 15;
        *number = word(end) & MASKS[length];
        end += length;
    }
    (numbers, end)
}

#[cold]
fn padded(last_rows: &[u8]) -> [u8; READ_BYTES] {
    array::from_fn(|at| last_rows.get(at).copied().unwrap_or(0))
}

/// Ends before a row that is cut short.
#[inline]
pub(crate) fn read(rows: &[u8]) -> impl Iterator<Item = Span> {
    Reader { rows, span: Span::default() }
}

/// A type of its own, as `iter::from_fn` is not inlined around so long a closure.
struct Reader<'a> {
    rows: &'a [u8],
    span: Span,
}

impl Iterator for Reader<'_> {
    type Item = Span;

    #[inline(always)]
    fn next(&mut self) -> Option<Span> {
        let spare;
        let row = match self.rows.first_chunk() {
            Some(row) => row,
            None => {
                spare = padded(self.rows);
                &spare
            }
        };
        let ([shape, start, duration_ns, correlation, bytes, operator], size) = read_row(row);
        self.rows = self.rows.get(size..)?;
        self.span = Span {
            shape: shape.try_into().unwrap_or(u32::MAX),
            start_ns: take_step(self.span.start_ns, start),
            duration_ns,
            correlation: take_step(self.span.correlation, correlation),
            bytes,
            operator: take_step(self.span.operator, operator),
        };
        Some(self.span)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn write(spans: &[Span]) -> Spans {
        let mut writer = SpanWriter::default();
        spans.iter().for_each(|&span| writer.push(span));
        writer.finish()
    }

    fn any_span() -> impl Strategy<Value = Span> {
        let of_any_length = (0..64, any::<i64>()).prop_map(|(bits, number)| number >> bits);
        proptest::array::uniform6(of_any_length).prop_map(|numbers| Span {
            shape: numbers[0] as u32,
            start_ns: numbers[1],
            duration_ns: numbers[2] as u64,
            correlation: numbers[3],
            bytes: numbers[4] as u64,
            operator: numbers[5],
        })
    }

    #[test]
    fn rows_are_laid_out_as_the_schema_says() {
        let first = Span { shape: 5, start_ns: 0x100, duration_ns: 9, ..Span::default() };
        let second = Span { start_ns: 0xff, bytes: 7, operator: 2, ..Span::default() };
        let rows = [&[0x21, 0x01, 0x00, 5, 0x00, 0x02, 9][..], &[0x10, 0x00, 0x11, 1, 7, 4]];
        assert_eq!(write(&[first, second]).rows, rows.concat());
    }

    proptest! {
        #[test]
        fn spans_come_back_whole_or_not_at_all(spans in vec(any_span(), 1..20)) {
            let rows = write(&spans).rows;
            prop_assert_eq!(read(&rows).collect::<Vec<_>>(), &spans[..]);
            let cut: Vec<_> = read(&rows[..rows.len() - 1]).collect();
            prop_assert_eq!(cut, &spans[..spans.len() - 1]);
        }

        #[test]
        fn any_bytes_can_be_read(rows in vec(any::<u8>(), 0..300)) {
            prop_assert!(read(&rows).count() <= rows.len() / HEAD_BYTES);
        }
    }
}
