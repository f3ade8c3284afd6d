//! The enum of all commands.

use core::fmt;

use super::code::ResponseCode;
use super::command::{self, ResponseLayout};
use super::identity::Identity;
use crate::side::Side;
use crate::wire::read::{self, Parsed, Step};
use crate::wire::write::{Writer, fit, fit_frame};
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, EncodeError, Limits, Output, Secret};

/// The size field, which does not count itself.
pub(crate) const SIZE_FIELD: usize = 4;
/// The key and the version.
pub(crate) const IDENTITY: usize = 4;
const RESPONSE_BIT: u16 = 0x8000;

/// Derives `Frame` from the lines that `each_command!` passes to it (see `macros.rs`).
macro_rules! frame_enum {
    ($($name:ident $(<$lt:lifetime>)? $(-> $reply:ident $(<$reply_lt:lifetime>)?)?,)*) => {
        /// One command or response, borrowing from the bytes that it was decoded from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Frame<'a> {
            $(
                #[doc = concat!("[`command::", stringify!($name), "`]")]
                $name(command::$name $(<$lt>)?),
            )*
            /// A key or version that this crate does not know. A later release may add a variant
            /// for it.
            Unknown(UnknownCommand<'a>),
        }

        impl<'a> Frame<'a> {
            /// Returns the command's name, such as `query-offset-response`, or `unknown`.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => <command::$name as Identity>::NAME,)*
                    Self::Unknown(_) => "unknown",
                }
            }

            /// Returns the key on the wire.
            pub fn key(&self) -> u16 {
                match self {
                    $(Self::$name(command) => command.wire_key(),)*
                    Self::Unknown(command) => command.key,
                }
            }

            /// Returns the version on the wire.
            pub fn version(&self) -> u16 {
                match self {
                    $(Self::$name(command) => command.wire_version(),)*
                    Self::Unknown(command) => command.version,
                }
            }

            /// Checks everything that decoding leaves for later: entries, counts, the CRC, and
            /// batches, which it decompresses. The contents of records are not checked.
            ///
            /// An error affects only this frame. Its offset counts from the start of the entries,
            /// and [`DecodeError::relative_to`] converts it to an offset in the input.
            pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
                match self {
                    $(Self::$name(command) => command.validate_fields(limits),)*
                    Self::Unknown(_) => Ok(()),
                }
            }

            fn correlation_id_mut(&mut self) -> Option<&mut u32> {
                match self {
                    $(Self::$name(command) => command.correlation_id_mut(),)*
                    Self::Unknown(_) => None,
                }
            }

            fn response_code_mut(&mut self) -> Option<&mut ResponseCode> {
                match self {
                    $(Self::$name(command) => command.response_code_mut(),)*
                    Self::Unknown(_) => None,
                }
            }

            /// Returns the response to this request with `code` and no other content.
            pub(crate) fn empty_response(&self, code: ResponseCode) -> Option<Frame<'static>> {
                let mut response: Frame<'static> = match self {
                    $($(Self::$name(_) => command::$reply::default().into(),)?)*
                    _ => return None,
                };
                if let Some(field) = response.response_code_mut() {
                    *field = code;
                }
                Some(response.with_correlation_id(self.correlation_id()?))
            }

            /// Decodes version 1 of any command.
            fn parse_regular(key: u16, body: &'a [u8]) -> Step<Self> {
                match key {
                    $(<command::$name as Identity>::KEY => whole(command::$name::parse_fields(body)),)*
                    _ => Ok(Self::Unknown(UnknownCommand { key, version: 1, body })),
                }
            }

            fn body_size(&self) -> Result<usize, EncodeError> {
                match self {
                    $(Self::$name(command) => command.size_fields(),)*
                    Self::Unknown(command) => Ok(command.body.len()),
                }
            }

            fn write_body(&self, out: &mut Writer<'_>) {
                match self {
                    $(Self::$name(command) => command.write_fields(out),)*
                    Self::Unknown(command) => out.bytes(command.body),
                }
            }

            #[cfg(feature = "serde")]
            pub(super) fn serialize_fields<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::Serialize;
                match self {
                    $(Self::$name(command) => command.serialize(serializer),)*
                    Self::Unknown(command) => command.serialize(serializer),
                }
            }
        }

        $(
            impl $(<$lt>)? command::$name $(<$lt>)? {
                /// The key of this command, as in [`Frame::key`].
                pub const KEY: u16 = <Self as Identity>::KEY;
            }

            impl<'a> From<command::$name $(<$lt>)?> for Frame<'a> {
                #[inline]
                fn from(command: command::$name $(<$lt>)?) -> Self {
                    Self::$name(command)
                }
            }
        )*
    };
}

