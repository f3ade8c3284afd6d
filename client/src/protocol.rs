//! What differs between the two protocols' connections.

use std::time::Duration;

use crate::{Error, ErrorKind, Options};

/// The start time to pass to the codec, so that its login deadline never comes. Its one timeout also
/// covers closes, while the login has [`Options::connect_timeout`].
pub(crate) const NO_LOGIN_DEADLINE: Duration = Duration::MAX;

/// One of the codec's two client connections. The trait cannot be named outside this crate.
pub trait Protocol: harewire_codec::Connection + Sized + Send + 'static {
    /// The protocol's name in messages.
    const NAME: &str;
    type Handshake;
    type Negotiated: Clone + Send + Sync;
    /// The code in a close.
    type Code;
    /// The events of a shared connection.
    #[cfg(feature = "tokio")]
    type OwnedEvent;

    /// Starts the login, for a link or a shared connection.
    fn start(options: &Options<Self::Handshake>, is_shared: bool) -> Result<Self, Error>;

    /// Converts the codec's reason for the end of the connection.
    fn cause(error: Self::Error) -> Error;

    /// Returns the error that an event stands for, if it says that the broker refused something.
    fn refusal(event: &Self::Event<'_>) -> Option<Error>;

    fn negotiated(&self) -> &Self::Negotiated;

    /// Sends a close, unless one has been sent. Without a reason it is a normal one.
    fn begin_close(&mut self, reason: Option<(Self::Code, &str)>);

    /// Whether the broker is known to owe a confirm.
    fn has_unconfirmed(&self) -> bool {
        false
    }

    /// The broker's reason for not reading, if it has announced one.
    fn blocked(&self) -> Option<&str> {
        None
    }

    /// The likely cause of a write that has timed out.
    fn why_not_reading(&self) -> String {
        match self.blocked() {
            Some(reason) => format!("the broker has blocked the connection ({reason})"),
            None => "the broker is not reading".into(),
        }
    }
}

/// The codec's timeout for a close. It cannot see the progress of a shared connection's writes, so
/// there the driver keeps the timeouts.
pub(crate) fn close_timeout<H>(options: &Options<H>, is_shared: bool) -> Duration {
    if is_shared { Duration::MAX } else { options.timeout }
}

pub(crate) fn heartbeat_missed() -> Error {
    Error::new(ErrorKind::HeartbeatMissed, "the broker has been silent for two heartbeat intervals")
}
