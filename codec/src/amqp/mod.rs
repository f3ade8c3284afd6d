//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! | To | Use |
//! |---|---|
//! | be a client or a server | [`ClientConnection`], [`ServerConnection`] and the [guide](crate::guide) |
//! | pass frames on, as a proxy | [`forward`] |
//! | decode a buffer | [`Frames`], or [`OwnedFrame`] and [`FrameBatch`] to keep the bytes |
//! | encode one frame | [`Frame::encode`], with a [`Method`] from the module of its class |
//! | encode a whole publish or delivery | [`Content`] |
//! | read or build headers and arguments | [`Properties`] and [`Table`], and their `Buf` twins |
//! | read or build them as a struct | `from_table` and `to_table`, with the `serde` feature |
//! | read whole messages without a connection | [`Reader`] |
//! | keep a value with each unconfirmed publish | [`ConfirmTracker`] |
//! | restore queues, bindings and consumers on a new connection | [`Topology`] |
//!
//! ```
//! use harewire_codec::Limits;
//! use harewire_codec::amqp::{Frame, Method, TableBuf, queue};
//!
//! let arguments = TableBuf::new().with("x-queue-type", "quorum")?;
//! let declare = queue::Declare {
//!     queue: "jobs".into(),
//!     durable: true,
//!     arguments: arguments.view(),
//!     ..Default::default()
//! };
//! let mut wire = Vec::new();
//! Frame::method(1, declare).encode(&mut wire)?;
//!
//! let (frame, len) = Frame::decode(&wire, &Limits::default())?.expect("a whole frame");
//! assert_eq!(frame, Frame::Method { channel: 1, method: Method::QueueDeclare(declare) });
//! assert_eq!(len, wire.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
pub(crate) mod frame;

mod codec;
mod offset;
mod proto;
mod topology;
mod value;

pub use crate::side::Side;
pub use codec::body::Body;
pub use codec::content::{Content, ContentSlices};
pub use codec::decode::{FrameBatch, Frames, OwnedFrame, RawFrame};
pub use codec::envelope::Envelope;
pub use codec::error::{AssemblyError, ReadError};
pub use codec::forward::forward;
pub use codec::message::{AnyMessage, Delivery, Message, Pieces};
pub use codec::oversized::Oversized;
pub use codec::reader::{Item, Reader};
pub use codec::run::DeliveryRun;
#[cfg(feature = "tokio-util")]
pub use codec::tokio::{FrameBatchCodec, FrameCodec};
pub use frame::catalogue::{access, basic, channel, confirm, connection, exchange, queue, tx};
pub use frame::code::ReplyCode;
pub use frame::identity::ContentMethod;
pub use frame::method::{Method, UnknownMethod};
pub use frame::properties::{IntoProperties, Properties, PropertiesBuf, PropertyFields};
pub use frame::request::{Request, View};
pub use frame::{ContentHeader, Frame, ProtocolHeader};
pub use offset::{OffsetSpec, OffsetSpecError};
pub use proto::client::handshake::{HandshakeError, HandshakeOptions, Negotiated};
pub use proto::client::{ClientConnection, ClientEvent, ClientOptions, Confirm, ConsumerId, Token};
pub use proto::server::{ServerConnection, ServerEvent, ServerOptions};
pub use proto::tracker::{ConfirmTracker, Settled};
pub use proto::{CloseReason, ConnectionError};
pub use topology::{Renamed, Replay, ReplayStep, Topology};
#[cfg(feature = "serde")]
pub use value::data::{from_table, to_table};
pub use value::{Array, ArrayBuf, ArrayIter, Decimal, Table, TableBuf, TableIter, Value};
