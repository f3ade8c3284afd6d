//! A zero-copy codec for AMQP 0-9-1 and the RabbitMQ Stream protocol.
//!
//! It has two layers. Decoding a byte slice gives frames that borrow from it, and the same types
//! encode. Above them, a `ClientConnection` and a `ServerConnection` for each protocol turn bytes
//! and the time into whole messages and other events; the [`guide`] shows how to drive one. Nothing
//! here owns a socket or a clock, so the crate serves clients, proxies and servers on any runtime.
//!
//! | Module | Speaks |
//! |---|---|
//! | [`amqp`] | AMQP 0-9-1 with RabbitMQ's extensions |
//! | [`stream`] | the RabbitMQ Stream protocol |
//! | [`message`] | the AMQP 1.0 messages that stream records hold |
//!
//! ```
//! use harewire_codec::amqp::{Content, Frame, Frames, Method, Properties, basic};
//!
//! let publish = basic::Publish { routing_key: "jobs".into(), ..Default::default() };
//! let mut wire = Vec::new();
//! Content { channel: 1, method: publish, properties: Properties::EMPTY, body: b"hello" }
//!     .encode(&mut wire, 131_072)?;
//!
//! for frame in Frames::new(&wire) {
//!     match frame? {
//!         Frame::Method { method: Method::BasicPublish(p), .. } => assert_eq!(p.routing_key, "jobs"),
//!         Frame::Body { payload, .. } => assert_eq!(payload, b"hello"),
//!         _ => {}
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Conventions
//!
//! - **Containers stay in wire form.** A table, property list, chunk or map is a `Copy` view that
//!   is walked on demand. Its owned twin ends in `Buf`, builds the same bytes and lends a view.
//! - **Errors have two scopes.** An error from decoding a frame ends the connection. An error from
//!   reading a view belongs to that one message, whose raw bytes stay reachable. Running out of
//!   input between or inside frames is not an error.
//! - **Strings are bytes** ([`BStr`]), because brokers deliver text that is not UTF-8. Write
//!   `"name".into()` or `string.as_str().into()` to make one, and compare it with a `&str` directly.
//! - **Encoding is all or nothing.** After an error the buffer is as it was.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `std` | yes | CPU detection for the CRC. Without it the crate is `no_std` and needs `alloc`. |
//! | `tokio-util` | yes | `FrameCodec` and `FrameBatchCodec` for each protocol |
//! | `serde` | no | `Serialize` for frames and messages; `to_table` and `from_table` in [`amqp`], `to_map` and `from_map` in [`message`] |
//! | `arbitrary`, `proptest` | no | generated frames, messages and conversations, in the module `generate` |
//! | `gzip`, `snappy`, `lz4`, `zstd` | no | that compression for sub-entry batches |
//!
//! What `Serialize` writes is stable: keys may be added, and none changes or goes. Text that is not
//! UTF-8 becomes `{"hex": ..}`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

#[macro_use]
mod wire;

pub mod amqp;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
pub mod generate;
pub mod guide;
pub mod message;
pub mod stream;

#[cfg(feature = "serde")]
mod data;
mod driver;
mod error;
mod heartbeat;
mod hint;
mod lifecycle;
mod limits;
mod login;
mod pending;
mod secret;
mod side;
mod value_error;

#[doc(no_inline)]
pub use bstr::{BStr, BString};
pub use driver::{Connection, Protocol, ReceiveBuffer, SendBuffer, Uri, UriError, UriTls};
#[cfg(feature = "tokio-util")]
pub use error::CodecError;
pub use error::{
    DecodeError, DecodeErrorKind, EncodeError, EncodeErrorKind, PublishingIdError, SendError,
};
pub use limits::Limits;
pub use login::Credentials;
pub use secret::Secret;
pub use value_error::ValueError;
pub use wire::{Output, Payload};
