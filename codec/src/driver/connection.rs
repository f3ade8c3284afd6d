//! The methods that all four connections have.

use core::{error::Error, time::Duration};

use crate::{SendBuffer, amqp, stream};

/// A client or server connection of either protocol, so that one driver can serve them all.
///
/// Each method is the connection's own method of that name. The [guide](crate::guide) shows the
/// calling order. The trait is sealed.
#[expect(private_bounds, reason = "the trait is sealed")]
pub trait Connection: Sealed {
    /// What the peer said. It borrows from the input.
    type Event<'a>;
    /// Why the connection ended, unless that was an orderly close.
    type Error: Error + Clone + Send + Sync + 'static;

    /// Takes the next event from the start of `input`, and moves `input` past the bytes it used.
    fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<Self::Event<'a>>, Self::Error>;

    /// Sends a heartbeat if one is due, and ends the connection if the peer is overdue.
    fn handle_timeout(&mut self, now: Duration);

    /// Notes that the socket has ended or failed.
    fn handle_eof(&mut self);

    /// Sets whether the driver is reading the socket. While it is not, the peer's silence does not
    /// cause a timeout.
    fn set_reading(&mut self, is_reading: bool, now: Duration);

    /// The bytes to write to the socket.
    fn output(&mut self) -> &mut SendBuffer;

    /// The time by which `handle_input` or `handle_timeout` must be called again.
    fn poll_timeout(&self) -> Option<Duration>;

    /// Returns the length that the unfinished input `rest` must reach before it can produce an
    /// event. A server returns 0, so that it never allocates for a size that a client has only
    /// declared.
    fn input_wanted(&self, rest: &[u8]) -> usize;

    /// Whether the login is done and no close has begun.
    fn is_open(&self) -> bool;

    /// Whether `event` is `Closed`, after which the socket is to be closed.
    fn is_last(event: &Self::Event<'_>) -> bool;
}

trait Sealed {}

macro_rules! connection {
    ($protocol:ident, $connection:ident, $event:ident, $wanted:expr) => {
        impl Sealed for $protocol::$connection {}

        impl Connection for $protocol::$connection {
            type Event<'a> = $protocol::$event<'a>;
            type Error = $protocol::ConnectionError;

            #[inline(always)]
            fn handle_input<'a>(
                &mut self,
                input: &mut &'a [u8],
                now: Duration,
            ) -> Result<Option<Self::Event<'a>>, Self::Error> {
                self.handle_input(input, now)
            }

            fn handle_timeout(&mut self, now: Duration) {
                self.handle_timeout(now);
            }

            fn handle_eof(&mut self) {
                self.handle_eof();
            }

            fn set_reading(&mut self, is_reading: bool, now: Duration) {
                self.set_reading(is_reading, now);
            }

            #[inline]
            fn output(&mut self) -> &mut SendBuffer {
                self.output()
            }

            fn poll_timeout(&self) -> Option<Duration> {
                self.poll_timeout()
            }

            fn input_wanted(&self, rest: &[u8]) -> usize {
                $wanted(self, rest)
            }

            #[inline]
            fn is_open(&self) -> bool {
                self.is_open()
            }

            #[inline]
            fn is_last(event: &Self::Event<'_>) -> bool {
                matches!(event, $protocol::$event::Closed)
            }
        }
    };
}

connection!(amqp, ClientConnection, ClientEvent, Self::input_wanted);
connection!(stream, ClientConnection, ClientEvent, Self::input_wanted);
connection!(amqp, ServerConnection, ServerEvent, |_, _| 0);
connection!(stream, ServerConnection, ServerEvent, |_, _| 0);
