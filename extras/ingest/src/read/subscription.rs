//! A consumer's connection to its share of the shards.

use std::time::Duration;

use harewire_client::amqp::{Channel, Connection, Events};
use harewire_client::codec::amqp::{basic, queue};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::error::Result;
use crate::topology::{Role, Topology};

/// How long nothing must be delivered before the queues are asked whether they are empty.
const QUIET: Duration = Duration::from_millis(50);
/// RabbitMQ drops a silent connection after at most this many heartbeat intervals.
const SILENT_INTERVALS: u32 = 3;
/// The interval to reckon with when heartbeats are off, which is RabbitMQ's default.
const USUAL_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Subscription {
    connection: Connection,
    channel: Channel,
    queues: Vec<String>,
    /// Until then, another consumer of the queues may be this one's last connection, whose end the
    /// broker has not noticed. What that holds is not counted in a queue, and will come back.
    predecessor_gone_by: Instant,
}

impl Subscription {
    /// Connects as consumer `index`. The table's `shards` are known only the first time, and after a
    /// failure it is declared again.
    pub(super) async fn open(
        topology: &Topology,
        index: usize,
        shards: Option<usize>,
    ) -> Result<(Self, Events)> {
        let (connection, mut events) =
            Connection::connect(&topology.options(&format!("consumer {}", index + 1))).await?;
        let all = match shards {
            Some(shards) => shards,
            None => topology.declare(Role::Recovery).await?,
        };
        let channel = connection.open_channel().await?;
        // These tell of the channels that declared. If the connection has ended, the next call says so.
        while events.try_next().is_some() {}
        let qos = basic::Qos { prefetch_count: topology.settings.prefetch(), ..Default::default() };
        channel.call(qos).await?;
        let mut queues = Vec::new();
        for number in (index + 1..=all).step_by(topology.settings.num_consumers) {
            let (queue, tag) = (topology.name(number), number.to_string());
            // A reply could be stuck behind more of an earlier queue's backlog than is buffered.
            let consume = basic::Consume {
                queue: queue.as_str().into(),
                consumer_tag: tag.as_str().into(),
                nowait: true,
                ..Default::default()
            };
            channel.send(consume).await?;
            queues.push(queue);
        }
        let interval = match connection.negotiated().heartbeat {
            _ if shards.is_some() => Duration::ZERO,
            0 => USUAL_INTERVAL,
            seconds => Duration::from_secs(seconds.into()),
        };
        let predecessor_gone_by = Instant::now() + interval * SILENT_INTERVALS;
        Ok((Self { connection, channel, queues, predecessor_gone_by }, events))
    }

    pub(super) fn channel_id(&self) -> u16 {
        self.channel.id()
    }

    /// Acknowledges every delivery up to `delivery_tag`.
    pub(super) async fn acknowledge(&self, delivery_tag: u64) -> Result<()> {
        let ack = basic::Ack { delivery_tag, multiple: true };
        self.channel.send(ack).await?;
        // The sink may block this thread with the next batch, and this must not wait for that.
        self.connection.flush().await.map_err(Error::from)
    }

    /// Completes once the queues have nothing more to send. Any delivery must cancel it.
    pub(super) async fn drained(&self) -> Result<()> {
        // A queue's answer can overtake the last messages that it sent, but its next answer cannot.
        let mut empty_rounds = 0;
        while empty_rounds < 2 {
            sleep(QUIET).await;
            empty_rounds += 1;
            for name in &self.queues {
                if self.may_send_more(name).await? {
                    empty_rounds = 0;
                    break;
                }
            }
        }
        Ok(())
    }

    async fn may_send_more(&self, queue: &str) -> Result<bool> {
        let ask = queue::Declare { queue: queue.into(), passive: true, ..Default::default() };
        let answer = self.channel.call(ask).await?;
        let queue::DeclareOk { message_count, consumer_count, .. } = answer.view();
        Ok(message_count > 0 || consumer_count > 1 && Instant::now() < self.predecessor_gone_by)
    }

    /// Closes, which requeues what was not acknowledged.
    pub(super) async fn close(self) -> Result<()> {
        // Only the answer to the channel's close shows that the acknowledgements have arrived.
        let closed = self.channel.close().await.map_err(Error::from);
        self.connection.close().await.ok();
        closed
    }
}
