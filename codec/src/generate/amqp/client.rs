//! The client of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;

use bstr::{BStr, BString};
use bytes::BytesMut;

use super::frames::{State, own, read_frame};
use crate::Secret;
use crate::amqp::{Frame, Method, OwnedFrame, ProtocolHeader, Reader, TableBuf};
use crate::amqp::{basic, channel, confirm, connection, exchange, queue, tx};
use crate::generate::choices::{Choices, Generate, VALID};
use crate::generate::conversation::{PlayError, Role};
use crate::lifecycle::Phase;

/// Few channels, so that each is used repeatedly.
const MAX_CHANNELS: u16 = 3;
const CAPABILITIES: [&str; 3] =
    ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"];

#[derive(Default)]
pub(super) struct Client {
    has_greeted: bool,
    reader: Reader,
    tuning: connection::TuneOk,
    channels: BTreeMap<u16, Channel>,
    /// The request that has not been answered, as its channel and ids. There is one at a time.
    awaited: Option<(u16, u16, u16)>,
    queues: BTreeSet<BString>,
    exchanges: BTreeSet<&'static str>,
    tags_made: u32,
}

#[derive(Default)]
struct Channel {
    mode: Option<Mode>,
    /// Whether each consumer acknowledges.
    consumers: BTreeMap<BString, bool>,
    /// Whether the last `basic.get` or `basic.consume` asked to acknowledge.
    asked_to_ack: bool,
    unsettled: BTreeSet<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Confirm,
    Transactional,
}

