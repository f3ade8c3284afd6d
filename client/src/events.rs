//! The receiver of everything that is not a reply.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, future::poll_fn, mem, pin::Pin, sync::Arc};

use crate::inbox::QueueId;
use crate::{Pace, pace};

pub(crate) trait Source<E>: Send + Sync {
    /// Fills the empty `batch`, and says whether nothing will follow it.
    fn fill(&self, queue: QueueId, batch: &mut VecDeque<E>, waker: Option<&Waker>) -> bool;

    fn release(&self, queue: QueueId, unread: Vec<E>);
}

/// Everything that the broker sends apart from replies, in wire order, unless a consumer, a channel
/// or a subscription has a receiver of its own.
///
/// The last event says why it has ended. It is a [`Stream`](futures_core::Stream), and does not
/// keep the connection open.
///
/// **Either keep reading this or drop it.** Once
/// [`Options::event_buffer`](crate::Options::event_buffer) is full, the connection stops reading
/// and calls time out. Dropping a connection's `Events` discards them from then on. A name such as
/// `_events` keeps it alive, and only `_` drops it:
///
/// ```no_run
/// # async fn run(options: harewire_client::amqp::Options) -> Result<(), harewire_client::Error> {
/// let (connection, _) = harewire_client::amqp::Connection::connect(&options).await?;
/// # Ok(())
/// # }
/// ```
pub struct Events<E> {
    source: Arc<dyn Source<E>>,
    queue: QueueId,
    batch: VecDeque<E>,
    ended: bool,
    pace: Pace,
}

impl<E> Events<E> {
    pub(crate) fn new(source: Arc<dyn Source<E>>, queue: QueueId) -> Self {
        Self { source, queue, batch: VecDeque::new(), ended: false, pace: pace() }
    }

    pub(crate) fn queue(&self) -> QueueId {
        self.queue
    }

    /// The next event, or `None` after the last.
    ///
    /// It can [yield](pace()) although an event has arrived. Safe to cancel: no event is lost.
    #[inline]
    pub async fn next(&mut self) -> Option<E> {
        poll_fn(|cx| self.poll_ready(cx)).await;
        self.batch.pop_front()
    }

    /// The next event, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<E> {
        self.refill(None);
        self.batch.pop_front()
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<E>> {
        self.poll_ready(cx).map(|()| self.batch.pop_front())
    }

    /// Waits for an event or the end. It leaves the event in place, since each move is a copy.
    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.pace.poll_tick(cx));
        self.refill(Some(cx.waker()));
        if self.batch.is_empty() && !self.ended { Poll::Pending } else { Poll::Ready(()) }
    }

    #[inline]
    fn refill(&mut self, waker: Option<&Waker>) {
        if self.batch.is_empty() && !self.ended {
            self.ended = self.source.fill(self.queue, &mut self.batch, waker);
        }
    }
}

impl<E> Unpin for Events<E> {}

impl<E> futures_core::Stream for Events<E> {
    type Item = E;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<E>> {
        self.get_mut().poll(cx)
    }
}

impl<E> Drop for Events<E> {
    fn drop(&mut self) {
        self.source.release(self.queue, mem::take(&mut self.batch).into());
    }
}

impl<E> fmt::Debug for Events<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("ended", &self.ended).finish_non_exhaustive()
    }
}
