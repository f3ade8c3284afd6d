//! When to send a heartbeat, and when to declare a peer dead.

use core::time::Duration;

/// Heartbeat timing for either protocol.
///
/// With an agreed interval T, a heartbeat is due every T/2, and the peer is dead
/// after 2T without a byte from it.
#[derive(Clone, Debug)]
pub(crate) struct HeartbeatTimer {
    interval: Duration,
    last_sent: Duration,
    last_received: Duration,
    paused_at: Option<Duration>,
}

impl HeartbeatTimer {
    /// Starts timing at `now`. An interval of zero switches heartbeats off.
    pub(crate) fn new(interval: Duration, now: Duration) -> Self {
        Self { interval, last_sent: now, last_received: now, paused_at: None }
    }

    /// Records that bytes of any kind arrived.
    pub(crate) fn handle_received(&mut self, now: Duration) {
        self.last_received = now;
        self.paused_at = self.paused_at.map(|_| now);
    }

    /// Records that reading has stopped on purpose, so that the peer's silence does not count.
    pub(crate) fn handle_paused(&mut self, now: Duration) {
        self.paused_at.get_or_insert(now);
    }

    /// Records that we are reading again.
    pub(crate) fn handle_resumed(&mut self, now: Duration) {
        if let Some(paused_at) = self.paused_at.take() {
            self.last_received = self.last_received.saturating_add(now.saturating_sub(paused_at));
        }
    }

    /// The time at which [`poll`](Self::poll) next returns an action, if ever.
    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        let send = self.send_at()?;
        Some(self.dead_at().map_or(send, |dead| dead.min(send)))
    }

    /// What is due at `now`. A heartbeat that it asks for counts as sent.
    pub(crate) fn poll(&mut self, now: Duration) -> Option<HeartbeatAction> {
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

    /// RabbitMQ also waits at least two intervals (spec/amqp.md, "A connection's life").
    fn dead_at(&self) -> Option<Duration> {
        let silence = self.interval.saturating_mul(2);
        self.paused_at.is_none().then(|| self.last_received.saturating_add(silence))
    }
}

/// What a [`HeartbeatTimer`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HeartbeatAction {
    /// Send a heartbeat frame.
    Send,
    /// The peer has been silent for two intervals: close the connection.
    PeerDead,
}

#[cfg(test)]
mod tests {
    use super::HeartbeatAction::{PeerDead, Send};
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// Sleeps until each deadline, and returns the time at which the peer is declared dead.
    fn time_of_death(mut timer: HeartbeatTimer) -> Duration {
        let deaths = (0..100).filter_map(|_| {
            let now = timer.poll_timeout().unwrap();
            (timer.poll(now).unwrap() == PeerDead).then_some(now)
        });
        deaths.min().unwrap()
    }

    #[test]
    fn one_is_sent_every_half_interval() {
        let mut timer = HeartbeatTimer::new(at(60), at(100));
        assert_eq!((timer.poll_timeout(), timer.poll(at(129))), (Some(at(130)), None));
        assert_eq!((timer.poll(at(130)), timer.poll(at(130))), (Some(Send), None));
        assert_eq!((timer.poll_timeout(), timer.poll(at(159))), (Some(at(160)), None));
    }

    #[test]
    fn the_peer_is_dead_after_two_intervals_without_a_byte() {
        let mut timer = HeartbeatTimer::new(at(60), at(0));
        assert_eq!(time_of_death(timer.clone()), at(120));
        timer.handle_received(at(17));
        assert_eq!(time_of_death(timer), at(137));
    }

    #[test]
    fn time_in_which_we_did_not_read_is_not_held_against_the_peer() {
        let mut timer = HeartbeatTimer::new(at(60), at(0));
        timer.handle_resumed(at(10));
        timer.handle_paused(at(20));
        timer.handle_paused(at(500));
        assert_eq!((timer.poll(at(1000)), timer.poll_timeout()), (Some(Send), Some(at(1030))));

        let mut heard = timer.clone();
        timer.handle_resumed(at(1020));
        assert_eq!(time_of_death(timer), at(1120));

        heard.handle_received(at(1010));
        heard.handle_resumed(at(1020));
        assert_eq!(time_of_death(heard), at(1140));
    }

    #[test]
    fn an_interval_of_zero_switches_both_off() {
        let mut timer = HeartbeatTimer::new(at(0), at(0));
        assert_eq!((timer.poll_timeout(), timer.poll(Duration::MAX)), (None, None));
    }

    #[test]
    fn extreme_intervals_neither_round_to_zero_nor_overflow() {
        assert_eq!(
            HeartbeatTimer::new(at(1), at(0)).poll_timeout(),
            Some(Duration::from_millis(500))
        );
        assert_eq!(HeartbeatTimer::new(Duration::MAX, at(5)).poll(at(1 << 40)), None);
    }
}
