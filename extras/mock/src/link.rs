//! The part of a connection that others can reach: its phase and the bytes on their way out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use harewire_codec::amqp::{self, Content, ContentMethod, Method};
use harewire_codec::{EncodeError, stream};
use tokio::sync::Notify;

/// Deliveries stay in their queues while this much waits to be written.
const DELIVERY_BACKLOG: usize = 1 << 20;

/// A client that has left this much unread is not read from. It is room for the confirms of a
/// million publishes, so that a client may send those before it reads.
const REPLY_BACKLOG: usize = 32 << 20;

/// What a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// AMQP 0-9-1.
    Amqp,
    /// The RabbitMQ Stream protocol.
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Opening,
    Open,
    /// We have sent a close and wait for its answer.
    Closing,
    /// The socket closes once the output has been written.
    Ending,
    /// The socket closes at once.
    Dropped,
}

pub(crate) struct Link {
    pub(crate) protocol: Protocol,
    /// The address at which the client has reached us.
    pub(crate) local: IpAddr,
    pub(crate) name: Option<String>,
    pub(crate) heartbeat: Duration,
    pub(crate) frame_max: u32,
    /// Whether the client has published while publishers are blocked.
    pub(crate) blocked: bool,
    /// Whether an AMQP 0-9-1 client wants to hear of a cancelled consumer.
    pub(crate) cancel_notify: bool,
    /// Whether a Stream client reads version 2 of Deliver.
    pub(crate) deliver_v2: bool,
    pub(crate) wake: Arc<Notify>,
    phase: Phase,
    output: Vec<u8>,
}

impl Link {
    pub(crate) fn new(protocol: Protocol, local: IpAddr) -> Self {
        Self {
            protocol,
            local,
            name: None,
            heartbeat: Duration::ZERO,
            frame_max: 0,
            blocked: false,
            cancel_notify: false,
            deliver_v2: false,
            wake: Arc::default(),
            phase: Phase::Opening,
            output: Vec::new(),
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    /// Moves on to `phase`, and never back.
    pub(crate) fn enter(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        self.wake.notify_one();
    }

    pub(crate) fn takes_deliveries(&self) -> bool {
        self.phase == Phase::Open && self.output.len() < DELIVERY_BACKLOG
    }

    pub(crate) fn takes_input(&self) -> bool {
        self.phase < Phase::Ending && self.output.len() < REPLY_BACKLOG
    }

    /// Exchanges the output for an empty buffer. Says whether deliveries had been held back.
    pub(crate) fn swap_output(&mut self, empty: &mut Vec<u8>) -> bool {
        std::mem::swap(&mut self.output, empty);
        empty.len() >= DELIVERY_BACKLOG
    }

    pub(crate) fn send_heartbeat(&mut self) {
        match self.protocol {
            Protocol::Amqp => self.send_frame(amqp::Frame::HEARTBEAT),
            Protocol::Stream => self.send_command(stream::Frame::HEARTBEAT),
        }
    }

    pub(crate) fn send_frame(&mut self, frame: amqp::Frame<'_>) {
        self.write(|output| frame.encode(output));
    }

    pub(crate) fn send_method<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        self.send_frame(amqp::Frame::method(channel, method));
    }

    pub(crate) fn send_content<'a, M>(&mut self, content: Content<'a, M>)
    where
        M: ContentMethod + Into<Method<'a>>,
    {
        let frame_max = self.frame_max;
        self.write(|output| content.encode_relayed(output, frame_max));
    }

    pub(crate) fn send_command<'a>(&mut self, command: impl Into<stream::Frame<'a>>) {
        self.write(|output| command.into().encode(output));
    }

    /// A frame that cannot be written would leave the client waiting, so it ends the connection.
    fn write(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<(), EncodeError>) {
        if self.output.is_empty() {
            self.wake.notify_one();
        }
        if self.phase < Phase::Ending && encode(&mut self.output).is_err() {
            self.enter(Phase::Ending);
        }
    }
}
