//! The single-owner connection on tokio.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::batch::Batch;
use super::engine::Engine;
use crate::Options;
use crate::error::Result;
use crate::io::tokio::{Tokio, custom, now};
use crate::protocol::Protocol;

/// A connection with one owner, on tokio. Use it as [`amqp::Link`](crate::amqp::Link) or
/// [`stream::Link`](crate::stream::Link).
///
/// It has no task, lock or queue, and behaves like the [blocking link](crate::blocking::Link). Every
/// future can be dropped without losing input or output, so an exchange can be a branch of `select!`.
///
/// Dropping the link cannot wait for the broker, so it only writes what the socket takes at once.
/// [`close`](Self::close) it after publishing.
///
/// ```no_run
/// use harewire_client::codec::stream::{ClientEvent, OffsetSpec, command};
///
/// # async fn run() -> Result<(), harewire_client::Error> {
/// let mut link = harewire_client::stream::Link::connect(&"rabbitmq-stream://localhost".parse()?).await?;
/// link.connection().call(command::Subscribe::new(0, "orders", OffsetSpec::First, 10))?;
/// loop {
///     let mut batch = link.exchange().await?;
///     while let Some(event) = batch.next_event()? {
///         if let ClientEvent::Delivery { deliver, .. } = event {
///             println!("{:?}", deliver.chunk());
///             batch.connection().finish_chunk(0);
///         }
///     }
/// }
/// # }
/// ```
pub struct Link<P: Protocol>(Engine<P>);

impl<P: Protocol> Link<P> {
    /// Connects and logs in, within [`Options::connect_timeout`].
    pub async fn connect(options: &Options<P::Handshake>) -> Result<Self> {
        Engine::connect(&Tokio { read_interval: options.read_interval }, None, options)
            .await
            .map(Self)
    }

    /// Like [`connect`](Self::connect), over a transport of your own instead of TCP. TLS is added
    /// on top if the options ask for it.
    pub async fn connect_over(
        transport: impl AsyncRead + AsyncWrite + Send + 'static,
        options: &Options<P::Handshake>,
    ) -> Result<Self> {
        Engine::connect(&Tokio::default(), Some(custom(transport)), options).await.map(Self)
    }

    /// The codec's connection, through which everything is sent.
    #[inline]
    pub fn connection(&mut self) -> &mut P {
        &mut self.0.connection
    }

    /// Writes the output, waits for input or the next heartbeat, and lends the events. See the
    /// blocking [`exchange`](crate::blocking::Link::exchange).
    pub async fn exchange(&mut self) -> Result<Batch<'_, P>> {
        self.0.exchange(&Tokio::default(), Duration::MAX).await?;
        Ok(self.0.batch(now()))
    }

    /// Waits until the socket has taken all output. See the blocking
    /// [`flush`](crate::blocking::Link::flush).
    pub async fn flush(&mut self) -> Result<()> {
        self.0.flush(&Tokio::default()).await
    }

    /// Closes the connection, and fails if an unread event is a refusal. See the blocking
    /// [`close`](crate::blocking::Link::close).
    pub async fn close(mut self) -> Result<()> {
        self.0.close(&Tokio::default()).await
    }
}

impl<P: Protocol> std::fmt::Debug for Link<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
