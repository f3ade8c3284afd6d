//! The task that moves bytes between one socket and the [`State`].

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::engine::Shared;
use crate::ids::ConnectionId;
use crate::link::{Phase, Protocol};
use crate::session::Session;
use crate::state::State;
use crate::watch::Watch;

const READ_SIZE: usize = 64 * 1024;

/// How long one connection's input is worked on before the others get their turn.
const TURN: Duration = Duration::from_millis(1);

/// How long input is discarded after our last byte, since unread input would turn the close into
/// a reset that can overtake that byte.
const LINGER: Duration = Duration::from_secs(3);

/// One connection. Dropping it frees whatever the connection held.
pub(crate) struct Driver {
    shared: Shared,
    id: ConnectionId,
    session: Session,
    input: BytesMut,
    output: Vec<u8>,
    written: usize,
    started: Instant,
    watch: Watch,
}

/// What a connection waits for next.
struct Interest {
    phase: Phase,
    read: bool,
    /// Whether its turn ended before its input did.
    has_more: bool,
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
        let session = Session::new(id, protocol);
        let (input, output) = (BytesMut::new(), Vec::new());
        Self {
            shared,
            id,
            session,
            input,
            output,
            written: 0,
            started: Instant::now(),
            watch: Watch::new(),
        }
    }

    pub(crate) async fn run(mut self, socket: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(socket);
        let wake = self.shared.lock().link(self.id).wake.clone();
        let mut busy = Duration::ZERO;
        loop {
            let started = Instant::now();
            let interest = self.step(started + TURN);
            busy += started.elapsed();
            if busy >= TURN {
                busy = Duration::ZERO;
                tokio::task::yield_now().await;
            }
            let unwritten = &self.output[self.written..];
            match interest.phase {
                Phase::Dropped => return,
                Phase::Ending if unwritten.is_empty() => break,
                _ => {}
            }
            if self.input.capacity() - self.input.len() < READ_SIZE / 4 {
                self.input.reserve(READ_SIZE);
            }
            let event = async {
                tokio::select! {
                    len = writer.write(unwritten), if !unwritten.is_empty() => Event::Wrote(len),
                    len = reader.read_buf(&mut self.input), if interest.read => Event::Read(len),
                    () = wake.notified() => Event::Woken,
                    () = std::future::ready(()), if interest.has_more => Event::Woken,
                }
            };
            // Waiting input comes before the timeout, so a client is not blamed for our own delay.
            match timeout(interest.timeout, event).await {
                Ok(Event::Wrote(Ok(len @ 1..))) => {
                    self.written += len;
                    self.watch.heartbeats.handle_sent(self.started.elapsed());
                }
                Ok(Event::Wrote(_)) => return,
                Ok(Event::Read(Ok(1..))) => {
                    self.watch.heartbeats.handle_received(self.started.elapsed());
                    // Input that never pauses would otherwise keep our heartbeat from being sent.
                    if interest.phase == Phase::Open && interest.timeout.is_zero() {
                        self.handle_timeout();
                    }
                }
                Ok(Event::Read(_)) => {
                    let mut state = self.shared.lock();
                    state.disconnect(self.id, Phase::Ending);
                    state.settle();
                }
                Ok(Event::Woken) if interest.has_more => {
                    // Input that waits for its turn is no silence.
                    self.watch.heartbeats.handle_received(self.started.elapsed());
                    if interest.phase == Phase::Open && interest.timeout.is_zero() {
                        self.handle_timeout();
                    }
                }
                Ok(Event::Woken) => {}
                Err(_) => self.handle_timeout(),
            }
        }
        drop(self);
        let _ = writer.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await;
    }

    fn handle_timeout(&mut self) {
        self.watch.handle_timeout(self.shared.lock().link(self.id), self.started.elapsed());
    }

    fn step(&mut self, until: Instant) -> Interest {
        let state: &mut State = &mut self.shared.lock();
        let mut has_more;
        loop {
            has_more = self.session.handle_input(state, &mut self.input, until.into_std());
            if self.written < self.output.len() {
                break;
            }
            self.output.clear();
            self.written = 0;
            if !state.link(self.id).swap_output(&mut self.output) {
                break;
            }
            // The backlog is gone, so both deliveries and input that it held up can go on.
            state.resume_deliveries(self.id);
        }
        let link = state.link(self.id);
        let read = link.takes_input() && !link.blocked && !has_more;
        Interest {
            phase: link.phase(),
            read,
            has_more,
            timeout: self.watch.follow(link, self.started.elapsed()),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.disconnect(self.id, Phase::Dropped);
        state.links.remove(&self.id);
        state.settle();
    }
}
