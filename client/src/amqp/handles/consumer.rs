//! A consumer's own deliveries.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, pin::Pin};

use harewire_codec::amqp::{self as codec, ConsumerId, basic};
use harewire_codec::{BStr, BString};

use super::channel::Channel;
use super::event::{Event, Item, pop_delivery};
use super::message::{Delivery, Received};
use super::routes::{Owner, Routes, Topic};
use super::sender::Sender;
use crate::Error;
use crate::error::Result;
use crate::shared::events::{Receiver, ready_item};

/// The deliveries of one consumer, from [`Channel::consume`].
///
/// The last item is an error that says why it has ended:
/// [`Cancelled`](crate::ErrorKind::Cancelled) by the broker,
/// [`ClosedLocally`](crate::ErrorKind::ClosedLocally) after [`cancel`](Self::cancel), or what ended
/// the channel. The only error that is not the last item is
/// [`Oversized`](crate::ErrorKind::Oversized).
///
/// It is a [`Stream`](futures_core::Stream), keeps its channel open, and shares
/// [`Options::event_buffer`](crate::Options::event_buffer) with the connection's other receivers.
/// Set a prefetch that fits it, or a backlog holds up the replies and confirms behind it.
///
/// Dropping it cancels the consumer, and requeues the deliveries that it has not returned. With
/// `no_ack` the broker has forgotten those, so while the connection is open they become [`Event`]s.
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
    receiver: Receiver<Routes>,
    channel: Channel,
    id: ConsumerId,
    tag: BString,
}

impl Channel {
    /// Starts a consumer whose deliveries have a receiver of their own. A request with `nowait` is
    /// refused. Set a prefetch first, with [`basic::Qos`].
    ///
    /// Safe to cancel: a consumer that was started meanwhile is cancelled again.
    pub async fn consume(&self, request: basic::Consume<'_>) -> Result<Consumer> {
        let (Sender { connection, id: channel, serial }, mut started) = (&*self.0, None);
        let reply = Sender::exchange(connection, "basic.consume", |state| {
            state.check_turn(*serial)?;
            let (id, token) = state.connection.consume(*channel, request)?;
            let (receiver, _) = started.insert((Receiver::add(&connection.0, state), id));
            state.router.channel(*serial).consumers.insert(id, receiver.queue);
            state.router.owners.insert(receiver.queue, Owner::Consumer(*serial, id));
            Ok((*serial, token))
        });
        let reply = Received::<basic::ConsumeOk<'static>>::new(reply.await?);
        let (receiver, id) = started.expect("a reply comes after its request");
        Ok(Consumer { receiver, channel: self.clone(), id, tag: reply.view().consumer_tag.into() })
    }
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

    /// Returns the next delivery, then the reason for the end, then `None`.
    ///
    /// It can [yield](crate::pace()) although a delivery has arrived. Safe to cancel: none is lost.
    #[inline]
    pub async fn next(&mut self) -> Option<Result<Delivery>> {
        // Taking it outside the poll saves moving it, and each move is a copy that stalls.
        poll_fn(|cx| self.poll_fill(Some(cx))).await;
        self.take()
    }

    /// Returns the next item, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Result<Delivery>> {
        ready_item(self.poll_fill(None).map(|()| self.take()))
    }

    /// Polls for the item that [`next`](Self::next) returns.
    #[inline]
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Delivery>>> {
        ready!(self.poll_fill(Some(cx)));
        Poll::Ready(self.take())
    }

    /// Like [`next`](Self::next), and lends all the deliveries of one read, which saves a reference
    /// count for each. Those that are not taken from the iterator stay with the consumer.
    ///
    /// ```no_run
    /// # async fn run(mut jobs: harewire_client::amqp::Consumer) -> Result<(), harewire_client::Error> {
    /// let channel = jobs.channel().clone();
    /// while let Some(run) = jobs.next_run().await.transpose()? {
    ///     for job in run {
    ///         println!("{} bytes", job.body_size());
    ///         channel.try_send(job.ack())?;
    ///     }
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn next_run(
        &mut self,
    ) -> Option<Result<impl Iterator<Item = codec::Delivery<'_>> + Send>> {
        poll_fn(|cx| self.poll_fill(Some(cx))).await;
        match &mut self.receiver.current {
            Some(Item::Run(run, _)) => Some(Ok(run.drain())),
            other => take_error(other).map(Err),
        }
    }

    /// Asks the broker to stop, and waits until it has. What was on its way can still be read.
    ///
    /// Safe to cancel: once it has been polled, the consumer is cancelled all the same.
    pub async fn cancel(&self) -> Result<()> {
        let Sender { connection, serial, .. } = &*self.channel.0;
        let cancel = connection.wait(Some("basic.cancel"), |state| {
            if !state.router.open(*serial)?.consumers.contains_key(&self.id) {
                return Ok(());
            }
            // The codec sends one cancel, however often it is asked.
            state.connection.cancel(self.id);
            state.sent();
            Err(Topic::Cancelled(self.id).on(*serial))
        });
        cancel.await
    }

    #[inline]
    fn poll_fill(&mut self, cx: Option<&mut Context<'_>>) -> Poll<()> {
        // A run that was lent stays here until the next call.
        if matches!(&self.receiver.current, Some(Item::Run(run, _)) if run.is_empty()) {
            self.receiver.current = None;
        }
        self.receiver.poll_fill(cx)
    }

    #[inline(always)]
    fn take(&mut self) -> Option<Result<Delivery>> {
        match pop_delivery(&mut self.receiver.current) {
            Some(delivery) => Some(Ok(delivery)),
            None => take_error(&mut self.receiver.current).map(Err),
        }
    }
}

#[cold]
fn take_error(item: &mut Option<Item>) -> Option<Error> {
    Some(match item.take()? {
        Item::Event(Event::Closed(cause)) => cause,
        Item::Event(Event::Oversized(message)) => Error::from_oversized(message),
        _ => unreachable!("a consumer receives only deliveries and its end"),
    })
}

impl futures_core::Stream for Consumer {
    type Item = Result<Delivery>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_next(cx)
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("channel", &self.channel).field("tag", &self.tag).finish()
    }
}
