//! What a producer or publisher has done so far.

use std::ops::Add;

/// What a producer or publisher has done since it was opened, in messages.
///
/// `sent` is always the sum of `confirmed`, `returned`, `refused`, `unknown` and `in_flight`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ProducerCounters {
    /// Messages that have a receipt.
    pub sent: u64,
    /// Messages with the outcome `Confirmed`.
    pub confirmed: u64,
    /// Messages with the outcome `Returned`, which only AMQP 0-9-1 has.
    pub returned: u64,
    /// Messages with the outcome `Refused`.
    pub refused: u64,
    /// Messages with the outcome `Unknown`.
    pub unknown: u64,
    /// Messages with no outcome yet, whether they have been written or not.
    pub in_flight: u64,
    /// Messages written again after a recovery. A message counts each time.
    pub resent: u64,
    /// How often it lost its connection, channel or leader and recovered.
    pub recoveries: u64,
}

impl Add for ProducerCounters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            confirmed: self.confirmed + other.confirmed,
            returned: self.returned + other.returned,
            refused: self.refused + other.refused,
            unknown: self.unknown + other.unknown,
            in_flight: self.in_flight + other.in_flight,
            resent: self.resent + other.resent,
            recoveries: self.recoveries + other.recoveries,
        }
    }
}
