//! Tables and maps as ordinary serde data. Each protocol says how its values look, as a [`Source`]
//! and a [`Sink`], and the mapping is the same for both.

mod de;
mod ser;

use core::fmt;

use serde::de::{Expected, Unexpected};

use crate::ValueError;

pub(crate) use de::{Shape, Source, read};
pub(crate) use ser::{Container, Scalar, Sink, write};

impl serde::ser::Error for ValueError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

/// serde's own wording quotes the text that it found, and a header may hold a token.
impl serde::de::Error for ValueError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format_args!("expected {expected}, found {}", without_text(found)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format_args!("expected one of the variants {expected:?}"))
    }
}

fn without_text(found: Unexpected<'_>) -> Unexpected<'_> {
    match found {
        Unexpected::Str(_) => Unexpected::Other("a string"),
        Unexpected::Bytes(_) => Unexpected::Other("bytes"),
        Unexpected::Unit => Unexpected::Other("null"),
        other => other,
    }
}
