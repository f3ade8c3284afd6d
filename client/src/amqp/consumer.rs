//! A consumer's own deliveries.

use std::task::{Context, Poll};
use std::{fmt, mem, pin::Pin};

use harewire_codec::amqp::basic;
use harewire_codec::{BStr, BString};

use super::{Channel, Delivery, Event, Events};
use crate::error::Result;

/// The deliveries of one consumer, from [`Channel::consume`].
///
/// The last item is an error that says why it has ended:
/// [`Cancelled`](crate::ErrorKind::Cancelled) by the broker,
/// [`ClosedLocally`](crate::ErrorKind::ClosedLocally) after [`cancel`](Self::cancel), or what ended
/// the channel. It is a [`Stream`](futures_core::Stream), keeps its channel open, and shares
/// [`Options::event_buffer`](crate::Options::event_buffer) with the connection's other receivers.
/// Set a prefetch that fits it, or a backlog holds up the replies and confirms behind it.
///
/// Dropping it cancels the consumer, and requeues the deliveries that it has not given. With
/// `no_ack` the broker has forgotten those, so while the connection is open they become [`Event`]s.
/// If you have settled unread deliveries by `multiple` or `basic.recover`, read them before the drop:
/// requeueing one again closes the channel.
///
/// ```no_run
/// use harewire_client::codec::amqp::basic;
///
/// # async fn run(channel: harewire_client::amqp::Channel) -> Result<(), harewire_client::Error> {
/// channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await?;
/// let mut jobs = channel.consume(basic::Consume { queue: "jobs".into(), ..Default::default() }).await?;
/// while let Some(job) = jobs.next().await.transpose()? {
///     println!("{:?}", job.body());
///     channel.ack(&job).await?;
/// }
/// # Ok(())
/// # }
/// ```
pub struct Consumer {
    // This is dropped first, so that the cancel goes before any close of the channel.
    pub(super) events: Events,
    pub(super) channel: Channel,
    pub(super) tag: BString,
}

impl Consumer {
    /// Its name on its channel.
    pub fn tag(&self) -> &BStr {
        self.tag.as_ref()
    }

    /// Its channel, on which deliveries are [acknowledged](Channel::ack).
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// The next delivery, then the reason for the end, then `None`.
    ///
    /// Safe to cancel: no delivery is lost.
    #[inline]
    pub async fn next(&mut self) -> Option<Result<Delivery>> {
        self.events.next().await.map(item)
    }

    /// The next item, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Result<Delivery>> {
        self.events.try_next().map(item)
    }

    /// Asks the broker to stop, and waits until it has. What was on its way can still be read.
    ///
    /// Safe to cancel: the request may still take effect.
    pub async fn cancel(&self) -> Result<()> {
        // Once it has ended, the tag may be another's.
        let (raw, own) = (self.channel.raw(), Some(self.events.queue()));
        let route = raw
            .connection
            .lock()
            .protocol
            .route(raw.id)
            .map(|r| r.consumers.get(&self.tag).copied());
        if raw.status.ending().is_none() && route.flatten().is_none_or(|route| route.queue != own) {
            return Ok(());
        }
        let cancel = basic::Cancel { consumer_tag: self.tag(), nowait: false };
        self.channel.call(cancel).await.map(drop)
    }
}

#[inline]
fn item(event: Event) -> Result<Delivery> {
    match event {
        Event::Delivery(delivery) => Ok(delivery),
        Event::Closed(cause) => Err(cause),
        other => {
            // Code to drop it would have every event copied to the stack first.
            mem::forget(other);
            unreachable!("a consumer is given only deliveries and its end")
        }
    }
}

impl futures_core::Stream for Consumer {
    type Item = Result<Delivery>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().events.poll(cx).map(|event| event.map(item))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("channel", &self.channel).field("tag", &self.tag).finish()
    }
}
