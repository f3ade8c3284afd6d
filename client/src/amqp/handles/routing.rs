//! Taking each of the codec's events to the handle that waits for it.

use std::sync::atomic::Ordering::Relaxed;
use std::{mem, time::Duration};

use bytes::Bytes;
use harewire_codec::amqp::{
    self as codec, ClientConnection, ClientEvent, CloseReason, Confirm, ConsumerId, DeliveryRun,
    Method, Token,
};

use super::event::{Event, Item, oversized};
use super::message::{Message, Reply};
use super::route::ChannelRoute;
use crate::amqp::protocol::{nacked, returned};
use crate::error::{Error, ErrorKind, Result, closed_here};
use crate::protocol::Protocol;
use crate::shared::inbox::{Inbox, Item as _};
use crate::shared::routes::Key;
use crate::shared::state::{Request, Router, State};
use crate::shared::waiters::Topic;

impl Router for ClientConnection {
    type Item = Item;
    type Id = u16;
    type Own = ChannelRoute;
    type Token = Token;
    type Reply = Reply;

    fn receive(
        state: &mut State<Self>,
        block: &Bytes,
        input: &mut &[u8],
        now: Duration,
    ) -> Result<()> {
        let (mut rest, mut run) = (*input, None::<&mut DeliveryRun>);
        let outcome = loop {
            // Each move of an event is a copy that stalls, so it is matched where it is made.
            match state.connection.handle_input(&mut rest, now) {
                Ok(Some(ClientEvent::Delivery(delivery))) => {
                    if !run.as_mut().is_some_and(|run| run.push_next(&delivery)) {
                        let consumer = state.connection.consumer_of(&delivery);
                        let (queue, origin) = state.queue_for(delivery.channel(), consumer);
                        run = queue_delivery(&mut state.inbox, queue, origin, delivery, block);
                    }
                }
                Ok(Some(ClientEvent::Confirm(confirm))) => {
                    run = None;
                    state.route_confirm(confirm);
                }
                Ok(Some(ClientEvent::Closed)) => break Err(closed_here("connection")),
                Ok(Some(event)) => {
                    run = None;
                    state.route_event(event, block);
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(Self::cause(error)),
            }
        };
        *input = rest;
        outcome
    }

    fn release(state: &mut State<Self>, key: Key) {
        state.close_channel(key, &CloseReason::default());
    }

    fn end_route(state: &mut State<Self>, key: Key, cause: Error) {
        let route = state.routes.get(key);
        tracing::debug!(channel = route.id, %cause, "channel ended");
        for queue in mem::take(&mut route.own.consumers).into_values() {
            state.inbox.finish(queue, Item::last(cause.clone()), &cause);
        }
        let event = Item::Event(Event::ChannelClosed { channel: route.id, cause: cause.clone() });
        match state.inbox.or_main(key) {
            Key::MAIN => state.inbox.push(Key::MAIN, event, Some(cause.clone())),
            queue => state.inbox.finish(queue, event, &cause),
        }
        state.mark_ended(key, cause);
        state.routes.release_id(key);
    }

    fn unwatched(route: &ChannelRoute) -> Option<Topic> {
        let dropped = route.unconfirmed.iter().filter(|(_, is_awaited)| !**is_awaited);
        dropped.last().map(|(number, _)| Topic::Confirm(number))
    }

    /// A message that the request has fetched becomes an event.
    fn give_up(state: &mut State<Self>, _: Token, reply: Option<Result<Reply>>) {
        let event = reply.and_then(|reply| match reply {
            Ok(reply) => reply.into_message().map(Event::Fetched),
            Err(error) => error.oversized().cloned().map(Event::Oversized),
        });
        event.into_iter().for_each(|event| state.emit(event, None));
    }
}

/// Adds a delivery to its queue's run from this read or to a new one, and returns that run.
#[inline]
fn queue_delivery<'i>(
    inbox: &'i mut Inbox<Item>,
    queue: Key,
    origin: Key,
    delivery: codec::Delivery<'_>,
    block: &Bytes,
) -> Option<&'i mut DeliveryRun> {
    let item = inbox.push_shared(queue, |last| {
        let is_added = match last {
            Some(Item::Run(run, of)) => *of == origin && run.push(&delivery),
            _ => false,
        };
        (!is_added).then(|| Item::Run(DeliveryRun::new(delivery, block), origin))
    });
    if let Some(Item::Run(run, _)) = item { Some(run) } else { None }
}

