//! Where a writer's messages go: to a publisher that confirms them, or into a transaction.

use std::sync::Arc;

use harewire_client::amqp::{Channel, Connection, Event, Events};
use harewire_client::codec::amqp::{PropertyFields, basic, tx};
use harewire_queues::{Message, Publisher, Session, State};
use tokio::sync::watch;

use crate::error::Result;
use crate::topology::{Role, Topology};
use crate::{Error, ErrorKind};

/// After an error it must be dropped, which stops resending or rolls the transaction back.
pub(super) enum Outlet {
    Confirmed {
        session: Session,
        publisher: Publisher,
        /// Why the publisher is not sending, if it is not.
        trouble: watch::Receiver<Option<String>>,
        resent: u64,
    },
    Transaction(Connection, Channel, Events),
}

impl Outlet {
    /// Declares the table, and also returns the number of its shards.
    pub(super) async fn open(topology: &Arc<Topology>) -> Result<(Self, usize)> {
        if topology.settings.transactional_channel {
            let (connection, events) = Connection::connect(&topology.options("writer")).await?;
            let shards = topology.declare(&connection, Role::Writer).await?;
            let channel = connection.open_channel().await?;
            channel.call(tx::Select::default()).await?;
            return Ok((Self::Transaction(connection, channel, events), shards));
        }
        let (session, connection) = topology.connect("writer", Role::Writer, |_| {}).await?;
        let shards = topology.declare(&connection, Role::Writer).await?;
        let (latest, trouble) = watch::channel(None);
        let publisher = topology.publisher(&session).on_state(move |state| {
            latest.send_replace(match state {
                State::Blocked { reason, .. } => Some(format!("it is blocked: {reason}")),
                State::Recovering { cause, .. } | State::Ended { cause, .. } => {
                    Some(cause.to_string())
                }
                _ => None,
            });
        });
        let publisher = publisher.open().await?;
        Ok((Self::Confirmed { session, publisher, trouble, resent: 0 }, shards))
    }

    /// A publisher reconnects by itself, and a transaction's channel does not.
    pub(super) fn is_usable(&self) -> bool {
        !matches!(self, Self::Transaction(_, channel, _) if channel.ended().is_some())
    }

    pub(super) async fn send(
        &mut self,
        exchange: &str,
        key: &str,
        properties: PropertyFields<'_>,
        body: &[u8],
    ) -> Result<()> {
        match self {
            Self::Confirmed { publisher, .. } => {
                publisher.send(Message::new(exchange, key, body).properties(properties)).await?;
                let counters = publisher.counters();
                // A message has failed, so sending more is of no use.
                if counters.confirmed + counters.in_flight < counters.sent {
                    self.settle().await?;
                }
            }
            Self::Transaction(_, channel, _) => {
                let (exchange, routing_key) = (exchange.into(), key.into());
                let to =
                    basic::Publish { exchange, routing_key, mandatory: true, ..Default::default() };
                channel.publish(to, &properties, body).await.map_err(explain)?;
            }
        }
        Ok(())
    }

    /// Waits until the broker has confirmed everything that was sent, or commits it. Returns how
    /// many messages have been resent since the last call.
    pub(super) async fn settle(&mut self) -> Result<u64> {
        let (channel, events) = match self {
            Self::Transaction(_, channel, events) => (channel, events),
            Self::Confirmed { publisher, trouble, resent, .. } => {
                let Err(error) = publisher.flush().await else {
                    let total = publisher.counters().resent;
                    return Ok(total - std::mem::replace(resent, total));
                };
                return Err(trouble.borrow().iter().fold(error.into(), Error::and));
            }
        };
        let is_return = |event| matches!(event, Event::Returned(_));
        let mut commit = std::pin::pin!(channel.call(tx::Commit::default()));
        // Returns come ahead of the answer, and can fill the event buffer.
        let is_returned = loop {
            tokio::select! {
                answer = &mut commit => {
                    answer.map_err(explain)?;
                    break std::iter::from_fn(|| events.try_next()).any(is_return);
                }
                Some(event) = events.next() => if is_return(event) { break true },
            }
        };
        if is_returned {
            Err(Error::new(ErrorKind::Unroutable, "a message reached no queue"))
        } else {
            Ok(0)
        }
    }

    /// Every insert has been settled, so a failure to close costs nothing.
    pub(super) async fn close(self) {
        match &self {
            Self::Confirmed { session, publisher, .. } => {
                _ = tokio::join!(publisher.close(), session.close())
            }
            Self::Transaction(connection, ..) => _ = connection.close().await,
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        if let Self::Confirmed { publisher, .. } = self {
            publisher.abort();
        }
    }
}

fn explain(cause: harewire_client::Error) -> Error {
    if cause.kind() != harewire_client::ErrorKind::ChannelClosed {
        return cause.into();
    }
    let kind = ErrorKind::of_refusal(cause.reply_code());
    Error::caused(kind, "the broker refused the rows", cause.into())
}
