//! The requests that declare a table, and what their refusals mean.

use std::time::Duration;

use harewire_client::amqp::{Channel, Connection};
use harewire_client::codec::amqp::{Method, ReplyCode, Request, TableBuf, exchange, queue};
use tokio::time::{Instant, sleep};

use super::key_list::Binding;
use crate::error::Result;
use crate::{Error, ErrorKind, QueueType};

const LOCK_PAUSE: Duration = Duration::from_millis(100);

/// An exchange's type, and its argument if it has one.
pub(super) type Kind<'a> = (&'a str, Option<(&'a str, &'a str)>);

pub(super) struct Broker<'c> {
    pub(super) connection: &'c Connection,
    /// For requests whose refusal is final. The others each open a channel, as a refusal closes it.
    pub(super) channel: Channel,
}

impl Broker<'_> {
    pub(super) fn is_rabbitmq(&self) -> bool {
        let product = self.connection.negotiated().server_properties.view().get("product");
        product.ok().flatten().and_then(|product| product.as_str()) == Some("RabbitMQ")
    }

    /// Declares a durable exchange. One that exists and differs is a conflict.
    pub(super) async fn declare_exchange(&self, name: &str, kind: Kind<'_>) -> Result<()> {
        let arguments = table(kind.1);
        let (exchange, kind, arguments) = (name.into(), kind.0.into(), arguments.view());
        let declare =
            exchange::Declare { exchange, kind, durable: true, arguments, ..Default::default() };
        let channel = self.connection.open_channel().await?;
        channel.call(declare).await.map_err(|error| explain(error, "exchange_type"))?;
        Ok(channel.close().await?)
    }

    pub(super) async fn has_exchange(&self, name: &str) -> Result<bool> {
        let probe =
            exchange::Declare { exchange: name.into(), passive: true, ..Default::default() };
        match self.connection.open_channel().await?.call(probe).await {
            Err(error) if error.reply_code() == Some(ReplyCode::NOT_FOUND) => Ok(false),
            answer => Ok(answer.map(|_| true)?),
        }
    }

    pub(super) async fn delete_exchange(&self, name: &str) -> Result<()> {
        self.request(exchange::Delete { exchange: name.into(), ..Default::default() }).await
    }

    pub(super) async fn declare_queue(&self, name: &str, kind: QueueType) -> Result<()> {
        let arguments = match kind {
            QueueType::Classic => table([("x-queue-type", "classic")]),
            // From 4.0 on, a quorum queue otherwise drops a message after 20 deliveries. Older
            // brokers do not accept -1 for "no limit".
            QueueType::Quorum => table([("x-queue-type", "quorum")])
                .with("x-delivery-limit", i32::MAX)
                .expect("a short name"),
        };
        let (queue, arguments) = (name.into(), arguments.view());
        let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
        self.channel.call(declare).await.map(drop).map_err(|error| explain(error, "queue_type"))
    }

    /// Returns how many of `names` exist, up to the first that does not.
    pub(super) async fn count_queues(&self, names: impl Iterator<Item = String>) -> Result<usize> {
        let (channel, mut count) = (self.connection.open_channel().await?, 0);
        for name in names {
            let queue = name.as_str().into();
            let probe = queue::Declare { queue, passive: true, ..Default::default() };
            let Err(error) = channel.call(probe).await else {
                count += 1;
                continue;
            };
            // A queue that is out of reach gets the same code as a missing one, so only the words of
            // RabbitMQ and LavinMQ for "missing" are accepted.
            let text = error.broker_text().unwrap_or_default();
            if text.starts_with("NOT_FOUND - no queue '") || text.ends_with("' doesn't exists") {
                break;
            }
            return Err(error.into());
        }
        Ok(count)
    }

    /// Adds the binding if `on`, and otherwise removes it.
    pub(super) async fn bind_queue(&self, from: &str, to: &str, key: &str, on: bool) -> Result<()> {
        let (exchange, queue, routing_key) = (from.into(), to.into(), key.into());
        let bind = queue::Bind { queue, exchange, routing_key, ..Default::default() };
        let unbind = queue::Unbind { queue, exchange, routing_key, ..Default::default() };
        if on { self.request(bind).await } else { self.request(unbind).await }
    }

    pub(super) async fn bind(&self, from: &str, to: &str, bindings: &[Binding]) -> Result<()> {
        for (key, headers) in bindings {
            let (source, destination, routing_key) = (from.into(), to.into(), key.as_str().into());
            let bind = exchange::Bind { source, destination, routing_key, ..Default::default() };
            self.request(exchange::Bind { arguments: headers.view(), ..bind }).await?;
        }
        Ok(())
    }

    pub(super) async fn unbind(&self, from: &str, to: &str, bindings: &[Binding]) -> Result<()> {
        for (key, headers) in bindings {
            let (source, destination, routing_key) = (from.into(), to.into(), key.as_str().into());
            let unbind =
                exchange::Unbind { source, destination, routing_key, ..Default::default() };
            self.request(exchange::Unbind { arguments: headers.view(), ..unbind }).await?;
        }
        Ok(())
    }

    /// Takes a lock, which is an exclusive queue and so ends with the connection at the latest.
    pub(super) async fn lock(&self, name: &str, timeout: Duration) -> Result<()> {
        let (began, classic) = (Instant::now(), table([("x-queue-type", "classic")]));
        let (queue, arguments) = (name.into(), classic.view());
        let lock = queue::Declare { queue, exclusive: true, arguments, ..Default::default() };
        loop {
            match self.connection.open_channel().await?.call(lock).await {
                Err(error)
                    if error.reply_code() == Some(ReplyCode::RESOURCE_LOCKED)
                        && began.elapsed() < timeout => {}
                answer => return Ok(answer.map(drop)?),
            }
            sleep(LOCK_PAUSE).await;
        }
    }

    pub(super) async fn unlock(&self, name: &str) -> Result<()> {
        let delete = queue::Delete { queue: name.into(), ..Default::default() };
        Ok(self.connection.open_channel().await?.call(delete).await.map(drop)?)
    }

    async fn request<'a>(&self, request: impl Request + Into<Method<'a>>) -> Result<()> {
        Ok(self.channel.call(request).await.map(drop)?)
    }
}

fn table<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> TableBuf {
    let add = |table: TableBuf, (name, value)| table.with(name, value).expect("a short name");
    entries.into_iter().fold(TableBuf::new(), add)
}

/// Explains why a declaration that follows from `setting` failed.
fn explain(error: harewire_client::Error, setting: &str) -> Error {
    let text = error.broker_text().unwrap_or_default();
    if text.contains("unknown exchange type") || text.contains("invalid exchange type") {
        let what = "the broker lacks the consistent-hash exchange; run `rabbitmq-plugins enable \
                    rabbitmq_consistent_hash_exchange` on every node, or leave exchange_type out";
        Error::caused(ErrorKind::MissingPlugin, what, error.into())
    } else if error.reply_code() == Some(ReplyCode::PRECONDITION_FAILED) {
        let what = format!("what exists on the broker does not fit {setting}");
        Error::caused(ErrorKind::Conflict, what, error.into())
    } else {
        error.into()
    }
}
