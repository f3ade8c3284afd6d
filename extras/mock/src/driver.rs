//! The task that moves bytes between one socket and the [`State`].

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use harewire_codec::SendBuffer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::connection::{Phase, Protocol};
use crate::engine::Shared;
use crate::ids::ConnectionId;
use crate::session::PATIENCE;
use crate::state::State;
use crate::stopwatch::Stopwatch;

const READ_SIZE: usize = 64 * 1024;

/// How long one connection is worked for before the others get their turn.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// How long input is discarded after our last byte, since unread input would turn the close into
/// a reset that can overtake that byte.
const LINGER: Duration = Duration::from_secs(3);

/// One connection. Dropping it frees whatever the connection held.
pub(crate) struct Driver {
    shared: Shared,
    id: ConnectionId,
    input: BytesMut,
    output: SendBuffer,
    started: Instant,
    stopwatch: Stopwatch,
    /// The work that was done since the others last had their turn.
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
            input: BytesMut::new(),
            output: SendBuffer::new(),
            started: Instant::now(),
            stopwatch: Stopwatch::default(),
            busy: Duration::ZERO,
        }
    }

    pub(crate) async fn run(mut self, socket: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(socket);
        let wake = self.shared.lock().connection(self.id).wake.clone();
        loop {
            let interest = self.step();
            match interest.phase {
                Phase::Dropped => return,
                Phase::Ending if self.output.is_empty() => break,
                _ => {}
            }
            if self.input.capacity() - self.input.len() < READ_SIZE / 4 {
                self.input.reserve(READ_SIZE);
            }
            let has_output = !self.output.is_empty();
            let event = async {
                tokio::select! {
                    len = writer.write_buf(&mut self.output), if has_output => Event::Wrote(len),
                    len = reader.read_buf(&mut self.input), if interest.read => Event::Read(len),
                    () = std::future::ready(()), if interest.has_work => Event::Woken,
                    () = wake.notified() => Event::Woken,
                }
            };
            // Waiting input comes before the timeout, so a client is not blamed for our own delay.
            match timeout(interest.timeout, event).await {
                Ok(Event::Wrote(Ok(1..)) | Event::Read(Ok(1..)) | Event::Woken) => {}
                Ok(Event::Wrote(_)) => return,
                Ok(Event::Read(_)) => {
                    let mut state = self.shared.lock();
                    state.disconnect(self.id, Phase::Ending);
                    state.settle();
                }
                Err(_) if interest.phase == Phase::Ending => return,
                Err(_) => {}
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

    fn step(&mut self) -> Interest {
        let state: &mut State = &mut self.shared.lock();
        let start = Instant::now();
        let (now, mut rest) = (self.stopwatch.read(start - self.started), &self.input[..]);
        let mut has_work = false;
        while !has_work && state.handle_next(self.id, &mut rest, now) {
            has_work = start.elapsed() >= TIME_SLICE;
        }
        self.input.advance(self.input.len() - rest.len());
        if !has_work {
            state.send_confirms(self.id);
        }

        let deadline = state.connection(self.id).keep_time(now);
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
            timeout: if phase == Phase::Ending { PATIENCE } else { timeout },
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.disconnect(self.id, Phase::Dropped);
        state.connections.remove(&self.id);
        state.settle();
    }
}
