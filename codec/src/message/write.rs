//! Writing values: in their most compact form, or at full width as the elements of an array.

use super::{Value, code};
use crate::wire::write::{Writer, fit};
use crate::{EncodeError, Output};

const WHAT: &str = "a message value";

impl Value<'_> {
    /// Appends the value to `out` in its most compact form.
    #[inline]
    pub fn encode(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        self.write(&mut out.grow(self.encoded_len()?));
        Ok(())
    }

    /// Returns the number of bytes that encoding would append, or its error.
    #[inline]
    pub fn encoded_len(&self) -> Result<usize, EncodeError> {
        Ok(1 + self.data_len(self.compact_code())?)
    }

    #[inline]
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let code = self.compact_code();
        out.u8(code);
        self.write_data(code, out);
    }

    #[inline]
    fn compact_code(&self) -> u8 {
        let full = self.kind().full_code();
        match *self {
            Self::Bool(true) => code::TRUE,
            Self::Bool(false) => code::FALSE,
            Self::U32(0) => code::UINT_0,
            Self::U32(1..=255) => code::UINT_8,
            Self::U64(0) => code::ULONG_0,
            Self::U64(1..=255) => code::ULONG_8,
            Self::I32(-128..=127) => code::INT_8,
            Self::I64(-128..=127) => code::LONG_8,
            _ => match self.sized() {
                Some((count, contents)) => sized_code(full, count, contents.len()),
                None => full,
            },
        }
    }

    /// For a type with a size field: its count if it has one, and the bytes after that.
    #[inline]
    fn sized(&self) -> Option<(Option<u32>, &[u8])> {
        Some(match self {
            Self::List(list) => (Some(list.count), list.items),
            Self::Map(map) => (Some(map.0.count), map.0.items),
            Self::Array(array) => (Some(array.count), array.contents),
            other => (None, other.as_bytes()?),
        })
    }

    /// The size of what follows `code`.
    #[inline]
    pub(super) fn data_len(&self, code: u8) -> Result<usize, EncodeError> {
        match (self, self.sized()) {
            (Self::Described(described), _) => Ok(described.bytes.len()),
            (_, Some((count, contents))) => sized_len(code, count, contents.len()),
            _ => Ok(1 << (code >> 4) >> 5),
        }
    }

    /// Writes what follows `code`.
    #[inline]
    pub(super) fn write_data(&self, code: u8, out: &mut Writer<'_>) {
        match *self {
            _ if code >> 4 == code::NULL >> 4 => {}
            Self::Bool(value) => out.u8(value.into()),
            Self::U8(value) => out.u8(value),
            Self::U16(value) => out.u16(value),
            Self::U32(value) if code == code::UINT_8 => out.u8(value as u8),
            Self::U32(value) | Self::Char(value) => out.u32(value),
            Self::U64(value) if code == code::ULONG_8 => out.u8(value as u8),
            Self::U64(value) => out.u64(value),
            Self::I8(value) => out.array(value.to_be_bytes()),
            Self::I16(value) => out.array(value.to_be_bytes()),
            Self::I32(value) if code == code::INT_8 => out.u8(value as u8),
            Self::I32(value) => out.array(value.to_be_bytes()),
            Self::I64(value) if code == code::LONG_8 => out.u8(value as u8),
            Self::I64(value) | Self::Timestamp(value) => out.array(value.to_be_bytes()),
            Self::F32(value) => out.u32(value.to_bits()),
            Self::F64(value) => out.u64(value.to_bits()),
            Self::Decimal32(bits) => out.array(bits),
            Self::Decimal64(bits) => out.array(bits),
            Self::Decimal128(bits) | Self::Uuid(bits) => out.array(bits),
            Self::Described(described) => out.bytes(described.bytes),
            _ => {
                let (count, contents) = self.sized().unwrap_or_default();
                write_sized(code, count, contents.len(), out);
                out.bytes(contents);
            }
        }
    }
}

/// The most compact code for `len` bytes of the type whose widest code is `full`.
#[inline]
pub(super) fn sized_code(full: u8, count: Option<u32>, len: usize) -> u8 {
    match count {
        Some(0) if full == code::LIST && len == 0 => code::LIST_0,
        Some(0..=255) if len <= 254 => full & !code::WIDE,
        None if len <= 255 => full & !code::WIDE,
        _ => full,
    }
}

/// The size of the size field, the count if there is one, and `len` bytes.
#[inline]
pub(super) fn sized_len(code: u8, count: Option<u32>, len: usize) -> Result<usize, EncodeError> {
    let field = match code {
        code::LIST_0 => 0,
        _ if code & code::WIDE == 0 => 1,
        _ => 4,
    };
    Ok(field + fit(count.map_or(0, |_| field) + len, u32::MAX, WHAT)?)
}

/// Writes the size field, and the count if there is one, ahead of `len` bytes.
#[inline]
pub(super) fn write_sized(code: u8, count: Option<u32>, len: usize, out: &mut Writer<'_>) {
    match (code & code::WIDE != 0, count) {
        _ if code == code::LIST_0 => {}
        (false, None) => out.u8(len as u8),
        (false, Some(count)) => out.array([len as u8 + 1, count as u8]),
        (true, None) => out.u32(len as u32),
        (true, Some(count)) => {
            out.u32(len as u32 + 4);
            out.u32(count);
        }
    }
}
