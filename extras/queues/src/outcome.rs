//! What became of a message.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{Message, ReplyCode, basic};

/// What became of a message. Each has exactly one outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Every queue that it was routed to has taken it.
    Confirmed,
    /// No queue is bound to take it. This is the message as the broker sent it back.
    Returned(Arc<Message<'static, basic::Return<'static>>>),
    /// It was not taken. If it has several queues, some of them may have it.
    Refused(Arc<Refusal>),
    /// No answer came before the confirm timeout, or before the publisher ended. It may be stored.
    Unknown,
}

/// Why a message was [refused](Outcome::Refused).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The code with which the broker closed the channel or the connection over the message. It is
    /// `None` for a nack, and for a message that could not be sent.
    pub code: Option<ReplyCode>,
    /// The reason, in one line.
    pub reason: String,
}

impl Outcome {
    pub(crate) fn refused(code: Option<ReplyCode>, reason: impl fmt::Display) -> Self {
        Self::Refused(Arc::new(Refusal { code, reason: reason.to_string() }))
    }
}

impl harewire_recovery::Outcome for Outcome {
    const CONFIRMED: Self = Self::Confirmed;
    const UNKNOWN: Self = Self::Unknown;
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Confirmed => f.write_str("confirmed"),
            Self::Returned(message) => {
                let basic::Return { exchange, routing_key, .. } = message.method();
                write!(f, "a message to {exchange:?} with the key {routing_key:?} reached no queue")
            }
            Self::Refused(refusal) => f.write_str(&refusal.reason),
            Self::Unknown => f.write_str("the broker did not answer in time"),
        }
    }
}

/// A handle to one message's [`Outcome`]: await its `outcome()`, or call `try_outcome()`.
///
/// It may be dropped: the message is still sent, and `flush` and `close` report a failure.
pub type Receipt = harewire_recovery::Receipt<Outcome>;
