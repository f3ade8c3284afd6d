//! The options of a broker.

use std::io;
use std::time::SystemTime;

use crate::Broker;
use crate::login::Login;

/// The options of a [`Broker`].
///
/// ```
/// use std::time::SystemTime;
///
/// let broker = harewire_mock::Broker::builder()
///     .credentials("app", "secret")
///     .virtual_host("orders")
///     .manual_clock(SystemTime::now())
///     .start()?;
/// assert!(broker.amqp_uri().ends_with("/orders"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) login: Login,
    pub(crate) amqp_port: u16,
    pub(crate) stream_port: u16,
    pub(crate) in_memory: bool,
    pub(crate) manual_clock: Option<SystemTime>,
}

impl Builder {
    /// Sets the one user that may log in. Default: `guest` with the password `guest`.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.login.user = user.into();
        self.login.password = password.into();
        self
    }

    /// Sets the name of the one virtual host. Default: `/`.
    pub fn virtual_host(mut self, name: impl Into<String>) -> Self {
        self.login.virtual_host = name.into();
        self
    }

    /// Sets the port for AMQP 0-9-1 on 127.0.0.1. Default: 0, which takes a free one.
    pub fn amqp_port(self, amqp_port: u16) -> Self {
        Self { amqp_port, ..self }
    }

    /// Sets the port for the Stream protocol on 127.0.0.1. Default: 0, which takes a free one.
    pub fn stream_port(self, stream_port: u16) -> Self {
        Self { stream_port, ..self }
    }

    /// Opens no port, so that only [`Broker::connect_amqp`] and [`Broker::connect_stream`] reach
    /// the broker.
    pub fn in_memory(self) -> Self {
        Self { in_memory: true, ..self }
    }

    /// Stops the broker's clock at `start`, so that only [`Broker::advance`] moves it. By default
    /// it also follows real time.
    pub fn manual_clock(self, start: SystemTime) -> Self {
        Self { manual_clock: Some(start), ..self }
    }

    /// Starts the broker. Fails if a port is taken or the system has no thread or socket to spare.
    pub fn start(self) -> io::Result<Broker> {
        Broker::new(self)
    }
}
