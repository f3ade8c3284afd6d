//! The single-owner connection for synchronous programs.

use std::time::{Duration, Instant};

use super::batch::Batch;
use super::engine::Engine;
use crate::error::Result;
use crate::io::{blocking::Blocking, socket::until, transport::LAST_WAIT};
use crate::protocol::Protocol;
use crate::{Error, Options};

/// A connection with one owner, whose methods block. Use it as
/// [`amqp::blocking::Link`](crate::amqp::blocking::Link) or
/// [`stream::blocking::Link`](crate::stream::blocking::Link).
///
/// It has no thread, lock or queue. Send through the codec's [`connection`](Self::connection), then
/// [`exchange`](Self::exchange) to write the output and read events.
///
/// ```no_run
/// use harewire_client::amqp::blocking::Link;
/// use harewire_client::codec::amqp::{Properties, basic, confirm};
///
/// let mut link = Link::connect(&"amqp://localhost".parse()?)?;
/// let (channel, _) = link.connection().open_channel()?;
/// link.connection().call(channel, confirm::Select::default())?;
/// let publish = basic::Publish { routing_key: "jobs".into(), mandatory: true, ..Default::default() };
/// link.connection().publish(channel, publish, Properties::EMPTY, "hello")?;
/// // This fails if no queue took the message.
/// link.close()?;
/// # Ok::<(), harewire_client::Error>(())
/// ```
///
/// Heartbeats are sent only by `exchange` and [`flush`](Self::flush), so call one of them at least
/// once per heartbeat interval. For longer work, raise the interval or use the shared handles.
///
/// Dropping it closes the connection, and waits up to a second for the broker to agree. Only
/// [`close`](Self::close) tells you whether it has.
pub struct Link<P: Protocol> {
    engine: Engine<P>,
    runtime: Blocking,
}

impl<P: Protocol> Link<P> {
    /// Connects and logs in, within [`Options::connect_timeout`].
    pub fn connect(options: &Options<P::Handshake>) -> Result<Self> {
        let runtime = Blocking::new().map_err(|error| Error::io("cannot connect", error))?;
        Ok(Self { engine: runtime.block_on(Engine::connect(&runtime, None, options))?, runtime })
    }

    /// The codec's connection, through which everything is sent.
    #[inline]
    pub fn connection(&mut self) -> &mut P {
        &mut self.engine.connection
    }

    /// Writes the output, waits for input or the next heartbeat, and lends the events. The batch can
    /// be empty.
    ///
    /// While more than [`Options::write_buffer`] is unwritten, it waits as [`flush`](Self::flush)
    /// does. Any error but that timeout is why the connection has ended.
    #[inline]
    pub fn exchange(&mut self) -> Result<Batch<'_, P>> {
        self.exchange_within(Duration::MAX)
    }

    /// Like [`exchange`](Self::exchange), and waits no longer than `limit` for input.
    pub fn exchange_within(&mut self, limit: Duration) -> Result<Batch<'_, P>> {
        self.runtime.block_on(self.engine.exchange(&self.runtime, limit))?;
        Ok(self.engine.batch(Instant::now()))
    }

    /// Waits until the socket has taken all output. What arrives meanwhile is kept for the next
    /// exchange. It fails after [`Options::timeout`] without progress.
    pub fn flush(&mut self) -> Result<()> {
        self.runtime.block_on(self.engine.flush(&self.runtime))
    }

    /// Writes the output, waits for the confirms of AMQP 0-9-1 channels, closes the connection and
    /// waits for the broker to agree.
    ///
    /// It fails if an unread event is a refusal, such as a closed channel, a return or a nack. Other
    /// unread events are discarded. To read them, close through [`connection`](Self::connection)
    /// and exchange until the event `Closed`.
    pub fn close(mut self) -> Result<()> {
        self.runtime.block_on(self.engine.close(&self.runtime))
    }
}

impl<P: Protocol> Drop for Link<P> {
    fn drop(&mut self) {
        let Self { engine, runtime } = self;
        if engine.connection.is_open() && !std::thread::panicking() {
            let close = until(runtime, Instant::now() + LAST_WAIT, engine.close(runtime));
            if let Err(error) = runtime.block_on(async { close.await.unwrap_or(Ok(())) }) {
                tracing::warn!(%error, "closing a dropped link failed");
            }
        }
    }
}

impl<P: Protocol> std::fmt::Debug for Link<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.engine.fmt(f)
    }
}
