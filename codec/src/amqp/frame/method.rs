//! Any method, as one type.

use core::fmt;

use crate::amqp::frame::identity::{Announce, ContentMethod, Identity};
use crate::amqp::{Side, access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::wire::read::{self, Step};
use crate::wire::write::Writer;
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, EncodeError, EncodeErrorKind, Limits, Secret};

/// Derives `Method` from the lines that `each_method!` passes to it (see `class.rs`).
macro_rules! method_enum {
    ($($variant:ident($class:ident::$name:ident $(<$lt:lifetime>)?) $(-> $reply:ty)?,)*) => {
        /// Any method. Each variant holds the struct of the same name from its class's module.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Method<'a> {
            $(
                #[doc = concat!("[`", stringify!($class), "::", stringify!($name), "`]")]
                $variant($class::$name $(<$lt>)?),
            )*
            /// A method that this version does not know. A later one may decode it by name.
            Unknown(UnknownMethod<'a>),
        }

        impl<'a> Method<'a> {
            /// The name in the protocol, such as `basic.get-ok`, or `unknown`.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => <$class::$name as Identity>::NAME,)*
                    Self::Unknown(_) => "unknown",
                }
            }

            #[inline]
            pub(crate) fn id(&self) -> u32 {
                match self {
                    $(Self::$variant(_) => <$class::$name as Identity>::ID,)*
                    Self::Unknown(method) => u32::from(method.class_id) << 16 | u32::from(method.method_id),
                }
            }

            /// Whether the peer will answer: this is a [`Request`](crate::amqp::Request) without `nowait`.
            pub fn expects_reply(&self) -> bool {
                match self {
                    $(Self::$variant(method) => method.is_answered(),)*
                    Self::Unknown(_) => false,
                }
            }

            /// The side that sends this method. `None` means that both do, or that it is unknown.
            ///
            /// ```
            /// use harewire_codec::amqp::{Method, Side, basic};
            ///
            /// assert_eq!(Method::from(basic::Deliver::default()).sender(), Some(Side::Server));
            /// assert_eq!(Method::from(basic::Ack::default()).sender(), None);
            /// ```
            pub fn sender(&self) -> Option<Side> {
                match self {
                    $(Self::$variant(_) => <$class::$name as Identity>::SENDER,)*
                    Self::Unknown(_) => None,
                }
            }

            fn reply_id(request: u32) -> Option<u32> {
                match request {
                    $(<$class::$name as Identity>::ID => <$class::$name as Identity>::REPLY_ID,)*
                    _ => None,
                }
            }

            pub(crate) fn parse(payload: &'a [u8]) -> Step<Self> {
                let (arguments, id) = read::u32(payload, "a method id")?;
                match id {
                    $(<$class::$name as Identity>::ID => parse_all(arguments).map(Self::$variant),)*
                    _ => Ok(Self::Unknown(UnknownMethod {
                        class_id: (id >> 16) as u16,
                        method_id: id as u16,
                        arguments,
                    })),
                }
            }

            /// The size of the frame's payload.
            pub(crate) fn size(&self) -> Result<usize, EncodeError> {
                Ok(4 + match self {
                    $(Self::$variant(method) => method.size_fields()?,)*
                    Self::Unknown(method) => method.arguments.len(),
                })
            }

            /// Writes what follows the id.
            pub(crate) fn write(&self, out: &mut Writer<'_>) {
                match self {
                    $(Self::$variant(method) => method.write_fields(out),)*
                    Self::Unknown(method) => out.bytes(method.arguments),
                }
            }

            pub(crate) fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
                match self {
                    $(Self::$variant(method) => method.validate_fields(limits),)*
                    Self::Unknown(_) => Ok(()),
                }
            }
        }

        /// Serializes the arguments.
        #[cfg(feature = "serde")]
        impl serde::Serialize for Method<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant(method) => method.serialize(serializer),)*
                    Self::Unknown(method) => method.serialize(serializer),
                }
            }
        }

        $(
            impl<'a> From<$class::$name $(<$lt>)?> for Method<'a> {
                #[inline]
                fn from(method: $class::$name $(<$lt>)?) -> Self {
                    Self::$variant(method)
                }
            }
        )*
    };
}

