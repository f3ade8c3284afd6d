//! The RabbitMQ Stream protocol.
//!
//! | To | Use |
//! |---|---|
//! | be a client or a server | [`ClientConnection`], [`ServerConnection`] and the [guide](crate::guide) |
//! | pass frames on, as a proxy | [`forward`] |
//! | decode a buffer | [`Frames`], or [`OwnedFrame`] and [`FrameBatch`] to keep the bytes |
//! | encode one frame | [`Frame::encode`], with a struct from [`command`] |
//! | publish | [`PublishBuilder`], and [`BatchBuilder`] for sub-entries |
//! | read a delivery | [`Chunk::records`], and [`message`](crate::message) for what is in them |
//! | deliver, as a server | [`ChunkBuf`] |
//! | log in by hand | [`Handshake`] |
//! | pace a subscription | [`CreditWindow`] |
//! | number, route and confirm messages | [`PublishingIds`], [`partition_for`], [`ConfirmTracker`] |
//!
//! ```
//! use harewire_codec::message::{Data, Message};
//! use harewire_codec::stream::{ChunkBuf, ChunkHeader, Frame, Frames, Scratch, Side, command};
//!
//! let mut chunk = ChunkBuf::new(ChunkHeader::new(40, 1_700_000_000_000));
//! for body in [b"a", b"b", b"c"] {
//!     chunk.push(Data(body))?;
//! }
//! let mut wire = Vec::new();
//! Frame::from(command::Deliver::new(0, chunk.view())).encode(&mut wire)?;
//!
//! let mut scratch = Scratch::new();
//! for frame in Frames::new(&wire, Side::Server) {
//!     let Frame::Deliver(deliver) = frame? else { continue };
//!     let mut records = deliver.chunk().records_from(42, &mut scratch)?;
//!     while let Some(record) = records.next_record()? {
//!         assert_eq!(record.offset, 42);
//!         assert_eq!(Message::from_bytes(record.data).payload(), &b"c"[..]);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod family;

#[macro_use]
pub mod command;

mod batch;
mod builder;
mod chunk;
mod client;
mod close;
mod code;
#[cfg(feature = "tokio-util")]
mod codec;
mod compression;
mod credit;
mod entry;
mod forward;
mod frame;
mod frames;
mod framing;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
mod generate;
mod handshake;
mod header;
mod ids;
#[cfg(feature = "serde")]
mod json;
mod keep;
mod kind;
mod list;
mod offset;
mod prefix;
mod raw;
mod records;
mod request;
mod routing;
mod sender;
mod server;
mod tracker;

pub use crate::side::Side;
pub use batch::{Batch, BatchBuilder, BatchRecords};
pub use builder::PublishBuilder;
pub use chunk::{Chunk, ChunkBuf};
pub use client::{ClientConnection, ClientEvent, ClientOptions};
pub use close::{CloseReason, ConnectionError};
pub use code::{ChunkType, Compression, ResponseCode};
#[cfg(feature = "tokio-util")]
pub use codec::{FrameBatchCodec, FrameCodec};
pub use compression::Scratch;
pub use credit::CreditWindow;
pub use entry::{Entries, Entry, FilterValue, PublishEntries, PublishEntry};
pub use forward::forward;
pub use frame::{Frame, UnknownCommand};
pub use frames::{FrameBatch, Frames, OwnedFrame};
pub use handshake::{Handshake, HandshakeError, HandshakeOptions, Negotiated};
pub use header::ChunkHeader;
pub use ids::PublishingIds;
pub use list::{Item, List, ListBuf, ListIter, Map, MapBuf, Pair, Strings, StringsBuf};
pub use offset::OffsetSpec;
pub use raw::RawFrame;
pub use records::{Record, Records};
pub use request::{Lend, Request};
pub use routing::{partition_for, routing_hash};
pub use server::{ServerConnection, ServerEvent, ServerOptions};
pub use tracker::ConfirmTracker;
