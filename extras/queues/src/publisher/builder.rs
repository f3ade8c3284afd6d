//! The settings of a publisher.

use std::{fmt, sync::Arc, time::Duration};

use harewire_recovery::bounded;

use super::{Publisher, hex, task::Task};
use crate::error::{Error, ErrorKind, Result};
use crate::session::Session;
use crate::state::{Listener, Reporter, State};

/// The settings of a [`Publisher`].
#[derive(Clone)]
#[must_use]
pub struct PublisherBuilder {
    session: Session,
    max_unconfirmed: usize,
    max_unconfirmed_bytes: usize,
    confirm_timeout: Duration,
    listener: Option<Listener>,
}

impl Session {
    /// Returns a builder of a publisher.
    pub fn publisher(&self) -> PublisherBuilder {
        PublisherBuilder {
            session: self.clone(),
            max_unconfirmed: 1000,
            max_unconfirmed_bytes: 32 << 20,
            confirm_timeout: Duration::from_secs(120),
            listener: None,
        }
    }
}

impl PublisherBuilder {
    /// When this many messages have no outcome, sending waits until half of them have one. Default:
    /// 1000. It also bounds what one fault makes the publisher resend.
    pub fn max_unconfirmed(self, messages: usize) -> Self {
        Self { max_unconfirmed: messages.max(1), ..self }
    }

    /// The same limit in bytes. Default: 32 MiB. Below it, a message of any size is taken.
    pub fn max_unconfirmed_bytes(self, bytes: usize) -> Self {
        Self { max_unconfirmed_bytes: bytes.max(1), ..self }
    }

    /// How long a message is kept and resent before its outcome is unknown. Default: 2 minutes,
    /// since a cluster with default settings takes over one to give up on a frozen node.
    pub fn confirm_timeout(self, timeout: Duration) -> Self {
        Self { confirm_timeout: bounded(timeout), ..self }
    }

    /// Calls `listener` whenever the publisher's state changes. It must not block.
    pub fn on_state(self, listener: impl Fn(&State) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Opens the publisher's connection, trying for three of the session's timeouts.
    ///
    /// Safe to cancel.
    pub async fn open(self) -> Result<Publisher> {
        if self.confirm_timeout.is_zero() {
            return Err(Error::invalid("the confirm timeout must be above zero"));
        }
        let random = || {
            getrandom::u64().map_err(|error| {
                Error::new(ErrorKind::Unavailable, format_args!("no randomness for ids: {error}"))
            })
        };
        Ok(Publisher {
            id_prefix: hex(random()?),
            id_counter: random()?.into(),
            max_unconfirmed: self.max_unconfirmed as u64,
            max_unconfirmed_bytes: self.max_unconfirmed_bytes as u64,
            confirm_timeout: self.confirm_timeout,
            shared: Task::start(
                self.session,
                self.confirm_timeout,
                Reporter::new("publisher", self.listener),
            )
            .await?,
        })
    }
}

impl fmt::Debug for PublisherBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublisherBuilder").finish_non_exhaustive()
    }
}