each_method!(method_enum);

impl ContentMethod for basic::Publish<'_> {}
impl ContentMethod for basic::Return<'_> {}
impl ContentMethod for basic::Deliver<'_> {}
impl ContentMethod for basic::GetOk<'_> {}
impl ContentMethod for Method<'_> {}

impl Announce for Method<'_> {
    fn label(&self) -> &'static str {
        self.name()
    }

    fn wire_id(&self) -> u32 {
        self.id()
    }

    fn size_arguments(&self) -> Result<usize, EncodeError> {
        if !self.has_content() {
            return Err(EncodeError::new(EncodeErrorKind::WrongType, "a message's method"));
        }
        Ok(self.size()? - 4)
    }

    fn write_arguments(&self, out: &mut Writer<'_>) {
        self.write(out);
    }
}

impl<'a> Method<'a> {
    /// The id of the method's class.
    pub fn class_id(&self) -> u16 {
        (self.id() >> 16) as u16
    }

    /// The method's id within its class.
    pub fn method_id(&self) -> u16 {
        self.id() as u16
    }

    /// Whether a header and a body follow.
    #[inline]
    pub fn has_content(&self) -> bool {
        matches!(
            self,
            Self::BasicPublish(_)
                | Self::BasicReturn(_)
                | Self::BasicDeliver(_)
                | Self::BasicGetOk(_)
        )
    }

    /// Whether this is a reply to the request with these ids.
    pub fn answers(&self, class_id: u16, method_id: u16) -> bool {
        let id = match self {
            Self::BasicGetEmpty(_) => basic::GetReply::ID,
            Self::Unknown(_) => return false,
            _ => self.id(),
        };
        Self::reply_id(u32::from(class_id) << 16 | u32::from(method_id)) == Some(id)
    }

    pub(crate) fn redacted(mut self) -> Self {
        if let Self::ConnectionStartOk(connection::StartOk { response: secret, .. })
        | Self::ConnectionSecureOk(connection::SecureOk { response: secret })
        | Self::ConnectionUpdateSecret(connection::UpdateSecret {
            new_secret: secret, ..
        }) = &mut self
        {
            *secret = Secret::REDACTED;
        } else if let Self::Unknown(method) = &mut self {
            Secret::redact(&mut method.arguments);
        }
        self
    }

    /// Decodes a valid method if it is one of the three that make up nearly all traffic.
    #[inline(always)]
    pub(crate) fn common(payload: &'a [u8]) -> Option<Self> {
        let (arguments, id) = read::u32(payload, "a method id").ok()?;
        match id {
            basic::Deliver::ID => Some(Self::BasicDeliver(parse_all(arguments).ok()?)),
            basic::Ack::ID => Some(Self::BasicAck(parse_all(arguments).ok()?)),
            basic::Publish::ID => Some(Self::BasicPublish(parse_all(arguments).ok()?)),
            _ => None,
        }
    }
}

#[inline(always)]
fn parse_all<'a, M: Identity + Record<'a>>(arguments: &'a [u8]) -> Step<M> {
    let (rest, method) = M::parse_fields(arguments)?;
    read::end(rest, M::NAME)?;
    Ok(method)
}

/// A method with ids that this version does not know. It can be forwarded.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UnknownMethod<'a> {
    /// The id of its class.
    pub class_id: u16,
    /// Its id within the class.
    pub method_id: u16,
    /// Its arguments in wire form.
    pub arguments: &'a [u8],
}

impl<'a> From<UnknownMethod<'a>> for Method<'a> {
    fn from(method: UnknownMethod<'a>) -> Self {
        Self::Unknown(method)
    }
}

impl fmt::Debug for UnknownMethod<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnknownMethod")
            .field("class_id", &self.class_id)
            .field("method_id", &self.method_id)
            .field("arguments", &ByteCount(self.arguments.len()))
            .finish()
    }
}
