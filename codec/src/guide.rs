//! How to drive a connection.
//!
//! [`amqp::ClientConnection`], [`amqp::ServerConnection`], [`stream::ClientConnection`] and
//! [`stream::ServerConnection`] own no socket, clock, task or lock. They all implement
//! [`Connection`], and one loop drives any of them:
//!
//! 1. **Write** the connection's `output()`, a [`SendBuffer`], to the socket.
//! 2. **Read** into a [`ReceiveBuffer`], and wait no longer than until `poll_timeout()`. If the
//!    socket has ended or failed, call `handle_eof()`.
//! 3. **Handle** the input: call `handle_input` until it returns `None`. Do so also if the read
//!    timed out, since that is when heartbeats are sent and deadlines are noticed.
//!
//! The loop ends with the event `Closed` or with an error. In both cases, write the output once
//! more and close the socket. Every time is a [`Duration`](core::time::Duration) since a fixed
//! moment, such as `start.elapsed()`. A [`Uri`] provides the address and the initial options.
//!
//! An event borrows from the input and not from the connection, so you can send while you hold it.
//! Sending only appends to the output, which has no size limit. Run the loop at least as often as
//! `poll_timeout()` asks, however long your own work takes, or the peer will miss your heartbeats.
//!
//! A peer can stop reading while it still writes, as RabbitMQ does during an alarm. A driver that
//! blocks in step 1 should therefore put a timeout on the write and then continue to read.
//! Unwritten bytes stay in the output.
//!
//! # A client
//!
//! | Over AMQP 0-9-1 | Over the Stream protocol |
//! |---|---|
//! | Wait for `Opened`. | Wait for `Opened`. |
//! | `open_channel`. | `reserve_publisher_id` or `reserve_subscription_id`. |
//! | `call` returns a token, which comes back in `Reply`, `Fetched` or `Unanswered`. | `call` returns a correlation id, which comes back in `Response` or `Unanswered`. |
//! | `publish` returns the number that a `Confirm` will settle. | `publish` entries under ids that a `Confirm` or `PublishError` will settle. |
//! | On `Delivery`, work and `send` its `ack()`. | On `Delivery`, work and `finish_chunk`. |
//! | `close`, and drive on until `Closed`. | `close`, and drive on until `Closed`. |
//!
//! The examples `blocking_client`, `blocking_stream_client` and `smol_client` are whole clients.
//!
//! To hold a message after the next read, [`share`](ReceiveBuffer::share) the input and
//! [`keep`](amqp::Message::keep) the message, which costs one reference count, or
//! [`detach`](amqp::Message::detach) it, which copies.
//!
//! # A server
//!
//! 1. On `Login`, check the credentials, and `accept`, `challenge` or `close`.
//! 2. On `Open`, check the virtual host, and `accept` or `close`.
//! 3. On `Request`, `send` the reply. On `Publish`, store it and `send` the confirm.
//! 4. On `ChannelClosed` or `Closing`, free what was held.
//!
//! The application can delay its answer to `Login` or `Open` until the login's deadline, for
//! example to ask an upstream broker. The connection takes no input meanwhile, so do not read from
//! the socket, or an unauthenticated peer can fill your buffer. Handle the remaining input once you
//! have answered.
//!
//! This is a server that takes any login and confirms every publish, joined in memory to a client:
//!
//! ```
//! use std::{error::Error, time::Duration};
//! use harewire_codec::amqp::{ClientConnection, ClientEvent, ServerConnection, ServerEvent};
//! use harewire_codec::amqp::{Method, Properties, basic, confirm};
//! use harewire_codec::{Connection, ReceiveBuffer, SendBuffer};
//!
//! const NOW: Duration = Duration::ZERO;
//!
//! /// Moves the peer's output to `connection`, and returns whether the connection has closed.
//! fn receive<C: Connection>(
//!     (connection, buffer): &mut (C, ReceiveBuffer),
//!     from: &mut SendBuffer,
//!     mut handle: impl FnMut(&mut C, C::Event<'_>) -> Result<(), Box<dyn Error>>,
//! ) -> Result<bool, Box<dyn Error>> {
//!     std::mem::take(from).chunks().for_each(|chunk| buffer.extend_from_slice(chunk));
//!     buffer.lend(|input| {
//!         while let Some(event) = connection.handle_input(input, NOW)? {
//!             if C::is_last(&event) {
//!                 return Ok(true);
//!             }
//!             handle(connection, event)?;
//!         }
//!         Ok(false)
//!     })
//! }
//!
//! let mut client = (ClientConnection::new(Default::default(), NOW)?, ReceiveBuffer::new());
//! let mut server = (ServerConnection::new(Default::default(), NOW), ReceiveBuffer::new());
//! let (mut stored, mut is_closed) = (Vec::new(), false);
//! while !is_closed {
//!     receive(&mut server, client.0.output(), |server, event| {
//!         match event {
//!             ServerEvent::Login(_) | ServerEvent::Open { .. } => server.accept(NOW)?,
//!             ServerEvent::Request { channel, method: Method::ConfirmSelect(_), .. } => {
//!                 server.send(channel, confirm::SelectOk {})?;
//!             }
//!             ServerEvent::Publish { message, number: Some(delivery_tag), .. } => {
//!                 stored.push(message.body().into_owned());
//!                 server.send(message.channel(), basic::Ack { delivery_tag, multiple: false })?;
//!             }
//!             _ => {}
//!         }
//!         Ok(())
//!     })?;
//!     is_closed = receive(&mut client, server.0.output(), |client, event| {
//!         match event {
//!             ClientEvent::Opened => {
//!                 let (channel, _) = client.open_channel()?;
//!                 client.call(channel, confirm::Select::default())?;
//!                 client.publish(channel, basic::Publish::default(), Properties::EMPTY, "hello")?;
//!             }
//!             ClientEvent::Confirm(_) => _ = client.close(&Default::default())?,
//!             _ => {}
//!         }
//!         Ok(())
//!     })?;
//! }
//! assert_eq!(stored, [b"hello"]);
//! # Ok::<(), Box<dyn Error>>(())
//! ```
//!
//! # A proxy
//!
//! Drive a server until `Open`. Log in upstream with a clone of its `requested()` options, which
//! hold the client's credentials, properties and tuning unchanged. Then call `accept`, or pass a
//! refusal back with `close`. After that, neither connection is needed. Write their remaining
//! output, and move frames in each direction with [`amqp::forward`] or [`stream::forward`],
//! starting with the input that you kept.
//!
//! From 4.1 on, RabbitMQ closes the socket if the frame maximum is below 8192. If the client has
//! chosen less, ask upstream for more, and `forward` will split the bodies that come back. The
//! example `gateway` works this way.
//!
//! To let clients share one upstream connection, keep driving both sides instead. Set
//! [`defer_replies`](amqp::ServerOptions::defer_replies), so that an error from upstream can still
//! reach a client that has begun to close, and relay each message with
//! `publish(channel, message.method(), message.properties(), &message)`. The example `pool` does so.

#[cfg(doc)]
use crate::{Connection, ReceiveBuffer, SendBuffer, Uri, amqp, stream};
