//! Taking each of the codec's events to the handle that waits for it.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use harewire_codec::amqp::{
    self as codec, ClientConnection, ClientEvent, Confirm, ConsumerId, Content, DeliveryRun,
    Method, Oversized, Token,
};

use super::event::{Event, Item, pop_delivery};
use super::message::{Message, Reply};
use super::routes::{Owner, Request, Routes, Topic};
use crate::amqp::protocol::{channel_closed, nacked, returned};
use crate::error::{Result, closed_here};
use crate::protocol::Protocol;
use crate::shared::events::{Receiver, Source};
use crate::shared::inbox::{Entry, Inbox, Item as _, QueueId};
use crate::shared::state::{Router, State};
use crate::shared::waiters;
use crate::{Error, ErrorKind};

impl Router for Routes {
    type Protocol = ClientConnection;
    type Item = Item;
    type Topic = (u64, Topic);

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
                        let (queue, origin) = state.router.queue(delivery.channel(), consumer);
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
                Err(error) => break Err(ClientConnection::cause(error)),
            }
        };
        *input = rest;
        outcome
    }

    fn release(state: &mut State<Self>, queue: QueueId, unread: VecDeque<Entry<Item>>) {
        let Some(owner @ (Owner::Channel(serial) | Owner::Consumer(serial, _))) =
            state.router.owners.remove(&queue)
        else {
            return;
        };
        let mut heir = QueueId::MAIN;
        if let Some(channel) = state.router.channels.get_mut(&serial) {
            match owner {
                Owner::Channel(_) => channel.queue = QueueId::MAIN,
                Owner::Consumer(_, id) => _ = channel.consumers.remove(&id),
            }
            heir = channel.queue;
        }
        if let Owner::Consumer(_, id) = owner {
            state.connection.abandon(id);
        }
        for Entry { mut item, error, .. } in unread {
            match (owner, &mut item) {
                (Owner::Consumer(..), Item::Event(Event::Closed(_))) => {}
                (Owner::Consumer(_, id), item) if !id.no_ack() => {
                    requeue(&mut state.connection, id, item)
                }
                (_, Item::Run(run, _)) if run.is_empty() => {}
                _ => {
                    item.detach();
                    state.inbox.push(heir, item, error);
                }
            }
        }
    }

    fn end(state: &mut State<Self>, cause: &Error) {
        for channel in state.router.channels.values_mut() {
            channel.ended.get_or_insert_with(|| cause.clone());
        }
        // This has the codec release what it holds.
        state.connection.handle_eof();
        while let Ok(Some(_)) = state.connection.handle_input(&mut &[][..], Duration::ZERO) {}
    }

    fn collect_refusals(state: &mut State<Self>) {
        for channel in state.router.channels.values_mut() {
            state.refusals.append(&mut channel.refusals);
        }
    }

    fn expire_close(state: &mut State<Self>, channel: u64, cause: Error) {
        state.end_channel(channel, cause);
    }
}

