//! The task that moves bytes between one socket and the [`State`].

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use harewire_codec::{Protocol, ReceiveBuffer, SendBuffer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use crate::connection::{CLIENT_TIMEOUT, Phase};
use crate::engine::Shared;
use crate::ids::ConnectionId;
use crate::state::State;
use crate::stopwatch::Stopwatch;

/// Reading stops for the input to be handled once this much has come.
const READ_SIZE: usize = 64 * 1024;

/// How long a connection is quiet before its buffers are released.
const IDLE: Duration = Duration::from_secs(1);

/// How long one connection is processed before it yields to the others.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// How long input is discarded after our last byte, since unread input would turn the close into
/// a reset that can overtake that byte.
const LINGER: Duration = Duration::from_secs(3);

/// One connection. Dropping it frees whatever the connection held.
pub(crate) struct Driver {
    shared: Shared,
    id: ConnectionId,
    input: ReceiveBuffer,
    output: SendBuffer,
    started: Instant,
    stopwatch: Stopwatch,
    /// The processing time since the last yield.
    busy: Duration,
}

/// What a connection waits for next.
struct Interest {
    phase: Phase,
    read: bool,
    /// Whether it can go on without waiting.
    has_work: bool,
    timeout: Duration,
}

enum Event {
    Wrote(io::Result<usize>),
    Read(io::Result<usize>),
    Woken,
}

impl Driver {
    pub(crate) fn new(shared: Shared, protocol: Protocol, local: IpAddr) -> Self {
        let id = shared.lock().connect(protocol, local);
        Self {
            shared,
            id,
            input: ReceiveBuffer::new(),
            output: SendBuffer::new(),
            started: Instant::now(),
            stopwatch: Stopwatch::default(),
            busy: Duration::ZERO,
        }
    }

    pub(crate) async fn run(mut self, socket: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(socket);
        let wake = self.shared.lock().connection(self.id).wake.clone();
        let mut is_idle = false;
        loop {
            let interest = self.step();
            match interest.phase {
                Phase::Dropped => return,
                Phase::Ending if self.output.is_empty() => break,
                _ => {}
            }
            let has_output = !self.output.is_empty();
            let event = async {
                let read = poll_fn(|cx| poll_fill(&mut reader, &mut self.input, cx));
                tokio::select! {
                    len = writer.write_buf(&mut self.output), if has_output => Event::Wrote(len),
                    len = read, if interest.read => Event::Read(len),
                    () = std::future::ready(()), if interest.has_work => Event::Woken,
                    () = wake.notified() => Event::Woken,
                }
            };
            // Pending input is read before the timeout fires, so our own delay cannot time a client
            // out.
            let may_shrink = !is_idle && interest.phase != Phase::Ending && interest.timeout > IDLE;
            let event = timeout(if may_shrink { IDLE } else { interest.timeout }, event).await;
            is_idle = event.is_err() && (may_shrink || is_idle);
            match event {
                Ok(Event::Wrote(Ok(1..)) | Event::Read(Ok(1..)) | Event::Woken) => {}
                Ok(Event::Wrote(_)) => return,
                Ok(Event::Read(_)) => {
                    let mut state = self.shared.lock();
                    state.disconnect(self.id, Phase::Ending);
                    state.run_pending();
                }
                Err(_) if interest.phase == Phase::Ending => return,
                Err(_) => self.shrink(),
            }
            if self.busy >= TIME_SLICE {
                self.busy = Duration::ZERO;
                tokio::task::yield_now().await;
            }
        }
        drop(self);
        let _ = writer.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await;
    }

    fn shrink(&mut self) {
        // Shrinking copies the unread input, which a slow sender would make quadratic.
        if self.input.unread().len() < self.input.capacity() / 8 {
            self.input.shrink();
        }
        self.output.shrink();
        self.shared.lock().connection(self.id).output().shrink();
    }

    fn step(&mut self) -> Interest {
        let state: &mut State = &mut self.shared.lock();
        let start = Instant::now();
        let now = self.stopwatch.read(start - self.started);
        let mut has_work = false;
        self.input.lend(|input| {
            while !has_work && state.handle_next(self.id, input, now) {
                has_work = start.elapsed() >= TIME_SLICE;
            }
        });
        if !has_work {
            state.send_confirms(self.id);
        }

        let deadline = state.connection(self.id).handle_timeouts(now);
        if self.output.is_empty() && state.connection(self.id).swap_output(&mut self.output) {
            // The backlog is gone, so both deliveries and input that it held up can go on.
            state.resume_deliveries(self.id);
            has_work = true;
        }
        self.busy += start.elapsed();
        let connection = state.connection(self.id);
        let (phase, timeout) = (connection.phase(), self.stopwatch.stop_at(deadline));
        Interest {
            phase,
            read: connection.takes_input() && !has_work,
            has_work,
            timeout: if phase == Phase::Ending { CLIENT_TIMEOUT } else { timeout },
        }
    }
}

/// Reads what has arrived, and returns its length. One read is not enough, because the buffer
/// starts small and publishes that arrive together are to be confirmed together.
fn poll_fill(
    reader: &mut (impl AsyncRead + Unpin),
    input: &mut ReceiveBuffer,
    cx: &mut Context<'_>,
) -> Poll<io::Result<usize>> {
    let mut total = 0;
    loop {
        let mut room = ReadBuf::new(input.room(0));
        let outcome = Pin::new(&mut *reader).poll_read(cx, &mut room);
        let (len, is_full) = (room.filled().len(), room.remaining() == 0);
        input.commit(len);
        total += len;
        if !is_full || total >= READ_SIZE {
            return if total > 0 { Poll::Ready(Ok(total)) } else { outcome.map_ok(|()| 0) };
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.disconnect(self.id, Phase::Dropped);
        state.connections.remove(&self.id);
        state.run_pending();
    }
}
