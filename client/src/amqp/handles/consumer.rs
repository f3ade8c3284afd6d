//! A consumer's own deliveries.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, pin::Pin};

use harewire_codec::amqp::{self as codec, ClientConnection, ConsumerId, Content, Method, basic};
use harewire_codec::{BStr, BString};

use super::channel::Channel;
use super::event::{Event, Item, oversized, pop_delivery};
use super::message::{Delivery, Received};
use crate::error::{Error, Result};
use crate::shared::events::{Receiver, ready_item};
use crate::shared::{connection::Member, routes::Key, waiters::Topic};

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
pub struct Consumer {
    receiver: Receiver<ClientConnection>,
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
        let (Member { shared, key, .. }, mut started) = (self.member(), None);
        let reply = shared.exchange("basic.consume", |state| {
            let channel = state.check_may_send(*key, &request.into())?;
            let (id, token) = state.connection.consume(channel, request)?;
            state.note_sent(*key, &request.into(), Some(token));
            let receiver = Receiver::add(shared, state, Key::new());
            state.routes.get(*key).own.consumers.insert(id, receiver.key);
            started =
                Some(Consumer { receiver, channel: self.clone(), id, tag: BString::default() });
            Ok((*key, token))
        });
        let reply = Received::<basic::ConsumeOk<'static>>::new(reply.await?);
        let mut consumer = started.expect("a reply comes after its request");
        consumer.tag = reply.view().consumer_tag.into();
        Ok(consumer)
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
        let Member { shared, key, .. } = self.channel.member();
        let cancel = shared.wait(Some("basic.cancel"), |state| {
            if !state.routes.open(*key)?.own.consumers.contains_key(&self.id) {
                return Ok(());
            }
            // The codec sends one cancel, however often it is asked.
            state.connection.cancel(self.id);
            state.sent();
            Topic::Answer(self.receiver.key).wait(*key)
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
        Item::Event(Event::Oversized(message)) => oversized(message),
        _ => unreachable!("a consumer receives only deliveries and its end"),
    })
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let (Member { shared, key, .. }, id) = (self.channel.member(), self.id);
        let state = &mut *shared.lock();
        state.routes.get(*key).own.consumers.remove(&id);
        state.connection.abandon(id);
        for mut unread in state.inbox.remove_queue(self.receiver.key, self.receiver.current.take())
        {
            match &mut unread.item {
                Item::Event(Event::Closed(_)) => {}
                Item::Run(run, _) if run.is_empty() => {}
                _ if id.no_ack() => state.inbox.inherit(state.inbox.or_main(*key), unread),
                Item::Run(run, _) => run.drain().for_each(|job| state.connection.requeue(id, &job)),
                Item::Event(event) => {
                    head(event).iter().for_each(|job| state.connection.requeue(id, job))
                }
            }
        }
    }
}

/// Returns an oversized delivery without its body.
fn head(event: &Event) -> Option<codec::Delivery<'static>> {
    let Event::Oversized(message) = event else { return None };
    let Method::BasicDeliver(method) = message.method() else { return None };
    let (channel, properties) = (message.channel(), message.properties());
    codec::Delivery::new(&Content { channel, method, properties, body: &[] }, 0).ok()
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
