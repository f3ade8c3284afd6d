//! Any method, as one type.

use core::fmt;

use super::kind::{ContentMethod, Identity, Reply};
use super::{access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::wire::read::{self, Step};
use crate::wire::write::Writer;
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, EncodeError, Limits, Secret};

macro_rules! method_enum {
    ($($variant:ident($class:ident::$name:ident $(<$lt:lifetime>)?),)*) => {
        /// Any method. Each variant holds the struct of the same name from its class's module.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            fn id(&self) -> u32 {
                match self {
                    $(Self::$variant(_) => <$class::$name as Identity>::ID,)*
                    Self::Unknown(method) => u32::from(method.class_id) << 16 | u32::from(method.method_id),
                }
            }

            fn is_request(&self) -> bool {
                match self {
                    $(Self::$variant(_) => <$class::$name as Identity>::IS_REQUEST,)*
                    Self::Unknown(_) => false,
                }
            }

            pub(super) fn parse(payload: &'a [u8]) -> Step<Self> {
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
            pub(super) fn size(&self) -> Result<usize, EncodeError> {
                Ok(4 + match self {
                    $(Self::$variant(method) => method.size_fields()?,)*
                    Self::Unknown(method) => method.arguments.len(),
                })
            }

            pub(super) fn write(&self, out: &mut Writer<'_>) {
                out.u32(self.id());
                match self {
                    $(Self::$variant(method) => method.write_fields(out),)*
                    Self::Unknown(method) => out.bytes(method.arguments),
                }
            }

            pub(super) fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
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

            impl Reply for with_lifetime!(['static] $class::$name $(<$lt>)?) {
                type View<'a> = $class::$name $(<$lt>)?;

                #[inline]
                fn select(method: Method<'_>) -> Option<Self::View<'_>> {
                    match method {
                        Method::$variant(method) => Some(method),
                        _ => None,
                    }
                }
            }
        )*
    };
}

method_enum! {
    ConnectionStart(connection::Start<'a>),
    ConnectionStartOk(connection::StartOk<'a>),
    ConnectionSecure(connection::Secure<'a>),
    ConnectionSecureOk(connection::SecureOk<'a>),
    ConnectionTune(connection::Tune),
    ConnectionTuneOk(connection::TuneOk),
    ConnectionOpen(connection::Open<'a>),
    ConnectionOpenOk(connection::OpenOk<'a>),
    ConnectionClose(connection::Close<'a>),
    ConnectionCloseOk(connection::CloseOk),
    ConnectionBlocked(connection::Blocked<'a>),
    ConnectionUnblocked(connection::Unblocked),
    ConnectionUpdateSecret(connection::UpdateSecret<'a>),
    ConnectionUpdateSecretOk(connection::UpdateSecretOk),
    ChannelOpen(channel::Open<'a>),
    ChannelOpenOk(channel::OpenOk<'a>),
    ChannelFlow(channel::Flow),
    ChannelFlowOk(channel::FlowOk),
    ChannelClose(channel::Close<'a>),
    ChannelCloseOk(channel::CloseOk),
    AccessRequest(access::Request<'a>),
    AccessRequestOk(access::RequestOk),
    ExchangeDeclare(exchange::Declare<'a>),
    ExchangeDeclareOk(exchange::DeclareOk),
    ExchangeDelete(exchange::Delete<'a>),
    ExchangeDeleteOk(exchange::DeleteOk),
    ExchangeBind(exchange::Bind<'a>),
    ExchangeBindOk(exchange::BindOk),
    ExchangeUnbind(exchange::Unbind<'a>),
    ExchangeUnbindOk(exchange::UnbindOk),
    QueueDeclare(queue::Declare<'a>),
    QueueDeclareOk(queue::DeclareOk<'a>),
    QueueBind(queue::Bind<'a>),
    QueueBindOk(queue::BindOk),
    QueuePurge(queue::Purge<'a>),
    QueuePurgeOk(queue::PurgeOk),
    QueueDelete(queue::Delete<'a>),
    QueueDeleteOk(queue::DeleteOk),
    QueueUnbind(queue::Unbind<'a>),
    QueueUnbindOk(queue::UnbindOk),
    BasicQos(basic::Qos),
    BasicQosOk(basic::QosOk),
    BasicConsume(basic::Consume<'a>),
    BasicConsumeOk(basic::ConsumeOk<'a>),
    BasicCancel(basic::Cancel<'a>),
    BasicCancelOk(basic::CancelOk<'a>),
    BasicPublish(basic::Publish<'a>),
    BasicReturn(basic::Return<'a>),
    BasicDeliver(basic::Deliver<'a>),
    BasicGet(basic::Get<'a>),
    BasicGetOk(basic::GetOk<'a>),
    BasicGetEmpty(basic::GetEmpty<'a>),
    BasicAck(basic::Ack),
    BasicReject(basic::Reject),
    BasicRecoverAsync(basic::RecoverAsync),
    BasicRecover(basic::Recover),
    BasicRecoverOk(basic::RecoverOk),
    BasicNack(basic::Nack),
    BasicCredit(basic::Credit<'a>),
    BasicCreditOk(basic::CreditOk),
    BasicCreditDrained(basic::CreditDrained<'a>),
    ConfirmSelect(confirm::Select),
    ConfirmSelectOk(confirm::SelectOk),
    TxSelect(tx::Select),
    TxSelectOk(tx::SelectOk),
    TxCommit(tx::Commit),
    TxCommitOk(tx::CommitOk),
    TxRollback(tx::Rollback),
    TxRollbackOk(tx::RollbackOk),
}

impl<'a> ContentMethod<'a> for basic::Publish<'a> {}
impl<'a> ContentMethod<'a> for basic::Return<'a> {}
impl<'a> ContentMethod<'a> for basic::Deliver<'a> {}
impl<'a> ContentMethod<'a> for basic::GetOk<'a> {}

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

    /// Whether the peer will answer: this is a [`Request`](super::Request) without `nowait`.
    pub fn expects_reply(&self) -> bool {
        match *self {
            Self::ExchangeDeclare(exchange::Declare { nowait, .. })
            | Self::ExchangeDelete(exchange::Delete { nowait, .. })
            | Self::ExchangeBind(exchange::Bind { nowait, .. })
            | Self::ExchangeUnbind(exchange::Unbind { nowait, .. })
            | Self::QueueDeclare(queue::Declare { nowait, .. })
            | Self::QueueBind(queue::Bind { nowait, .. })
            | Self::QueuePurge(queue::Purge { nowait, .. })
            | Self::QueueDelete(queue::Delete { nowait, .. })
            | Self::BasicConsume(basic::Consume { nowait, .. })
            | Self::BasicCancel(basic::Cancel { nowait, .. })
            | Self::ConfirmSelect(confirm::Select { nowait }) => !nowait,
            _ => self.is_request(),
        }
    }

    /// Whether this is a reply to the request with these ids.
    pub fn answers(&self, class_id: u16, method_id: u16) -> bool {
        // A reply's id is one above its request's, with two exceptions.
        let distance = match self {
            Self::ExchangeUnbindOk(_) => 11,
            Self::BasicGetEmpty(_) => 2,
            Self::ConnectionUnblocked(_) | Self::Unknown(_) => return false,
            _ if self.method_id() % 10 == 1 => 1,
            _ => return false,
        };
        (self.class_id(), self.method_id() - distance) == (class_id, method_id)
    }

    pub(super) fn redacted(mut self) -> Self {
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

    /// Decodes a sound method if it is one of the three that make up nearly all traffic.
    #[inline(always)]
    pub(super) fn common(payload: &'a [u8]) -> Option<Self> {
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
#[derive(Clone, Copy, Default, PartialEq, Eq)]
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

/// The two answers to [`basic::Get`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GetReply<'a> {
    /// A message follows.
    Ok(basic::GetOk<'a>),
    /// The queue is empty.
    Empty(basic::GetEmpty<'a>),
}

impl Identity for GetReply<'_> {
    const ID: u32 = basic::GetOk::ID;
    const NAME: &'static str = basic::GetOk::NAME;
    const IS_REQUEST: bool = false;
}

impl Reply for GetReply<'static> {
    type View<'a> = GetReply<'a>;

    fn select(method: Method<'_>) -> Option<GetReply<'_>> {
        match method {
            Method::BasicGetOk(ok) => Some(GetReply::Ok(ok)),
            Method::BasicGetEmpty(empty) => Some(GetReply::Empty(empty)),
            _ => None,
        }
    }
}
