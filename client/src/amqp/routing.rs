//! Taking each of the codec's events to the one who waits for it.

use bytes::Bytes;
use harewire_codec::BStr;
use harewire_codec::amqp::{self as codec, ClientEvent, Method, RawFrame, Token, basic};

use super::message::Reply;
use super::session::{ConsumerRoute, Inbox, Receiver, Role, Session};
use super::status::fingerprint;
use super::{Delivery, Event, Message, cause};
use crate::error::{Result, closed_here};
use crate::inbox::{QueueId, Queued};
use crate::{Error, ErrorKind};

impl Session {
    #[inline(always)]
    pub(super) fn route_delivery(
        &mut self,
        delivery: codec::Delivery<'_>,
        input: &Bytes,
        inbox: &mut Inbox,
    ) {
        let Some(route) = self.route(delivery.channel()) else { return };
        let consumer = match route.consumers.is_empty() {
            true => None,
            false => route.consumers.get(delivery.method().consumer_tag).copied(),
        };
        let origin = route.status.serial;
        let queue = match consumer {
            None => route.queue,
            Some(ConsumerRoute { queue: Some(own), .. }) => own,
            Some(ConsumerRoute { no_ack, .. }) => {
                return self.give_back(Message::keep(delivery, input, origin), no_ack, inbox);
            }
        };
        if let Some(events) = inbox.place(queue, delivery.as_bytes().len()) {
            events.push_back(Event::Delivery(Message::keep(delivery, input, origin)));
        }
    }

    /// An error is why the connection ends.
    pub(super) fn route_event(
        &mut self,
        event: ClientEvent<'_>,
        input: &Bytes,
        inbox: &mut Inbox,
    ) -> Result<()> {
        match event {
            ClientEvent::Confirm(confirm) => {
                let Some(route) = self.route(confirm.channel) else { return Ok(()) };
                if route.has_awaited {
                    route.status.handle_confirm(confirm.clone());
                }
                if route.has_unawaited || !route.has_awaited {
                    inbox.push(route.queue, Event::Confirm(confirm));
                }
            }
            ClientEvent::Returned(message) => {
                let Some(route) = self.route(message.channel()) else { return Ok(()) };
                let basic::Return { exchange, routing_key, .. } = message.method();
                let print =
                    || fingerprint(exchange, routing_key, message.properties(), &message.body());
                let is_claimed = route.has_awaited && route.status.handle_return(print());
                if route.has_unawaited || !is_claimed {
                    inbox.push(route.queue, Event::Returned(Message::new(message.keep(input), 0)));
                }
            }
            ClientEvent::Reply { channel, token, reply, frame, .. } => {
                self.route_reply(channel, token, reply, frame, inbox);
            }
            ClientEvent::Fetched { token, message, .. } => {
                let origin = self.route(message.channel()).map_or(0, |route| route.status.serial);
                let reply = Reply::Fetched(Message::new(message.keep(input), origin));
                let unclaimed = match self.waiters.remove(&token).and_then(|waiter| waiter.caller) {
                    Some(caller) => caller.send(reply).err(),
                    None => Some(reply),
                };
                self.hand_over(unclaimed, inbox);
            }
            ClientEvent::Unanswered { token, .. } => drop(self.waiters.remove(&token)),
            ClientEvent::Cancelled { channel, consumer_tag, .. } => {
                let message = format!("the broker cancelled the consumer {consumer_tag:?}");
                let cause = Error::new(ErrorKind::Cancelled, message);
                if !self.end_consumer(channel, consumer_tag, cause, inbox) {
                    self.emit(
                        Event::Cancelled { channel, consumer_tag: consumer_tag.into() },
                        inbox,
                    );
                }
            }
            ClientEvent::Blocked { reason, .. } => {
                tracing::warn!(?reason, "the broker blocked the connection");
                self.emit(Event::Blocked { reason: reason.to_string() }, inbox);
            }
            ClientEvent::Unblocked => {
                tracing::info!("the broker unblocked the connection");
                self.emit(Event::Unblocked, inbox);
            }
            ClientEvent::Method { frame, .. } => self.emit(Event::Frame(frame.detach()), inbox),
            ClientEvent::ChannelClosed { channel, reason, .. } => {
                let cause = reason.map(|reason| cause::of_channel(channel, &reason));
                self.end_channel(channel, cause.unwrap_or_else(|| closed_here("channel")), inbox);
            }
            ClientEvent::Closed => return Err(closed_here("connection")),
            _ => {}
        }
        Ok(())
    }

    fn route_reply(
        &mut self,
        channel: u16,
        token: Token,
        reply: Method<'_>,
        frame: RawFrame<'_>,
        inbox: &mut Inbox,
    ) {
        tracing::trace!(channel, method = reply.name(), "answered");
        let waiter = self.waiters.remove(&token);
        match (reply, waiter.as_ref().and_then(|waiter| waiter.consumer)) {
            (Method::BasicConsumeOk(ok), Some(consumer)) => {
                self.start_consumer(channel, ok.consumer_tag, consumer);
            }
            (Method::BasicCancelOk(ok), _) => {
                self.end_own_consumer(channel, ok.consumer_tag, inbox)
            }
            _ => {}
        }
        match waiter.map(|waiter| waiter.caller) {
            // If the caller has given up, the reply goes to nobody.
            Some(Some(caller)) => drop(caller.send(Reply::Frame(frame.detach()))),
            // The end has an event of its own.
            _ if matches!(reply, Method::ChannelCloseOk(_) | Method::ConnectionCloseOk(_)) => {}
            Some(None) => self.emit(Event::Frame(frame.detach()), inbox),
            None => {}
        }
    }