impl Source<Event> for Receiver<Routes> {
    fn poll_event(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Option<Event>> {
        ready!(self.poll_fill(cx));
        Poll::Ready(pop_delivery(&mut self.current).map(Event::Delivery).or_else(|| {
            let Item::Event(event) = self.current.take()? else { unreachable!("no run is empty") };
            Some(event)
        }))
    }
}

/// Adds a delivery to its queue's run from this read or to a new one, and returns that run.
#[inline]
fn queue_delivery<'i>(
    inbox: &'i mut Inbox<Item>,
    queue: QueueId,
    origin: u64,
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

/// Returns the deliveries in `item` to their queue.
fn requeue(connection: &mut ClientConnection, consumer: ConsumerId, item: &mut Item) {
    match item {
        Item::Run(run, _) => run.drain().for_each(|unread| connection.requeue(consumer, &unread)),
        Item::Event(Event::Oversized(message)) => {
            let Method::BasicDeliver(method) = message.method() else { return };
            let (channel, properties) = (message.channel(), message.properties());
            if let Ok(head) =
                codec::Delivery::new(&Content { channel, method, properties, body: &[] }, 0)
            {
                connection.requeue(consumer, &head);
            }
        }
        Item::Event(_) => {}
    }
}

impl State<Routes> {
    fn route_event(&mut self, event: ClientEvent<'_>, block: &Bytes) {
        match event {
            // In confirm mode it comes again with its confirm, which says whether it is awaited.
            ClientEvent::Returned(message) if self.connection.awaits_confirm(&message) => {}
            ClientEvent::Returned(message) => {
                let refusal = returned(&message);
                self.emit_refusal(Event::Returned(Message::new(message.detach(), 0)), refusal);
            }
            ClientEvent::Oversized { message, consumer, token, .. } => {
                self.route_oversized(message, consumer, token);
            }
            ClientEvent::Reply { channel, token, reply, frame, .. } => {
                tracing::trace!(channel, method = reply.name(), "answered");
                match self.answer(channel, token, || Ok(Reply::Frame(frame.detach()))) {
                    // The end has an event of its own.
                    _ if matches!(
                        reply,
                        Method::ChannelCloseOk(_) | Method::ConnectionCloseOk(_)
                    ) => {}
                    Some(Request::Event) => self.emit(Event::Frame(frame.detach())),
                    _ => {}
                }
            }
            ClientEvent::Fetched { token, message, .. } => {
                let (channel, is_large) =
                    (message.channel(), message.as_bytes().len() >= block.len() / 2);
                let message = if is_large { message.keep(block) } else { message.detach() };
                let message = Message::new(message, self.router.queue(channel, None).1);
                let request = self.answer(channel, token, || Ok(Reply::Fetched(message.clone())));
                if !matches!(request, Some(Request::Awaited)) {
                    self.emit(Event::Fetched(message));
                }
            }
            ClientEvent::Unanswered { token, .. } => _ = self.router.requests.remove(&token),
            ClientEvent::Cancelled { channel, consumer_tag, consumer, .. } => {
                let text = format!("the broker cancelled the consumer {consumer_tag:?}");
                let cause = Error::new(ErrorKind::Cancelled, text);
                if !consumer.is_some_and(|consumer| self.end_consumer(consumer, cause)) {
                    self.emit(Event::Cancelled { channel, consumer_tag: consumer_tag.into() });
                }
            }
            ClientEvent::ConsumerEnded { consumer, .. } => {
                let text = "the consumer was cancelled from this side";
                self.end_consumer(consumer, Error::new(ErrorKind::ClosedLocally, text));
            }
            ClientEvent::Blocked { reason, .. } => {
                tracing::warn!(?reason, "the broker blocked the connection");
                self.emit(Event::Blocked { reason: reason.to_string() });
            }
            ClientEvent::Unblocked => {
                tracing::info!("the broker unblocked the connection");
                self.emit(Event::Unblocked);
            }
            ClientEvent::Method { channel, method, frame, .. } => {
                if let Method::ChannelFlow(_) = method {
                    self.waiters.wake(Topic::Flow.of(self.router.queue(channel, None).1));
                }
                self.emit(Event::Frame(frame.detach()));
            }
            ClientEvent::ChannelClosed { channel: id, reason, .. } => {
                let Some((serial, channel)) = self.router.by_id(id) else { return };
                let refusal = reason.map(|reason| channel_closed(id, &reason));
                refusal.iter().for_each(|refusal| channel.refusals.add(refusal.clone()));
                self.end_channel(serial, refusal.unwrap_or_else(|| closed_here("channel")));
            }
            _ => {}
        }
    }

    #[inline]
    fn route_confirm(&mut self, confirm: Confirm) {
        let Some((serial, channel)) = self.router.by_id(confirm.channel) else { return };
        let (first, last) = confirm.numbers().into_inner();
        let refusal = match &confirm.returned {
            Some(message) => Some(returned(message)),
            None => (!confirm.ack).then(|| nacked(&confirm)),
        };
        let mut awaited = 0;
        for (number, is_awaited) in channel.unconfirmed.handle_confirm(last, confirm.multiple) {
            awaited += 1;
            if let Some(refusal) = refusal.as_ref().filter(|_| is_awaited) {
                channel.refused.insert(number, refusal.clone());
            }
        }
        refusal.iter().for_each(|refusal| channel.refusals.add(refusal.clone()));
        if awaited > 0 {
            self.waiters
                .wake_range(Topic::Confirm(first).of(serial), Topic::Confirm(last).of(serial));
        }
        if awaited <= last - first {
            if let Some(message) = confirm.returned.clone() {
                let event = Event::Returned(Message::new(message, 0));
                self.inbox.push(channel.queue, Item::Event(event), refusal.clone());
            }
            self.inbox.push(channel.queue, Item::Event(Event::Confirm(confirm)), refusal);
        }
    }

