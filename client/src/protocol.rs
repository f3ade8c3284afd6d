//! What differs between the two protocols' connections.

use std::time::Duration;

use crate::{Error, Options};

/// One of the codec's two client connections. The trait cannot be named outside this crate.
pub trait Protocol: harewire_codec::Connection + Sized + Send + 'static {
    /// The protocol's name in messages.
    const NAME: &str;
    /// The credentials and tuning.
    type Handshake;

    /// Starts the login, which gets no deadline from the codec.
    fn start(options: &Options<Self::Handshake>, mode: Mode) -> Result<Self, Error>;

    /// Converts the codec's reason for the end of the connection.
    fn cause(error: Self::Error) -> Error;

    /// Returns the error that an event stands for, if it says that the broker refused something.
    fn refusal(event: &Self::Event<'_>) -> Option<Error>;

    /// Sends a normal close, unless one has been sent.
    fn begin_close(&mut self);

    /// The reason that the broker gave for not reading.
    fn block_reason(&self) -> Option<&str> {
        None
    }
}

/// The start time to pass to the codec, so that its login deadline never comes. Its one timeout also
/// covers closes, while the login has [`Options::connect_timeout`].
pub(crate) const NO_LOGIN_DEADLINE: Duration = Duration::MAX;

/// Which interface a connection is started for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Link,
    Shared,
}

impl Mode {
    /// The codec's timeout for a close. It cannot see the progress of a shared connection's writes,
    /// so there the driver keeps the timeouts.
    pub(crate) fn close_timeout<H>(self, options: &Options<H>) -> Duration {
        if self == Self::Link { options.timeout } else { Duration::MAX }
    }
}
