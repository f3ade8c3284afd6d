//! Publishing, and learning that the broker has every message.

use std::time::Duration;

use harewire_client::amqp::{Channel, Connection, Event, Events};
use harewire_client::codec::amqp::{ConfirmTracker, Properties, ReplyCode, basic, confirm, tx};

use crate::error::Result;
use crate::{Error, ErrorKind};

/// A connection that only publishes, so that a resource alarm blocks nothing else. After an error
/// it must be dropped, which also rolls back a transaction.
#[derive(Debug)]
pub(crate) struct Publisher {
    pub(crate) channel: Channel,
    connection: Connection,
    events: Events,
    /// `None` with transactions.
    unconfirmed: Option<ConfirmTracker>,
    timeout: Duration,
}

impl Publisher {
    pub(crate) async fn open(
        connection: Connection,
        mut events: Events,
        is_transactional: bool,
        timeout: Duration,
    ) -> Result<Self> {
        let channel = connection.open_channel().await?;
        // These tell of the channels that declared. If the connection has ended, the next call says so.
        while events.try_next().is_some() {}
        let unconfirmed = if is_transactional {
            channel.call(tx::Select::default()).await.map(|_| None)
        } else {
            channel.call(confirm::Select::default()).await.map(|_| Some(ConfirmTracker::new()))
        };
        Ok(Self {
            channel,
            connection,
            events,
            unconfirmed: unconfirmed.map_err(explain)?,
            timeout,
        })
    }

    pub(crate) async fn publish(
        &mut self,
        exchange: &str,
        routing_key: &str,
        properties: Properties<'_>,
        body: &[u8],
    ) -> Result<()> {
        let publish = basic::Publish {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            mandatory: true,
            ..Default::default()
        };
        let number = self.channel.publish(publish, properties, body).await.map_err(explain)?;
        if let (Some(unconfirmed), Some(number)) = (&mut self.unconfirmed, number) {
            unconfirmed.handle_publish(number, ()).map_err(|error| explain(error.into()))?;
        }
        self.check()
    }

    /// Fails if anything has gone wrong so far.
    pub(crate) fn check(&mut self) -> Result<()> {
        while let Some(event) = self.events.try_next() {
            self.handle(Some(event))?;
        }
        Ok(())
    }

    /// Waits until the broker has taken everything that was published, or commits it.
    pub(crate) async fn settle(&mut self) -> Result<()> {
        if self.unconfirmed.is_none() {
            return self.commit().await;
        }
        while self.unconfirmed.as_ref().is_some_and(|unconfirmed| !unconfirmed.is_empty()) {
            let event = tokio::time::timeout(self.timeout, self.events.next()).await;
            self.handle(event.map_err(|_| self.unanswered())?)?;
        }
        Ok(())
    }

    pub(crate) async fn close(self) -> Result<()> {
        self.connection.close().await.map_err(Error::from)
    }

    async fn commit(&mut self) -> Result<()> {
        let channel = self.channel.clone();
        let mut commit = std::pin::pin!(channel.call(tx::Commit::default()));
        // Returns come ahead of the answer, and can fill the event buffer.
        loop {
            tokio::select! {
                answer = &mut commit => return answer.map_err(explain).and_then(|_| self.check()),
                event = self.events.next() => self.handle(event)?,
            }
        }
    }

    fn handle(&mut self, event: Option<Event>) -> Result<()> {
        match event {
            Some(Event::Confirm(confirm)) if confirm.ack => {
                if let Some(unconfirmed) = &mut self.unconfirmed {
                    unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple);
                }
                Ok(())
            }
            Some(Event::Confirm(_)) => {
                let message = "the broker refused a message; a queue may be full or unavailable";
                Err(Error::new(ErrorKind::Refused, message))
            }
            Some(Event::Returned(message)) => {
                let basic::Return { exchange, routing_key, .. } = message.view();
                let message = format!(
                    "a message to {exchange:?} with the key {routing_key:?} reached no queue"
                );
                Err(Error::new(ErrorKind::Unroutable, message))
            }
            Some(Event::ChannelClosed { channel, cause, .. }) if channel == self.channel.id() => {
                Err(explain(cause))
            }
            Some(Event::Closed(cause)) => Err(Error::from(cause)),
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::Connection, "the connection has ended")),
        }
    }

    fn unanswered(&self) -> Error {
        let message = format!("the broker confirmed nothing for {:?}", self.timeout);
        let error = Error::new(ErrorKind::Connection, message);
        match self.connection.blocked() {
            Some(reason) => error.and(format_args!("it is blocked: {reason}")),
            None => error,
        }
    }
}

fn explain(cause: harewire_client::Error) -> Error {
    match cause.reply_code() {
        Some(ReplyCode::NOT_FOUND) => {
            Error::caused(ErrorKind::Unroutable, "a message reached no queue", cause.into())
        }
        Some(ReplyCode::PRECONDITION_FAILED) => {
            Error::caused(ErrorKind::Refused, "the broker refused a message", cause.into())
        }
        _ => Error::from(cause),
    }
}
