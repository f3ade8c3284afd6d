//! The events of one exchange, lent from the receive buffer.

use std::{fmt, time::Duration};

use crate::Error;
use crate::error::{Result, closed_here};
use crate::protocol::Protocol;

/// The events that one `exchange` of a link has read.
///
/// They borrow from the link's buffer and not from the batch, so a handler can send through
/// [`connection`](Self::connection) while it holds one. Events that are left unread come again in
/// the next batch.
#[must_use = "heartbeats and replies are handled only as the events are read"]
pub struct Batch<'a, P: Protocol> {
    pub(super) connection: &'a mut P,
    pub(super) input: &'a [u8],
    pub(super) now: Duration,
    pub(super) progress: &'a mut Progress,
}

/// What a batch leaves for the next exchange.
#[derive(Default)]
pub(super) struct Progress {
    /// The length of the input that the last batch did not use, until the rest has been consumed.
    pub(super) rest: Option<usize>,
    /// Whether the input may hold whole events.
    pub(super) has_events: bool,
    pub(super) ended: Option<Error>,
}

impl<'a, P: Protocol> Batch<'a, P> {
    /// Returns the next event, or `None` when it is time for the next exchange.
    ///
    /// An error is why the connection has ended. After an orderly close the last event is `Closed`.
    #[inline(always)]
    pub fn next_event(&mut self) -> Result<Option<P::Event<'a>>> {
        match self.connection.handle_input(&mut self.input, self.now) {
            Ok(Some(event)) => {
                if P::is_last(&event) {
                    self.progress.end(closed_here("connection"));
                }
                Ok(Some(event))
            }
            Ok(None) => {
                self.progress.has_events = false;
                Ok(None)
            }
            Err(error) => Err(self.progress.end(P::cause(error))),
        }
    }

    /// The codec's connection, through which everything is sent. The next exchange writes it.
    #[inline]
    pub fn connection(&mut self) -> &mut P {
        self.connection
    }
}

impl Progress {
    /// Only the first cause counts, and is returned.
    #[cold]
    pub(super) fn end(&mut self, cause: Error) -> Error {
        self.ended.get_or_insert(cause).clone()
    }
}

impl<P: Protocol> Drop for Batch<'_, P> {
    #[inline]
    fn drop(&mut self) {
        self.progress.rest = Some(self.input.len());
    }
}

impl<P: Protocol> fmt::Debug for Batch<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("bytes", &self.input.len()).finish_non_exhaustive()
    }
}
