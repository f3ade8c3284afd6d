//! The part of a connection that is in the shared state: its phase and its codec.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use harewire_codec::amqp::{self, ContentMethod, Method, basic};
use harewire_codec::{Protocol, SendBuffer, SendError, stream};
use tokio::sync::Notify;

use crate::store::Message;

/// How long a client may take to log in, or to read the rest of the output at a close. RabbitMQ's
/// ten seconds for a login would fail tests on a busy machine.
pub(crate) const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Deliveries stay in their queues while this much waits to be written.
const DELIVERY_BACKLOG: usize = 1 << 20;

/// A client that has left this much unread is not read from. It is room for the confirms of a
/// million publishes, so that a client may send those before it reads.
const REPLY_BACKLOG: usize = 32 << 20;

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

pub(crate) struct Connection {
    pub(crate) codec: Codec,
    /// The address at which the client has reached us.
    pub(crate) local: IpAddr,
    /// The publish that a resource alarm has blocked. Nothing more is read until it has been
    /// handled.
    pub(crate) blocked_publish: Option<BlockedPublish>,
    pub(crate) wake: Arc<Notify>,
    phase: Phase,
}

/// The codec handles the login, channel states, closes and heartbeats.
pub(crate) enum Codec {
    Amqp(amqp::ServerConnection),
    Stream(stream::ServerConnection),
}

pub(crate) type Publish<'a> = amqp::Message<'a, basic::Publish<'static>>;

pub(crate) enum BlockedPublish {
    /// With its number for confirms.
    Amqp(Publish<'static>, Option<u64>),
    Stream(Box<stream::OwnedFrame>),
}

impl Connection {
    pub(crate) fn new(codec: Codec, local: IpAddr) -> Self {
        Self { codec, local, blocked_publish: None, wake: Arc::default(), phase: Phase::Opening }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        match self.codec {
            Codec::Amqp(_) => Protocol::Amqp,
            Codec::Stream(_) => Protocol::Stream,
        }
    }

    pub(crate) fn name(&self) -> Option<String> {
        match &self.codec {
            Codec::Amqp(codec) => codec.requested().connection_name.clone(),
            Codec::Stream(codec) => codec.requested().connection_name.clone(),
        }
    }

    pub(crate) fn client_can(&self, capability: &str) -> bool {
        matches!(&self.codec, Codec::Amqp(codec) if codec.client_can(capability))
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    /// Advances to `phase`, unless the connection is already past it.
    pub(crate) fn enter(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        self.blocked_publish = None;
        self.wake.notify_one();
    }

    pub(crate) fn takes_deliveries(&mut self) -> bool {
        self.phase == Phase::Open && self.output().len() < DELIVERY_BACKLOG
    }

    /// A codec that is not open is always polled, because only its next event reports a timeout.
    pub(crate) fn takes_input(&mut self) -> bool {
        let is_open = match &self.codec {
            Codec::Amqp(codec) => codec.is_open(),
            Codec::Stream(codec) => codec.is_open(),
        };
        self.phase < Phase::Ending
            && (!is_open || self.blocked_publish.is_none() && self.output().len() < REPLY_BACKLOG)
    }

    /// Handles heartbeats and timeouts that are due, and returns the next deadline.
    pub(crate) fn handle_timeouts(&mut self, now: Duration) -> Option<Duration> {
        let is_reading = self.blocked_publish.is_none();
        match &mut self.codec {
            Codec::Amqp(codec) => {
                codec.set_reading(is_reading, now);
                codec.handle_timeout(now);
                codec.poll_timeout()
            }
            Codec::Stream(codec) => {
                codec.set_reading(is_reading, now);
                codec.handle_timeout(now);
                codec.poll_timeout()
            }
        }
    }

    pub(crate) fn output(&mut self) -> &mut SendBuffer {
        match &mut self.codec {
            Codec::Amqp(codec) => codec.output(),
            Codec::Stream(codec) => codec.output(),
        }
    }

    /// Exchanges the output for an empty buffer. Returns whether deliveries had been held back.
    pub(crate) fn swap_output(&mut self, empty: &mut SendBuffer) -> bool {
        std::mem::swap(self.output(), empty);
        empty.len() >= DELIVERY_BACKLOG
    }

    pub(crate) fn send_method<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        self.on_amqp(|codec| codec.send(channel, method));
    }

    pub(crate) fn send_message<'a, M>(&mut self, channel: u16, method: M, message: &'a Message)
    where
        M: ContentMethod + Into<Method<'a>>,
    {
        let Message { properties, body, .. } = message;
        self.on_amqp(|codec| codec.send_message(channel, method, properties.view(), body));
    }

    /// Returns the correlation id of a request.
    pub(crate) fn send_command<'a>(
        &mut self,
        command: impl Into<stream::Frame<'a>>,
    ) -> Option<u32> {
        self.on_stream(|codec| codec.send(command)).flatten()
    }

    pub(crate) fn on_amqp(&mut self, send: impl FnOnce(&mut amqp::ServerConnection) -> Sent<()>) {
        self.write(|codec| match codec {
            Codec::Amqp(codec) => send(codec),
            Codec::Stream(_) => unreachable!("only AMQP 0-9-1 connections have channels"),
        });
    }

    pub(crate) fn on_stream<T>(
        &mut self,
        send: impl FnOnce(&mut stream::ServerConnection) -> Sent<T>,
    ) -> Option<T> {
        self.write(|codec| match codec {
            Codec::Stream(codec) => send(codec),
            Codec::Amqp(_) => unreachable!("only Stream connections have endpoints"),
        })
    }

    fn write<T>(&mut self, send: impl FnOnce(&mut Codec) -> Sent<T>) -> Option<T> {
        if self.phase >= Phase::Ending {
            return None;
        }
        if self.output().is_empty() {
            self.wake.notify_one();
        }
        let outcome = send(&mut self.codec);
        // A frame that cannot be written would leave the client waiting, so it ends the connection.
        if outcome.as_ref().is_err_and(|error| !matches!(error, SendError::Closed)) {
            self.enter(Phase::Ending);
        }
        outcome.ok()
    }
}

type Sent<T> = Result<T, SendError>;