impl Role<OwnedFrame> for Client {
    fn handle_input(&mut self, input: &mut BytesMut, state: &mut State) -> Result<(), PlayError> {
        while let Some(frame) = read_frame(&mut self.reader, input)? {
            match (frame.view(), state.phase) {
                (_, Phase::Ended) => {}
                (Frame::Method { channel: 0, method }, _) => self.handle_connection(method, state),
                (Frame::Method { channel, method }, Phase::Open) => {
                    self.handle(channel, method, state)
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn act(&mut self, state: &mut State) -> bool {
        match state.phase {
            Phase::Opening if !self.has_greeted => {
                state.push(own(Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1)));
                self.has_greeted = true;
            }
            Phase::Open if self.awaited.is_some() => return false,
            Phase::Open if state.has_moves() => self.make_move(&mut state.next_move(), state),
            Phase::Open => {
                state.send(0, connection::Close::default());
                state.phase = Phase::Closing;
            }
            Phase::Opening | Phase::Closing | Phase::Ended => return false,
        }
        true
    }
}

impl Client {
    fn handle_connection(&mut self, method: Method<'_>, state: &mut State) {
        let credentials = state.credentials.clone();
        match (state.phase, method) {
            (Phase::Opening, Method::ConnectionStart(_)) => {
                let capabilities = CAPABILITIES.map(|name| (name, true));
                let capabilities = TableBuf::from_pairs(capabilities).expect(VALID);
                let properties =
                    TableBuf::from_pairs([("capabilities", &capabilities)]).expect(VALID);
                let start_ok = connection::StartOk {
                    client_properties: properties.view(),
                    mechanism: credentials.mechanism().into(),
                    response: credentials.response(),
                    locale: "en_US".into(),
                };
                state.send(0, start_ok);
            }
            (Phase::Opening, Method::ConnectionSecure(secure)) => {
                let answer = credentials.respond(secure.challenge);
                let response = answer.as_deref().map_or(credentials.response(), Secret::new);
                state.send(0, connection::SecureOk { response });
            }
            (Phase::Opening, Method::ConnectionTune(offer)) => self.tune(offer, state),
            (Phase::Opening, Method::ConnectionOpenOk(_)) => state.phase = Phase::Open,
            (_, Method::ConnectionClose(_)) => {
                state.send(0, connection::CloseOk {});
                state.phase = Phase::Ended;
            }
            (Phase::Closing, Method::ConnectionCloseOk(_)) => state.phase = Phase::Ended,
            _ => {}
        }
    }

    fn tune(&mut self, offer: connection::Tune, state: &mut State) {
        let mut choices = state.login();
        let lowest = crate::login::agree(8192, offer.frame_max);
        self.tuning = connection::TuneOk {
            channel_max: offer.channel_max,
            frame_max: choices.pick(&[offer.frame_max, lowest]),
            heartbeat: choices.pick(&[offer.heartbeat, 0]),
        };
        state.send(0, self.tuning);
        let virtual_host = state.virtual_host.clone();
        let virtual_host = virtual_host.as_str().into();
        state.send(0, connection::Open { virtual_host, ..Default::default() });
    }

    fn handle(&mut self, on: u16, method: Method<'_>, state: &mut State) {
        let awaited = self.awaited.filter(|&(channel, ..)| channel == on);
        if awaited.is_some_and(|(_, class, id)| method.answers(class, id)) {
            self.awaited = None;
        }
        if let Method::ChannelClose(_) = method {
            state.send(on, channel::CloseOk {});
            self.channels.remove(&on);
            // When two closes cross, each side still answers the other's.
            let own_close = (on, channel::CLASS_ID, channel::Close::METHOD_ID);
            self.awaited.take_if(|request| request.0 == on && *request != own_close);
        }
        let Some(channel) = self.channels.get_mut(&on) else { return };
        match method {
            Method::QueueDeclareOk(declared) => drop(self.queues.insert(declared.queue.into())),
            Method::BasicConsumeOk(started) => {
                channel.consumers.insert(started.consumer_tag.into(), channel.asked_to_ack);
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, nowait }) => {
                channel.consumers.remove(consumer_tag);
                if !nowait {
                    state.send(on, basic::CancelOk { consumer_tag });
                }
            }
            Method::BasicDeliver(m) if channel.consumers.get(m.consumer_tag) == Some(&true) => {
                channel.unsettled.insert(m.delivery_tag);
            }
            Method::BasicGetOk(m) if channel.asked_to_ack => {
                channel.unsettled.insert(m.delivery_tag);
            }
            Method::BasicRecoverOk(_) => channel.unsettled.clear(),
            Method::ChannelFlow(flow) => state.send(on, channel::FlowOk { active: flow.active }),
            _ => {}
        }
    }

    fn make_move(&mut self, choices: &mut Choices<'_>, state: &mut State) {
        let kind = choices.below(32);
        let most = crate::login::agree(MAX_CHANNELS, self.tuning.channel_max);
        let free = (1..=most).find(|number| !self.channels.contains_key(number));
        let open = choices.pick_from(self.channels.keys().copied());
        let Some(on) = open.filter(|_| kind != 30 || free.is_none()) else {
            let number = free.unwrap_or(1);
            self.channels.insert(number, Channel::default());
            return self.request(number, channel::Open::default(), state);
        };
        let has_deliveries = !self.channels[&on].unsettled.is_empty();
        match kind {
            0..4 => self.publish(on, choices, state),
            4..12 if has_deliveries => self.settle(on, choices, state),
            4..6 => self.publish(on, choices, state),
            6..14 => self.change_queues(on, choices, state),
            14..18 => self.change_exchanges(on, choices, state),
            18..25 => self.change_consumers(on, choices, state),
            25..29 => self.change_mode(on, choices, state),
            29 | 30 if self.tuning.heartbeat != 0 => state.push(own(Frame::HEARTBEAT)),
            29 | 30 => self.request(on, channel::Flow::default(), state),
            _ => {
                self.channels.remove(&on);
                self.request(on, channel::Close::default(), state);
            }
        }
    }

    fn request<'a>(&mut self, on: u16, method: impl Into<Method<'a>>, state: &mut State) {
        let method = method.into();
        self.awaited = method.expects_reply().then(|| (on, method.class_id(), method.method_id()));
        state.send(on, method);
    }

    fn channel(&mut self, on: u16) -> &mut Channel {
        self.channels.entry(on).or_default()
    }

    /// A queue that has been declared, if there is one.
    fn queue(&self, choices: &mut Choices<'_>) -> BString {
        choices.pick_from(self.queues.iter()).cloned().unwrap_or_else(|| "a".into())
    }

    fn exchange(&self, choices: &mut Choices<'_>) -> &'static BStr {
        choices.pick_from(self.exchanges.iter()).copied().unwrap_or("amq.topic").into()
    }

    fn publish(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let queue = self.queue(choices);
        let (exchange, routing_key) = match choices.flag() {
            false => ("".into(), queue.as_ref()),
            true => (self.exchange(choices), choices.name().into()),
        };
        let mandatory = choices.flag();
        let publish = basic::Publish { exchange, routing_key, mandatory, ..Default::default() };
        state.send_content(choices, (on, self.tuning.frame_max), publish);
    }

    fn settle(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let unsettled = &mut self.channel(on).unsettled;
        let Some(&delivery_tag) = choices.pick_from(unsettled.iter()) else { return };
        let (kind, requeue) = (choices.below(4), choices.flag());
        let multiple = kind != 3 && choices.flag();
        unsettled.retain(|&tag| tag > delivery_tag || (tag < delivery_tag && !multiple));
        match kind {
            0 | 1 => state.send(on, basic::Ack { delivery_tag, multiple }),
            2 => state.send(on, basic::Nack { delivery_tag, multiple, requeue }),
            _ => state.send(on, basic::Reject { delivery_tag, requeue }),
        }
    }

    fn change_queues(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let kind = if self.queues.is_empty() { 0 } else { choices.below(12) };
        let (known, exchange, name) = (self.queue(choices), self.exchange(choices), choices.name());
        let (ticket, nowait, [first, second]) =
            (0, choices.one_in(8), [(); 2].map(|()| choices.one_in(4)));
        let table = arguments(choices);
        let (queue, routing_key, arguments) = (known.as_ref(), name.into(), table.view());
        let method: Method<'_> = match kind {
            0..4 => {
                // The name decides the rest, so that declaring a queue again mostly succeeds.
                let is_server_named = first && !nowait;
                let exclusive = is_server_named || name == "b";
                let declare = queue::Declare {
                    queue: if is_server_named { "" } else { name }.into(),
                    durable: !exclusive,
                    exclusive,
                    auto_delete: name == "c",
                    nowait,
                    arguments,
                    ..Default::default()
                };
                declare.into()
            }
            4 => queue::Declare { queue, passive: true, ..Default::default() }.into(),
            5..9 => queue::Bind { ticket, queue, exchange, routing_key, nowait, arguments }.into(),
            9 => queue::Unbind { ticket, queue, exchange, routing_key, arguments }.into(),
            10 => queue::Purge { ticket, queue, nowait }.into(),
            _ => {
                self.queues.remove(queue);
                queue::Delete { ticket, queue, if_unused: first, if_empty: second, nowait }.into()
            }
        };
        self.request(on, method, state);
    }

    fn change_exchanges(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let kind = if self.exchanges.is_empty() { 0 } else { choices.below(7) };
        let ([source, destination], name) =
            ([(); 2].map(|()| self.exchange(choices)), choices.name());
        let (ticket, nowait, table) = (0, choices.one_in(8), arguments(choices));
        let (routing_key, arguments) = (name.into(), table.view());
        let method: Method<'_> = match kind {
            0..3 => {
                self.exchanges.insert(name);
                let kind = match name {
                    "a" => "direct",
                    "b" => "fanout",
                    "c" => "headers",
                    _ => "topic",
                };
                let (exchange, kind, auto_delete) = (name.into(), kind.into(), name == "c");
                let declare = exchange::Declare { exchange, kind, nowait, ..Default::default() };
                exchange::Declare { durable: true, auto_delete, arguments, ..declare }.into()
            }
            3 | 4 => exchange::Bind { ticket, destination, source, routing_key, nowait, arguments }
                .into(),
            5 => exchange::Unbind { ticket, destination, source, routing_key, nowait, arguments }
                .into(),
            _ => {
                self.exchanges.remove(name);
                let (exchange, if_unused) = (name.into(), choices.flag());
                exchange::Delete { ticket, exchange, if_unused, nowait }.into()
            }
        };
        self.request(on, method, state);
    }

