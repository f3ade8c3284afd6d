//! A connection's deadlines. They are in real time, because the client's are.

use std::time::Duration;

use harewire_codec::{HeartbeatAction, HeartbeatTimer};

use crate::link::{Link, Phase};

/// How long a client may take to open a connection or to finish closing it.
const PATIENCE: Duration = Duration::from_secs(30);

/// Times are counted from the start of the connection.
pub(crate) struct Watch {
    pub(crate) heartbeats: HeartbeatTimer,
    phase: Phase,
    phase_began: Duration,
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self {
            heartbeats: HeartbeatTimer::new(Duration::ZERO, Duration::ZERO),
            phase: Phase::Opening,
            phase_began: Duration::ZERO,
        }
    }

    /// Notes the link's condition, and gives the time until the next deadline.
    pub(crate) fn follow(&mut self, link: &Link, now: Duration) -> Duration {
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

    pub(crate) fn handle_timeout(&mut self, link: &mut Link, now: Duration) {
        // What made us late, such as a debugger or a busy machine, has most likely stopped a client
        // in the same process too. So that time does not count as its silence.
        if let Some(due) = self.heartbeats.poll_timeout().filter(|_| !link.blocked) {
            self.heartbeats.handle_paused(due);
            self.heartbeats.handle_resumed(now);
        }
        match (self.phase, self.heartbeats.poll(now)) {
            (Phase::Open, None) => {}
            (Phase::Open, Some(HeartbeatAction::Send)) => link.send_heartbeat(),
            _ => link.enter(Phase::Dropped),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::Protocol;

    /// When a silent client is dropped, and after how many heartbeats, if we first wake up `late`.
    fn silence(late: u64) -> (u64, usize) {
        let (mut link, mut watch) =
            (Link::new(Protocol::Amqp, [127, 0, 0, 1].into()), Watch::new());
        link.heartbeat = Duration::from_secs(2);
        link.enter(Phase::Open);
        let (mut now, mut late) = (Duration::ZERO, Duration::from_secs(late));
        while link.phase() == Phase::Open {
            now += watch.follow(&link, now) + std::mem::take(&mut late);
            watch.handle_timeout(&mut link, now);
        }
        let mut sent = Vec::new();
        link.swap_output(&mut sent);
        (now.as_secs(), sent.len() / 8)
    }

    #[test]
    fn a_pause_of_the_process_is_not_the_clients_silence() {
        assert_eq!(silence(0), (4, 3));
        assert_eq!(silence(600), (604, 3));
    }
}
