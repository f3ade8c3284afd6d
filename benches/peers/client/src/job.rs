//! The work that a contender is given.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) const HOST: &str = "127.0.0.1";
/// The queue or stream, which exists before a contender starts. AMQP publishes reach it through
/// the default exchange, with no properties.
pub(crate) const TARGET: &str = "harewire-compare";
/// The most publishes that may be unconfirmed in C1.
pub(crate) const AMQP_WINDOW: u64 = 1000;
/// The most publishes that may be unconfirmed in C3.
pub(crate) const STREAM_WINDOW: u64 = 10_000;
pub(crate) const PREFETCH: u16 = 1000;
const ACK_EVERY: u64 = 100;
const BODY_LEN: usize = 100;

/// The body of the message at `index`, whose byte `j` is `(j + index) % 251`.
#[inline]
pub(crate) fn body(index: u64) -> &'static [u8] {
    static PATTERN: [u8; 251 + BODY_LEN] = {
        let mut pattern = [0; 251 + BODY_LEN];
        let mut at = 0;
        while at < pattern.len() {
            pattern[at] = (at % 251) as u8;
            at += 1;
        }
        pattern
    };
    &PATTERN[(index % 251) as usize..][..BODY_LEN]
}

/// One row's work, on a broker at [`HOST`] that takes the login guest/guest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub(crate) row: Row,
    pub(crate) messages: u64,
    /// The port for the row's protocol.
    pub(crate) port: u16,
}

impl Job {
    pub(crate) fn new(row: Row, messages: u64) -> Result<Self> {
        let variable = match row.protocol() {
            Protocol::Amqp => "HAREWIRE_AMQP_PORTS",
            Protocol::Stream => "HAREWIRE_STREAM_PORTS",
        };
        let ports = std::env::var(variable).unwrap_or_default();
        let port = ports.split([' ', ',']).next().and_then(|port| port.parse().ok());
        let port = port.ok_or(format!("{variable} has no port; run scripts/compare --client"))?;
        Ok(Self { row, messages, port })
    }

    /// The job that consumes what this one publishes, or publishes what it consumes.
    pub(crate) fn counterpart(&self) -> Self {
        let row = match self.row {
            Row::C1 => Row::C2,
            Row::C2 => Row::C1,
            Row::C3 => Row::C4,
            Row::C4 => Row::C3,
        };
        Self { row, ..*self }
    }

    pub(crate) fn amqp_uri(&self) -> String {
        format!("amqp://guest:guest@{HOST}:{}/%2f", self.port)
    }

    /// The indexes of the messages, in bursts of half a window. Publishers that wait for room for
    /// a whole burst write more at a time than those that follow each confirm.
    pub(crate) fn bursts(&self, window: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let (total, size) = (self.messages, window / 2);
        (0..total).step_by(size as usize).map(move |start| start..total.min(start + size))
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { received: 0, expected: self.messages }
    }
}

/// Checks the number, order and content of what a consumer receives.
pub(crate) struct Tally {
    received: u64,
    expected: u64,
}

impl Tally {
    #[inline]
    pub(crate) fn receive(&mut self, received: &[u8]) -> Result {
        if self.is_complete() || received != body(self.received) {
            return Err(format!("message {} is not what was published", self.received).into());
        }
        self.received += 1;
        Ok(())
    }

    /// Whether to acknowledge everything up to the last message now.
    pub(crate) fn is_ack_due(&self) -> bool {
        self.received.is_multiple_of(ACK_EVERY) || self.is_complete()
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.received == self.expected
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Amqp,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Row {
    C1,
    C2,
    C3,
    C4,
}

impl Row {
    pub(crate) const ALL: [Self; 4] = [Self::C1, Self::C2, Self::C3, Self::C4];

    pub(crate) fn work(self) -> &'static str {
        match self {
            Self::C1 => "publish with confirms, at most 1000 unconfirmed",
            Self::C2 => "consume with prefetch 1000, acknowledging every 100",
            Self::C3 => "publish to a stream with confirms, at most 10,000 unconfirmed",
            Self::C4 => "consume a stream from its first offset",
        }
    }

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::C1 | Self::C2 => Protocol::Amqp,
            Self::C3 | Self::C4 => Protocol::Stream,
        }
    }

    pub(crate) fn publishes(self) -> bool {
        matches!(self, Self::C1 | Self::C3)
    }

    pub(crate) fn messages(self) -> u64 {
        match self.protocol() {
            Protocol::Amqp => 200_000,
            Protocol::Stream => 1_000_000,
        }
    }

    /// The ratios of the best peer's CPU time to harewire's: the least acceptable, and the aim.
    pub(crate) fn target(self) -> (f64, f64) {
        match self {
            Self::C1 | Self::C2 => (2.0, 10.0),
            Self::C3 => (3.0, 10.0),
            Self::C4 => (5.0, 15.0),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Row {
    type Err = &'static str;

    fn from_str(id: &str) -> std::result::Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|row| row.to_string().eq_ignore_ascii_case(id));
        found.ok_or("no such row; the client's rows are C1, C2, C3 and C4")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: Job = Job { row: Row::C2, messages: 1201, port: 0 };

    #[test]
    fn bursts_cover_every_message_once() {
        assert_eq!(JOB.bursts(1000).collect::<Vec<_>>(), [0..500, 500..1000, 1000..1201]);
    }

    #[test]
    fn a_tally_refuses_a_repeat_a_gap_a_cut_and_an_extra() {
        let mut tally = JOB.tally();
        tally.receive(body(0)).unwrap();
        for wrong in [body(0), body(2), &body(1)[..99]] {
            tally.receive(wrong).unwrap_err();
        }
        (1..1201).for_each(|index| tally.receive(body(index)).unwrap());
        assert!(tally.is_complete() && tally.is_ack_due());
        tally.receive(body(1201)).unwrap_err();
    }
}
