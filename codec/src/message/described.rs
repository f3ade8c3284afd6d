//! Reading and building described values.

use alloc::vec::Vec;

use super::{Described, Value, read};
use crate::wire::read::Locate;
use crate::{DecodeError, EncodeError};

impl<'a> Described<'a> {
    /// Returns the descriptor, which is usually a `ulong` or a symbol.
    pub fn descriptor(&self) -> Result<Value<'a>, DecodeError> {
        self.read_at(0)
    }

    /// Returns the value.
    pub fn value(&self) -> Result<Value<'a>, DecodeError> {
        self.read_at(self.value_at)
    }

    fn read_at(&self, at: usize) -> Result<Value<'a>, DecodeError> {
        Ok(read::value(&self.bytes[at..]).relative_to(self.bytes)?.1)
    }
}

/// An owned [`Described`], which is also its builder.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DescribedBuf {
    bytes: Vec<u8>,
    value_at: usize,
}

impl DescribedBuf {
    /// Encodes a descriptor and its value.
    pub fn new<'v>(
        descriptor: impl Into<Value<'v>>,
        value: impl Into<Value<'v>>,
    ) -> Result<Self, EncodeError> {
        let mut bytes = Vec::new();
        descriptor.into().encode(&mut bytes)?;
        let value_at = bytes.len();
        value.into().encode(&mut bytes)?;
        Ok(Self { bytes, value_at })
    }

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> Described<'_> {
        Described::new(&self.bytes, self.value_at)
    }
}

impl From<Described<'_>> for DescribedBuf {
    fn from(described: Described<'_>) -> Self {
        Self { bytes: described.bytes.into(), value_at: described.value_at }
    }
}

lending!(DescribedBuf => Described);
