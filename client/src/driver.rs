//! The task that reads the socket, keeps time, and writes what callers have left to it.

use std::future::poll_fn;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::{io, mem, pin::Pin, time::Duration};

use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::Instrument;

use crate::connect::Opened;
use crate::deadline::after;
use crate::error::Result;
use crate::inbox::QueueId;
use crate::pace::{defer, note_turn};
use crate::protocol::Protocol;
use crate::read_buffer::ReadBuffer;
use crate::shared::{Handle, Shared};
use crate::socket::Socket;
use crate::state::State;
use crate::{Error, ErrorKind, Events, Options};

/// How long the last frames, such as the answer to a close, may take to leave.
const LINGER: Duration = Duration::from_secs(2);
/// The most rounds of reading and writing before other tasks get a turn.
const ROUNDS: usize = 16;
/// After events of this size their receivers get a turn, while the bytes are still in the cache.
const HANDOVER_SIZE: usize = 32 * 1024;

/// Starts the task of a connection whose login is done.
pub(crate) fn spawn<P: Protocol>(
    opened: Opened<P>,
    options: &Options<P::Handshake>,
) -> (Handle<P>, Events<P::Event>) {
    let Opened { transport, input, protocol, epoch } = opened;
    let shared = Arc::new(Shared::new(State::new(protocol, options), Socket::new(transport)));
    let timer = Box::pin(sleep_until(epoch));
    let driver = Driver { shared: shared.clone(), input: ReadBuffer::new(&input), epoch, timer };
    let span = tracing::debug_span!("connection", host = options.host, port = options.port);
    tokio::spawn(driver.run().instrument(span));
    (Handle(shared.clone()), Events::new(shared, QueueId::MAIN))
}

struct Driver<P: Protocol> {
    shared: Arc<Shared<P>>,
    input: ReadBuffer,
    /// The codec's times count from this.
    epoch: Instant,
    timer: Pin<Box<Sleep>>,
}

impl<P: Protocol> Driver<P> {
    async fn run(mut self) {
        let shared = self.shared.clone();
        let cause = match self.dispatch(Instant::now()) {
            Ok(_) => {
                poll_fn(|cx| match lock_socket(&shared).as_mut().map(|s| self.poll(cx, s)) {
                    Some(Err(cause)) => Poll::Ready(cause),
                    _ => Poll::Pending,
                })
                .await
            }
            Err(cause) => cause,
        };
        let socket = lock_socket(&shared).take();
        shared.end(&cause);
        if let Some(socket) = socket
            && let ErrorKind::ClosedLocally | ErrorKind::ConnectionClosed | ErrorKind::Protocol =
                cause.kind()
        {
            tokio::time::timeout(LINGER, say_goodbye(socket, &shared)).await.ok();
        }
    }

    /// Does all that can be done now. An error is why the connection ends.
    fn poll(&mut self, cx: &mut Context<'_>, socket: &mut Socket) -> Result<()> {
        socket.register_driver(cx.waker());
        for _ in 0..ROUNDS {
            let now = Instant::now();
            let (is_reading, wanted) = {
                let state = &mut *self.shared.lock();
                state.register_driver(cx.waker());
                // The broker may have said why it closed, so after a failed write reading goes on.
                let is_reading = !state.inbox.is_full() || socket.write_error.is_some();
                state.protocol.set_reading(is_reading, now - self.epoch);
                (is_reading, state.protocol.input_wanted(self.input.as_bytes()))
            };
            let had_failed = socket.write_error.is_some();
            let has_output = socket.write(&self.shared, cx);
            let used = if is_reading { self.read(cx, socket, wanted, now)? } else { None };
            if let Some(error) = socket.write_error.take_if(|_| had_failed && used.is_none()) {
                return Err(error);
            }
            let has_ticked = self.keep_time(cx)?;
            if used >= Some(HANDOVER_SIZE) {
                break;
            }
            if !(has_output || used.is_some() || has_ticked || socket.write_error.is_some()) {
                return Ok(());
            }
        }
        defer(cx.waker());
        Ok(())
    }

    /// Reads once, and gives the length that has become events if anything arrived.
    fn read(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
        wanted: usize,
        now: Instant,
    ) -> Result<Option<usize>> {
        match self.input.poll_read(cx, &mut socket.transport, wanted) {
            Poll::Pending => Ok(None),
            Poll::Ready(Ok(0)) => {
                let eof = io::ErrorKind::UnexpectedEof.into();
                Err(Error::io("the broker closed the socket without a reason", &eof))
            }
            Poll::Ready(Ok(_)) => {
                let used = self.dispatch(now)?;
                note_turn();
                let arriving = &mut self.shared.lock().progress.arriving;
                let since = arriving.filter(|_| used == 0).map_or(now, |(since, _)| since);
                *arriving = (!self.input.as_bytes().is_empty()).then_some((since, now));
                Ok(Some(used))
            }
            Poll::Ready(Err(error)) => Err(Error::io("the connection failed", &error)),
        }
    }

    /// Gives the connection what has been read and the time.
    fn dispatch(&mut self, now: Instant) -> Result<usize> {
        let (allocation, shared) = (self.input.allocation(), &*self.shared);
        self.input.lend(|input| {
            let state = &mut *shared.lock();
            state.inbox.set_allocation(allocation);
            let outcome = state.protocol.receive(input, now - self.epoch, &mut state.inbox);
            match &outcome {
                // A waiter who has lost its reply looks for the cause as soon as it has the lock.
                Err(cause) => state.end(cause),
                // The first in line may be waiting to send on a channel that has just ended.
                Ok(_) if !state.has_room() => shared.room.notify_waiters(),
                Ok(_) => {}
            }
            outcome
        })
    }

    /// Says whether the timer had run out. Traffic only ever moves its time later, so it is left
    /// alone until then.
    fn keep_time(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let has_ticked = self.timer.as_mut().poll(cx).is_ready();
        if has_ticked {
            let now = Instant::now();
            self.input.shrink();
            self.dispatch(now)?;
            self.shared.lock().check_close(now)?;
        }
        let state = self.shared.lock();
        let due = state.protocol.poll_timeout().and_then(|due| self.epoch.checked_add(due));
        match due.into_iter().chain(state.close_deadline()).min() {
            Some(next) if has_ticked || next < self.timer.deadline() => {
                self.timer.as_mut().reset(next)
            }
            None if has_ticked => self.timer.as_mut().reset(after(Duration::MAX)),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl<P: Protocol> Drop for Driver<P> {
    fn drop(&mut self) {
        drop(lock_socket(&self.shared).take());
        let stopped = "the connection's task was stopped with its runtime";
        self.shared.end(&Error::new(ErrorKind::Io, stopped));
    }
}

async fn say_goodbye<P: Protocol>(mut socket: Socket, shared: &Shared<P>) -> io::Result<()> {
    let mut last = mem::take(shared.lock().protocol.output());
    socket.transport.write_all_buf(&mut socket.writing).await?;
    socket.transport.write_all_buf(&mut last).await?;
    socket.transport.shutdown().await
}

/// A transport that has panicked under a caller is the task's to find out about.
fn lock_socket<P: Protocol>(shared: &Shared<P>) -> MutexGuard<'_, Option<Socket>> {
    shared.socket.lock().unwrap_or_else(PoisonError::into_inner)
}