    /// Queues an event for its channel's receiver, or for the connection's.
    fn emit(&mut self, event: Event, inbox: &mut Inbox) {
        let route = event.channel().and_then(|channel| self.route(channel));
        inbox.push(route.map_or(QueueId::MAIN, |route| route.queue), event);
    }

    /// Turns a fetched message that nobody claimed into an event, so that it is not lost.
    pub(super) fn hand_over(&mut self, unclaimed: Option<Reply>, inbox: &mut Inbox) {
        if let Some(message) = unclaimed.and_then(Reply::into_message) {
            self.emit(Event::Fetched(message.detach()), inbox);
        }
    }

    fn end_channel(&mut self, channel: u16, cause: Error, inbox: &mut Inbox) {
        tracing::debug!(channel, %cause, "channel ended");
        let Some(route) = self.take_route(channel) else { return };
        route.status.end(&cause);
        for queue in route.consumers.values().filter_map(|consumer| consumer.queue) {
            inbox.finish(queue, Event::last(cause.clone()));
        }
        let event = Event::ChannelClosed { channel, cause };
        if route.queue == QueueId::MAIN {
            inbox.push(route.queue, event)
        } else {
            inbox.finish(route.queue, event)
        }
    }

    /// The first delivery can be right behind the reply, so this cannot wait for the caller.
    fn start_consumer(&mut self, channel: u16, tag: &BStr, consumer: ConsumerRoute) {
        let Some(route) = self.route(channel) else { return };
        route.consumers.insert(tag.into(), consumer);
        match consumer.queue.and_then(|queue| self.receivers.get_mut(&queue)) {
            Some(receiver) => {
                receiver.role = Role::Consumer { tag: tag.into(), no_ack: consumer.no_ack };
            }
            None => self.cancel(channel, tag),
        }
    }

    pub(super) fn end_own_consumer(&mut self, channel: u16, tag: &BStr, inbox: &mut Inbox) {
        let cause =
            Error::new(ErrorKind::ClosedLocally, "the consumer was cancelled from this side");
        self.end_consumer(channel, tag, cause, inbox);
    }

    /// Says whether it had a receiver of its own.
    fn end_consumer(&mut self, channel: u16, tag: &BStr, cause: Error, inbox: &mut Inbox) -> bool {
        let consumer = self.route(channel).and_then(|route| route.consumers.remove(tag));
        if let Some(queue) = consumer.and_then(|consumer| consumer.queue) {
            inbox.finish(queue, Event::last(cause));
        }
        consumer.is_some()
    }

    pub(super) fn drop_receiver(&mut self, queue: QueueId, unread: Vec<Event>, inbox: &mut Inbox) {
        let Some(Receiver { channel, serial, role }) = self.receivers.remove(&queue) else {
            return;
        };
        let route = self.route(channel).filter(|route| route.status.serial == serial);
        match role {
            Role::Channel => {
                route.into_iter().for_each(|route| route.queue = QueueId::MAIN);
                for mut event in unread {
                    event.detach();
                    inbox.push(QueueId::MAIN, event);
                }
            }
            Role::Starting => {
                let starting = self.waiters.values_mut().filter_map(|w| w.consumer.as_mut());
                starting.filter(|c| c.queue == Some(queue)).for_each(|c| c.queue = None);
            }
            Role::Consumer { tag, no_ack } => {
                let consumer = route.and_then(|route| route.consumers.get_mut(&tag));
                if consumer.and_then(|c| c.queue.take_if(|own| *own == queue)).is_some() {
                    self.cancel(channel, tag.as_ref());
                }
                for event in unread {
                    if let Event::Delivery(delivery) = event {
                        self.give_back(delivery, no_ack, inbox);
                    }
                }
            }
        }
    }

    /// Nobody awaits the reply, so this does not wait for the channel's turn.
    fn cancel(&mut self, channel: u16, consumer_tag: &BStr) {
        self.connection.send(channel, basic::Cancel { consumer_tag, nowait: false }).ok();
    }

    /// Deals with a delivery whose consumer has been dropped.
    #[cold]
    fn give_back(&mut self, delivery: Delivery, no_ack: bool, inbox: &mut Inbox) {
        let channel = delivery.channel();
        let route = self.route(channel).filter(|route| route.status.serial == delivery.origin);
        match (no_ack, route) {
            (true, route) => {
                let queue = route.map_or(QueueId::MAIN, |route| route.queue);
                inbox.push(queue, Event::Delivery(delivery.detach()));
            }
            (false, Some(_)) => {
                let reject =
                    basic::Reject { delivery_tag: delivery.view().delivery_tag, requeue: true };
                self.connection.send(channel, reject).ok();
            }
            // The end of its channel has requeued it.
            (false, None) => {}
        }
    }
}