each_command!(frame_enum);

impl<'a> Frame<'a> {
    /// A heartbeat.
    pub const HEARTBEAT: Self = Self::Heartbeat(command::Heartbeat {});

    /// Returns the correlation id of a request or its response. Each side numbers its own requests,
    /// so the same id can be in use in both directions.
    pub fn correlation_id(&self) -> Option<u32> {
        { *self }.correlation_id_mut().copied()
    }

    /// Sets the correlation id, if the frame has one.
    #[must_use]
    pub fn with_correlation_id(mut self, correlation_id: u32) -> Self {
        if let Some(field) = self.correlation_id_mut() {
            *field = correlation_id;
        }
        self
    }

    /// Returns the code in the response to a request, if it has one.
    pub fn response_code(&self) -> Option<ResponseCode> {
        { *self }.response_code_mut().copied()
    }

    /// Whether this is a response, including those that old brokers send under a request's key.
    pub fn is_response(&self) -> bool {
        self.key() & RESPONSE_BIT != 0
            || matches!(self, Self::RouteResponse(_) | Self::PartitionsResponse(_))
    }

    /// Whether this is a [`Request`](crate::stream::Request), which the peer will answer.
    pub fn expects_reply(&self) -> bool {
        self.correlation_id().is_some() && !self.is_response()
    }

    /// Whether this is the kind of response that answers the request with this key.
    pub fn answers(&self, key: u16) -> bool {
        self.is_response() && self.key() & !RESPONSE_BIT == key
    }

    /// Returns the command's publisher id, if it has one. Responses have none.
    pub fn publisher_id(&self) -> Option<u8> {
        match self {
            Self::DeclarePublisher(command) => Some(command.publisher_id),
            Self::Publish(command) => Some(command.publisher_id()),
            Self::PublishConfirm(command) => Some(command.publisher_id),
            Self::PublishError(command) => Some(command.publisher_id),
            Self::DeletePublisher(command) => Some(command.publisher_id),
            _ => None,
        }
    }

    /// Returns the command's subscription id, if it has one. CreditResponse is the only response
    /// that does.
    pub fn subscription_id(&self) -> Option<u8> {
        match self {
            Self::Subscribe(command) => Some(command.subscription_id()),
            Self::Deliver(command) => Some(command.subscription_id()),
            Self::Credit(command) => Some(command.subscription_id),
            Self::CreditResponse(command) => Some(command.subscription_id),
            Self::ConsumerUpdate(command) => Some(command.subscription_id),
            Self::Unsubscribe(command) => Some(command.subscription_id),
            _ => None,
        }
    }

    /// Returns the side that sends this command. `None` means that both do, or that it is unknown.
    ///
    /// ```
    /// use harewire_codec::stream::{Frame, Side, command};
    ///
    /// assert_eq!(Frame::from(command::ConsumerUpdate::default()).sender(), Some(Side::Server));
    /// assert_eq!(Frame::HEARTBEAT.sender(), None);
    /// ```
    pub fn sender(&self) -> Option<Side> {
        match self {
            // Many clients answer the broker's Tune with another.
            Self::Tune(_)
            | Self::Heartbeat(_)
            | Self::Close(_)
            | Self::CloseResponse(_)
            | Self::Unknown(_) => None,
            Self::TuneResponse(_) | Self::ConsumerUpdateResponse(_) => Some(Side::Client),
            Self::Deliver(_)
            | Self::PublishConfirm(_)
            | Self::PublishError(_)
            | Self::MetadataUpdate(_)
            | Self::ConsumerUpdate(_) => Some(Side::Server),
            _ if self.is_response() => Some(Side::Server),
            _ => Some(Side::Client),
        }
    }

