//! A zero-copy codec for AMQP 0-9-1 and the RabbitMQ Stream protocol.
//!
//! Each protocol has a `ClientConnection` and a `ServerConnection`. A connection takes bytes and the
//! current time, and produces whole messages and other events, bytes to write, and its next deadline.
//! It owns no socket or clock, so it serves clients, proxies and servers on any runtime, or on none.
//! This is a complete consumer, and the [`guide`] explains its loop:
//!
//! ```no_run
//! use harewire_codec::ReceiveBuffer;
//! use harewire_codec::amqp::{ClientConnection, ClientEvent, basic};
//! use std::io::ErrorKind::{TimedOut, WouldBlock};
//! use std::time::{Duration, Instant};
//!
//! let mut socket = std::net::TcpStream::connect("localhost:5672")?;
//! socket.set_read_timeout(Some(Duration::from_secs(1)))?;
//! let (clock, mut buffer) = (Instant::now(), ReceiveBuffer::new());
//! let mut connection = ClientConnection::new(Default::default(), clock.elapsed())?;
//! loop {
//!     connection.output().write_to(&mut socket)?;
//!     match buffer.read_from(&mut socket, connection.input_wanted(buffer.unread())) {
//!         Ok(1..) => {}
//!         Err(error) if matches!(error.kind(), TimedOut | WouldBlock) => {}
//!         _ => connection.handle_eof(),
//!     }
//!     let mut input = buffer.unread();
//!     while let Some(event) = connection.handle_input(&mut input, clock.elapsed())? {
//!         match event {
//!             ClientEvent::Opened => {
//!                 let (channel, _) = connection.open_channel()?;
//!                 connection.consume(channel, basic::Consume { queue: "jobs".into(), ..Default::default() })?;
//!             }
//!             ClientEvent::Delivery(delivery) => {
//!                 println!("{:?}", delivery.body());
//!                 connection.send(delivery.channel(), delivery.ack())?;
//!             }
//!             ClientEvent::ChannelClosed { reason, .. } => return Err(format!("{reason:?}").into()),
//!             _ => {}
//!         }
//!     }
//!     buffer.consume(buffer.unread().len() - input.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Covers |
//! |---|---|
//! | [`amqp`] | AMQP 0-9-1 with RabbitMQ's extensions |
//! | [`stream`] | the RabbitMQ Stream protocol |
//! | [`message`] | the AMQP 1.0 messages that stream records hold |
//!
//! Below the connections are frames, for decoders and anything else that looks at the wire. Decoding
//! a byte slice returns frames that borrow from it, and the same types encode.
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
//!   is read on demand. Each has an owned form whose name ends in `Buf`, which builds the same bytes.
//! - **Errors have two scopes.** An error from decoding a frame is fatal to the connection. An error
//!   from reading a view affects only that message, whose raw bytes are still available. Running out
//!   of input between or inside frames is not an error.
//! - **Strings are bytes** ([`BStr`]), because brokers deliver text that is not UTF-8. Write
//!   `"name".into()` or `string.as_str().into()` to make one, and compare it with a `&str` directly.
//! - **Encoding is all or nothing.** After an error the buffer is unchanged.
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
//! The output of `Serialize` is stable: keys may be added, but none is changed or removed. Text
//! that is not UTF-8 becomes `{"hex": ..}`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

#[macro_use]
mod wire;

#[macro_use]
pub mod amqp;
#[macro_use]
pub mod stream;

pub mod framing;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
pub mod generate;
pub mod guide;
pub mod message;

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

#[doc(no_inline)]
pub use bstr::{BStr, BString};
pub use driver::{Connection, Protocol, ReceiveBuffer, SendBuffer, Uri, UriError, UriTls};
#[cfg(feature = "tokio-util")]
pub use error::CodecError;
pub use error::{
    DecodeError, DecodeErrorKind, EncodeError, EncodeErrorKind, PublishingIdError, SendError,
    ValueError,
};
pub use limits::Limits;
pub use login::Credentials;
pub use secret::Secret;
pub use wire::{Output, Payload};
