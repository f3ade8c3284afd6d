//! The ways in which one field can be laid out.

use core::marker::PhantomData;

use bstr::BStr;

use super::read::{self, Parsed};
use super::write::{Writer, fit};
use crate::{DecodeError, EncodeError, Limits, Secret};

/// A layout for values of type `T`.
pub(crate) trait Format<'a, T> {
    /// The size, if every value has the same.
    const FIXED_SIZE: Option<usize> = None;

    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, T>;

    /// The encoded size. If this succeeds, so does `write`. A format with no `FIXED_SIZE` must
    /// override it.
    #[inline]
    fn size(_: &T, _: &'static str) -> Result<usize, EncodeError> {
        Ok(const { Self::FIXED_SIZE.expect("a format of varying size implements `size`") })
    }

    fn write(value: &T, out: &mut Writer<'_>);

    /// Checks whatever `parse` left unread.
    #[inline]
    fn validate(_: &T, _: &Limits) -> Result<(), DecodeError> {
        Ok(())
    }
}

/// The only layout that a type has.
#[derive(Debug)]
pub(crate) struct Plain;

macro_rules! numbers {
    ($($ty:ident)*) => {$(
        impl<'a> Format<'a, $ty> for Plain {
            const FIXED_SIZE: Option<usize> = Some(size_of::<$ty>());

            #[inline]
            fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, $ty> {
                read::$ty(input, what)
            }

            #[inline]
            fn write(value: &$ty, out: &mut Writer<'_>) {
                out.array(value.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

/// Bytes behind a `u8` length.
pub(crate) struct Len8;
/// Bytes behind a `u16` length.
pub(crate) struct Len16;
/// Bytes behind a `u32` length.
pub(crate) struct Len32;

macro_rules! prefixed {
    ($($format:ident: $len:ident $bytes:ident, $ty:ty, $wrap:expr, $unwrap:expr;)*) => {$(
        impl<'a> Format<'a, $ty> for $format {
            #[inline]
            fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, $ty> {
                read::map(read::$bytes(input, what), $wrap)
            }

            #[inline]
            fn size(value: &$ty, what: &'static str) -> Result<usize, EncodeError> {
                Ok(size_of::<$len>() + fit($unwrap(value).len(), $len::MAX.into(), what)?)
            }

            #[inline]
            fn write(value: &$ty, out: &mut Writer<'_>) {
                out.$bytes($unwrap(value));
            }
        }
    )*};
}

prefixed! {
    Len8: u8 bytes8, &'a BStr, BStr::new, AsRef::<[u8]>::as_ref;
    Len16: u16 bytes16, &'a BStr, BStr::new, AsRef::<[u8]>::as_ref;
    Len32: u32 bytes32, &'a BStr, BStr::new, AsRef::<[u8]>::as_ref;
    Len32: u32 bytes32, &'a [u8], core::convert::identity, AsRef::<[u8]>::as_ref;
    Len32: u32 bytes32, Secret<'a>, Secret::new, Secret::expose;
}

/// Bit `N` of an octet that further bits share. The octet is consumed by its [`LastBit`].
pub(crate) struct Bit<const N: u8, const LAST: bool = false>;
/// Bit `N` of an octet, and the last one in it. Spare bits are ignored, as the broker does.
pub(crate) type LastBit<const N: u8> = Bit<N, true>;

impl<'a, const N: u8, const LAST: bool> Format<'a, bool> for Bit<N, LAST> {
    #[inline]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, bool> {
        let (rest, octet) = read::u8(input, what)?;
        Ok((if LAST { rest } else { input }, octet >> N & 1 == 1))
    }

    #[inline]
    fn size(_: &bool, _: &'static str) -> Result<usize, EncodeError> {
        Ok(LAST.into())
    }

    #[inline]
    fn write(value: &bool, out: &mut Writer<'_>) {
        out.or(u8::from(*value) << N);
        out.skip(LAST.into());
    }
}

/// A whole octet, where anything but zero is true.
impl<'a> Format<'a, bool> for Plain {
    const FIXED_SIZE: Option<usize> = Some(1);

    #[inline]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, bool> {
        read::map(read::u8(input, what), |octet| octet != 0)
    }

    #[inline]
    fn write(value: &bool, out: &mut Writer<'_>) {
        out.u8((*value).into());
    }
}

/// A last field that may be left out altogether.
pub(crate) struct Optional<F = Plain>(PhantomData<F>);

impl<'a, T, F: Format<'a, T>> Format<'a, Option<T>> for Optional<F> {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Option<T>> {
        use nom::Parser;
        nom::combinator::cond(!input.is_empty(), read::named(F::parse, what)).parse(input)
    }

    fn size(value: &Option<T>, what: &'static str) -> Result<usize, EncodeError> {
        value.as_ref().map_or(Ok(0), |value| F::size(value, what))
    }

    fn write(value: &Option<T>, out: &mut Writer<'_>) {
        if let Some(value) = value {
            F::write(value, out);
        }
    }
}

/// Whatever is left of the frame.
pub(crate) struct Rest;

impl<'a> Format<'a, &'a [u8]> for Rest {
    fn parse(input: &'a [u8], _: &'static str) -> Parsed<'a, &'a [u8]> {
        Ok((&input[input.len()..], input))
    }

    fn size(value: &&'a [u8], _: &'static str) -> Result<usize, EncodeError> {
        Ok(value.len())
    }

    fn write(value: &&'a [u8], out: &mut Writer<'_>) {
        out.bytes(value);
    }
}

/// The size of a run of fields, if each has a fixed one.
pub(crate) const fn fixed_sum(mut sizes: &[Option<usize>]) -> Option<usize> {
    let mut sum = 0;
    while let [first, rest @ ..] = sizes {
        let Some(size) = first else { return None };
        sum += *size;
        sizes = rest;
    }
    Some(sum)
}
