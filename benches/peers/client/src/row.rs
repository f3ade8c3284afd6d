//! The list of workloads, with their targets.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Amqp,
    Stream,
}

/// The F rows run against a [peer that costs nothing](crate::free), and the C rows against RabbitMQ.
/// The L rows are F1, C1 and C2 through a link, and the Q rows C1 and C2 through `harewire-queues`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Row {
    F1,
    F2,
    F3,
    F4,
    F5,
    F6,
    F7,
    F8,
    F9,
    F10,
    F11,
    F12,
    C1,
    C2,
    C3,
    C4,
    L1,
    L2,
    L3,
    Q1,
    Q2,
}

use Row::*;

impl Row {
    pub(crate) const ALL: [Self; 21] =
        [F1, F2, F3, F4, F5, F6, F7, F8, F9, F10, F11, F12, C1, C2, C3, C4, L1, L2, L3, Q1, Q2];

    /// The row of this name, or every row of this letter.
    pub(crate) fn named(name: &str) -> Result<Vec<Self>, &'static str> {
        let name = name.to_ascii_uppercase();
        let mut rows = Self::ALL.to_vec();
        rows.retain(|row| row.to_string() == name || row.to_string()[..1] == name);
        if rows.is_empty() {
            return Err(
                "no such row; the client's rows are F1 to F12, C1 to C4, L1 to L3, Q1 and Q2",
            );
        }
        Ok(rows)
    }

    /// The row whose work it does.
    pub(crate) fn base(self) -> Self {
        match self {
            L1 => F1,
            L2 | Q1 => C1,
            L3 | Q2 => C2,
            other => other,
        }
    }

    pub(crate) fn work(self) -> &'static str {
        match self {
            F1 => "consume small deliveries, no acks",
            F2 => "publish small messages, no confirms",
            F3 => "consume bodies of 1 MiB",
            F4 => "publish bodies of 1 MiB",
            F5 => "consume chunks of 100 messages",
            F6 => "call basic.qos, one at a time",
            F7 => "consume small deliveries on 8 channels, a task each",
            F8 => "publish from 8 tasks that await their confirms, 100 at a time",
            F9 => "consume varied deliveries, with an ack for each",
            F10 => "publish varied messages and await each confirm, 2000 at a time",
            F11 => "consume small deliveries over TLS, no acks",
            F12 => "connect over TLS with the system's roots, and close",
            L1 => "F1 through a link",
            L2 => "C1 through a blocking link",
            L3 => "C2 through a blocking link",
            Q1 => "C1 through harewire-queues, whose floor is the raw client",
            Q2 => "C2 through harewire-queues, whose floor is the raw client",
            C1 => "publish with confirms, at most 1000 unconfirmed",
            C2 => "consume with prefetch 1000, acknowledging every 100",
            C3 => "publish to a stream with confirms, at most 10,000 unconfirmed",
            C4 => "consume a stream from its first offset",
        }
    }

    pub(crate) fn protocol(self) -> Protocol {
        if matches!(self, F5 | C3 | C4) { Protocol::Stream } else { Protocol::Amqp }
    }

    pub(crate) fn needs_broker(self) -> bool {
        matches!(self, C1 | C2 | C3 | C4)
    }

    pub(crate) fn publishes(self) -> bool {
        matches!(self, F2 | F4 | F8 | F10 | C1 | C3)
    }

    pub(crate) fn has_tls(self) -> bool {
        matches!(self, F11 | F12)
    }

    /// Whether its keys, bodies and properties vary.
    pub(crate) fn is_varied(self) -> bool {
        matches!(self, F9 | F10)
    }

    /// Whether every AMQP 0-9-1 client can run it. Not all can be given a root certificate.
    pub(crate) fn is_plain_amqp(self) -> bool {
        self.protocol() == Protocol::Amqp && !self.has_tls()
    }

    /// The tasks that share the work.
    pub(crate) fn tasks(self) -> u64 {
        if matches!(self, F7 | F8) { 8 } else { 1 }
    }

    pub(crate) fn messages(self) -> u64 {
        match self {
            F1 | F2 | F5 | F7 | F8 | F11 | L1 => 3_000_000,
            F9 | F10 => 1_000_000,
            F12 => 1000,
            F3 | F4 => 1000,
            F6 => 20_000,
            C1 | C2 | L2 | L3 | Q1 | Q2 => 200_000,
            C3 | C4 => 1_000_000,
        }
    }

    /// The messages in the bytes that are prepared once and sent again and again.
    pub(crate) fn block(self) -> u64 {
        match self {
            F1 | F2 | F5 | F7 | F8 | F11 => 1600,
            F9 | F10 => 2000,
            _ => 1,
        }
    }

    pub(crate) fn body_len(self) -> usize {
        match self {
            F3 | F4 => 1 << 20,
            F5 | C1 | C2 | C3 | C4 => 100,
            _ => 64,
        }
    }

    /// The least that is acceptable, and what is hoped for.
    pub(crate) fn targets(self) -> (Target, Target) {
        use Target::*;
        match self {
            F1 => (Ratio(8.0), Ratio(12.0)),
            F2 => (Ratio(4.0), Ratio(10.0)),
            F3 | F4 => (Floors(1.3), Floors(1.05)),
            F5 => (Both(10.0, 1.3), Floors(1.05)),
            F6 => (Ratio(0.95), Floors(1.1)),
            F7 => (Ratio(7.0), Ratio(15.0)),
            F8 | F10 => (Ratio(4.0), Ratio(8.0)),
            F9 => (Ratio(5.0), Ratio(10.0)),
            F11 => (Ratio(3.0), Floors(1.2)),
            F12 => (Millis(2.0), Millis(1.0)),
            C1 => (Ratio(1.5), Ratio(2.0)),
            C2 => (Ratio(1.3), Ratio(2.0)),
            C3 => (Ratio(10.0), Ratio(20.0)),
            C4 => (Ratio(10.0), Ratio(30.0)),
            L1 => (Ratio(15.0), Ratio(30.0)),
            Q1 | Q2 => (Floors(1.3), Floors(1.1)),
            L2 | L3 => (Either(2.0, 1.1), Floors(1.0)),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// At least a ratio of the best peer's time to ours, at most a multiple of the floor's, or the two.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Ratio(f64),
    Floors(f64),
    Both(f64, f64),
    Either(f64, f64),
    /// The most CPU time, in milliseconds.
    Millis(f64),
}

impl Target {
    /// `None` if it takes a contender that was not run to tell.
    pub(crate) fn is_met(self, ratio: Option<f64>, floors: Option<f64>, ns: f64) -> Option<bool> {
        Some(match self {
            Self::Ratio(least) => ratio? >= least,
            Self::Floors(most) => floors? <= most,
            Self::Both(least, most) => ratio? >= least && floors? <= most,
            Self::Either(least, most) => ratio? >= least || floors? <= most,
            Self::Millis(most) => ns <= most * 1e6,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ratio(least) => write!(f, "{least}x"),
            Self::Floors(most) => write!(f, "{most} floors"),
            Self::Both(least, most) => write!(f, "{least}x and {most} floors"),
            Self::Either(least, most) => write!(f, "{least}x or {most} floors"),
            Self::Millis(most) => write!(f, "{most} ms"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_row_or_a_letter() {
        assert_eq!(Row::named("f1"), Ok(vec![F1]));
        assert_eq!(Row::named("C"), Ok(vec![C1, C2, C3, C4]));
        assert!(Row::named("F13").is_err() && Row::named("").is_err());
    }

    #[test]
    fn a_target_of_two_parts_needs_both_or_either() {
        let (ratio, floors) = (Some(1.5), Some(1.1));
        assert_eq!(Target::Both(2.0, 1.25).is_met(ratio, floors, 0.0), Some(false));
        assert_eq!(Target::Either(2.0, 1.25).is_met(ratio, floors, 0.0), Some(true));
        assert_eq!(Target::Either(2.0, 1.25).is_met(ratio, None, 0.0), None);
    }
}
