//! A consumer's connection to its share of the shards.

use std::time::Duration;

use harewire_client::amqp::{Channel, Connection, Events};
use harewire_client::codec::amqp::{basic, queue};
use tokio::time::sleep;

use crate::Error;
use crate::error::Result;
use crate::topology::Topology;

/// How long nothing must be delivered before the queues are asked whether they are empty.
const QUIET: Duration = Duration::from_millis(50);

pub(super) struct Subscription {
    connection: Connection,
    channel: Channel,
    queues: Vec<String>,
}

impl Subscription {
    /// Connects as consumer `index`, and declares the table unless its `shards` are known.
    pub(super) async fn open(
        topology: &Topology,
        index: usize,
        shards: Option<usize>,
    ) -> Result<(Self, Events)> {
        let (connection, mut events) = topology.connect(&format!("consumer {}", index + 1)).await?;
        let all = match shards {
            Some(shards) => shards,
            None => topology.declare_for_reading(&connection).await?,
        };
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        // These tell of the channels that declared. If the connection has ended, the next call says so.
        while events.try_next().is_some() {}
        let qos = basic::Qos { prefetch_count: topology.settings.prefetch(), ..Default::default() };
        channel.call(qos).await.map_err(Error::connection)?;
        let mut queues = Vec::new();
        for number in (index + 1..=all).step_by(topology.settings.num_consumers) {
            let (queue, tag) = (topology.shard(number), number.to_string());
            // A reply could be stuck behind more of an earlier queue's backlog than is buffered.
            let consume = basic::Consume {
                queue: queue.as_str().into(),
                consumer_tag: tag.as_str().into(),
                nowait: true,
                ..Default::default()
            };
            channel.send(consume).await.map_err(Error::connection)?;
            queues.push(queue);
        }
        Ok((Self { connection, channel, queues }, events))
    }

    pub(super) fn channel_id(&self) -> u16 {
        self.channel.id()
    }

    /// Acknowledges every delivery up to `delivery_tag`.
    pub(super) async fn acknowledge(&self, delivery_tag: u64) -> Result<()> {
        let ack = basic::Ack { delivery_tag, multiple: true };
        self.channel.send(ack).await.map_err(Error::connection)?;
        // The sink may block this thread with the next batch, and this must not wait for that.
        self.connection.flush().await.map_err(Error::connection)
    }

    /// Completes once the queues have nothing more to send. Any delivery must cancel it.
    pub(super) async fn drained(&self) -> Result<()> {
        // A queue's answer can overtake the last messages that it sent, but its next answer cannot.
        let mut empty_rounds = 0;
        while empty_rounds < 2 {
            sleep(QUIET).await;
            empty_rounds += 1;
            for name in &self.queues {
                let ask = queue::Declare {
                    queue: name.as_str().into(),
                    passive: true,
                    ..Default::default()
                };
                if self.channel.call(ask).await.map_err(Error::connection)?.view().message_count > 0
                {
                    empty_rounds = 0;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Closes, which requeues what was not acknowledged.
    pub(super) async fn close(self) -> Result<()> {
        // Only the answer to the channel's close shows that the acknowledgements have arrived.
        let closed = self.channel.close().await.map_err(Error::connection);
        self.connection.close().await.ok();
        closed
    }
}
