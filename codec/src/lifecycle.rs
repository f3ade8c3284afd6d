//! What all four connections have in common: a phase, the output, deadlines and heartbeats.

use core::time::Duration;

use crate::heartbeat::{HeartbeatAction, HeartbeatTimer};
use crate::{SendBuffer, SendError};

/// RabbitMQ gives a client this long to log in (spec/amqp.md, "A connection's life").
pub(crate) const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// RabbitMQ waits this long for the reply to a close. It is also enough for a client's login,
/// although brokers delay a refusal by three seconds.
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
/// No broker sends a larger frame during a handshake, while the first bytes of most other
/// protocols read as a larger size. So a client refuses them at once instead of waiting.
pub(crate) const GREETING_FRAME_SIZE: usize = 1 << 20;

/// The phase of a connection. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Opening,
    Open,
    /// Our close has been written and awaits its answer.
    Closing,
    Ended,
}

/// A time limit that has passed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Timeout {
    Login,
    Close,
    Heartbeat,
}

/// The end of the socket takes effect only after the frames that came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Socket {
    Open,
    /// It has ended, and `handle_input` has yet to run out of input.
    Ended,
    /// It has ended, but the input that is left waits for an answer of the application.
    EndedBehindStall,
}

#[derive(Debug)]
pub(crate) struct Lifecycle<E> {
    pub(crate) out: SendBuffer,
    phase: Phase,
    /// Why it ended, unless that was an orderly close.
    failure: Option<E>,
    has_reported_end: bool,
    socket: Socket,

    /// The deadline of the login or the close. Sending a close does not take the time, so its
    /// deadline is set by the next call that does.
    deadline: Option<Duration>,
    close_timeout: Duration,
    /// What was left to write when the deadline of the close was set.
    unwritten: usize,

    heartbeat: HeartbeatTimer,
    heartbeat_frame: &'static [u8],
    /// Whether bytes have arrived that the timer has not been told of.
    has_received: bool,
    /// The length of the unused input after the last `handle_input`.
    kept: usize,
}

impl<E: From<Timeout> + Clone> Lifecycle<E> {
    pub(crate) fn new(
        heartbeat_frame: &'static [u8],
        login_deadline: Duration,
        close_timeout: Duration,
    ) -> Self {
        Self {
            out: SendBuffer::new(),
            phase: Phase::Opening,
            failure: None,
            has_reported_end: false,
            socket: Socket::Open,
            deadline: Some(login_deadline),
            close_timeout,
            unwritten: 0,
            heartbeat: HeartbeatTimer::new(Duration::ZERO, Duration::ZERO),
            heartbeat_frame,
            has_received: false,
            kept: 0,
        }
    }

    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<(), SendError> {
        match self.phase {
            Phase::Open => Ok(()),
            Phase::Opening => Err(SendError::NotOpen),
            Phase::Closing | Phase::Ended => Err(SendError::Closed),
        }
    }

    /// Ends the login. Heartbeats start only now, since the login has a deadline of its own.
    pub(crate) fn open(&mut self, heartbeat_seconds: u32, now: Duration) {
        (self.phase, self.deadline) = (Phase::Open, None);
        self.heartbeat = HeartbeatTimer::new(Duration::from_secs(heartbeat_seconds.into()), now);
    }

    /// Records that our close has been written.
    pub(crate) fn begin_close(&mut self) {
        // The login's deadline stays, so that a refusal does not extend it.
        self.phase = Phase::Closing;
    }

    /// Ends the connection. Only the first cause counts.
    pub(crate) fn end(&mut self, failure: Option<E>) {
        if self.phase != Phase::Ended {
            (self.phase, self.failure) = (Phase::Ended, failure);
        }
    }

