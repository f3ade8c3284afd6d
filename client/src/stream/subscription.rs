//! A subscription's own events.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, pin::Pin};

use harewire_codec::stream::command;

use super::session::Session;
use super::{Connection, Event, Events};
use crate::error::{Result, closed_here};
use crate::shared::closed_well;

/// The events of one subscription, from [`Connection::subscribe`]: [`Event::Delivery`], and in a
/// group [`Event::ConsumerUpdate`] and [`Event::CreditResponse`].
///
/// Asking for the next event gives the credit of the last chunk back, so a slow reader stalls only
/// its own subscription, as long as the chunks that all credit allows fit the budget.
///
/// The last item is an error that says why it has ended:
/// [`Cancelled`](crate::ErrorKind::Cancelled) when its stream has moved, failed or been deleted,
/// [`ClosedLocally`](crate::ErrorKind::ClosedLocally) after [`cancel`](Self::cancel), or what ended
/// the connection.
///
/// It is a [`Stream`](futures_core::Stream), keeps its connection open, and shares
/// [`Options::event_buffer`](crate::Options::event_buffer) with the connection's other receivers.
/// Dropping it unsubscribes.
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
    // This is dropped first, so that the request to unsubscribe goes before any close.
    events: Events,
    connection: Connection,
    id: u8,
    holds_chunk: bool,
}

impl Subscription {
    pub(super) fn new(connection: Connection, id: u8, events: Events) -> Self {
        Self { events, connection, id, holds_chunk: false }
    }

    /// Its id on its connection.
    pub fn id(&self) -> u8 {
        self.id
    }

    /// The next event, then the reason for the end, then `None`.
    ///
    /// Safe to cancel: no event is lost.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        poll_fn(|cx| self.poll(cx)).await
    }

    /// The next item, if one has arrived.
    pub fn try_next(&mut self) -> Option<Result<Event>> {
        self.finish_chunk();
        self.events.try_next().map(|event| self.hand_out(event))
    }

    /// Asks the broker to stop, and waits until it has. What was on its way can still be read.
    ///
    /// Safe to cancel: the request may still take effect.
    pub async fn cancel(&self) -> Result<()> {
        let request = command::Unsubscribe { correlation_id: 0, subscription_id: self.id }.into();
        let send = |session: &mut Session, caller| match self.owns_id(session) {
            true => session.send(request, Some(caller)),
            false => Err(closed_here("subscription")),
        };
        self.connection.exchange(request, send).await.map(drop).or_else(closed_well)
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        self.finish_chunk();
        Poll::Ready(ready!(self.events.poll(cx)).map(|event| self.hand_out(event)))
    }

    fn finish_chunk(&mut self) {
        if mem::take(&mut self.holds_chunk) {
            self.connection.handle().send_now(|state| {
                if self.owns_id(&state.protocol) {
                    state.protocol.connection.finish_chunk(self.id);
                }
            });
        }
    }

    fn hand_out(&mut self, event: Event) -> Result<Event> {
        self.holds_chunk = matches!(event, Event::Delivery(_));
        if let Event::Closed(cause) = event { Err(cause) } else { Ok(event) }
    }

    /// Once it has ended, the id may be another's.
    fn owns_id(&self, session: &Session) -> bool {
        session.routes.get(&self.id).is_some_and(|route| route.queue == Some(self.events.queue()))
    }
}

impl futures_core::Stream for Subscription {
    type Item = Result<Event>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll(cx)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("id", &self.id).finish_non_exhaustive()
    }
}
