//! A connection as its handles hold it, and the one way to wait on it.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use super::pace::{Pace, pace};
use super::state::{Attempt, Router, State};
use super::waiters::{Stop, Topic, Wait};
use super::watchdog::lock;
use crate::error::Result;
use crate::protocol::Protocol;
use crate::{Error, ErrorKind};

pub(crate) struct Shared<R: Router>(pub(super) Mutex<State<R>>);

/// A caller's place among the waiters, once it has had to wait.
pub(crate) type Place<R> = Option<Box<Wait<<R as Router>::Topic>>>;

impl<R: Router> Shared<R> {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State<R>> {
        lock(&self.0)
    }

    /// Repeats `attempt` until it completes or fails. With a name for the operation, it times out.
    #[inline]
    pub(crate) fn wait<T, F: FnMut(&mut State<R>) -> Attempt<T, R>>(
        &self,
        what: Option<&'static str>,
        attempt: F,
    ) -> Waiting<'_, R, F> {
        Waiting { shared: self, place: None, what, attempt, pace: None }
    }

    /// One step of [`wait`](Self::wait). A caller that gives up must [`leave`](Self::leave).
    #[inline]
    pub(crate) fn poll_wait<T>(
        &self,
        place: &mut Place<R>,
        cx: &mut Context<'_>,
        what: Option<&'static str>,
        attempt: impl FnOnce(&mut State<R>) -> Attempt<T, R>,
    ) -> Poll<Result<T>> {
        let state = &mut *self.lock();
        state.waiters.set_current(place.as_deref());
        let outcome = match attempt(state) {
            Ok(value) => Ok(value),
            Err(Stop::Fail(error)) => Err(error),
            Err(Stop::Wait(topic)) => match state.park(place, topic, what, cx.waker()) {
                Ok(()) => return Poll::Pending,
                Err(error) => Err(error),
            },
        };
        if let Some(wait) = place.take() {
            state.waiters.remove(&wait);
        }
        Poll::Ready(outcome)
    }

    #[inline]
    pub(crate) fn leave(&self, place: &mut Place<R>) {
        if let Some(wait) = place.take() {
            self.lock().waiters.remove(&wait);
        }
    }

    /// Makes one `attempt`, and fails with `Full` where it would wait.
    #[inline]
    pub(crate) fn try_now<T>(
        &self,
        what: &str,
        attempt: impl FnOnce(&mut State<R>) -> Attempt<T, R>,
    ) -> Result<T> {
        let state = &mut *self.lock();
        state.waiters.set_current(None);
        attempt(state).map_err(|stop| match stop {
            Stop::Fail(error) => error,
            Stop::Wait(_) => {
                Error::new(ErrorKind::Full, format_args!("{what} cannot be sent without waiting"))
            }
        })
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        let target = self.lock().output_position();
        self.wait(Some("flush"), |state| match state.progress.flushed >= target {
            true => Ok(()),
            false => Err(Stop::Wait(Topic::Flushed)),
        })
        .await
    }

    pub(crate) async fn closed(&self) -> Error {
        let (Ok(cause) | Err(cause)) = self.wait(None, |_| Err(Stop::Wait(Topic::Ended))).await;
        cause
    }

    /// Calls `close` unless a close has been sent, waits for the end, and reports unseen refusals.
    pub(crate) async fn close(&self, close: impl FnOnce(&mut R::Protocol)) -> Result<()> {
        self.begin_close(close);
        closed_well(self.closed().await)?;
        let state = &mut *self.lock();
        R::collect_refusals(state);
        state.refusals.report()
    }

    fn begin_close(&self, close: impl FnOnce(&mut R::Protocol)) {
        let state = &mut *self.lock();
        if state.check_open().is_ok() {
            close(&mut state.connection);
            state.sent();
        }
    }
}

/// The result of closing something that ended with `cause`.
pub(crate) fn closed_well(cause: Error) -> Result<()> {
    if cause.kind() == ErrorKind::ClosedLocally { Ok(()) } else { Err(cause) }
}

/// The future of [`Shared::wait`].
pub(crate) struct Waiting<'a, R: Router, F> {
    shared: &'a Shared<R>,
    place: Place<R>,
    what: Option<&'static str>,
    attempt: F,
    pace: Option<Pace>,
}

impl<R: Router, F> Waiting<'_, R, F> {
    /// Has it [`pace`] before its first attempt.
    #[inline]
    pub(crate) fn paced(mut self) -> Self {
        self.pace = Some(pace());
        self
    }
}

impl<R: Router, F> Unpin for Waiting<'_, R, F> {}

impl<T, R: Router, F: FnMut(&mut State<R>) -> Attempt<T, R>> Future for Waiting<'_, R, F> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { shared, place, what, attempt, pace } = self.get_mut();
        if let Some(pace) = pace.as_mut().filter(|_| place.is_none()) {
            ready!(pace.poll_pace(cx));
        }
        shared.poll_wait(place, cx, *what, attempt)
    }
}

impl<R: Router, F> Drop for Waiting<'_, R, F> {
    #[inline]
    fn drop(&mut self) {
        self.shared.leave(&mut self.place);
    }
}

/// The handles' hold on a connection. Dropping it closes the connection.
pub(crate) struct Handle<R: Router>(pub(crate) Arc<Shared<R>>);

impl<R: Router> Deref for Handle<R> {
    type Target = Shared<R>;

    #[inline]
    fn deref(&self) -> &Shared<R> {
        &self.0
    }
}

impl<R: Router> Drop for Handle<R> {
    fn drop(&mut self) {
        self.begin_close(Protocol::begin_close);
    }
}