    /// What `handle_input` returns once the connection has ended: its error on every call, or the
    /// event for an orderly close once.
    pub(crate) fn report_end<T>(&mut self, closed: T) -> Result<Option<T>, E> {
        let is_first = !core::mem::replace(&mut self.has_reported_end, true);
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(is_first.then_some(closed)),
        }
    }

    /// Records that a frame was taken from the input.
    #[inline]
    pub(crate) fn handle_frame(&mut self) {
        self.has_received = true;
    }

    /// Handles the input that is left when no frame is complete. If `rest` has grown, that counts as
    /// activity for the heartbeat.
    pub(crate) fn handle_rest(&mut self, rest: &[u8], now: Duration) {
        self.has_received |= rest.len() > self.kept;
        self.kept = rest.len();
        self.handle_timeout(now);
    }

    pub(crate) fn handle_eof(&mut self) {
        if self.socket == Socket::Open {
            self.socket = Socket::Ended;
        }
    }

    /// Records that no event can be made from the input. Returns whether the end of the socket takes
    /// effect now. It does not while input is left that waits for an answer of the application.
    pub(crate) fn poll_eof(&mut self, is_stalled: bool) -> bool {
        if self.socket == Socket::Ended && is_stalled {
            self.socket = Socket::EndedBehindStall;
        }
        self.socket != Socket::Open && !is_stalled
    }

    pub(crate) fn set_reading(&mut self, is_reading: bool, now: Duration) {
        self.record_activity(now);
        if is_reading {
            self.heartbeat.handle_resumed(now)
        } else {
            self.heartbeat.handle_paused(now)
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        match self.phase {
            // A driver must not wait for input until the end has been reported.
            Phase::Ended => (!self.has_reported_end).then_some(Duration::ZERO),
            _ if self.socket == Socket::Ended => Some(Duration::ZERO),
            Phase::Opening => self.deadline.filter(|&deadline| deadline != Duration::MAX),
            Phase::Open => self.heartbeat.poll_timeout(),
            Phase::Closing => {
                let close = Some(self.deadline.unwrap_or_default()).filter(|&d| d != Duration::MAX);
                [close, self.heartbeat.poll_timeout()].into_iter().flatten().min()
            }
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Duration) {
        // After the socket has ended, a missed deadline must not drop the input that is left.
        if self.phase == Phase::Ended || self.socket == Socket::Ended {
            return;
        }
        self.record_activity(now);
        // The peer cannot answer a close that has not reached it, so progress restarts the wait.
        if self.phase == Phase::Closing
            && (self.deadline.is_none() || self.out.len() < self.unwritten)
        {
            self.deadline = Some(now.saturating_add(self.close_timeout));
            self.unwritten = self.out.len();
        }
        if self.deadline.is_some_and(|deadline| now >= deadline && deadline != Duration::MAX) {
            let timeout =
                if self.phase == Phase::Opening { Timeout::Login } else { Timeout::Close };
            return self.end(Some(timeout.into()));
        }
        match self.heartbeat.poll(now) {
            Some(HeartbeatAction::PeerDead) => self.end(Some(Timeout::Heartbeat.into())),
            // Sending does not know the time, so heartbeats are sent on schedule regardless of
            // other traffic. One is skipped while output is waiting. They continue after our close,
            // so that a peer which has work to finish before it replies does not time us out.
            Some(HeartbeatAction::Send) if self.out.is_empty() => {
                self.out.shrink();
                self.out.tail().extend_from_slice(self.heartbeat_frame);
            }
            _ => {}
        }
    }

    fn record_activity(&mut self, now: Duration) {
        if core::mem::take(&mut self.has_received) {
            self.heartbeat.handle_received(now);
        }
    }
}

/// Runs the slow path of `handle_input` in a function of its own. That function takes and returns
/// copies, so that the caller's input and event can stay in registers.
#[inline(always)]
pub(crate) fn out_of_line<'a, C, T>(
    connection: &mut C,
    input: &mut &'a [u8],
    now: Duration,
    next_event: impl FnOnce(&mut C, &mut &'a [u8], Duration) -> T,
) -> T {
    #[inline(never)]
    fn call<'a, C, T>(
        connection: &mut C,
        mut input: &'a [u8],
        now: Duration,
        next_event: impl FnOnce(&mut C, &mut &'a [u8], Duration) -> T,
    ) -> (T, &'a [u8]) {
        (next_event(connection, &mut input, now), input)
    }

    crate::hint::cold();
    let (outcome, rest) = call(connection, input, now, next_event);
    *input = rest;
    outcome
}

/// The longest start of `text` that fits `limit` bytes and does not end inside a character.
///
/// The reason of a close is only for people, so it is truncated instead of refused: a close that
/// failed over its text would lose its code. RabbitMQ rejects a partial character.
pub(crate) fn truncate_utf8(text: &[u8], limit: usize) -> &[u8] {
    if text.len() <= limit {
        return text;
    }
    let starts_character = |&at: &usize| text[at] & 0xc0 != 0x80;
    &text[..(limit - 3..=limit).rfind(starts_character).unwrap_or(limit)]
}
