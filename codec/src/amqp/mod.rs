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
//! | log in or join messages by hand | [`Handshake`], [`Assembler`] |
//! | match confirms to publishes | [`ConfirmTracker`] |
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
mod class;
#[macro_use]
mod catalogue;

mod assembler;
mod body;
mod check;
mod client;
mod close;
mod code;
#[cfg(feature = "tokio-util")]
mod codec;
mod content;
mod convert;
#[cfg(feature = "serde")]
mod data;
mod forward;
mod frame;
mod frames;
mod framing;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
mod generate;
mod handshake;
#[cfg(feature = "serde")]
mod json;
mod keep;
mod kind;
mod message;
mod method;
mod offset;
mod owned;
mod properties;
mod raw;
mod reader;
mod request;
mod sender;
mod server;
mod topology;
mod tracker;
mod value;

pub use crate::side::Side;
pub use assembler::{Assembled, Assembler, AssemblyError};
pub use body::Body;
pub use catalogue::{access, basic, channel, confirm, connection, exchange, queue, tx};
pub use client::{ClientConnection, ClientEvent, ClientOptions, Confirm, Token};
pub use close::{CloseReason, ConnectionError};
pub use code::ReplyCode;
#[cfg(feature = "tokio-util")]
pub use codec::{FrameBatchCodec, FrameCodec};
pub use content::{Content, ContentSlices};
#[cfg(feature = "serde")]
pub use data::{from_table, to_table};
pub use forward::forward;
pub use frame::{ContentHeader, Frame, ProtocolHeader};
pub use frames::{FrameBatch, Frames, OwnedFrame};
pub use handshake::{Handshake, HandshakeError, HandshakeOptions, Negotiated};
pub use kind::ContentMethod;
pub use message::{Delivery, Message, Pieces};
pub use method::{Method, UnknownMethod};
pub use offset::{OffsetSpec, OffsetSpecError};
pub use owned::OwnedContent;
pub use properties::{IntoProperties, Properties, PropertiesBuf, PropertyFields};
pub use raw::RawFrame;
pub use request::{Lend, Request};
pub use server::{ServerConnection, ServerEvent, ServerOptions};
pub use topology::{Renamed, Replay, ReplayStep, Topology};
pub use tracker::{ConfirmTracker, Settled};
pub use value::{Array, ArrayBuf, ArrayIter, Decimal, Table, TableBuf, TableIter, Value};
