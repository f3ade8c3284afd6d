//! What all the stages of one run share.

use std::time::Duration;

use harewire_codec::stream::Side;

use super::output::Output;

pub(super) struct Session {
    pub(super) output: Output,
    /// What the user has said about the input.
    pub(super) content: Option<Content>,
    pub(super) from: Option<Side>,
    /// The time of the first packet.
    pub(super) start: Option<Duration>,
    /// How many connections have been found to speak either protocol, and how many are shown.
    pub(super) found: u64,
    pub(super) shown: u64,
    pub(super) encrypted: u64,
}

/// What raw bytes can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Content {
    /// AMQP 0-9-1
    Amqp,
    /// The RabbitMQ Stream protocol
    Stream,
    /// One AMQP 1.0 message, as a stream record holds it
    Message,
}

impl Session {
    pub(super) fn new(output: Output) -> Self {
        Self { output, content: None, from: None, start: None, found: 0, shown: 0, encrypted: 0 }
    }
}
