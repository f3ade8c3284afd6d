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
//! | grant credit to a subscription | [`CreditWindow`] |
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

// Each layer imports only from those before it: `chunk`, `frame`, `codec`, `proto`.
pub(crate) mod chunk;
#[macro_use]
pub(crate) mod frame;
mod codec;
mod proto;

pub use crate::side::Side;
pub use chunk::{
    Batch, BatchBuilder, BatchRecords, Chunk, ChunkBuf, ChunkHeader, ChunkType, Compression,
    Entries, Entry, FilterValue, PublishEntries, PublishEntry, Record, Records, Scratch,
};
pub use codec::{Envelope, FrameBatch, Frames, OwnedFrame, RawFrame, forward};
#[cfg(feature = "tokio-util")]
pub use codec::{FrameBatchCodec, FrameCodec};
pub use frame::{
    Frame, Item, List, ListBuf, ListIter, Map, MapBuf, OffsetSpec, Pair, PublishBuilder, Request,
    ResponseCode, Strings, StringsBuf, UnknownCommand, View, command,
};
pub use proto::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, ConfirmTracker, ConnectionError,
    CreditWindow, HandshakeError, HandshakeOptions, Negotiated, PublishingIds, ServerConnection,
    ServerEvent, ServerOptions, partition_for, routing_hash,
};
