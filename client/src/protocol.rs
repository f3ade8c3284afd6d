//! What the driver needs of a protocol.

use std::time::Duration;

use bytes::Bytes;
use harewire_codec::SendBuffer;

use crate::error::Result;
use crate::inbox::{Inbox, QueueId, Queued};
use crate::{Error, Options};

/// One of the codec's connections, together with those who wait on it.
pub(crate) trait Protocol: Sized + Send + 'static {
    const NAME: &str;
    type Handshake;
    type Event: Queued + Send + 'static;

    /// Starts the login at the time zero. Deadlines are kept by the driver, not by the codec.
    fn begin(options: &Options<Self::Handshake>) -> Result<Self>;

    /// Takes input up to the end of the login, and says whether that has come.
    fn log_in(&mut self, input: &mut &[u8], now: Duration) -> Result<bool>;

    /// Routes every event in `input`, and gives the length that it used. Heartbeats are kept here
    /// too. An error is why the connection ends, which may be a close that went well.
    fn receive(
        &mut self,
        input: &Bytes,
        now: Duration,
        inbox: &mut Inbox<Self::Event>,
    ) -> Result<usize>;

    fn output(&mut self) -> &mut SendBuffer;
    fn poll_timeout(&self) -> Option<Duration>;
    fn handle_eof(&mut self);
    fn set_reading(&mut self, is_reading: bool, now: Duration);
    fn input_wanted(&self, rest: &[u8]) -> usize;
    fn is_open(&self) -> bool;

    /// Sends a normal close, unless one has been sent.
    fn close(&mut self);

    /// Lets go of every waiter, because the connection has ended.
    fn abandon(&mut self, cause: &Error);

    /// Stops routing to a queue whose receiver is gone, and deals with what it left unread.
    fn unroute(&mut self, queue: QueueId, unread: Vec<Self::Event>, inbox: &mut Inbox<Self::Event>);

    /// Why the broker has said that it is not reading.
    fn blocked(&self) -> Option<&str> {
        None
    }
}
