//! The connections of a table's readers and writers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use harewire_client::amqp::{Connection, Options};
use harewire_queues::{self as queues, PublisherBuilder, Session, State};

use super::{Role, Topology};
use crate::ErrorKind;
use crate::error::Result;

/// RabbitMQ's default.
const HEARTBEAT_SECONDS: u16 = 60;
/// A message's timeout includes its wait behind this much.
const UNCONFIRMED_BYTES: usize = 4 << 20;

impl Topology {
    /// The options for a connection, which is named after the table and `name`.
    pub(crate) fn options(&self, name: &str) -> Options {
        let mut options = self.settings.connection.clone();
        options.handshake.connection_name.get_or_insert_with(|| self.name(name));
        options.handshake.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        options
    }

    /// The heartbeat interval, or the usual one if heartbeats are off.
    pub(crate) fn heartbeat(&self) -> Duration {
        let seconds = self.settings.connection.handshake.heartbeat.filter(|&seconds| seconds > 0);
        Duration::from_secs(seconds.unwrap_or(HEARTBEAT_SECONDS).into())
    }

    /// Opens a session that declares the table as `role` whenever it recovers. The first
    /// declaration is left to the caller, so the first connection is returned too.
    pub(crate) async fn connect(
        self: &Arc<Self>,
        name: &str,
        role: Role,
        on_state: impl Fn(&State) + Send + Sync + 'static,
    ) -> Result<(Session, Connection)> {
        let (options, first) = (self.options(name), Arc::new(OnceLock::new()));
        let (topology, slot) = (self.clone(), first.clone());
        let declare = move |connection| {
            let (topology, later) = (topology.clone(), slot.set(connection));
            async move {
                let Err(connection) = later else { return Ok(()) };
                let Err(error) = topology.declare(&connection, role).await else { return Ok(()) };
                Err(match error.client_error() {
                    Some(cause) if error.kind() == ErrorKind::Connection => cause.clone().into(),
                    _ => queues::Error::new(queues::ErrorKind::Refused, error),
                })
            }
        };
        let builder =
            Session::builder().timeout(options.timeout).event_buffer(options.event_buffer);
        let session =
            builder.seed(options).declare_with(declare).on_state(on_state).connect().await?;
        Ok((session, first.get().expect("connecting has set it").clone()))
    }

    pub(crate) fn publisher(&self, session: &Session) -> PublisherBuilder {
        let timeout = self.settings.connection.timeout;
        session.publisher().confirm_timeout(timeout).max_unconfirmed_bytes(UNCONFIRMED_BYTES)
    }
}
