//! When to send a heartbeat and when to give a peer up.

use core::time::Duration;

/// Heartbeat timing for either protocol.
///
/// With an agreed interval T, a heartbeat is due after T/2 without sending, and the peer is dead
/// after 2T without a byte from it. Times are the [`Duration`] since any fixed moment, such as
/// `start.elapsed()`. Report traffic with the `handle_` methods, sleep until
/// [`poll_timeout`](Self::poll_timeout), then call [`poll`](Self::poll).
///
/// ```
/// use std::time::Duration;
/// use harewire_codec::{HeartbeatAction, HeartbeatTimer};
///
/// let mut timer = HeartbeatTimer::new(Duration::from_secs(60), Duration::ZERO);
/// assert_eq!(timer.poll_timeout(), Some(Duration::from_secs(30)));
/// assert_eq!(timer.poll(Duration::from_secs(30)), Some(HeartbeatAction::Send));
/// assert_eq!(timer.poll(Duration::from_secs(120)), Some(HeartbeatAction::PeerDead));
/// ```
#[derive(Clone, Debug)]
pub struct HeartbeatTimer {
    interval: Duration,
    last_sent: Duration,
    last_received: Duration,
    paused_at: Option<Duration>,
}

impl HeartbeatTimer {
    /// Starts timing at `now`. An interval of zero switches heartbeats off.
    pub fn new(interval: Duration, now: Duration) -> Self {
        Self { interval, last_sent: now, last_received: now, paused_at: None }
    }

    /// Notes that bytes of any kind were sent.
    pub fn handle_sent(&mut self, now: Duration) {
        self.last_sent = now;
    }

    /// Notes that bytes of any kind arrived.
    pub fn handle_received(&mut self, now: Duration) {
        self.last_received = now;
        self.paused_at = self.paused_at.map(|_| now);
    }

    /// Notes that we chose to stop reading, so that the silence is not held against the peer.
    pub fn handle_paused(&mut self, now: Duration) {
        self.paused_at.get_or_insert(now);
    }

    /// Notes that we are reading again.
    pub fn handle_resumed(&mut self, now: Duration) {
        if let Some(paused_at) = self.paused_at.take() {
            self.last_received = self.last_received.saturating_add(now.saturating_sub(paused_at));
        }
    }

    /// The time at which [`poll`](Self::poll) next has something to say, if ever.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let send = self.send_at()?;
        Some(self.dead_at().map_or(send, |dead| dead.min(send)))
    }

    /// What is due at `now`. A heartbeat that it asks for counts as sent.
    pub fn poll(&mut self, now: Duration) -> Option<HeartbeatAction> {
        let send = self.send_at()?;
        if self.dead_at().is_some_and(|dead| now >= dead) {
            return Some(HeartbeatAction::PeerDead);
        }
        (now >= send).then(|| {
            self.last_sent = now;
            HeartbeatAction::Send
        })
    }

    /// Two heartbeats in each interval let one be late, and are what RabbitMQ sends
    /// (spec/amqp.md, "A connection's life").
    fn send_at(&self) -> Option<Duration> {
        (!self.interval.is_zero()).then(|| self.last_sent.saturating_add(self.interval / 2))
    }

    /// RabbitMQ, too, gives a peer up no sooner than after two intervals
    /// (spec/amqp.md, "A connection's life").
    fn dead_at(&self) -> Option<Duration> {
        let silence = self.interval.saturating_mul(2);
        self.paused_at.is_none().then(|| self.last_received.saturating_add(silence))
    }
}

/// What a [`HeartbeatTimer`] asks for. There will never be more, since none can be ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HeartbeatAction {
    /// Send a heartbeat frame.
    Send,
    /// The peer has been silent for two intervals: close the connection.
    PeerDead,
}
