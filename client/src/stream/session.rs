//! The codec's connection, and who waits for what on it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use harewire_codec::stream::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, Frame, HandshakeOptions, OwnedFrame,
    command,
};
use harewire_codec::{BString, SendBuffer};
use tokio::sync::oneshot;

use super::{Event, Options, cause};
use crate::Error;
use crate::error::{Result, unsent};
use crate::inbox::QueueId;
use crate::protocol::Protocol;

pub(super) type Inbox = crate::inbox::Inbox<Event>;
pub(super) type Caller = oneshot::Sender<OwnedFrame>;

pub(super) struct Session {
    pub(super) connection: ClientConnection,
    /// By correlation id. The response to a request that has none goes to nobody.
    pub(super) waiters: BTreeMap<u32, Waiter>,
    /// The subscriptions that have a receiver of their own, by id.
    pub(super) routes: BTreeMap<u8, Route>,
}

pub(super) struct Waiter {
    /// With none, the response is an event.
    pub(super) caller: Option<Caller>,
}

pub(super) struct Route {
    /// `None` from the end of its receiver until the broker has stopped.
    pub(super) queue: Option<QueueId>,
    pub(super) stream: BString,
    /// The correlation ids of the requests that start and end it.
    pub(super) subscribed_by: u32,
    pub(super) unsubscribed_by: Option<u32>,
}

impl Session {
    /// Sends `frame`. A request gets a correlation id, which is given back, and takes `caller` along.
    pub(super) fn send(&mut self, frame: Frame<'_>, caller: Option<Caller>) -> Result<Option<u32>> {
        let id = self.connection.send(frame).map_err(unsent)?;
        tracing::trace!(command = frame.name(), correlation_id = id, "sent");
        if let Some(id) = id {
            self.waiters.insert(id, Waiter { caller });
        }
        if let Frame::Unsubscribe(request) = frame
            && let Some(route) = self.routes.get_mut(&request.subscription_id)
        {
            route.unsubscribed_by = route.unsubscribed_by.or(id);
        }
        Ok(id)
    }

    /// Subscribes under a free id, and gives that and the correlation id.
    pub(super) fn subscribe(
        &mut self,
        request: command::Subscribe<'_>,
        queue: QueueId,
        caller: Caller,
    ) -> Result<(u8, u32)> {
        let id = self.connection.reserve_subscription_id().map_err(unsent)?;
        // Credit is only given back for a chunk, so a subscription that began with none would never
        // get any (spec/stream.md, "Credit").
        let own = command::Subscribe::new(
            id,
            request.stream(),
            request.offset(),
            request.credit().max(1),
        );
        let own = request.properties().map_or(own, |properties| own.with_properties(properties));
        let subscribed_by = self.connection.call(own).map_err(unsent)?;
        self.waiters.insert(subscribed_by, Waiter { caller: Some(caller) });
        let (queue, stream) = (Some(queue), request.stream().into());
        self.routes.insert(id, Route { queue, stream, subscribed_by, unsubscribed_by: None });
        Ok((id, subscribed_by))
    }

    pub(super) fn update_secret(&mut self, secret: &[u8], caller: Caller) -> Result<u32> {
        let id = self.connection.update_secret(secret).map_err(unsent)?;
        self.waiters.insert(id, Waiter { caller: Some(caller) });
        Ok(id)
    }

    /// Stops expecting a response that its caller no longer waits for.
    pub(super) fn forget(&mut self, id: u32) {
        self.waiters.remove(&id);
        let needs_it =
            |route: &Route| route.subscribed_by == id || route.unsubscribed_by == Some(id);
        if !self.routes.values().any(needs_it) {
            self.connection.forget(id);
        }
    }
}

impl Protocol for Session {
    const NAME: &str = "the Stream protocol";
    type Handshake = HandshakeOptions;
    type Event = Event;

    fn begin(options: &Options) -> Result<Self> {
        let mut codec = ClientOptions::from(options.handshake.clone());
        (codec.limits, codec.timeout) = (options.limits, Duration::MAX);
        let connection = ClientConnection::new(codec, Duration::ZERO).map_err(cause::of_login)?;
        Ok(Self { connection, waiters: BTreeMap::new(), routes: BTreeMap::new() })
    }

    fn log_in(&mut self, input: &mut &[u8], now: Duration) -> Result<bool> {
        let event = self.connection.handle_input(input, now).map_err(cause::of_connection)?;
        Ok(matches!(event, Some(ClientEvent::Opened)))
    }

    fn receive(&mut self, input: &Bytes, now: Duration, inbox: &mut Inbox) -> Result<usize> {
        let mut rest = &input[..];
        while let Some(event) =
            self.connection.handle_input(&mut rest, now).map_err(cause::of_connection)?
        {
            self.route_event(event, input, inbox)?;
        }
        Ok(input.len() - rest.len())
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

    fn abandon(&mut self, _: &Error) {
        self.waiters.clear();
        self.routes.clear();
    }

    fn unroute(&mut self, queue: QueueId, unread: Vec<Event>, _: &mut Inbox) {
        for event in unread {
            if let Event::ConsumerUpdate(update) = event {
                self.answer_for_the_gone(update);
            }
        }
        if let Some((&id, _)) = self.routes.iter().find(|(_, route)| route.queue == Some(queue)) {
            self.leave(id);
        }
    }
}
