//! The receiving end of a queue of events.

use std::task::{Context, Poll, ready};
use std::{fmt, future::poll_fn, pin::Pin, sync::Arc};

use super::inbox::Item;
use super::pace::{Pace, pace};
use super::routes::Key;
use super::state::{Router, State};
use super::wait::Shared;

/// Everything that the broker sends apart from replies, in wire order, unless a consumer, channel,
/// subscription or publisher has a receiver of its own.
///
/// The last event says why it has ended. It is a [`Stream`](futures_core::Stream), and does not
/// keep the connection open.
///
/// **Either keep reading this or drop it.** Once
/// [`Options::event_buffer`](crate::Options::event_buffer) is full, the connection stops reading
/// and calls time out. After a connection's `Events` is dropped, its events are discarded, and a
/// close reports the refusals among them. A name such as `_events` keeps it alive, and `_` drops it.
pub struct Events<E>(Box<dyn Source<E>>);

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
pub(crate) struct Receiver<P: Router> {
    shared: Arc<Shared<P>>,
    pub(crate) key: Key,
    /// The item that is being handed out.
    pub(crate) current: Option<P::Item>,
    pace: Pace,
    /// Whether it has waited since the last item, and whether it had before that item.
    is_waiting: bool,
    has_waited: bool,
}

impl<P: Router> Receiver<P> {
    pub(super) fn new(shared: &Arc<Shared<P>>, key: Key) -> Self {
        let shared = shared.clone();
        Self { shared, key, current: None, pace: pace(), is_waiting: false, has_waited: true }
    }

    /// Adds a queue. `state` is that of `shared`.
    pub(crate) fn add(shared: &Arc<Shared<P>>, state: &mut State<P>, key: Key) -> Self {
        state.inbox.add_queue(key);
        Self::new(shared, key)
    }

    pub(crate) fn into_events(self) -> Events<P::OwnedEvent> {
        Events(Box::new(self))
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
        let popped = state.inbox.pop(self.key, waker);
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

impl<P: Router> Source<P::OwnedEvent> for Receiver<P> {
    fn poll_event(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Option<P::OwnedEvent>> {
        self.poll_fill(cx).map(|()| Item::take_event(&mut self.current))
    }
}

impl<P: Router> Drop for Receiver<P> {
    fn drop(&mut self) {
        let state = &mut *self.shared.lock();
        let unread = state.inbox.remove_queue(self.key, self.current.take());
        if P::Item::IS_INHERITED && self.key != Key::MAIN {
            unread.into_iter().for_each(|entry| state.inbox.inherit(Key::MAIN, entry));
        }
        state.schedule.wake_driver();
    }
}
