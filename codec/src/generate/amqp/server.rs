//! The server of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;

use bstr::{BStr, BString};
use bytes::BytesMut;

use super::frames::{State, own, read_frame};
use crate::amqp::{Frame, Method, OwnedFrame, Reader, ReplyCode, ServerOptions, Table};
use crate::amqp::{access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::generate::choices::{Choices, VALID};
use crate::generate::conversation::{PlayError, Role};
use crate::lifecycle::Phase;

#[derive(Default)]
pub(super) struct Server {
    reader: Reader,
    tuning: connection::TuneOk,
    wants_blocked: bool,
    wants_cancels: bool,
    channels: BTreeMap<u16, Channel>,
    names_made: u32,
}

#[derive(Default)]
struct Channel {
    consumers: BTreeSet<BString>,
    deliveries: u64,
    /// The number of publishes since `confirm.select`.
    published: Option<u64>,
    unconfirmed: BTreeSet<u64>,
}

impl Role<OwnedFrame> for Server {
    fn handle_input(&mut self, input: &mut BytesMut, state: &mut State) -> Result<(), PlayError> {
        while let Some(frame) = read_frame(&mut self.reader, input)? {
            match (frame.view(), state.phase) {
                (Frame::ProtocolHeader(_), Phase::Opening) => greet(state),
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
        // Confirms are owed, so they go on after the choices have run out.
        let may_deliver = state.has_moves();
        let has_work = |channel: &Channel| {
            !channel.unconfirmed.is_empty() || (may_deliver && !channel.consumers.is_empty())
        };
        let busy = self.channels.iter().filter(|(_, channel)| has_work(channel));
        let busy: BTreeSet<u16> = busy.map(|(on, _)| *on).collect();
        if state.phase != Phase::Open || busy.is_empty() {
            return false;
        }
        let choices = &mut state.next_move();
        let on = choices.pick_from(busy.into_iter()).unwrap_or_default();
        let channel = self.channels.entry(on).or_default();
        let consumer = choices.pick_from(channel.consumers.iter()).cloned();
        match consumer.filter(|_| channel.unconfirmed.is_empty() || choices.flag()) {
            None => channel.confirm(on, choices, state),
            Some(tag) if self.wants_cancels && choices.one_in(16) => {
                channel.consumers.remove(&tag);
                state.send(on, basic::Cancel { consumer_tag: tag.as_ref(), nowait: true });
            }
            Some(tag) => {
                channel.deliveries += 1;
                let deliver = basic::Deliver {
                    consumer_tag: tag.as_ref(),
                    delivery_tag: channel.deliveries,
                    redelivered: choices.one_in(4),
                    exchange: choices.name().into(),
                    routing_key: choices.name().into(),
                };
                state.send_content(choices, (on, self.tuning.frame_max), deliver);
            }
        }
        true
    }
}

fn greet(state: &mut State) {
    let mut properties = ServerOptions::default().server_properties;
    properties.set("product", "RabbitMQ").expect(VALID);
    properties.set("version", "4.2.5").expect(VALID);
    let start = connection::Start {
        server_properties: properties.view(),
        mechanisms: "PLAIN AMQPLAIN EXTERNAL ANONYMOUS".into(),
        locales: "en_US".into(),
        ..Default::default()
    };
    state.send(0, start);
}

fn has_capability(properties: Table<'_>, name: &str) -> bool {
    let capabilities = properties.get("capabilities").ok().flatten().and_then(|all| all.as_table());
    capabilities.is_some_and(|table| table.get(name) == Ok(Some(true.into())))
}

impl Server {
    fn handle_connection(&mut self, method: Method<'_>, state: &mut State) {
        match (state.phase, method) {
            (Phase::Ended, _) => {}
            (Phase::Opening, Method::ConnectionStartOk(client)) => {
                let can = |name| has_capability(client.client_properties, name);
                self.wants_blocked = can("connection.blocked");
                self.wants_cancels = can("consumer_cancel_notify");
                let mut choices = state.login();
                let tune = connection::Tune {
                    channel_max: choices.pick(&[2047, 0]),
                    frame_max: choices.pick(&[131_072, 8192, 0]),
                    heartbeat: choices.pick(&[60, 0]),
                };
                state.send(0, tune);
            }
            (Phase::Opening, Method::ConnectionTuneOk(tuning)) => self.tuning = tuning,
            (Phase::Opening, Method::ConnectionOpen(_)) => {
                state.send(0, connection::OpenOk::default());
                state.phase = Phase::Open;
            }
            (Phase::Open, Method::ConnectionUpdateSecret(_)) => {
                state.send(0, connection::UpdateSecretOk {});
            }
            (_, Method::ConnectionClose(_)) => {
                state.send(0, connection::CloseOk {});
                state.phase = Phase::Ended;
            }
            (Phase::Closing, Method::ConnectionCloseOk(_)) => state.phase = Phase::Ended,
            _ => {}
        }
    }

    fn handle(&mut self, on: u16, method: Method<'_>, state: &mut State) {
        match method {
            Method::ChannelOpen(_) => {
                self.channels.insert(on, Channel::default());
                state.send(on, channel::OpenOk::default());
            }
            Method::ChannelClose(_) => {
                self.channels.remove(&on);
                state.send(on, channel::CloseOk {});
            }
            Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_) => {}
            _ if self.channels.contains_key(&on) => {
                let choices = &mut state.next_move();
                if !self.interrupt(on, method, choices, state) {
                    self.answer(on, method, choices, state);
                }
            }
            _ => {}
        }
    }

    /// Sometimes sends something before the answer, and returns whether that replaces the answer.
    fn interrupt(
        &mut self,
        on: u16,
        method: Method<'_>,
        choices: &mut Choices<'_>,
        state: &mut State,
    ) -> bool {
        match choices.byte() {
            224..232 if self.tuning.heartbeat != 0 => state.push(own(Frame::HEARTBEAT)),
            232..240 if self.wants_blocked => {
                state.send(0, connection::Blocked { reason: "low on memory".into() });
                state.send(0, connection::Unblocked {});
            }
            240..254 => {
                let codes = [
                    ReplyCode::NOT_FOUND,
                    ReplyCode::PRECONDITION_FAILED,
                    ReplyCode::ACCESS_REFUSED,
                ];
                let (reply_code, reply_text) = (choices.pick(&codes), "refused".into());
                let (class_id, method_id) = (method.class_id(), method.method_id());
                state.send(on, channel::Close { reply_code, reply_text, class_id, method_id });
                self.channels.remove(&on);
                return true;
            }
            254.. => {
                let (reply_code, reply_text) = (ReplyCode::CONNECTION_FORCED, "shutdown".into());
                state.send(0, connection::Close { reply_code, reply_text, ..Default::default() });
                state.phase = Phase::Closing;
                return true;
            }
            _ => {}
        }
        false
    }

    fn answer(
        &mut self,
        on: u16,
        method: Method<'_>,
        choices: &mut Choices<'_>,
        state: &mut State,
    ) {
        let (link, message_count) = ((on, self.tuning.frame_max), choices.number(4) as u32);
        let mut name = |given: &BStr, prefix: &str| {
            if !given.is_empty() {
                return BString::from(given);
            }
            self.names_made += 1;
            format!("{prefix}{}", self.names_made).into()
        };
        let channel = self.channels.entry(on).or_default();
        let made_up;
        let reply: Method<'_> = match method {
            Method::BasicPublish(publish) => {
                return channel.handle_publish(link, publish, choices, state);
            }
            Method::BasicGet(_) if choices.flag() => {
                channel.deliveries += 1;
                let (delivery_tag, routing_key) = (channel.deliveries, choices.name().into());
                let get_ok =
                    basic::GetOk { delivery_tag, routing_key, message_count, ..Default::default() };
                return state.send_content(choices, link, get_ok);
            }
            Method::BasicGet(_) => basic::GetEmpty::default().into(),
            Method::BasicConsume(consume) => {
                made_up = name(consume.consumer_tag, "amq.ctag-");
                channel.consumers.insert(made_up.clone());
                basic::ConsumeOk { consumer_tag: made_up.as_ref() }.into()
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
                channel.consumers.remove(consumer_tag);
                basic::CancelOk { consumer_tag }.into()
            }
            Method::ConfirmSelect(_) => {
                channel.published.get_or_insert(0);
                confirm::SelectOk {}.into()
            }
            Method::QueueDeclare(declare) => {
                made_up = name(declare.queue, "amq.gen-");
                let consumer_count = choices.number(4) as u32;
                queue::DeclareOk { queue: made_up.as_ref(), message_count, consumer_count }.into()
            }
            Method::QueueBind(_) => queue::BindOk {}.into(),
            Method::QueueUnbind(_) => queue::UnbindOk {}.into(),
            Method::QueuePurge(_) => queue::PurgeOk { message_count }.into(),
            Method::QueueDelete(_) => queue::DeleteOk { message_count }.into(),
            Method::ExchangeDeclare(_) => exchange::DeclareOk {}.into(),
            Method::ExchangeDelete(_) => exchange::DeleteOk {}.into(),
            Method::ExchangeBind(_) => exchange::BindOk {}.into(),
            Method::ExchangeUnbind(_) => exchange::UnbindOk {}.into(),
            Method::BasicQos(_) => basic::QosOk {}.into(),
            Method::BasicRecover(_) => basic::RecoverOk {}.into(),
            Method::BasicCredit(_) => basic::CreditOk { available: message_count }.into(),
            Method::ChannelFlow(flow) => channel::FlowOk { active: flow.active }.into(),
            Method::AccessRequest(_) => access::RequestOk { ticket: 1 }.into(),
            Method::TxSelect(_) => tx::SelectOk {}.into(),
            Method::TxCommit(_) => tx::CommitOk {}.into(),
            Method::TxRollback(_) => tx::RollbackOk {}.into(),
            _ => return,
        };
        if method.expects_reply() {
            state.send(on, reply);
        }
    }
}

impl Channel {
    fn handle_publish(
        &mut self,
        link: (u16, u32),
        publish: basic::Publish<'_>,
        choices: &mut Choices<'_>,
        state: &mut State,
    ) {
        let is_held_back = choices.flag();
        if publish.mandatory && choices.one_in(3) {
            let basic::Publish { exchange, routing_key, .. } = publish;
            let (reply_code, reply_text) = (ReplyCode::NO_ROUTE, "NO_ROUTE".into());
            let returned = basic::Return { reply_code, reply_text, exchange, routing_key };
            state.send_content(choices, link, returned);
        }
        if let Some(published) = &mut self.published {
            *published += 1;
            self.unconfirmed.insert(*published);
            if !is_held_back {
                self.confirm(link.0, choices, state);
            }
        }
    }

    /// Settles one publish or several, in any order, as a broker may.
    fn confirm(&mut self, on: u16, choices: &mut Choices<'_>, state: &mut State) {
        let Some(&delivery_tag) = choices.pick_from(self.unconfirmed.iter()) else { return };
        let multiple = choices.flag();
        self.unconfirmed.retain(|&tag| tag > delivery_tag || (tag < delivery_tag && !multiple));
        match choices.one_in(6) {
            false => state.send(on, basic::Ack { delivery_tag, multiple }),
            true => state.send(on, basic::Nack { delivery_tag, multiple, requeue: false }),
        }
    }
}
