//! The tasks that move bytes between sockets and the [`State`], and that keep its time.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use harewire_codec::{HeartbeatAction, HeartbeatTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout};

use crate::link::{Link, Phase};
use crate::state::{Shared, State};
use crate::{ConnectionId, Protocol, amqp, stream};

const READ_SIZE: usize = 64 * 1024;

/// How long a client may take to open a connection or to finish closing it.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long input is discarded after our last byte, since unread input would turn the close into
/// a reset that can overtake that byte.
const LINGER: Duration = Duration::from_secs(3);

pub(crate) async fn accept(shared: Shared, listener: TcpListener, protocol: Protocol) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // It fails only on a socket that is dead already, which reading will show.
                let _ = socket.set_nodelay(true);
                tokio::spawn(Driver::new(shared.clone(), protocol).run(socket));
            }
            // Out of descriptors, most likely. The client waits in the backlog meanwhile.
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Takes the lock whenever a timer is due, which fires it.
pub(crate) async fn keep_time(shared: Shared) {
    let changed = shared.lock().timers_changed.clone();
    loop {
        let wait = shared.lock().next_timeout();
        let _ = timeout(wait.unwrap_or(Duration::MAX), changed.notified()).await;
    }
}

enum Session {
    Amqp(Box<amqp::Session>),
    Stream(stream::Session),
}

/// One connection. Dropping it frees whatever the connection held.
pub(crate) struct Driver {
    shared: Shared,
    id: ConnectionId,
    session: Session,
    input: BytesMut,
    output: Vec<u8>,
    written: usize,
    watch: Watch,
}

/// What a connection waits for next.
struct Interest {
    phase: Phase,
    read: bool,
    timeout: Duration,
}

enum Event {
    Wrote(io::Result<usize>),
    Read(io::Result<usize>),
    Woken,
}

impl Driver {
    pub(crate) fn new(shared: Shared, protocol: Protocol) -> Self {
        let id = shared.lock().connect(protocol);
        let session = match protocol {
            Protocol::Amqp => Session::Amqp(Box::new(amqp::Session::new(id))),
            Protocol::Stream => Session::Stream(stream::Session::new(id)),
        };
        let (input, output) = (BytesMut::new(), Vec::new());
        Self { shared, id, session, input, output, written: 0, watch: Watch::new() }
    }

    pub(crate) async fn run(mut self, socket: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(socket);
        let wake = self.shared.lock().link(self.id).wake.clone();
        loop {
            let interest = self.step();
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
                }
            };
            // Waiting input comes before the timeout, so a client is not blamed for our own delay.
            match timeout(interest.timeout, event).await {
                Ok(Event::Wrote(Ok(len @ 1..))) => {
                    self.written += len;
                    self.watch.heartbeats.handle_sent(self.watch.now());
                }
                Ok(Event::Wrote(_)) => return,
                Ok(Event::Read(Ok(1..))) => {
                    self.watch.heartbeats.handle_received(self.watch.now());
                    // Input that never pauses would otherwise keep our heartbeat from being sent.
                    if interest.phase == Phase::Open && interest.timeout.is_zero() {
                        self.watch.handle_timeout(self.shared.lock().link(self.id));
                    }
                }
                Ok(Event::Read(_)) => {
                    let mut state = self.shared.lock();
                    state.disconnect(self.id, Phase::Ending);
                    state.settle();
                }
                Ok(Event::Woken) => {}
                Err(_) => self.watch.handle_timeout(self.shared.lock().link(self.id)),
            }
        }
        drop(self);
        let _ = writer.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await;
    }

    fn step(&mut self) -> Interest {
        let state: &mut State = &mut self.shared.lock();
        loop {
            match &mut self.session {
                Session::Amqp(session) => session.handle_input(state, &mut self.input),
                Session::Stream(session) => session.handle_input(state, &mut self.input),
            }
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
        let read = link.takes_input() && !link.blocked;
        Interest { phase: link.phase(), read, timeout: self.watch.follow(link) }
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

/// A connection's deadlines. They are in real time, because the client's are.
struct Watch {
    started: Instant,
    heartbeats: HeartbeatTimer,
    phase: Phase,
    phase_began: Duration,
}

impl Watch {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            heartbeats: HeartbeatTimer::new(Duration::ZERO, Duration::ZERO),
            phase: Phase::Opening,
            phase_began: Duration::ZERO,
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Notes the link's condition, and gives the time until the next deadline.
    fn follow(&mut self, link: &Link) -> Duration {
        let now = self.now();
        if self.phase != link.phase() {
            (self.phase, self.phase_began) = (link.phase(), now);
            self.heartbeats = HeartbeatTimer::new(link.heartbeat, now);
        }
        if link.blocked {
            self.heartbeats.handle_paused(now);
        } else {
            self.heartbeats.handle_resumed(now);
        }
        let deadline = match self.phase {
            Phase::Open => self.heartbeats.poll_timeout(),
            _ => Some(self.phase_began + PATIENCE),
        };
        deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(now))
    }

    fn handle_timeout(&mut self, link: &mut Link) {
        match (self.phase, self.heartbeats.poll(self.now())) {
            (Phase::Open, None) => {}
            (Phase::Open, Some(HeartbeatAction::Send)) => link.send_heartbeat(),
            _ => link.enter(Phase::Dropped),
        }
    }
}
