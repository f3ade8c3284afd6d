//! A run of fields, listed once.

use super::read::Parsed;
use super::write::Writer;
use crate::{DecodeError, EncodeError, Limits};

/// A struct that is read and written field by field.
pub(crate) trait Record<'a>: Sized {
    const FIXED_SIZE: Option<usize> = None;

    fn parse_fields(input: &'a [u8]) -> Parsed<'a, Self>;

    /// The encoded size. If this succeeds, so does `write_fields`.
    fn size_fields(&self) -> Result<usize, EncodeError>;

    fn write_fields(&self, out: &mut Writer<'_>);

    /// Checks whatever `parse_fields` left unread.
    fn validate_fields(&self, _: &Limits) -> Result<(), DecodeError> {
        Ok(())
    }
}

/// Derives a struct with its reader, writer and `Serialize` from a list of fields in wire order.
///
/// A field is `name: Type`, followed by `as Format` unless the type has only one layout. Its name
/// in JSON is its own, or the one in brackets after it. A last `= value` replaces the type's
/// default.
macro_rules! record {
    (
        $(#[$meta:meta])*
        $name:ident $(<$lt:lifetime>)? $label:literal {
            $(
                $(#[$field_meta:meta])*
                $vis:vis $field:ident $([$key:literal])? : $ty:ty $(as $format:ty)? $(= $default:expr)?,
            )*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name $(<$lt>)? {
            $($(#[$field_meta])* $vis $field: $ty,)*
        }

        impl $(<$lt>)? Default for $name $(<$lt>)? {
            #[inline]
            fn default() -> Self {
                Self { $($field: default_of!($($default)?),)* }
            }
        }

        #[allow(unused_variables, reason = "some records have no fields")]
        impl<'a> $crate::wire::Record<'a> for $name $(<$lt>)? {
            const FIXED_SIZE: Option<usize> = $crate::wire::format::fixed_sum(&[$(
                <format_of!($($format)?) as $crate::wire::format::Format<'a, $ty>>::FIXED_SIZE,
            )*]);

            #[inline(always)]
            fn parse_fields(input: &'a [u8]) -> $crate::wire::read::Parsed<'a, Self> {
                $(
                    let (input, $field) =
                        <format_of!($($format)?) as $crate::wire::format::Format<'a, $ty>>::parse(
                            input,
                            concat!($label, " ", stringify!($field)),
                        )?;
                )*
                Ok((input, Self { $($field,)* }))
            }

            #[inline]
            fn size_fields(&self) -> Result<usize, $crate::EncodeError> {
                Ok(0 $(
                    + <format_of!($($format)?) as $crate::wire::format::Format<'a, $ty>>::size(
                        &self.$field,
                        concat!($label, " ", stringify!($field)),
                    )?
                )*)
            }

            #[inline(always)]
            fn write_fields(&self, out: &mut $crate::wire::write::Writer<'_>) {
                $(
                    <format_of!($($format)?) as $crate::wire::format::Format<'a, $ty>>::write(
                        &self.$field,
                        out,
                    );
                )*
            }

            #[inline]
            fn validate_fields(&self, limits: &$crate::Limits) -> Result<(), $crate::DecodeError> {
                $(
                    <format_of!($($format)?) as $crate::wire::format::Format<'a, $ty>>::validate(
                        &self.$field,
                        limits,
                    )?;
                )*
                Ok(())
            }
        }

        #[cfg(any(feature = "arbitrary", feature = "proptest"))]
        #[allow(unused_variables, reason = "some records have no fields")]
        impl $(<$lt>)? $crate::generate::Fields for $name $(<$lt>)? {
            fn generate_fields(choices: &mut $crate::generate::Choices<'_>, out: &mut alloc::vec::Vec<u8>) {
                $(<format_of!($($format)?) as $crate::generate::Field<$ty>>::generate(choices, out);)*
            }
        }

        #[cfg(feature = "serde")]
        impl $(<$lt>)? serde::Serialize for $name $(<$lt>)? {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                #[allow(unused_mut, reason = "some records have no fields")]
                let mut map = serializer.serialize_map(None)?;
                $($crate::wire::json::Field::add(&self.$field, key_of!($field $($key)?), &mut map)?;)*
                serde::ser::SerializeMap::end(map)
            }
        }
    };
}

// These three expand to an optional part of a field's entry, or its default.

macro_rules! default_of {
    () => {
        Default::default()
    };
    ($default:expr) => {
        $default
    };
}

macro_rules! format_of {
    () => {
        $crate::wire::format::Plain
    };
    ($format:ty) => {
        $format
    };
}

#[cfg(feature = "serde")]
macro_rules! key_of {
    ($field:ident) => {
        stringify!($field)
    };
    ($field:ident $key:literal) => {
        $key
    };
}

/// Names a type with the lifetime in brackets, if the type takes one.
macro_rules! with_lifetime {
    ([$new:lifetime] $($path:ident)::+) => { $($path)::+ };
    ([$new:lifetime] $($path:ident)::+ <$old:lifetime>) => { $($path)::+<$new> };
}

/// Derives an accessor for each private field named.
macro_rules! getters {
    ($($(#[$meta:meta])* $field:ident: $ty:ty,)*) => {$(
        $(#[$meta])*
        #[inline]
        pub const fn $field(&self) -> $ty {
            self.$field
        }
    )*};
}

/// Derives `From` for each type that one of a value's variants can hold.
macro_rules! conversions {
    ($value:ident: $($ty:ty => $convert:expr,)*) => {$(
        impl<'a> From<$ty> for $value<'a> {
            #[inline]
            fn from(value: $ty) -> Self {
                $convert(value)
            }
        }
    )*};
}

/// Implements the `Request` in scope for a type, if a reply is named.
macro_rules! request {
    ($request:ty) => {};
    ($request:ty => $reply:ty) => {
        impl<'a> Request for $request {
            type Reply = $reply;
        }
    };
}

/// Derives the conversions from a reference to an owned container: to its view, and to a `Value`.
macro_rules! lending {
    ($($buf:ident => $view:ident),*) => {$(
        impl<'a> From<&'a $buf> for $view<'a> {
            #[inline]
            fn from(buf: &'a $buf) -> Self {
                buf.view()
            }
        }

        conversions!(Value: &'a $buf => |buf| Self::$view($buf::view(buf)),);
    )*};
}
