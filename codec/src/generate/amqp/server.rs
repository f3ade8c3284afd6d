//! The server of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;

use bstr::{BStr, BString};
use bytes::BytesMut;

use super::{Stage, keep, next_heard};
use crate::amqp::{Frame, Method, OwnedFrame, Reader, ReplyCode, ServerOptions, Table};
use crate::amqp::{access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::generate::{Choices, PlayError, Role, VALID};
use crate::lifecycle::Phase;

#[derive(Default)]
pub(super) struct Server {
    reader: Reader,
    tuning: connection::TuneOk,
    hears_of_blocking: bool,
    hears_of_cancels: bool,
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
    fn listen(&mut self, input: &mut BytesMut, stage: &mut Stage) -> Result<(), PlayError> {
        while let Some(frame) = next_heard(&mut self.reader, input)? {
            match (frame.view(), stage.phase) {
                (Frame::ProtocolHeader(_), Phase::Opening) => greet(stage),
                (Frame::Method { channel: 0, method }, _) => self.hear_connection(method, stage),
                (Frame::Method { channel, method }, Phase::Open) => {
                    self.hear(channel, method, stage)
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) -> bool {
        // Confirms are owed, so they go on after the choices have run out.
        let may_deliver = stage.has_moves();
        let has_work = |state: &Channel| {
            !state.unconfirmed.is_empty() || (may_deliver && !state.consumers.is_empty())
        };
        let busy = self.channels.iter().filter(|(_, state)| has_work(state));
        let busy: BTreeSet<u16> = busy.map(|(on, _)| *on).collect();
        if stage.phase != Phase::Open || busy.is_empty() {
            return false;
        }
        let bytes = stage.next_move();
        let choices = &mut Choices::tame(&bytes);
        let on = choices.pick_from(busy.into_iter()).unwrap_or_default();
        let state = self.channels.entry(on).or_default();
        let consumer = choices.pick_from(state.consumers.iter()).cloned();
        match consumer.filter(|_| state.unconfirmed.is_empty() || choices.flag()) {
            None => state.confirm(on, choices, stage),
            Some(tag) if self.hears_of_cancels && choices.one_in(16) => {
                state.consumers.remove(&tag);
                stage.say(on, basic::Cancel { consumer_tag: tag.as_ref(), nowait: true });
            }
            Some(tag) => {
                state.deliveries += 1;
                let deliver = basic::Deliver {
                    consumer_tag: tag.as_ref(),
                    delivery_tag: state.deliveries,
                    redelivered: choices.one_in(4),
                    exchange: choices.name().into(),
                    routing_key: choices.name().into(),
                };
                stage.say_content(choices, (on, self.tuning.frame_max), deliver);
            }
        }
        true
    }
}

fn greet(stage: &mut Stage) {
    let mut properties = ServerOptions::default().server_properties;
    properties.set("product", "RabbitMQ").expect(VALID);
    properties.set("version", "4.2.5").expect(VALID);
    let start = connection::Start {
        server_properties: properties.view(),
        mechanisms: "PLAIN AMQPLAIN EXTERNAL ANONYMOUS".into(),
        locales: "en_US".into(),
        ..Default::default()
    };
    stage.say(0, start);
}

fn has_capability(properties: Table<'_>, name: &str) -> bool {
    let capabilities = properties.get("capabilities").ok().flatten().and_then(|all| all.as_table());
    capabilities.is_some_and(|table| table.get(name) == Ok(Some(true.into())))
}

impl Server {
    fn hear_connection(&mut self, method: Method<'_>, stage: &mut Stage) {
        match (stage.phase, method) {
            (Phase::Ended, _) => {}
            (Phase::Opening, Method::ConnectionStartOk(client)) => {
                let can = |name| has_capability(client.client_properties, name);
                self.hears_of_blocking = can("connection.blocked");
                self.hears_of_cancels = can("consumer_cancel_notify");
                let login = stage.login();
                let mut choices = Choices::tame(&login);
                let tune = connection::Tune {
                    channel_max: choices.pick(&[2047, 0]),
                    frame_max: choices.pick(&[131_072, 8192, 0]),
                    heartbeat: choices.pick(&[60, 0]),
                };
                stage.say(0, tune);
            }
            (Phase::Opening, Method::ConnectionTuneOk(tuning)) => self.tuning = tuning,
            (Phase::Opening, Method::ConnectionOpen(_)) => {
                stage.say(0, connection::OpenOk::default());
                stage.phase = Phase::Open;
            }
            (Phase::Open, Method::ConnectionUpdateSecret(_)) => {
                stage.say(0, connection::UpdateSecretOk {});
            }
            (_, Method::ConnectionClose(_)) => {
                stage.say(0, connection::CloseOk {});
                stage.phase = Phase::Ended;
            }
            (Phase::Closing, Method::ConnectionCloseOk(_)) => stage.phase = Phase::Ended,
            _ => {}
        }
    }

    fn hear(&mut self, on: u16, method: Method<'_>, stage: &mut Stage) {
        match method {
            Method::ChannelOpen(_) => {
                self.channels.insert(on, Channel::default());
                stage.say(on, channel::OpenOk::default());
            }
            Method::ChannelClose(_) => {
                self.channels.remove(&on);
                stage.say(on, channel::CloseOk {});
            }
            Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_) => {}
            _ if self.channels.contains_key(&on) => {
                let bytes = stage.next_move();
                let choices = &mut Choices::tame(&bytes);
                if !self.interrupt(on, method, choices, stage) {
                    self.answer(on, method, choices, stage);
                }
            }
            _ => {}
        }
    }

    /// Now and then says something ahead of the answer, and returns whether it takes its place.
    fn interrupt(
        &mut self,
        on: u16,
        method: Method<'_>,
        choices: &mut Choices<'_>,
        stage: &mut Stage,
    ) -> bool {
        match choices.byte() {
            224..232 if self.tuning.heartbeat != 0 => stage.push(keep(Frame::HEARTBEAT)),
            232..240 if self.hears_of_blocking => {
                stage.say(0, connection::Blocked { reason: "low on memory".into() });
                stage.say(0, connection::Unblocked {});
            }
            240..254 => {
                let codes = [
                    ReplyCode::NOT_FOUND,
                    ReplyCode::PRECONDITION_FAILED,
                    ReplyCode::ACCESS_REFUSED,
                ];
                let (reply_code, reply_text) = (choices.pick(&codes), "refused".into());
                let (class_id, method_id) = (method.class_id(), method.method_id());
                stage.say(on, channel::Close { reply_code, reply_text, class_id, method_id });
                self.channels.remove(&on);
                return true;
            }
            254.. => {
                let (reply_code, reply_text) = (ReplyCode::CONNECTION_FORCED, "shutdown".into());
                stage.say(0, connection::Close { reply_code, reply_text, ..Default::default() });
                stage.phase = Phase::Closing;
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
        stage: &mut Stage,
    ) {
        let (link, message_count) = ((on, self.tuning.frame_max), choices.number(4) as u32);
        let mut name = |given: &BStr, prefix: &str| {
            self.names_made += u32::from(given.is_empty());
            if given.is_empty() {
                format!("{prefix}{}", self.names_made).into()
            } else {
                BString::from(given)
            }
        };
        let state = self.channels.entry(on).or_default();
        let made_up;
        let reply: Method<'_> = match method {
            Method::BasicPublish(publish) => return state.take(link, publish, choices, stage),
            Method::BasicGet(_) if choices.flag() => {
                state.deliveries += 1;
                let (delivery_tag, routing_key) = (state.deliveries, choices.name().into());
                let get_ok =
                    basic::GetOk { delivery_tag, routing_key, message_count, ..Default::default() };
                return stage.say_content(choices, link, get_ok);
            }
            Method::BasicGet(_) => basic::GetEmpty::default().into(),
            Method::BasicConsume(consume) => {
                made_up = name(consume.consumer_tag, "amq.ctag-");
                state.consumers.insert(made_up.clone());
                basic::ConsumeOk { consumer_tag: made_up.as_ref() }.into()
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
                state.consumers.remove(consumer_tag);
                basic::CancelOk { consumer_tag }.into()
            }
            Method::ConfirmSelect(_) => {
                state.published.get_or_insert(0);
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
            stage.say(on, reply);
        }
    }
}

impl Channel {
    fn take(
        &mut self,
        link: (u16, u32),
        publish: basic::Publish<'_>,
        choices: &mut Choices<'_>,
        stage: &mut Stage,
    ) {
        let is_held_back = choices.flag();
        if publish.mandatory && choices.one_in(3) {
            let basic::Publish { exchange, routing_key, .. } = publish;
            let (reply_code, reply_text) = (ReplyCode::NO_ROUTE, "NO_ROUTE".into());
            let returned = basic::Return { reply_code, reply_text, exchange, routing_key };
            stage.say_content(choices, link, returned);
        }
        if let Some(published) = &mut self.published {
            *published += 1;
            self.unconfirmed.insert(*published);
            if !is_held_back {
                self.confirm(link.0, choices, stage);
            }
        }
    }

    /// Settles one publish or several, in any order, as a broker may.
    fn confirm(&mut self, on: u16, choices: &mut Choices<'_>, stage: &mut Stage) {
        let Some(&delivery_tag) = choices.pick_from(self.unconfirmed.iter()) else { return };
        let multiple = choices.flag();
        self.unconfirmed.retain(|&tag| tag > delivery_tag || (tag < delivery_tag && !multiple));
        match choices.one_in(6) {
            false => stage.say(on, basic::Ack { delivery_tag, multiple }),
            true => stage.say(on, basic::Nack { delivery_tag, multiple, requeue: false }),
        }
    }
}
