//! How to drive a connection.
//!
//! [`amqp::ClientConnection`], [`amqp::ServerConnection`], [`stream::ClientConnection`] and
//! [`stream::ServerConnection`] own no socket, clock, task or lock, and are all driven by one loop:
//!
//! 1. **Write** the connection's `output()`, a [`SendBuffer`], to the socket.
//! 2. **Read** more bytes behind those that you kept, but wait no longer than until
//!    `poll_timeout()`. If the socket has ended or failed, call `handle_eof()`.
//! 3. **Handle** the bytes: call `handle_input(&mut input, now)` until it gives `None`. Do so also
//!    if the read timed out, since that is when heartbeats are sent and deadlines are noticed.
//! 4. **Keep** what is left of `input` for the next round.
//!
//! It ends with the event `Closed`, or with an error. Either way, write the output once more and
//! close the socket. Times are the [`Duration`](core::time::Duration) since any fixed moment, such
//! as `start.elapsed()`.
//!
//! An event borrows from the input and not from the connection, so send while you hold it. Sending
//! only appends to the output, and nothing bounds that but you. Go round the loop at least as often
//! as `poll_timeout()` asks, however long your own work takes, or the peer will miss your heartbeats.
//!
//! A peer can stop reading while it writes, as RabbitMQ does during an alarm. A driver that blocks
//! in step 1 should therefore give the write a time limit and go on to read: what was not written
//! stays in the output.
//!
//! # A client
//!
//! | Over AMQP 0-9-1 | Over the Stream protocol |
//! |---|---|
//! | Wait for `Opened`. | Wait for `Opened`. |
//! | `open_channel`. | `reserve_publisher_id` or `reserve_subscription_id`. |
//! | `call` gives a token, which comes back in `Reply`, `Fetched` or `Unanswered`. | `call` gives a correlation id, which comes back in `Response` or `Unanswered`. |
//! | `publish` gives the number that a `Confirm` will settle. | `publish` entries under ids that a `Confirm` or `PublishError` will settle. |
//! | On `Delivery`, work and `send` its `ack()`. | On `Delivery`, work and `finish_chunk`. |
//! | `close`, and drive on until `Closed`. | `close`, and drive on until `Closed`. |
//!
//! The examples `blocking_client`, `blocking_stream_client` and `smol_client` are whole clients.
//!
//! To hold a message after the next read, have the input in a [`Bytes`](bytes::Bytes) and
//! [`keep`](amqp::Message::keep) it, which costs one reference count, or
//! [`detach`](amqp::Message::detach) it, which copies.
//!
//! # A server
//!
//! 1. On `Login`, check the credentials, and `accept`, `challenge` or `close`.
//! 2. On `Open`, check the virtual host, and `accept` or `close`.
//! 3. On `Request`, `send` the reply. On `Publish`, store it and `send` the confirm.
//! 4. On `ChannelClosed` or `Closing`, free what was held.
//!
//! The answer to `Login` or `Open` can take its time, within the login's deadline, such as to ask an
//! upstream broker. The connection takes no input meanwhile, so do not read from the socket, or a
//! stranger can fill your buffer. Handle the input that you kept once you have answered.
//!
//! This is a server that takes any login and confirms every publish, joined in memory to a client:
//!
//! ```
//! use std::time::Duration;
//! use harewire_codec::amqp::{ClientConnection, ClientEvent, ServerConnection, ServerEvent};
//! use harewire_codec::amqp::{Method, Properties, basic, confirm};
//!
//! let now = Duration::ZERO;
//! let mut client = ClientConnection::new(Default::default(), now)?;
//! let mut server = ServerConnection::new(Default::default(), now);
//! let (mut to_server, mut to_client, mut stored) = (Vec::new(), Vec::new(), Vec::new());
//! 'driving: loop {
//!     client.output().write_to(&mut to_server)?;
//!     let mut input = &to_server[..];
//!     while let Some(event) = server.handle_input(&mut input, now)? {
//!         match event {
//!             ServerEvent::Login(_) | ServerEvent::Open { .. } => server.accept(now)?,
//!             ServerEvent::Request { channel, method: Method::ConfirmSelect(_), .. } => {
//!                 server.send(channel, confirm::SelectOk {})?;
//!             }
//!             ServerEvent::Publish { message, number: Some(delivery_tag), .. } => {
//!                 stored.push(message.body().into_owned());
//!                 server.send(message.channel(), basic::Ack { delivery_tag, multiple: false })?;
//!             }
//!             _ => {}
//!         }
//!     }
//!     to_server.drain(..to_server.len() - input.len());
//!
//!     server.output().write_to(&mut to_client)?;
//!     let mut input = &to_client[..];
//!     while let Some(event) = client.handle_input(&mut input, now)? {
//!         match event {
//!             ClientEvent::Opened => {
//!                 let (channel, _) = client.open_channel()?;
//!                 client.call(channel, confirm::Select::default())?;
//!                 client.publish(channel, basic::Publish::default(), Properties::EMPTY, "hello")?;
//!             }
//!             ClientEvent::Confirm(_) => _ = client.close(&Default::default())?,
//!             ClientEvent::Closed => break 'driving,
//!             _ => {}
//!         }
//!     }
//!     to_client.drain(..to_client.len() - input.len());
//! }
//! assert_eq!(stored, [b"hello"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # A proxy
//!
//! Drive a server until `Open`. Log in upstream with a clone of its `requested()` options, which
//! hold the client's credentials, properties and tuning with nothing added or raised. Pass a refusal
//! back with `close`, or `accept`. From then on neither connection is needed: write their output,
//! and move frames each way, starting with the input that you kept, by [`amqp::forward`] or
//! [`stream::forward`].
//!
//! RabbitMQ hangs up on a frame maximum below 8192 from 4.1 on. For a client that has chosen less,
//! ask upstream for more: `forward` splits the bodies that come back.

#[cfg(doc)]
use crate::{SendBuffer, amqp, stream};
