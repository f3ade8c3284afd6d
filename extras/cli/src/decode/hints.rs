//! What the user has said about the input.

use clap::ValueEnum;
use harewire_codec::stream::Side;

use super::hex::radix::Radix;

#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    pub(super) content: Option<Content>,
    pub(super) from: Option<Side>,
    pub(super) radix: Option<Radix>,
}

/// What raw bytes can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Content {
    /// AMQP 0-9-1
    Amqp,
    /// The RabbitMQ Stream protocol
    Stream,
    /// One AMQP 1.0 message, as a stream record holds it
    Message,
}
