//! The methods that all four connections have.

use core::{error::Error, time::Duration};

use super::send_buffer::SendBuffer;

/// A client or server connection of either protocol, so that one driver can serve them all.
///
/// Each method is the connection's own method of that name. The [guide](crate::guide) shows the
/// calling order. The trait is sealed.
#[expect(private_bounds, reason = "the trait is sealed")]
pub trait Connection: Sealed {
    /// An event from the peer. It borrows from the input.
    type Event<'a>;
    /// Why the connection ended, unless that was an orderly close.
    type Error: Error + Clone + Send + Sync + 'static;

    /// Returns the next event from the start of `input`, and advances `input` past the bytes used.
    fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<Self::Event<'a>>, Self::Error>;

    /// Sends a heartbeat if one is due, and ends the connection if the peer is overdue.
    fn handle_timeout(&mut self, now: Duration);

    /// Records that the socket has ended or failed.
    fn handle_eof(&mut self);

    /// Sets whether the driver is reading the socket. While it is not, the peer's silence does not
    /// cause a timeout.
    fn set_reading(&mut self, is_reading: bool, now: Duration);

    /// Returns the bytes to write to the socket.
    fn output(&mut self) -> &mut SendBuffer;

    /// Returns the time by which `handle_input` or `handle_timeout` must be called again.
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

pub(crate) trait Sealed {}

/// Implements [`Connection`], and the methods that only forward to the connection's `Lifecycle`.
/// A connection that has timers of its own names the methods that poll and expire them.
macro_rules! impl_connection {
    ($connection:ident, $event:ident, $wanted:expr $(, $deadline:ident, $expire:ident)?) => {
        impl $connection {
            /// Returns the bytes to write to the socket. Any call may add to them.
            #[inline]
            pub fn output(&mut self) -> &mut $crate::SendBuffer {
                &mut self.life.out
            }

            /// Returns the time by which [`handle_input`](Self::handle_input) or
            /// [`handle_timeout`](Self::handle_timeout) must be called again. It is in the past
            /// while `handle_input` has a queued event or the connection's end to report.
            pub fn poll_timeout(&self) -> Option<Duration> {
                [self.life.poll_timeout() $(, self.$deadline())?].into_iter().flatten().min()
            }

            /// Sends a heartbeat if one is due, and fails a login, close or connection whose peer is
            /// overdue. The next [`handle_input`](Self::handle_input) reports the failure.
            ///
            /// `handle_input` does the same when it runs out of input, so call this only if you
            /// have not read. If the socket may have data, read it first.
            pub fn handle_timeout(&mut self, now: Duration) {
                self.life.handle_timeout(now);
                $(self.$expire(now);)?
            }

            /// Records that the socket has ended or failed. [`handle_input`](Self::handle_input)
            /// reports the end once it has used up its input, so complete frames that arrived
            /// earlier still become events.
            pub fn handle_eof(&mut self) {
                self.life.handle_eof();
            }

            /// Sets whether the caller is reading the socket. While it is not, for example because
            /// of back-pressure, the peer's silence does not cause a heartbeat timeout.
            pub fn set_reading(&mut self, is_reading: bool, now: Duration) {
                self.life.set_reading(is_reading, now);
            }
        }

        impl $crate::driver::Sealed for $connection {}

        impl $crate::Connection for $connection {
            type Event<'a> = $event<'a>;
            type Error = ConnectionError;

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
            fn output(&mut self) -> &mut $crate::SendBuffer {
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
                matches!(event, $event::Closed)
            }
        }
    };
}

pub(crate) use impl_connection;
