//! The work that a contender is given.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::future::try_join_all;

use crate::row::Row;
use crate::varied::{VARIED, Varied};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) const HOST: &str = "127.0.0.1";
/// The queue or stream, which exists before a contender starts. C1's publishes reach it through
/// the default exchange, with no properties.
pub(crate) const TARGET: &str = "harewire-compare";

// With these names and a delivery-mode of 2, the F rows move the messages of the codec's rows.
pub(crate) const EXCHANGE: &str = "orders";
pub(crate) const ROUTING_KEY: &str = "orders.eu.created";
pub(crate) const CONSUMER_TAG: &str = "amq.ctag-0123456789abcdefghijkl";

/// The most publishes that may be unconfirmed in C1.
pub(crate) const AMQP_WINDOW: u64 = 1000;
/// The most publishes that may be unconfirmed in C3.
pub(crate) const STREAM_WINDOW: u64 = 10_000;
/// The publishes whose confirms a task awaits together in F8.
const ROUND: u64 = 100;
pub(crate) const PREFETCH: u16 = 1000;
pub(crate) const ACK_EVERY: u64 = 100;
/// Small bodies repeat after this many.
pub(crate) const PERIOD: u64 = 100;

/// The body of every large message.
pub(crate) static LARGE: LazyLock<Bytes> =
    LazyLock::new(|| (0..1 << 20).map(|at| (at % 251) as u8).collect());

/// One row's work, on a server at [`HOST`] that takes the login guest/guest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub(crate) row: Row,
    pub(crate) messages: u64,
    /// The port for the row's protocol.
    pub(crate) port: u16,
    /// Whether a floor polls its socket before each read.
    pub(crate) polls: bool,
    body_len: usize,
    varied: &'static [Varied],
}

impl Job {
    /// Rounds `messages` up to whole blocks.
    pub(crate) fn new(row: Row, messages: u64, port: u16) -> Self {
        Self {
            row,
            messages: messages.next_multiple_of(row.block()),
            port,
            polls: false,
            body_len: row.body_len(),
            varied: if row.is_varied() { &VARIED } else { &[] },
        }
    }

    /// The job that consumes what this one publishes, or publishes what it consumes.
    pub(crate) fn counterpart(&self) -> Self {
        let row = match self.row {
            Row::C1 => Row::C2,
            Row::C2 => Row::C1,
            Row::C3 => Row::C4,
            Row::C4 => Row::C3,
            _ => unreachable!("only a broker passes messages on"),
        };
        Self { row, ..*self }
    }

    pub(crate) fn amqp_uri(&self) -> String {
        let scheme = if self.row.has_tls() { "amqps" } else { "amqp" };
        format!("{scheme}://guest:guest@{HOST}:{}/%2f", self.port)
    }

    /// The routing key of the message at `index` in an F row.
    #[inline]
    pub(crate) fn key(&self, index: u64) -> &'static str {
        self.varied(index).map_or(ROUTING_KEY, |varied| varied.key)
    }

    #[inline]
    pub(crate) fn has_headers(&self, index: u64) -> bool {
        self.varied(index).is_some_and(|varied| varied.has_headers)
    }

    #[inline]
    fn varied(&self, index: u64) -> Option<&Varied> {
        if self.varied.is_empty() { None } else { self.varied.get((index % 2000) as usize) }
    }

    /// The publishes whose confirms a task awaits together.
    pub(crate) fn round(&self) -> u64 {
        if self.row == Row::F10 { self.row.block() } else { ROUND }
    }

    /// The body of a task's message at `index`.
    #[inline]
    pub(crate) fn body(&self, index: u64) -> &'static [u8] {
        static PATTERN: [u8; 512] = {
            let mut pattern = [0; 512];
            let mut at = 0;
            while at < pattern.len() {
                pattern[at] = at as u8;
                at += 1;
            }
            pattern
        };
        let len = self.varied(index).map_or(self.body_len, |varied| varied.body_len);
        PATTERN[(index % PERIOD) as usize..].get(..len).unwrap_or_else(|| &LARGE)
    }

    /// The messages of one task.
    pub(crate) fn share(&self) -> u64 {
        self.messages / self.row.tasks()
    }

    /// The indexes of a task's messages, `size` at a time.
    pub(crate) fn rounds(&self, size: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let total = self.share();
        (0..total).step_by(size as usize).map(move |start| start..total.min(start + size))
    }

    /// The indexes of the messages, in bursts of half a window. Publishers that wait for room for
    /// a whole burst write more at a time than those that follow each confirm.
    pub(crate) fn bursts(&self, window: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        self.rounds(window / 2)
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { job: *self, received: 0, expected: self.share() }
    }
}

/// Runs each future as a task of its own, and gives what they gave.
pub(crate) async fn spawn_all<T: Send + 'static>(
    tasks: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    try_join_all(tasks.into_iter().map(|task| async { tokio::spawn(task).await? })).await
}

/// Checks the number, order and content of what one task receives.
pub(crate) struct Tally {
    job: Job,
    received: u64,
    expected: u64,
}

impl Tally {
    /// Compares the whole body.
    #[inline]
    pub(crate) fn receive(&mut self, body: &[u8]) -> Result {
        self.count(body == self.job.body(self.received))
    }

    /// Compares the whole body with the one that starts as it does, whatever its place.
    #[inline]
    pub(crate) fn receive_in_any_order(&mut self, body: &[u8]) -> Result {
        self.count(body.first().is_some_and(|&first| body == self.job.body(first.into())))
    }

    /// Compares the routing key, and the length and last byte of the body, which costs too little
    /// to hide a fast client.
    #[inline]
    pub(crate) fn glance<'a>(
        &mut self,
        key: impl AsRef<[u8]>,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result {
        let seen = pieces.into_iter().fold((0, None), |(len, _), p| (len + p.len(), p.last()));
        let body = self.job.body(self.received);
        self.count(
            key.as_ref() == self.job.key(self.received).as_bytes()
                && seen == (body.len(), body.last()),
        )
    }

    #[inline]
    fn count(&mut self, is_right: bool) -> Result {
        if self.is_complete() || !is_right {
            return Err(wrong(self.received));
        }
        self.received += 1;
        Ok(())
    }

    /// Whether to acknowledge everything up to the last message now.
    pub(crate) fn is_ack_due(&self) -> bool {
        self.received.is_multiple_of(ACK_EVERY) || self.is_complete()
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.received == self.expected
    }
}

#[cold]
fn wrong(index: u64) -> Box<dyn std::error::Error + Send + Sync> {
    format!("message {index} is not what was published").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_cover_every_message_once() {
        let bursts: Vec<_> = Job::new(Row::C1, 1201, 0).bursts(1000).collect();
        assert_eq!(bursts, [0..500, 500..1000, 1000..1201]);
    }

    #[test]
    fn a_tally_refuses_a_repeat_a_gap_a_cut_and_an_extra() {
        let job = Job::new(Row::C2, 1201, 0);
        let mut tally = job.tally();
        tally.receive(job.body(0)).unwrap();
        for wrong in [job.body(0), job.body(2), &job.body(1)[..99]] {
            tally.receive(wrong).unwrap_err();
            tally.glance(ROUTING_KEY, [wrong]).unwrap_err();
        }
        tally.glance("other", [job.body(1)]).unwrap_err();
        tally.glance(ROUTING_KEY, job.body(1).chunks(30)).unwrap();
        (2..1201).for_each(|index| tally.receive(job.body(index)).unwrap());
        assert!(tally.is_complete() && tally.is_ack_due());
        tally.receive(job.body(1201)).unwrap_err();
    }
}