impl State<ClientConnection> {
    /// Sends `channel.close`, unless the channel is closing or has ended.
    pub(super) fn close_channel(&mut self, key: Key, reason: &CloseReason) {
        let route = self.routes.get(key);
        if route.ended.is_none() && self.connection.close_channel(route.id, reason).is_ok() {
            self.start_close_timer(key, "channel.close");
            self.sent();
        }
    }

    fn route_event(&mut self, event: ClientEvent<'_>, block: &Bytes) {
        // A channel whose close has timed out has no route left, so its refusals are the connection's.
        let route = self.routes.find(event.channel().unwrap_or(0));
        let key = route.unwrap_or(Key::MAIN);
        let refusal = ClientConnection::refusal(&event);
        match event {
            // In confirm mode it comes again with its confirm, which says whether it is awaited.
            ClientEvent::Returned(message) if self.connection.awaits_confirm(&message) => {}
            ClientEvent::Returned(message) => {
                let event = Event::Returned(Message::new(message.detach(), Key::MAIN));
                self.emit(event, refusal);
            }
            ClientEvent::Oversized { message, consumer, token, .. } => {
                let (channel, error) = (message.channel(), || Err(oversized(message.clone())));
                let request = token.and_then(|token| self.end_request(key, token, error));
                match message.method() {
                    _ if matches!(request, Some(Request::Awaited(_))) => {}
                    // In confirm mode its confirm reports it.
                    Method::BasicReturn(_) if self.connection.is_confirming(channel) => {}
                    Method::BasicReturn(_) => self.emit(Event::Oversized(message), refusal),
                    _ => {
                        let (queue, _) = self.queue_for(channel, consumer);
                        self.inbox.push(queue, Item::Event(Event::Oversized(message)), None);
                    }
                }
            }
            ClientEvent::Reply { channel, token, reply, frame, .. } => {
                tracing::trace!(channel, method = reply.name(), "answered");
                let request = self.end_request(key, token, || Ok(Reply::Frame(frame.detach())));
                // An end has an event of its own.
                let is_end =
                    matches!(reply, Method::ChannelCloseOk(_) | Method::ConnectionCloseOk(_));
                if matches!(request, Some(Request::Event)) && !is_end {
                    self.emit(Event::Frame(frame.detach()), None);
                }
            }
            ClientEvent::Fetched { token, message, .. } => {
                let is_large = message.as_bytes().len() >= block.len() / 2;
                let message = if is_large { message.keep(block) } else { message.detach() };
                let message = Message::new(message, key);
                let request = self.end_request(key, token, || Ok(Reply::Fetched(message.clone())));
                if !matches!(request, Some(Request::Awaited(_))) {
                    self.emit(Event::Fetched(message), None);
                }
            }
            ClientEvent::Unanswered { token, .. } => {
                self.requests.remove(&token);
                self.pass_turn(key, token);
            }
            ClientEvent::Cancelled { channel, consumer_tag, consumer, .. } => {
                let text = format!("the broker cancelled the consumer {consumer_tag:?}");
                let cause = Error::new(ErrorKind::Cancelled, text);
                if !consumer.is_some_and(|consumer| self.end_consumer(key, consumer, cause)) {
                    self.emit(
                        Event::Cancelled { channel, consumer_tag: consumer_tag.into() },
                        None,
                    );
                }
            }
            ClientEvent::ConsumerEnded { consumer, .. } => {
                let text = "the consumer was cancelled from this side";
                self.end_consumer(key, consumer, Error::new(ErrorKind::ClosedLocally, text));
            }
            ClientEvent::Blocked { reason, .. } => {
                tracing::warn!(?reason, "the broker blocked the connection");
                self.emit(Event::Blocked { reason: reason.to_string() }, None);
            }
            ClientEvent::Unblocked => {
                tracing::info!("the broker unblocked the connection");
                self.emit(Event::Unblocked, None);
            }
            ClientEvent::Method { frame, .. } => {
                self.waiters.wake_topic(key, Topic::Flow);
                self.emit(Event::Frame(frame.detach()), None);
            }
            ClientEvent::ChannelClosed { .. } => {
                self.routes.get(key).refusals.add(refusal.as_ref());
                if route.is_some() {
                    Router::end_route(self, key, refusal.unwrap_or_else(|| closed_here("channel")));
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn route_confirm(&mut self, confirm: Confirm) {
        let key = self.routes.find(confirm.channel).unwrap_or(Key::MAIN);
        let (route, (first, last)) = (self.routes.get(key), confirm.numbers().into_inner());
        let refusal = match &confirm.returned {
            Some(message) => Some(returned(message)),
            None => (!confirm.ack).then(|| nacked(&confirm)),
        };
        let mut awaited = 0;
        for (number, is_awaited) in route.own.unconfirmed.handle_confirm(last, confirm.multiple) {
            awaited += 1;
            if let Some(refusal) = refusal.as_ref().filter(|_| is_awaited) {
                route.own.refused.insert(number, refusal.clone());
            }
        }
        route.refusals.add(refusal.as_ref());
        if awaited > 0 {
            let ChannelRoute { unconfirmed, refused, acked, .. } = &route.own;
            let next = unconfirmed.iter().next().map_or(last + 1, |(oldest, _)| oldest);
            acked.store(refused.keys().next().map_or(next, |&first| first.min(next)) - 1, Relaxed);
            self.waiters.wake((key, Topic::Confirm(first))..=(key, Topic::Confirm(last)));
        }
        if awaited <= last - first && key != Key::MAIN {
            let queue = self.inbox.or_main(key);
            if let Some(message) = confirm.returned.clone() {
                let event = Event::Returned(Message::new(message, Key::MAIN));
                self.inbox.push(queue, Item::Event(event), refusal.clone());
            }
            self.inbox.push(queue, Item::Event(Event::Confirm(confirm)), refusal);
        }
    }

    /// Returns the queue for the events of a channel or of one of its consumers, and the channel.
    #[inline]
    fn queue_for(&mut self, id: u16, consumer: Option<ConsumerId>) -> (Key, Key) {
        let key = self.routes.find(id).unwrap_or(Key::MAIN);
        let own = consumer.and_then(|id| self.routes.get(key).own.consumers.get(&id).copied());
        (own.unwrap_or_else(|| self.inbox.or_main(key)), key)
    }

    /// Queues an event for its channel's receiver, or for the connection's.
    fn emit(&mut self, event: Event, refusal: Option<Error>) {
        let (queue, key) = self.queue_for(event.channel().unwrap_or(0), None);
        self.routes.get(key).refusals.add(refusal.as_ref());
        self.inbox.push(queue, Item::Event(event), refusal);
    }

    fn end_request(
        &mut self,
        key: Key,
        token: Token,
        reply: impl FnOnce() -> Result<Reply>,
    ) -> Option<Request<Reply>> {
        self.pass_turn(key, token);
        self.answer(token, reply)
    }

    /// Lets the channel's next request go, if it was waiting for this one.
    fn pass_turn(&mut self, key: Key, token: Token) {
        if self.routes.get(key).own.request.take_if(|request| *request == token).is_some() {
            self.waiters.wake_first((key, Topic::Turn));
        }
    }

    /// Returns whether the consumer had a receiver of its own.
    fn end_consumer(&mut self, key: Key, consumer: ConsumerId, cause: Error) -> bool {
        let Some(queue) = self.routes.get(key).own.consumers.remove(&consumer) else {
            return false;
        };
        self.inbox.finish(queue, Item::last(cause.clone()), &cause);
        self.waiters.wake_topic(key, Topic::Answer(queue));
        true
    }
}
