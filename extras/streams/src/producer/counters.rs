//! What a producer has done so far.

/// What a producer has done since it was opened, in messages.
///
/// `sent` is always the sum of `confirmed`, `refused`, `unknown` and `in_flight`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ProducerCounters {
    /// Given a receipt.
    pub sent: u64,
    /// With the outcome [`Confirmed`](crate::Outcome::Confirmed).
    pub confirmed: u64,
    /// With the outcome [`Refused`](crate::Outcome::Refused).
    pub refused: u64,
    /// With the outcome [`Unknown`](crate::Outcome::Unknown).
    pub unknown: u64,
    /// With no outcome yet, be they gathering or written.
    pub in_flight: u64,
    /// Written again after a recovery. A message counts each time.
    pub resent: u64,
    /// How often the producer lost a stream's leader and found it again.
    pub recoveries: u64,
}

impl ProducerCounters {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            confirmed: self.confirmed + other.confirmed,
            refused: self.refused + other.refused,
            unknown: self.unknown + other.unknown,
            in_flight: self.in_flight + other.in_flight,
            resent: self.resent + other.resent,
            recoveries: self.recoveries + other.recoveries,
        }
    }
}
