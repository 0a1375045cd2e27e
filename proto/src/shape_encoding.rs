//! A shape in the bytes that prost would give it, in one pass and on the stack. Where most kernels
//! differ, prost's three passes are a third of the agent's work.

use crate::{Collective, Shape, Transfer};

/// The largest takes 173 bytes. With 256, a `u8` position needs no bounds check.
pub struct Encoded {
    bytes: [u8; 256],
    end: u8,
}

impl Encoded {
    #[inline]
    pub fn of(shape: &Shape) -> Self {
        let mut out = Self { bytes: [0; 256], end: 0 };
        let Shape {
            kind,
            name,
            device,
            context,
            stream,
            thread,
            launch,
            transfer,
            graph,
            graph_node,
            collective,
            stack,
        } = *shape;
        out.numbers(
            1,
            [kind as u64, name.into(), device.into(), context.into(), stream.into(), thread],
        );
        if let Some(launch) = launch {
            out.message(7, <[u32; 8]>::from(launch).map(u64::from));
        }
        if let Some(Transfer { direction, source, destination }) = transfer {
            out.message(8, [direction, source, destination].map(|code| code as u64));
        }
        out.numbers(9, [graph.into(), graph_node]);
        if let Some(Collective { name, elements }) = collective {
            out.message(11, [name.into(), elements]);
        }
        if let Some(stack) = stack {
            out.number(12, stack.into());
        }
        out
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.end.into()]
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[usize::from(self.end)] = byte;
        self.end += 1;
    }

    #[inline(always)]
    fn number(&mut self, field: u8, mut number: u64) {
        self.byte(field << 3);
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    /// Consecutive fields, which are left out when 0.
    #[inline(always)]
    fn numbers<const N: usize>(&mut self, first_field: u8, numbers: [u64; N]) {
        for (field, number) in (first_field..).zip(numbers) {
            if number != 0 {
                self.number(field, number);
            }
        }
    }

    /// Each is short enough for its length to take one byte.
    #[inline(always)]
    fn message<const N: usize>(&mut self, field: u8, numbers: [u64; N]) {
        const LENGTH_DELIMITED: u8 = 2;
        self.byte(field << 3 | LENGTH_DELIMITED);
        let length_at = self.end;
        self.byte(0);
        self.numbers(1, numbers);
        self.bytes[usize::from(length_at)] = self.end - length_at - 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use prost::Message;

    use super::*;

    fn shape(n: [u64; 22], has: [bool; 4]) -> Shape {
        let (small, code) = (n.map(|n| n as u32), n.map(|n| n as i32));
        Shape {
            kind: code[0],
            name: small[1],
            device: small[2],
            context: small[3],
            stream: small[4],
            thread: n[5],
            launch: has[0].then(|| <[u32; 8]>::try_from(&small[6..14]).unwrap().into()),
            transfer: has[1].then_some(Transfer {
                direction: code[14],
                source: code[15],
                destination: code[16],
            }),
            graph: small[17],
            graph_node: n[18],
            collective: has[2].then_some(Collective { name: small[19], elements: n[20] }),
            stack: has[3].then_some(small[21]),
        }
    }

    #[test]
    fn the_largest_fits() {
        let largest = shape([u64::MAX; 22], [true; 4]);
        assert_eq!(Encoded::of(&largest).bytes(), largest.encode_to_vec());
        assert_eq!(largest.encoded_len(), 173);
    }

    proptest! {
        #[test]
        fn it_is_what_prost_writes(numbers: [(u64, u8); 22], has: [bool; 4]) {
            let shape = shape(numbers.map(|(n, bits)| n.unbounded_shr(u32::from(bits % 80))), has);
            let ours = Encoded::of(&shape);
            prop_assert_eq!(ours.bytes(), shape.encode_to_vec());
        }
    }
}
