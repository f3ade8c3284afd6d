//! The receiving end of a queue of events.

use std::task::{Context, Poll, ready};
use std::{fmt, future::poll_fn, pin::Pin, sync::Arc};

use super::handle::Shared;
use super::inbox::QueueId;
use super::pace::{Pace, pace};
use super::state::{Router, State};

/// Everything that the broker sends apart from replies, in wire order, unless a consumer, channel,
/// subscription or publisher has a receiver of its own.
///
/// The last event says why it has ended. It is a [`Stream`](futures_core::Stream), and does not
/// keep the connection open.
///
/// **Either keep reading this or drop it.** Once
/// [`Options::event_buffer`](crate::Options::event_buffer) is full, the connection stops reading
/// and calls time out. After a connection's `Events` is dropped, its events are discarded, and a
/// close reports the refusals among them. A name such as `_events` keeps it alive, and `_` drops it:
///
/// ```no_run
/// # async fn run(options: harewire_client::amqp::Options) -> Result<(), harewire_client::Error> {
/// let (connection, _) = harewire_client::amqp::Connection::connect(&options).await?;
/// # Ok(())
/// # }
/// ```
pub struct Events<E>(pub(crate) Box<dyn Source<E>>);

pub(crate) trait Source<E>: Send + Sync {
    /// Without a context it neither yields nor arranges a wake-up.
    fn poll_event(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Option<E>>;
}

impl<E> Events<E> {
    /// Returns the next event, or `None` after the last.
    ///
    /// It can [yield](pace()) although an event has arrived. Safe to cancel: no event is lost.
    #[inline]
    pub async fn next(&mut self) -> Option<E> {
        poll_fn(|cx| self.0.poll_event(Some(cx))).await
    }

    /// Returns the next event, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<E> {
        ready_item(self.0.poll_event(None))
    }
}

impl<E> futures_core::Stream for Events<E> {
    type Item = E;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<E>> {
        self.get_mut().0.poll_event(Some(cx))
    }
}

impl<E> fmt::Debug for Events<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

#[inline]
pub(crate) fn ready_item<T>(poll: Poll<Option<T>>) -> Option<T> {
    if let Poll::Ready(item) = poll { item } else { None }
}

/// The owner of one queue of the inbox. Dropping it locks the connection.
pub(crate) struct Receiver<R: Router> {
    shared: Arc<Shared<R>>,
    pub(crate) queue: QueueId,
    /// The item that is being handed out.
    pub(crate) current: Option<R::Item>,
    pace: Pace,
    /// Whether it has waited since the last item, and whether it had before that item.
    is_waiting: bool,
    has_waited: bool,
}

impl<R: Router> Receiver<R> {
    pub(super) fn new(shared: Arc<Shared<R>>, queue: QueueId) -> Self {
        Self { shared, queue, current: None, pace: pace(), is_waiting: false, has_waited: true }
    }

    /// Adds a queue. `state` is that of `shared`.
    pub(crate) fn add(shared: &Arc<Shared<R>>, state: &mut State<R>) -> Self {
        Self::new(shared.clone(), state.inbox.add_queue())
    }

    /// Waits until there is a `current` item or the queue has ended. A receiver that is not keeping
    /// up never has to wait, so it is paced instead.
    #[inline]
    pub(crate) fn poll_fill(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<()> {
        if let Some(cx) = cx.as_mut().filter(|_| !self.has_waited) {
            ready!(self.pace.poll_pace(cx));
        }
        self.has_waited = false;
        if self.current.is_some() { Poll::Ready(()) } else { self.poll_pop(cx) }
    }

    fn poll_pop(&mut self, cx: Option<&mut Context<'_>>) -> Poll<()> {
        let state = &mut *self.shared.lock();
        let was_full = state.inbox.is_full();
        let waker = cx.map(|cx| cx.waker());
        let popped = state.inbox.pop(self.queue, waker);
        if popped.is_pending() && waker.is_some() {
            state.schedule.note_receiver();
        }
        if was_full && !state.inbox.is_full() {
            state.schedule.wake_driver();
        }
        let was_waiting = std::mem::replace(&mut self.is_waiting, popped.is_pending());
        self.has_waited = was_waiting || self.is_waiting;
        popped.map(|item| self.current = item)
    }
}

impl<R: Router> Drop for Receiver<R> {
    fn drop(&mut self) {
        let state = &mut *self.shared.lock();
        let unread = state.inbox.remove_queue(self.queue, self.current.take());
        if self.queue != QueueId::MAIN && state.ended.is_none() {
            R::release(state, self.queue, unread);
        }
        state.schedule.wake_driver();
    }
}
