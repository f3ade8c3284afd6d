//! The state that a connection's handles and its task share, and the ways to wait on it.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use bytes::BytesMut;
use tokio::sync::{Mutex as AsyncMutex, Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::error::Result;
use crate::events::Source;
use crate::link::{Link, after};
use crate::{Error, ErrorKind};

/// What differs between the protocols once a connection is open.
pub(crate) trait Protocol: Send + 'static {
    type Event: Send + 'static;

    /// Takes every whole frame from `input`. An error is why the connection ends, which may be a
    /// close that went well.
    fn receive(&mut self, input: &mut BytesMut, link: &mut Link<Self::Event>) -> Result<()>;

    fn write_heartbeat(out: &mut BytesMut);

    /// Appends a normal close, or one that blames the broker for `fault`.
    fn write_close(&mut self, out: &mut BytesMut, fault: Option<&Error>);

    /// Lets go of every waiter, because the connection has ended.
    fn abandon(&mut self, cause: &Error);

    fn last_event(cause: Error) -> Self::Event;

    /// Why the broker has said that it is not reading.
    fn blocked(&self) -> Option<&str> {
        None
    }
}

pub(crate) struct State<P: Protocol> {
    pub(crate) link: Link<P::Event>,
    pub(crate) protocol: P,
}

impl<P: Protocol> State<P> {
    pub(crate) fn begin_close(&mut self) {
        if self.link.check_open().is_ok() {
            self.protocol.write_close(self.link.out(), None);
            self.link.begin_close();
        }
    }

    /// Only the first cause counts.
    pub(crate) fn end(&mut self, cause: &Error) {
        if self.link.ended.is_none() {
            match cause.kind() {
                ErrorKind::ClosedLocally => tracing::debug!("connection closed"),
                _ => tracing::warn!(%cause, "connection ended"),
            }
            self.protocol.abandon(cause);
            self.link.end(cause.clone());
        }
    }

    /// The error for having waited too long for `what`, with the likely cause.
    pub(crate) fn timed_out(&self, what: &str) -> Error {
        let cause = match self.protocol.blocked() {
            _ if self.link.is_paused() => {
                "reading is paused because events are not being read".into()
            }
            Some(reason) => format!("the broker has blocked the connection ({reason})"),
            None if self.link.gathered() > self.link.flushed() => {
                "the broker is not reading".into()
            }
            None => "the broker has not answered".into(),
        };
        Error::new(
            ErrorKind::TimedOut,
            format_args!("{what} timed out after {:?}: {cause}", self.link.timeout),
        )
    }
}

pub(crate) struct Shared<P: Protocol> {
    state: Mutex<State<P>>,
    /// Signals that bytes were written, frames were read, or the connection ended.
    pub(crate) changed: Notify,
    /// Held by the first of those who wait for room in the write buffer. The others queue for it.
    line: AsyncMutex<()>,
}

/// The time limit of one operation. The clock is read only if it has to wait.
pub(crate) struct Deadline {
    what: &'static str,
    at: Option<Instant>,
}

impl Deadline {
    #[inline]
    pub(crate) fn new(what: &'static str) -> Self {
        Self { what, at: None }
    }
}

impl<P: Protocol> Shared<P> {
    pub(crate) fn new(link: Link<P::Event>, protocol: P) -> Self {
        Self {
            state: Mutex::new(State { link, protocol }),
            changed: Notify::new(),
            line: AsyncMutex::new(()),
        }
    }

    /// The foreign code that runs under the lock is a caller's filling of Publish frames and the
    /// `tracing` subscriber. A panic in either leaves whole frames behind, so poison is ignored.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State<P>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes an `attempt` to write. If there is no room it waits in line, so that a caller who
    /// refills the buffer at every chance cannot keep the others out.
    #[inline]
    pub(crate) async fn admit<T>(
        &self,
        deadline: &mut Deadline,
        mut attempt: impl FnMut(&mut State<P>) -> Result<Option<T>>,
    ) -> Result<T> {
        if let Some(value) = attempt(&mut self.lock())? {
            return Ok(value);
        }
        let _first = self.within(deadline, self.line.lock()).await?;
        self.when(deadline, attempt).await
    }

    /// Makes `attempt` under the lock, and again after each change, until it gives a value.
    pub(crate) async fn when<T>(
        &self,
        deadline: &mut Deadline,
        mut attempt: impl FnMut(&mut State<P>) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let changed = {
                let mut state = self.lock();
                if let Some(value) = attempt(&mut state)? {
                    return Ok(value);
                }
                // Changes are made under the lock and signalled after, so none is missed.
                self.changed.notified()
            };
            self.within(deadline, changed).await?;
        }
    }

    /// Waits for a reply. `None` means that its channel or connection ended first.
    pub(crate) async fn reply<T>(
        &self,
        deadline: &mut Deadline,
        reply: &mut oneshot::Receiver<T>,
    ) -> Result<Option<T>> {
        Ok(self.within(deadline, reply).await?.ok())
    }

    pub(crate) async fn within<T>(
        &self,
        deadline: &mut Deadline,
        future: impl Future<Output = T>,
    ) -> Result<T> {
        let at = *deadline.at.get_or_insert_with(|| after(self.lock().link.timeout));
        timeout_at(at, future).await.map_err(|_| self.lock().timed_out(deadline.what))
    }

    /// Ends the connection, unless it has ended, and wakes everything that waits.
    pub(crate) fn end(&self, cause: &Error) {
        self.lock().end(cause);
        self.changed.notify_waiters();
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        let target = self.lock().link.gathered();
        self.when(&mut Deadline::new("flush"), |state| match &state.link.ended {
            _ if state.link.flushed() >= target => Ok(Some(())),
            Some(cause) => Err(cause.clone()),
            None => Ok(None),
        })
        .await
    }

    pub(crate) async fn closed(&self) -> Error {
        loop {
            let changed = self.changed.notified();
            if let Some(cause) = self.lock().link.ended.clone() {
                return cause;
            }
            changed.await;
        }
    }

    /// The driver keeps the deadline, so that it holds for a close that nobody awaits too.
    pub(crate) async fn close(&self) -> Result<()> {
        self.lock().begin_close();
        closed_well(self.closed().await)
    }
}

/// What `close` gives for something that ended with `cause`.
pub(crate) fn closed_well(cause: Error) -> Result<()> {
    if cause.kind() == ErrorKind::ClosedLocally { Ok(()) } else { Err(cause) }
}

/// What `try_send` gives when `send` would wait.
pub(crate) fn would_wait(what: &str) -> Error {
    Error::new(ErrorKind::Full, format_args!("{what} cannot be sent without waiting"))
}

impl<P: Protocol> Source<P::Event> for Shared<P> {
    fn fill(&self, batch: &mut VecDeque<P::Event>, waker: Option<&Waker>) -> bool {
        let link = &mut self.lock().link;
        link.take_events(batch, waker);
        let last = link.ended.clone().filter(|_| batch.is_empty()).map(P::last_event);
        last.map(|event| batch.push_back(event)).is_some()
    }

    fn discard(&self) {
        self.lock().link.discard_events();
    }
}

/// The handles' hold on a connection. Dropping it closes the connection.
pub(crate) struct Handle<P: Protocol>(pub(crate) Arc<Shared<P>>);

impl<P: Protocol> Deref for Handle<P> {
    type Target = Shared<P>;

    fn deref(&self) -> &Shared<P> {
        &self.0
    }
}

impl<P: Protocol> Drop for Handle<P> {
    fn drop(&mut self) {
        self.lock().begin_close();
    }
}
