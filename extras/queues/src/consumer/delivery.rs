//! A message that has to be settled.

use std::fmt;

use harewire_client::{amqp, pace};
use harewire_codec::BStr;
use harewire_codec::amqp::{Properties, Table, Value, basic};

use super::settle::{Disposition, Unsettled};
use crate::error::Result;

/// A message from a [`Consumer`](crate::Consumer). Dropping it puts it back in its queue.
///
/// Settling it consumes it, so that it cannot be settled twice:
///
/// ```compile_fail,E0382
/// # async fn run(delivery: harewire_queues::Delivery) {
/// delivery.ack().await.ok();
/// delivery.ack().await.ok();
/// # }
/// ```
///
/// Each way to settle it fails with [`Stale`](crate::ErrorKind::Stale) if its channel has ended. The
/// message has then gone back to its queue. The broker does not answer an acknowledgement, so one
/// that was sent just before a fault can be lost too, and the message is delivered again.
///
/// A stream queue keeps every message, so there each way to settle it only frees prefetch.
#[must_use = "dropping a delivery puts it back in its queue"]
pub struct Delivery {
    pub(super) message: amqp::Delivery,
    pub(super) unsettled: Unsettled,
    /// The index of its queue among the consumer's.
    pub(super) queue: usize,
}

impl Delivery {
    /// Acknowledges it, which removes it from its queue. If cancelled, it is dropped.
    #[inline]
    pub async fn ack(self) -> Result<()> {
        self.settle(Disposition::Ack).await
    }

    /// Rejects it for good: it goes to the queue's dead-letter exchange, or is discarded if there is
    /// none. If cancelled, it is dropped.
    pub async fn reject(self) -> Result<()> {
        self.settle(Disposition::Reject { requeue: false }).await
    }

    /// Puts it back in its queue as a failed attempt, which counts towards a quorum queue's delivery
    /// limit. If cancelled, it is dropped.
    pub async fn requeue(self) -> Result<()> {
        self.settle(Disposition::Reject { requeue: true }).await
    }

    /// Returns its body.
    #[inline]
    pub fn body(&self) -> &BStr {
        BStr::new(self.message.body())
    }

    /// Returns its properties.
    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        self.message.properties()
    }

    /// Returns its exchange, routing key and `redelivered` flag.
    #[inline]
    pub fn view(&self) -> basic::Deliver<'_> {
        self.message.view()
    }

    /// Returns the queue that it came from.
    pub fn queue(&self) -> &str {
        &self.unsettled.origin.queues[self.queue]
    }

    /// Returns whether its channel has ended, so that it can no longer be settled and will come
    /// again.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.unsettled.origin.is_stale()
    }

    /// Returns the number of this delivery attempt, from 1.
    ///
    /// It counts the requeues that a quorum queue reports in `x-delivery-count` or
    /// `x-acquired-count`, and the times that `x-death` shows it was rejected from this queue. A
    /// classic queue does not count requeues, so there any number of them counts as one.
    pub fn attempt(&self) -> u64 {
        let headers = self.properties().headers().ok().flatten().unwrap_or_default();
        let (deaths, count) = (get(headers, "x-death"), |table, key| get(table, key)?.as_u64());
        let rejections = match deaths {
            Some(Value::Array(deaths)) => deaths.iter().map_while(Result::ok).find_map(|death| {
                let Value::Table(death) = death else { return None };
                let is =
                    |key, text| get(death, key).is_some_and(|value| value.as_str() == Some(text));
                count(death, "count")
                    .filter(|_| is("queue", self.queue()) && is("reason", "rejected"))
            }),
            // From 4.3 on, a dead letter's first delivery has the flag too.
            _ => Some(self.view().redelivered.into()),
        };
        // A quorum queue's counts include the rejections, so they are not added up.
        let counts =
            [rejections, count(headers, "x-delivery-count"), count(headers, "x-acquired-count")];
        counts.into_iter().flatten().max().unwrap_or(0).saturating_add(1)
    }

    #[inline]
    async fn settle(mut self, disposition: Disposition) -> Result<()> {
        pace().await;
        self.unsettled.settle(disposition)
    }
}

/// Headers are the publisher's, and one that cannot be read counts as absent.
fn get<'a>(table: Table<'a>, key: &str) -> Option<Value<'a>> {
    table.get(key).ok()?
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("queue", &self.queue())
            .field("message", &self.message)
            .finish()
    }
}
