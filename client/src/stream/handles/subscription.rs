//! A subscription's own events and credit.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, pin::Pin, sync::Arc};

use harewire_codec::stream::{ClientConnection, command};

use super::connection::Connection;
use super::event::Event;
use super::route::Id;
use crate::error::Result;
use crate::shared::events::{Receiver, Source, ready_item};
use crate::shared::{connection::Member, routes::Key, wait::Shared};

/// The events of one subscription, from [`Connection::subscribe`]: [`Event::Delivery`], and in a
/// group [`Event::ConsumerUpdate`] and [`Event::CreditResponse`].
///
/// Asking for the next event returns the credit of the last chunk, so a slow reader stalls only
/// its own subscription, as long as the chunks that all credit allows fit the budget.
/// [`manual_credit`](Self::manual_credit) turns that off.
///
/// The last item is an error that says why it has ended:
/// [`Cancelled`](crate::ErrorKind::Cancelled) when its stream has moved, failed or been deleted,
/// [`ClosedLocally`](crate::ErrorKind::ClosedLocally) after [`cancel`](Self::cancel), or what ended
/// the connection.
///
/// It is a [`Stream`](futures_core::Stream), keeps its connection open, and shares
/// [`Options::event_buffer`](crate::Options::event_buffer) with the connection's other receivers.
/// Dropping it unsubscribes, and answers the consumer updates that you have not.
///
/// ```no_run
/// use harewire_client::codec::stream::{OffsetSpec, command};
/// use harewire_client::stream::{Connection, Event};
///
/// # async fn run(connection: Connection) -> Result<(), harewire_client::Error> {
/// let mut orders = connection.subscribe(command::Subscribe::new(0, "orders", OffsetSpec::First, 10)).await?;
/// while let Some(event) = orders.next().await.transpose()? {
///     if let Event::Delivery(delivery) = event {
///         println!("{:?}", delivery.view().chunk());
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub struct Subscription {
    member: Member<ClientConnection>,
    receiver: Receiver<ClientConnection>,
    returns_credit: bool,
    holds_chunk: bool,
}

impl Connection {
    /// Subscribes under a free id, which replaces the request's. If all 256 are in use, the error is
    /// [`Full`](crate::ErrorKind::Full). A credit of 0 counts as 1.
    ///
    /// Ids of your own can be used beside it, if they are not those of a [`Subscription`].
    ///
    /// Safe to cancel: a subscription that was started meanwhile is ended again.
    pub async fn subscribe(&self, request: command::Subscribe<'_>) -> Result<Subscription> {
        let start = Member::start(self, "subscribe", request.stream(), |connection| {
            let id = connection.reserve_subscription_id()?;
            // Credit is returned only for a chunk, so a subscription that began with none would never
            // get any (spec/stream.md, "Credit").
            let credit = request.credit().max(1);
            let own = command::Subscribe::new(id, request.stream(), request.offset(), credit);
            let own =
                request.properties().map_or(own, |properties| own.with_properties(properties));
            Ok((Id::Subscription(id), connection.call(own)?))
        });
        let (member, receiver) = start.await?;
        Ok(Subscription { member, receiver, returns_credit: true, holds_chunk: false })
    }
}

impl Subscription {
    /// Its id on its connection.
    pub fn id(&self) -> u8 {
        self.member.number()
    }

    /// Returns the next event, then the reason for the end, then `None`.
    ///
    /// Safe to cancel: no event is lost.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        poll_fn(|cx| self.poll(Some(cx))).await
    }

    /// Returns the next item, if one has arrived.
    pub fn try_next(&mut self) -> Option<Result<Event>> {
        ready_item(self.poll(None))
    }

    /// Stops returning credit, and returns a handle with which any task can grant it instead. Call it
    /// before the first event.
    pub fn manual_credit(&mut self) -> Credit {
        self.returns_credit = false;
        Credit { shared: self.member.shared.clone(), key: self.member.key, id: self.id() }
    }

    /// Asks the broker to stop, and waits until it has. What was on its way can still be read.
    ///
    /// Safe to cancel: once it has been polled, the subscription ends all the same.
    pub async fn cancel(&self) -> Result<()> {
        self.member.delete("unsubscribe").await
    }

    fn poll(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Option<Result<Event>>> {
        if mem::take(&mut self.holds_chunk) && self.returns_credit {
            let state = &mut *self.member.shared.lock();
            if state.is_active(self.member.key) {
                state.connection.finish_chunk(self.id());
                state.sent();
            }
        }
        Poll::Ready(ready!(self.receiver.poll_event(cx)).map(|event| {
            self.holds_chunk = matches!(event, Event::Delivery(_));
            if let Event::Closed(cause) = event { Err(cause) } else { Ok(event) }
        }))
    }
}

impl futures_core::Stream for Subscription {
    type Item = Result<Event>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll(Some(cx))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// Grants credit to one subscription, from [`Subscription::manual_credit`]. It keeps neither the
/// subscription nor the connection open.
///
/// A broker resumes an idle subscription only once its credit is above half of what it began with.
/// The codec's [`CreditWindow`](harewire_codec::stream::CreditWindow) works out what to grant.
#[derive(Clone)]
pub struct Credit {
    shared: Arc<Shared<ClientConnection>>,
    key: Key,
    id: u8,
}

impl Credit {
    /// Lets the broker send this many more chunks. It never waits, and does nothing once the
    /// subscription has ended, even if its id is in use again.
    pub fn grant(&self, mut chunks: u16) {
        let state = &mut *self.shared.lock();
        while chunks > 0 && state.is_active(self.key) {
            let credit = i16::try_from(chunks).unwrap_or(i16::MAX);
            chunks -= credit.unsigned_abs();
            state.send(command::Credit { subscription_id: self.id, credit }.into()).ok();
        }
    }
}

impl fmt::Debug for Credit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credit").field("subscription_id", &self.id).finish_non_exhaustive()
    }
}
