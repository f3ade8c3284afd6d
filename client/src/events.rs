//! The receiver of everything that is not a reply.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::{fmt, future::poll_fn, pin::Pin, sync::Arc};

pub(crate) trait Source<E>: Send + Sync {
    /// Moves some events to `batch`, and says whether the connection's last is among them.
    fn fill(&self, batch: &mut VecDeque<E>, waker: Option<&Waker>) -> bool;

    fn discard(&self);
}

/// Everything that the broker sends apart from replies, in wire order.
///
/// The last event says why the connection ended. Either keep reading this or drop it: once
/// [`Options::event_buffer`](crate::Options::event_buffer) is full, the connection stops reading
/// and calls time out. Dropping it discards all events from then on. It does not keep the
/// connection open.
pub struct Events<E> {
    source: Arc<dyn Source<E>>,
    batch: VecDeque<E>,
    ended: bool,
}

impl<E> Events<E> {
    pub(crate) fn new(source: Arc<dyn Source<E>>) -> Self {
        Self { source, batch: VecDeque::new(), ended: false }
    }

    /// The next event, or `None` after the last.
    ///
    /// Safe to cancel: no event is lost.
    pub async fn next(&mut self) -> Option<E> {
        poll_fn(|cx| self.poll(cx)).await
    }

    /// The next event, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<E> {
        self.take(None)
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<E>> {
        match self.take(Some(cx.waker())) {
            None if !self.ended => Poll::Pending,
            event => Poll::Ready(event),
        }
    }

    #[inline]
    fn take(&mut self, waker: Option<&Waker>) -> Option<E> {
        if self.batch.is_empty() && !self.ended {
            self.ended = self.source.fill(&mut self.batch, waker);
        }
        self.batch.pop_front()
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
        self.source.discard();
    }
}

impl<E> fmt::Debug for Events<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("ended", &self.ended).finish_non_exhaustive()
    }
}
