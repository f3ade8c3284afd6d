//! Generating records from their lists of fields, so that no method or command can be left out.

use alloc::vec::Vec;

use super::choices::Choices;
use crate::wire::format::{Bit, Len8, Len16, Len32, Optional, Plain, Rest};

/// A record whose fields can be generated. `record!` implements it.
pub(crate) trait Fields {
    /// Appends the fields in wire form.
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>);
}

/// A format in which a value of type `T` can be generated.
pub(crate) trait Field<T> {
    /// Appends the value in wire form.
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>);
}

/// Appends `bytes` behind a length of `width` bytes.
pub(super) fn sized(width: usize, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(&(bytes.len() as u64).to_be_bytes()[8 - width..]);
    out.extend(bytes);
}

impl Choices<'_> {
    /// Appends a number of `width` bytes.
    pub(super) fn append_number(&mut self, width: usize, out: &mut Vec<u8>) {
        out.extend(&self.number(width).to_be_bytes()[8 - width..]);
    }

    /// Appends text behind a length of `width` bytes.
    pub(super) fn append_text(&mut self, width: usize, out: &mut Vec<u8>) {
        sized(width, &self.text(if width == 1 { 255 } else { usize::MAX }), out);
    }
}

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        impl Field<$ty> for Plain {
            fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
                choices.append_number(size_of::<$ty>(), out);
            }
        }
    )*};
}

numbers!(u8 u16 i16 u32 u64 i64);

macro_rules! texts {
    ($($format:ident $width:literal)*) => {$(
        impl<T> Field<T> for $format {
            fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
                choices.append_text($width, out);
            }
        }
    )*};
}

texts!(Len8 1 Len16 2 Len32 4);

impl Field<bool> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        out.push(choices.flag().into());
    }
}

/// The first bit of an octet appends it.
impl<const N: u8, const LAST: bool> Field<bool> for Bit<N, LAST> {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let octet = if N == 0 { 0 } else { out.pop().unwrap_or(0) };
        out.push(octet | u8::from(choices.flag()) << N);
    }
}

impl<T, F: Field<T>> Field<Option<T>> for Optional<F> {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.maybe(|choices| F::generate(choices, out));
    }
}

/// What is left of a frame is padding, which a valid peer does not send.
impl Field<&[u8]> for Rest {
    fn generate(_: &mut Choices<'_>, _: &mut Vec<u8>) {}
}
