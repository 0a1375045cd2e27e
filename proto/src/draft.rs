//! A batch whose names and shapes are encoded as they come, so that they need no allocations.

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::shape_encoding::Encoded;
use crate::{Batch, Shape};

const NAMES_FIELD: u32 = 3;
const SHAPES_FIELD: u32 = 4;

/// The `names` and `shapes` fields of a batch, encoded.
#[derive(Default)]
pub(crate) struct Dictionary {
    encoded: Vec<u8>,
    names: u32,
    shapes: u32,
}

impl Dictionary {
    /// The next is usually about as large, and growing would copy it over and over.
    pub fn successor(&self) -> Self {
        Self { encoded: Vec::with_capacity(self.encoded.len() / 4 * 5), ..Self::default() }
    }

    pub fn add_name(&mut self, name: &str) -> u32 {
        self.add(NAMES_FIELD, name.as_bytes());
        self.names += 1;
        self.names - 1
    }

    pub fn add_shape(&mut self, shape: &Shape) -> u32 {
        self.add(SHAPES_FIELD, Encoded::of(shape).bytes());
        self.shapes += 1;
        self.shapes - 1
    }

    fn add(&mut self, field: u32, bytes: &[u8]) {
        encode_key(field, WireType::LengthDelimited, &mut self.encoded);
        encode_varint(bytes.len() as u64, &mut self.encoded);
        self.encoded.extend_from_slice(bytes);
    }
}

pub struct Draft {
    pub(crate) dictionary: Dictionary,
    /// All but the names and shapes.
    pub rest: Batch,
}

impl Draft {
    /// Protobuf joins messages that follow each other.
    pub fn encode(self) -> Bytes {
        let mut encoded = self.dictionary.encoded;
        encoded.reserve_exact(self.rest.encoded_len());
        self.rest.encode_raw(&mut encoded);
        encoded.into()
    }

    pub fn into_batch(mut self) -> Batch {
        self.rest.merge(&*self.dictionary.encoded).expect("prost decodes what it has encoded");
        self.rest
    }
}
