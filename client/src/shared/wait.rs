//! The lock around a connection's state, and the one way to wait on it.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use super::pace::{Pace, pace};
use super::routes::Key;
use super::state::{Request, Router, State};
use super::waiters::{Attempt, Line, Place, Stop, Topic};
use super::watchdog::lock;
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Shared<P: Router>(pub(super) Mutex<State<P>>);

impl<P: Router> Shared<P> {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State<P>> {
        lock(&self.0)
    }

    /// Repeats `attempt` until it completes or fails. With a name for the operation, it times out.
    #[inline]
    pub(crate) fn wait<T, F: FnMut(&mut State<P>) -> Attempt<T>>(
        &self,
        what: Option<&'static str>,
        attempt: F,
    ) -> Waiting<'_, P, F> {
        Waiting { shared: self, place: None, what, attempt, pace: None }
    }

    /// One step of [`wait`](Self::wait). A caller that gives up must [`leave`](Self::leave).
    #[inline(always)]
    pub(crate) fn poll_wait<T>(
        &self,
        place: &mut Place,
        cx: &mut Context<'_>,
        what: Option<&'static str>,
        attempt: &mut impl FnMut(&mut State<P>) -> Attempt<T>,
    ) -> Poll<Result<T>> {
        let state = &mut *self.lock();
        state.waiters.current = place.as_ref().map(|wait| wait.ticket);
        match attempt(state) {
            Ok(value) => {
                state.waiters.leave(place);
                Poll::Ready(Ok(value))
            }
            Err(stop) => state.stop(place, stop, what, cx.waker()).map(Err),
        }
    }

    #[inline]
    pub(crate) fn leave(&self, place: &mut Place) {
        if place.is_some() {
            self.lock().waiters.leave(place);
        }
    }

    /// Makes one `attempt`, and fails with `Full` where it would wait.
    #[inline]
    pub(crate) fn try_now<T>(
        &self,
        what: &str,
        attempt: impl FnOnce(&mut State<P>) -> Attempt<T>,
    ) -> Result<T> {
        let state = &mut *self.lock();
        state.waiters.current = None;
        attempt(state).map_err(|stop| match stop {
            Stop::Fail(error) => error,
            Stop::Wait(_) => {
                Error::new(ErrorKind::Full, format_args!("{what} cannot be sent without waiting"))
            }
        })
    }

    /// Has `send` send a request and return its route and token, and waits for the reply.
    pub(crate) async fn exchange(
        &self,
        what: &'static str,
        mut send: impl FnMut(&mut State<P>) -> Attempt<(Key, P::Token)>,
    ) -> Result<P::Reply> {
        let mut call = Call { shared: self, sent: None };
        let exchange = self.wait(Some(what), |state| {
            let Some((token, line)) = call.sent else {
                let (key, token) = send(state)?;
                let (_, line) = *call.sent.insert((token, (key, Topic::Answer(Key::new()))));
                state.requests.insert(token, Request::Awaited(line));
                state.sent();
                return Err(Stop::Wait(line));
            };
            if let Some(Request::Answered(_)) = state.requests.get(&token)
                && let Some(Request::Answered(reply)) = state.requests.remove(&token)
            {
                call.sent = None;
                return Ok(reply?);
            }
            state.routes.open(line.0)?;
            Err(Stop::Wait(line))
        });
        exchange.await
    }

    /// Waits until a route has ended, and returns why.
    pub(crate) async fn closed(&self, key: Key) -> Error {
        let ended = self.wait(None, |state| {
            state.routes.open(key)?;
            Topic::Ended.wait(key)
        });
        let (Ok(cause) | Err(cause)) = ended.await;
        cause
    }

    /// Has `send` close a route, waits for its end, and reports its unseen refusals. A close overtakes
    /// confirms, so it first waits for those that nobody else can report.
    pub(crate) async fn close(&self, key: Key, send: impl FnOnce(&mut State<P>)) -> Result<()> {
        let close = OnDrop { shared: self, action: Some(send) };
        let confirmed = self.wait(Some("waiting for a confirm"), |state| {
            let mut open = state.routes.under(key).filter(|(_, route)| route.ended.is_none());
            match open.find_map(|(&key, route)| Some((key, P::unwatched(&route.own)?))) {
                Some(line) if !state.inbox.is_full() => Err(Stop::Wait(line)),
                _ => Ok(()),
            }
        });
        let confirmed = confirmed.await;
        drop(close);
        self.closed(key).await.unless_closed_here()?;
        self.lock().routes.report(key).and(confirmed)
    }
}

/// Runs an action under the lock, even if the future that holds it is dropped.
struct OnDrop<'a, P: Router, F: FnOnce(&mut State<P>)> {
    shared: &'a Shared<P>,
    action: Option<F>,
}

impl<P: Router, F: FnOnce(&mut State<P>)> Drop for OnDrop<'_, P, F> {
    fn drop(&mut self) {
        self.action.take().into_iter().for_each(|action| action(&mut self.shared.lock()));
    }
}

/// Forgets a request when its caller gives up, so that a silent broker cannot make them pile up.
struct Call<'a, P: Router> {
    shared: &'a Shared<P>,
    sent: Option<(P::Token, Line)>,
}

impl<P: Router> Drop for Call<'_, P> {
    fn drop(&mut self) {
        let Some((token, _)) = self.sent else { return };
        let state = &mut *self.shared.lock();
        match state.requests.remove(&token) {
            Some(Request::Answered(reply)) => P::give_up(state, token, Some(reply)),
            _ => P::give_up(state, token, None),
        }
    }
}

/// The future of [`Shared::wait`].
pub(crate) struct Waiting<'a, P: Router, F> {
    shared: &'a Shared<P>,
    place: Place,
    what: Option<&'static str>,
    attempt: F,
    pace: Option<Pace>,
}

impl<P: Router, F> Waiting<'_, P, F> {
    /// Has it [`pace`] before its first attempt.
    #[inline]
    pub(crate) fn paced(mut self) -> Self {
        self.pace = Some(pace());
        self
    }
}

impl<P: Router, F> Unpin for Waiting<'_, P, F> {}

impl<T, P: Router, F: FnMut(&mut State<P>) -> Attempt<T>> Future for Waiting<'_, P, F> {
    type Output = Result<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { shared, place, what, attempt, pace } = self.get_mut();
        if let Some(pace) = pace.as_mut().filter(|_| place.is_none()) {
            ready!(pace.poll_pace(cx));
        }
        shared.poll_wait(place, cx, *what, attempt)
    }
}

impl<P: Router, F> Drop for Waiting<'_, P, F> {
    #[inline]
    fn drop(&mut self) {
        self.shared.leave(&mut self.place);
    }
}