    fn change_consumers(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        if self.queues.is_empty() {
            return self.change_queues(on, choices, state);
        }
        let (kind, known) = (choices.below(10), self.queue(choices));
        let (queue, no_ack, nowait) = (known.as_ref(), choices.one_in(4), choices.one_in(8));
        self.channel(on).asked_to_ack = !no_ack;
        let consumer = choices.pick_from(self.channel(on).consumers.keys()).cloned();
        match (kind, consumer) {
            (4 | 5, _) => self.request(on, basic::Get { ticket: 0, queue, no_ack }, state),
            (6, _) => self.request(on, basic::Recover::default(), state),
            (7, _) => {
                let (prefetch_count, global) = (choices.below(8) as u16, choices.one_in(8));
                self.request(on, basic::Qos { prefetch_size: 0, prefetch_count, global }, state);
            }
            (8 | 9, Some(tag)) => {
                self.channel(on).consumers.remove(&tag);
                self.request(on, basic::Cancel { consumer_tag: tag.as_ref(), nowait }, state);
            }
            _ => {
                self.tags_made += 1;
                let tag = BString::from(format!("consumer-{}", self.tags_made));
                let consumer_tag = if !nowait && choices.flag() { "".into() } else { tag.as_ref() };
                if nowait {
                    self.channel(on).consumers.insert(tag.clone(), !no_ack);
                }
                let (exclusive, table) = (choices.one_in(16), arguments(choices));
                let consume = basic::Consume { queue, consumer_tag, no_ack, ..Default::default() };
                let consume =
                    basic::Consume { exclusive, nowait, arguments: table.view(), ..consume };
                self.request(on, consume, state);
            }
        }
    }

    fn change_mode(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let wanted = choices.pick(&[Mode::Confirm, Mode::Confirm, Mode::Transactional]);
        let channel = self.channel(on);
        let method: Method<'_> = match (channel.mode, wanted) {
            (Some(Mode::Transactional), Mode::Confirm) => tx::Commit {}.into(),
            (Some(Mode::Transactional), Mode::Transactional) => tx::Rollback {}.into(),
            (None, Mode::Transactional) => tx::Select {}.into(),
            _ => confirm::Select { nowait: choices.one_in(8) }.into(),
        };
        channel.mode.get_or_insert(wanted);
        self.request(on, method, state);
    }
}

/// Most methods have no arguments.
fn arguments(choices: &mut Choices<'_>) -> TableBuf {
    if choices.one_in(4) { TableBuf::generate(choices) } else { TableBuf::new() }
}