    /// Replaces any password or token with a placeholder. The body of an unknown command is
    /// replaced too, since it may be a login in another version.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        match &mut self {
            Self::SaslAuthenticate(login) => {
                login.data.0 = login.data.0.and(Some(Secret::REDACTED))
            }
            Self::Unknown(command) => Secret::redact(&mut command.body),
            _ => {}
        }
        self
    }

    /// Returns the number of bytes that encoding would append, or its error.
    pub fn encoded_len(&self) -> Result<usize, EncodeError> {
        Ok(SIZE_FIELD + fit(IDENTITY + self.body_size()?, u32::MAX, self.name())?)
    }

    /// Appends this frame to `out`, whatever its size.
    #[inline]
    pub fn encode(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        self.encode_within(out, 0)
    }

    /// Appends this frame to `out` if it is at most `frame_max` bytes without its size field.
    /// 0 means no maximum. As with brokers, the maximum does not apply to a Deliver.
    pub fn encode_within(&self, out: &mut impl Output, frame_max: u32) -> Result<(), EncodeError> {
        let len = self.encoded_len()?;
        if !matches!(self, Self::Deliver(_)) {
            fit_frame(len - SIZE_FIELD, frame_max, self.name())?;
        }
        self.write_body(&mut begin(out, len, self.key(), self.version()));
        Ok(())
    }

    /// Decodes a valid frame if it is one of the two that its receiver reads most often.
    #[inline(always)]
    pub(crate) fn common(key: u16, version: u16, body: &'a [u8], from: Side) -> Option<Self> {
        match (key, version, from) {
            (command::Deliver::KEY, 1 | 2, Side::Server) => {
                Some(Self::Deliver(command::Deliver::parse_version(body, version).ok()?.1))
            }
            (command::PublishConfirm::KEY, 1, Side::Server) => {
                whole(command::PublishConfirm::parse_fields(body)).ok()
            }
            (command::Publish::KEY, 1 | 2, Side::Client) => {
                Some(Self::Publish(command::Publish::parse_version(body, version).ok()?.1))
            }
            (command::Credit::KEY, 1, Side::Client) => {
                whole(command::Credit::parse_fields(body)).ok()
            }
            _ => None,
        }
    }

    pub(crate) fn parse(key: u16, version: u16, body: &'a [u8], from: Side) -> Step<Self> {
        match (key, version, from) {
            (command::Deliver::KEY, 2, _) => whole(command::Deliver::parse_version(body, version)),
            (command::Publish::KEY, 2, _) => whole(command::Publish::parse_version(body, version)),
            (command::Route::KEY, 1, Side::Server) => {
                whole(command::RouteResponse::parse_as(body, ResponseLayout::RequestKey))
            }
            (command::Partitions::KEY, 1, Side::Server) => {
                whole(command::PartitionsResponse::parse_as(body, ResponseLayout::RequestKey))
            }
            (_, 1, _) => Self::parse_regular(key, body),
            _ => Ok(Self::Unknown(UnknownCommand { key, version, body })),
        }
    }
}

/// Appends one command's frame, without going through every kind as [`Frame::encode`] does.
#[inline(always)]
pub(in crate::stream) fn encode_command<'a, C: Identity + Record<'a>>(
    command: &C,
    out: &mut impl Output,
    frame_max: u32,
) -> Result<(), EncodeError> {
    let size = fit(IDENTITY + command.size_fields()?, u32::MAX, C::NAME)?;
    fit_frame(size, frame_max, C::NAME)?;
    let (key, version) = (command.wire_key(), command.wire_version());
    command.write_fields(&mut begin(out, SIZE_FIELD + size, key, version));
    Ok(())
}

/// Appends a frame of `len` bytes, and returns the place for its body.
#[inline(always)]
fn begin(out: &mut impl Output, len: usize, key: u16, version: u16) -> Writer<'_> {
    let mut out = out.grow(len);
    let mut start = out.block::<{ SIZE_FIELD + IDENTITY }>();
    start.u32((len - SIZE_FIELD) as u32);
    start.u16(key);
    start.u16(version);
    out
}

#[inline(always)]
fn whole<'a, C: Identity + Into<Frame<'a>>>(parsed: Parsed<'a, C>) -> Step<Frame<'a>> {
    let (rest, command) = parsed?;
    read::end(rest, C::NAME)?;
    Ok(command.into())
}

/// A command whose key or version this crate does not know. It can be forwarded.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UnknownCommand<'a> {
    /// Its key.
    pub key: u16,
    /// Its version.
    pub version: u16,
    /// The rest of the frame.
    pub body: &'a [u8],
}

impl<'a> From<UnknownCommand<'a>> for Frame<'a> {
    fn from(command: UnknownCommand<'a>) -> Self {
        Self::Unknown(command)
    }
}

impl fmt::Debug for UnknownCommand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnknownCommand")
            .field("key", &self.key)
            .field("version", &self.version)
            .field("body", &ByteCount(self.body.len()))
            .finish()
    }
}
