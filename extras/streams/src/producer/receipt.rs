//! What became of a message.

use harewire_codec::stream::ResponseCode;

/// What became of a message. Each has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// A quorum has stored it, or had already under the same name and id.
    Confirmed,
    /// It is not in the stream: the broker refused it, the stream was deleted
    /// ([`ResponseCode::STREAM_DOES_NOT_EXIST`]), or it can never fit in a frame
    /// ([`ResponseCode::FRAME_TOO_LARGE`]).
    Refused(ResponseCode),
    /// No answer came before the deadline, or before the producer ended. It may be stored or not.
    Unknown,
}

impl harewire_recovery::Outcome for Outcome {
    const CONFIRMED: Self = Self::Confirmed;
    const UNKNOWN: Self = Self::Unknown;
}

/// A handle to one message's [`Outcome`]: await its `outcome()`, or call `try_outcome()`.
///
/// It costs no allocation and may be dropped: the message is still sent, and `flush` reports a
/// failure. Outcomes arrive in the order of sending, together for messages that were gathered
/// together.
pub type Receipt = harewire_recovery::Receipt<Outcome>;

/// A [`Receipt`] for each message of a batch, in its order.
pub type Receipts = harewire_recovery::Receipts<Outcome>;
