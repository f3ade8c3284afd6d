//! The two responses that list a super stream's partitions, which brokers have laid out in three ways.

use crate::EncodeError;
use crate::stream::frame::code::ResponseCode;
use crate::stream::frame::identity::Identity;
use crate::stream::frame::list::Strings;
use crate::wire::Record;
use crate::wire::format::{Format, Plain};
use crate::wire::read::{self, Parsed};
use crate::wire::write::{Writer, fit};

/// How a broker lays out a [`RouteResponse`] or a [`PartitionsResponse`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResponseLayout {
    /// Like any other response.
    #[default]
    Current,
    /// With the request's key, as sent by brokers up to 3.11.0.
    RequestKey,
    /// Under the request's key, with one stream or null instead of a list, as Route was answered
    /// up to 3.9.5.
    SingleStream,
}

/// Derives the two responses that list streams, which differ only in their key and name.
macro_rules! stream_responses {
    ($($(#[$meta:meta])* $name:ident = $key:literal $label:literal;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name<'a> {
            /// The request's correlation id.
            pub correlation_id: u32,
            /// The outcome.
            pub response_code: ResponseCode,
            /// The partitions' names. Their order matters to routing.
            pub streams: Strings<'a>,
            /// The form on the wire.
            pub layout: ResponseLayout,
        }

        impl Identity for $name<'_> {
            const KEY: u16 = $key;
            const NAME: &'static str = $label;

            fn wire_key(&self) -> u16 {
                if self.layout == ResponseLayout::Current { $key } else { $key & 0x7fff }
            }

            fn correlation_id_mut(&mut self) -> Option<&mut u32> {
                Some(&mut self.correlation_id)
            }

            fn response_code_mut(&mut self) -> Option<&mut ResponseCode> {
                Some(&mut self.response_code)
            }
        }

        impl<'a> $name<'a> {
            pub(in crate::stream) fn parse_as(input: &'a [u8], layout: ResponseLayout) -> Parsed<'a, Self> {
                let (input, correlation_id) = read::u32(input, concat!($label, " correlation_id"))?;
                let (input, response_code) = Plain::parse(input, concat!($label, " response_code"))?;
                let (input, (streams, layout)) = parse_streams(input, layout, concat!($label, " streams"))?;
                Ok((input, Self { correlation_id, response_code, streams, layout }))
            }
        }

        impl<'a> Record<'a> for $name<'a> {
            fn parse_fields(input: &'a [u8]) -> Parsed<'a, Self> {
                Self::parse_as(input, ResponseLayout::Current)
            }

            fn size_fields(&self) -> Result<usize, EncodeError> {
                Ok(6 + size_streams(self.streams, self.layout, concat!($label, " streams"))?)
            }

            fn write_fields(&self, out: &mut Writer<'_>) {
                out.u32(self.correlation_id);
                out.u16(self.response_code.0);
                write_streams(self.streams, self.layout, out);
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                crate::wire::json::object!(serializer, {
                    "correlation_id": self.correlation_id,
                    "response_code": self.response_code,
                    "streams": self.streams,
                })
            }
        }
    )*};
}

stream_responses! {
    /// Answers [`Route`](super::Route).
    RouteResponse = 0x8018 "route-response";
    /// Answers [`Partitions`](super::Partitions).
    PartitionsResponse = 0x8019 "partitions-response";
}

const NULL: [u8; 2] = [0xff; 2];

fn parse_streams<'a>(
    input: &'a [u8],
    layout: ResponseLayout,
    what: &'static str,
) -> Parsed<'a, (Strings<'a>, ResponseLayout)> {
    // No list can also be read as one string that fills the frame: its count would be too high.
    let single = match read::bytes16(input, what) {
        _ if layout == ResponseLayout::Current => None,
        Ok(([], _)) => Some(Strings::parse_items(input, 1, what)?.1),
        _ => (input == NULL).then(Strings::default),
    };
    match single {
        Some(streams) => Ok((&[], (streams, ResponseLayout::SingleStream))),
        None => read::map(Plain::parse(input, what), |streams| (streams, layout)),
    }
}

fn size_streams(
    streams: Strings<'_>,
    layout: ResponseLayout,
    what: &'static str,
) -> Result<usize, EncodeError> {
    if layout != ResponseLayout::SingleStream {
        return Plain::size(&streams, what);
    }
    fit(streams.len(), 1, what)?;
    Ok(streams.item_bytes().len().max(NULL.len()))
}

fn write_streams(streams: Strings<'_>, layout: ResponseLayout, out: &mut Writer<'_>) {
    match layout {
        ResponseLayout::SingleStream if streams.is_empty() => out.array(NULL),
        ResponseLayout::SingleStream => out.bytes(streams.item_bytes()),
        _ => Plain::write(&streams, out),
    }
}
