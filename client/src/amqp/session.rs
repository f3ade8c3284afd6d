//! The codec's connection, and who waits for what on it.

use std::collections::BTreeMap;
use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use harewire_codec::amqp::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, HandshakeOptions, Token,
};
use harewire_codec::{BString, SendBuffer};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::message::Reply;
use super::status::Status;
use super::{Event, Options, cause};
use crate::Error;
use crate::error::Result;
use crate::inbox::QueueId;
use crate::protocol::Protocol;

pub(super) type Inbox = crate::inbox::Inbox<Event>;

pub(super) struct Session {
    pub(super) connection: ClientConnection,
    /// By channel number. Channel 0 is the connection's own.
    routes: Vec<Option<Box<Route>>>,
    pub(super) waiters: BTreeMap<Token, Waiter>,
    /// Whose each queue of events is, apart from the connection's own.
    pub(super) receivers: BTreeMap<QueueId, Receiver>,
}

/// Where one channel's events go.
pub(super) struct Route {
    pub(super) status: Arc<Status>,
    pub(super) queue: QueueId,
    pub(super) consumers: BTreeMap<BString, ConsumerRoute>,
    /// Whether there have been publishes whose confirms are awaited, and others.
    pub(super) has_awaited: bool,
    pub(super) has_unawaited: bool,
}

#[derive(Clone, Copy)]
pub(super) struct ConsumerRoute {
    /// `None` from the drop of its `Consumer` until the broker has stopped.
    pub(super) queue: Option<QueueId>,
    pub(super) no_ack: bool,
}

/// The channel or consumer that has a queue of its own.
pub(super) struct Receiver {
    pub(super) channel: u16,
    pub(super) serial: u64,
    pub(super) role: Role,
}

pub(super) enum Role {
    Channel,
    /// Its `basic.consume` has not been answered.
    Starting,
    Consumer {
        tag: BString,
        no_ack: bool,
    },
}

/// What becomes of a reply.
#[derive(Default)]
pub(super) struct Waiter {
    /// With none, the reply is an event.
    pub(super) caller: Option<oneshot::Sender<Reply>>,
    /// Where the deliveries go of the consumer that it starts.
    pub(super) consumer: Option<ConsumerRoute>,
    /// Keeps the channel's next request back.
    pub(super) permit: Option<OwnedSemaphorePermit>,
}

impl Session {
    pub(super) fn add_route(&mut self, channel: u16) -> Arc<Status> {
        let (index, status) = (usize::from(channel), Status::new());
        if self.routes.len() <= index {
            self.routes.resize_with(index + 1, || None);
        }
        self.routes[index] = Some(Box::new(Route {
            status: status.clone(),
            queue: QueueId::MAIN,
            consumers: BTreeMap::new(),
            has_awaited: false,
            has_unawaited: false,
        }));
        status
    }

    #[inline]
    pub(super) fn route(&mut self, channel: u16) -> Option<&mut Route> {
        self.routes.get_mut(usize::from(channel))?.as_deref_mut()
    }

    pub(super) fn take_route(&mut self, channel: u16) -> Option<Box<Route>> {
        self.routes.get_mut(usize::from(channel))?.take()
    }
}

impl Protocol for Session {
    const NAME: &str = "AMQP 0-9-1";
    type Handshake = HandshakeOptions;
    type Event = Event;

    fn begin(options: &Options) -> Result<Self> {
        let mut codec = ClientOptions::from(options.handshake.clone());
        (codec.limits, codec.timeout) = (options.limits, Duration::MAX);
        let connection = ClientConnection::new(codec, Duration::ZERO).map_err(cause::of_login)?;
        Ok(Self {
            connection,
            routes: Vec::new(),
            waiters: BTreeMap::new(),
            receivers: BTreeMap::new(),
        })
    }

    fn log_in(&mut self, input: &mut &[u8], now: Duration) -> Result<bool> {
        let event = self.connection.handle_input(input, now).map_err(cause::of_connection)?;
        Ok(matches!(event, Some(ClientEvent::Opened)))
    }

    fn receive(&mut self, input: &Bytes, now: Duration, inbox: &mut Inbox) -> Result<usize> {
        let mut rest = &input[..];
        loop {
            // Each move of an event is a copy that stalls, so it is matched where it is made.
            match self.connection.handle_input(&mut rest, now) {
                Ok(Some(ClientEvent::Delivery(message))) => {
                    self.route_delivery(message, input, inbox)
                }
                Ok(Some(event)) => self.route_event(event, input, inbox)?,
                Ok(None) => return Ok(input.len() - rest.len()),
                Err(error) => return Err(cause::of_connection(error)),
            }
        }
    }

    #[inline]
    fn output(&mut self) -> &mut SendBuffer {
        self.connection.output()
    }

    fn poll_timeout(&self) -> Option<Duration> {
        self.connection.poll_timeout()
    }

    fn handle_eof(&mut self) {
        self.connection.handle_eof();
    }

    fn set_reading(&mut self, is_reading: bool, now: Duration) {
        self.connection.set_reading(is_reading, now);
    }

    fn input_wanted(&self, rest: &[u8]) -> usize {
        self.connection.input_wanted(rest)
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    fn close(&mut self) {
        self.connection.close(&CloseReason::default()).ok();
    }

    fn abandon(&mut self, cause: &Error) {
        self.routes.drain(..).flatten().for_each(|route| route.status.end(cause));
        self.waiters.clear();
        // This has the codec let go of what it holds.
        self.connection.handle_eof();
        while let Ok(Some(_)) = self.connection.handle_input(&mut &[][..], Duration::ZERO) {}
    }

    fn unroute(&mut self, queue: QueueId, unread: Vec<Event>, inbox: &mut Inbox) {
        self.drop_receiver(queue, unread, inbox);
    }

    fn blocked(&self) -> Option<&str> {
        self.connection.blocked()
    }
}
