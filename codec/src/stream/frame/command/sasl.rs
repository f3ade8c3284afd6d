//! The two fields of a login that fit no regular layout.

use bstr::BStr;

use crate::wire::format::{Format, Len16, Len32, Plain};
use crate::wire::read::{self, Parsed};
use crate::wire::write::{Writer, fit};
use crate::{EncodeError, Secret};

/// The response in a [`SaslAuthenticate`](super::SaslAuthenticate), where `None` is the wire's null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SaslData<'a>(pub Option<Secret<'a>>);

impl<'a> From<Secret<'a>> for SaslData<'a> {
    fn from(secret: Secret<'a>) -> Self {
        Self(Some(secret))
    }
}

impl<'a> Format<'a, SaslData<'a>> for Plain {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, SaslData<'a>> {
        match read::i32(input, what)? {
            (rest, -1) => Ok((rest, SaslData(None))),
            _ => read::map(read::bytes32(input, what), |bytes| Secret::new(bytes).into()),
        }
    }

    fn size(data: &SaslData<'a>, what: &'static str) -> Result<usize, EncodeError> {
        Ok(4 + fit(data.0.unwrap_or_default().expose().len(), i32::MAX as u32, what)?)
    }

    fn write(data: &SaslData<'a>, out: &mut Writer<'_>) {
        match data.0 {
            Some(secret) => out.bytes32(secret.expose()),
            None => out.u32(u32::MAX),
        }
    }
}

/// A SASL challenge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Challenge<'a> {
    /// The challenge itself.
    pub data: &'a BStr,
    /// Whether its length takes four bytes, as the protocol's document says, instead of the two
    /// that brokers write.
    pub wide_length: bool,
}

impl<'a> Format<'a, Challenge<'a>> for Plain {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Challenge<'a>> {
        use nom::{Parser, branch::alt, combinator::all_consuming};
        // The challenge ends the frame, and only one reading of its length can say so.
        let wide = all_consuming(read::named(read::bytes32, what)).map(|data| (data, true));
        let narrow = read::named(read::bytes16, what).map(|data| (data, false));
        let (rest, (data, wide_length)) = alt((wide, narrow)).parse(input)?;
        Ok((rest, Challenge { data: BStr::new(data), wide_length }))
    }

    fn size(challenge: &Challenge<'a>, what: &'static str) -> Result<usize, EncodeError> {
        if challenge.wide_length {
            Len32::size(&challenge.data, what)
        } else {
            Len16::size(&challenge.data, what)
        }
    }

    fn write(challenge: &Challenge<'a>, out: &mut Writer<'_>) {
        if challenge.wide_length {
            out.bytes32(challenge.data)
        } else {
            out.bytes16(challenge.data)
        }
    }
}