    fn route_oversized(
        &mut self,
        message: Oversized,
        consumer: Option<ConsumerId>,
        token: Option<Token>,
    ) {
        let (channel, error) = (message.channel(), Error::from_oversized(message.clone()));
        let request = token.and_then(|token| self.answer(channel, token, || Err(error)));
        match message.method() {
            _ if matches!(request, Some(Request::Awaited)) => {}
            // In confirm mode its confirm reports it.
            Method::BasicReturn(_) if self.connection.is_confirming(channel) => {}
            Method::BasicReturn(_) => {
                let refusal = Error::new(ErrorKind::Returned, "no queue took a mandatory message");
                self.emit_refusal(Event::Oversized(message), refusal);
            }
            _ => {
                let (queue, _) = self.router.queue(channel, consumer);
                self.inbox.push(queue, Item::Event(Event::Oversized(message)), None);
            }
        }
    }

    /// Ends a request, and passes `reply` to its caller if there is one. Returns what it was.
    fn answer(
        &mut self,
        id: u16,
        token: Token,
        reply: impl FnOnce() -> Result<Reply>,
    ) -> Option<Request> {
        // A channel whose close has timed out has no waiters left.
        let (serial, channel) = self.router.by_id(id)?;
        if channel.request.take_if(|request| *request == token).is_some() {
            self.waiters.wake_first(Topic::Turn.of(serial));
        }
        let request = self.router.requests.remove(&token)?;
        if let Request::Awaited = request {
            self.router.requests.insert(token, Request::Answered(reply()));
            self.waiters.wake(Topic::Reply(token).of(serial));
        }
        Some(request)
    }

    /// Queues an event for its channel's receiver, or for the connection's.
    pub(super) fn emit(&mut self, event: Event) {
        let (queue, _) = self.router.queue(event.channel().unwrap_or(0), None);
        self.inbox.push(queue, Item::Event(event), None);
    }

    fn emit_refusal(&mut self, event: Event, refusal: Error) {
        if let Some((_, channel)) = event.channel().and_then(|id| self.router.by_id(id)) {
            channel.refusals.add(refusal.clone());
            self.inbox.push(channel.queue, Item::Event(event), Some(refusal));
        }
    }

    /// Returns whether the consumer had a receiver of its own.
    fn end_consumer(&mut self, consumer: ConsumerId, cause: Error) -> bool {
        let Some((serial, channel)) = self.router.by_id(consumer.channel()) else { return false };
        let Some(queue) = channel.consumers.remove(&consumer) else { return false };
        self.inbox.finish(queue, Item::last(cause.clone()), &cause);
        self.waiters.wake(Topic::Cancelled(consumer).of(serial));
        true
    }

    fn end_channel(&mut self, serial: u64, cause: Error) {
        self.stop_close_timer(serial);
        let channel = self.router.channel(serial);
        let (id, queue) = (channel.id, std::mem::replace(&mut channel.queue, QueueId::MAIN));
        tracing::debug!(channel = id, %cause, "channel ended");
        for queue in std::mem::take(&mut channel.consumers).into_values() {
            self.inbox.finish(queue, Item::last(cause.clone()), &cause);
        }
        let event = Item::Event(Event::ChannelClosed { channel: id, cause: cause.clone() });
        match queue {
            QueueId::MAIN => self.inbox.push(queue, event, Some(cause.clone())),
            _ => self.inbox.finish(queue, event, &cause),
        }
        channel.ended = Some(cause);
        self.router.serials.remove(&id);
        self.waiters.wake_range(Topic::Turn.of(serial), Topic::Ended.of(serial));
        self.waiters.wake(waiters::Topic::Room);
        self.forget_if_unused(serial);
    }

    /// Forgets a channel that has ended and has no handle.
    pub(super) fn forget_if_unused(&mut self, serial: u64) {
        let channel = self.router.channel(serial);
        if channel.ended.is_some() && !channel.has_handle {
            self.refusals.append(&mut channel.refusals);
            self.router.channels.remove(&serial);
        }
    }
}
