//! A connection as its handles hold it, and the ways to wait on it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use tokio::sync::{Mutex as AsyncMutex, Notify};
use tokio::time::timeout_at;

use crate::deadline::Deadline;
use crate::error::Result;
use crate::events::Source;
use crate::inbox::QueueId;
use crate::pace::paced_tick;
use crate::protocol::Protocol;
use crate::socket::Socket;
use crate::state::State;
use crate::{Error, ErrorKind};

/// Each kind of waiter has a signal of its own, so that no traffic wakes one whom it does not
/// concern.
pub(crate) struct Shared<P: Protocol> {
    state: Mutex<State<P>>,
    /// Locked before the state, never after. The task takes the socket away when it ends.
    pub(crate) socket: Mutex<Option<Socket>>,
    /// Held by the first of those who wait for room in the write buffer. The others queue for it.
    first_for_room: AsyncMutex<()>,
    pub(crate) room: Notify,
    pub(crate) flushed: Notify,
    ended: Notify,
}

/// When something that is sent should leave.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leave {
    /// With what is sent next, unless the caller is slow.
    Gathered,
    /// At once, because the caller is going to wait for an answer.
    Now,
}

impl<P: Protocol> Shared<P> {
    pub(crate) fn new(state: State<P>, socket: Socket) -> Self {
        Self {
            state: Mutex::new(state),
            socket: Mutex::new(Some(socket)),
            first_for_room: AsyncMutex::new(()),
            room: Notify::new(),
            flushed: Notify::new(),
            ended: Notify::new(),
        }
    }

    /// The foreign code that runs under the lock is a caller's filling of Publish frames and the
    /// `tracing` subscriber. A panic in either leaves whole frames behind, so poison is ignored.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State<P>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one `attempt` to send something that is gathered, unless the runtime is owed a turn.
    /// This spares a tight loop the cost of setting up [`admit`](Self::admit).
    #[inline]
    pub(crate) fn try_admit<T>(
        &self,
        attempt: impl FnOnce(&mut State<P>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        paced_tick().map_or(Ok(None), |tick| self.attempt(Some(tick), attempt))
    }

    /// Makes an `attempt` to send. If there is no room it waits in line, so that a caller who
    /// refills the buffer at every chance cannot keep the others out.
    pub(crate) async fn admit<T>(
        &self,
        deadline: &mut Deadline,
        leave: Leave,
        mut attempt: impl FnMut(&mut State<P>) -> Result<Option<T>>,
    ) -> Result<T> {
        let tick = match leave {
            Leave::Gathered => {
                let mut pace = crate::pace();
                Some(poll_fn(move |cx| pace.poll_tick(cx)).await)
            }
            Leave::Now => None,
        };
        if let Some(value) = self.attempt(tick, &mut attempt)? {
            return Ok(value);
        }
        // Those ahead in line are still to add their bytes, so any that leave are progress.
        let all = Some(u64::MAX);
        let _first = self.await_by_deadline(deadline, all, self.first_for_room.lock()).await?;
        loop {
            let room = self.room.notified();
            if let Some(value) = self.attempt(tick, &mut attempt)? {
                return Ok(value);
            }
            self.await_by_deadline(deadline, all, room).await?;
        }
    }

    /// With no `tick` to gather in, what was sent is written at once.
    #[inline]
    fn attempt<T>(
        &self,
        tick: Option<u64>,
        attempt: impl FnOnce(&mut State<P>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut state = self.lock();
        let Some(value) = attempt(&mut state)? else { return Ok(None) };
        if tick.is_none_or(|tick| state.count_send(tick))
            && state.writing == 0
            && state.protocol.is_open()
        {
            drop(state);
            self.write_now();
        } else {
            state.hand_to_driver();
        }
        Ok(Some(value))
    }

    /// Sends without waiting or pacing, and leaves the writing to the task.
    pub(crate) fn send_now<T>(&self, send: impl FnOnce(&mut State<P>) -> T) -> T {
        let mut state = self.lock();
        let value = send(&mut state);
        state.hand_to_driver();
        value
    }

    /// Writes from the caller's thread, which may be the only one that the task could run on.
    fn write_now(&self) {
        let is_done = match self.socket.try_lock().as_deref_mut() {
            Ok(Some(socket)) => socket.write_for_driver(self),
            _ => false,
        };
        if !is_done {
            self.lock().wake_driver();
        }
    }

    /// Awaits `future`, or fails once `deadline` has passed. The future cannot complete before the
    /// output has been written up to `target`, or by default up to its present end. So the deadline
    /// is put off while those bytes are moving.
    pub(crate) async fn await_by_deadline<T>(
        &self,
        deadline: &mut Deadline,
        target: Option<u64>,
        future: impl Future<Output = T>,
    ) -> Result<T> {
        let (mut future, mut at) = (pin!(future), self.lock().start(deadline, target));
        loop {
            match timeout_at(at, future.as_mut()).await {
                Ok(value) => return Ok(value),
                Err(_) => at = self.lock().extend(deadline)?,
            }
        }
    }

    /// Ends the connection, unless it has ended, and wakes everything that waits.
    pub(crate) fn end(&self, cause: &Error) {
        self.lock().end(cause);
        [&self.room, &self.flushed, &self.ended].into_iter().for_each(Notify::notify_waiters);
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        crate::pace().await;
        let (mut deadline, target) = (Deadline::new("flush"), self.lock().gathered());
        loop {
            let flushed = self.flushed.notified();
            match &*self.lock() {
                state if state.flushed >= target => return Ok(()),
                State { ended: Some(cause), .. } => return Err(cause.clone()),
                _ => {}
            }
            self.await_by_deadline(&mut deadline, Some(target), flushed).await?;
        }
    }

    pub(crate) async fn closed(&self) -> Error {
        loop {
            let ended = self.ended.notified();
            if let Some(cause) = self.lock().ended.clone() {
                return cause;
            }
            ended.await;
        }
    }

    /// Sends what `close` does, unless a close has been sent, and waits for the end.
    pub(crate) async fn close(&self, close: impl FnOnce(&mut P)) -> Result<()> {
        self.send_now(|state| state.check_open().map(|()| close(&mut state.protocol)).ok());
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
    fn fill(&self, queue: QueueId, batch: &mut VecDeque<P::Event>, waker: Option<&Waker>) -> bool {
        let state = &mut *self.lock();
        let was_full = state.inbox.is_full();
        let is_finished = state.inbox.take(queue, batch, waker);
        if was_full && !state.inbox.is_full() {
            state.wake_driver();
        }
        is_finished
    }

    fn release(&self, queue: QueueId, mut unread: Vec<P::Event>) {
        let state = &mut *self.lock();
        state.inbox.remove_queue(queue, &mut unread);
        if queue != QueueId::MAIN && state.ended.is_none() {
            state.protocol.unroute(queue, unread, &mut state.inbox);
        }
        state.wake_driver();
    }
}

/// The handles' hold on a connection. Dropping it closes the connection.
pub(crate) struct Handle<P: Protocol>(pub(crate) Arc<Shared<P>>);

impl<P: Protocol> Deref for Handle<P> {
    type Target = Shared<P>;

    #[inline]
    fn deref(&self) -> &Shared<P> {
        &self.0
    }
}

impl<P: Protocol> Drop for Handle<P> {
    fn drop(&mut self) {
        self.lock().begin_close();
    }
}
