//! A channel, and where each of its methods goes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use harewire_codec::BString;
use harewire_codec::amqp::{
    Method, ReplyCode, access, basic, channel, confirm, exchange, queue, tx,
};

use super::checks::check_method;
use super::publish::Publication;
use super::session::Blame;
use super::settle::{Delivery, Verdict};
use super::{ConsumerId, Fault};
use crate::ConnectionId;
use crate::state::State;
use crate::store::QueueId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChannelId {
    pub(super) connection: ConnectionId,
    pub(super) number: u16,
}

impl ChannelId {
    pub(crate) fn all(connection: ConnectionId) -> RangeInclusive<Self> {
        Self { connection, number: 0 }..=Self { connection, number: u16::MAX }
    }
}

#[derive(Default)]
pub(crate) struct Channel {
    /// Whether we have sent a close and wait for its answer.
    pub(super) closing: bool,
    pub(crate) consumers: BTreeMap<BString, ConsumerId>,
    /// The tag and the address of the consumer of direct replies.
    pub(super) replies: Option<(BString, BString)>,
    /// What an empty queue name stands for.
    pub(super) last_queue: Option<BString>,
    pub(super) prefetch: u16,
    pub(super) global_prefetch: u16,
    /// The deliveries that count against the global prefetch.
    pub(super) in_flight: usize,
    pub(super) last_delivery: u64,
    pub(super) unacked: BTreeMap<u64, Delivery>,
    pub(super) mode: Mode,
}

#[derive(Default)]
pub(super) enum Mode {
    #[default]
    Plain,
    Confirming {
        last_publish: u64,
    },
    Transactional(Transaction),
}

#[derive(Default)]
pub(super) struct Transaction {
    pub(super) publications: Vec<Publication>,
    pub(super) verdicts: Vec<(u64, Delivery, Verdict)>,
}

impl Channel {
    /// The number of a queue's messages that are not settled yet.
    pub(crate) fn holds_from(&self, queue: QueueId) -> usize {
        let uncommitted = match &self.mode {
            Mode::Transactional(transaction) => &transaction.verdicts[..],
            _ => &[],
        };
        let held = self.unacked.values().chain(uncommitted.iter().map(|(_, delivery, _)| delivery));
        held.filter(|delivery| delivery.queue == queue).count()
    }

    /// Forgets the open transaction. What it had settled is unacknowledged again.
    fn roll_back(&mut self) -> Result<(), Fault> {
        let verdicts = self.take_transaction()?.verdicts;
        self.unacked.extend(verdicts.into_iter().map(|(tag, delivery, _)| (tag, delivery)));
        Ok(())
    }

    fn take_transaction(&mut self) -> Result<Transaction, Fault> {
        match &mut self.mode {
            Mode::Transactional(transaction) => Ok(std::mem::take(transaction)),
            _ => Err(Fault::precondition("channel is not transactional")),
        }
    }
}

impl State {
    pub(super) fn channel(&mut self, id: ChannelId) -> &mut Channel {
        self.channels.get_mut(&id).expect("a channel outlives its methods and consumers")
    }

    pub(super) fn send<'a>(&mut self, id: ChannelId, method: impl Into<Method<'a>>) {
        self.link(id.connection).send_method(id.number, method);
    }

    pub(super) fn handle_method(&mut self, id: ChannelId, method: Method<'_>) -> Result<(), Fault> {
        check_method(method)?;
        let name: BString;
        let reply: Method<'_> = match method {
            Method::ChannelOpen(_) => {
                return Err(Fault::new(ReplyCode::CHANNEL_ERROR, "second 'channel.open' seen"));
            }
            Method::ChannelClose(_) => {
                self.release_channel(id);
                channel::CloseOk {}.into()
            }
            Method::ChannelFlow(flow) if flow.active => channel::FlowOk { active: true }.into(),
            Method::ChannelFlow(_) => return Err(Fault::not_implemented("active=false")),
            Method::AccessRequest(_) => access::RequestOk { ticket: 1 }.into(),

            Method::ExchangeDeclare(declare) => {
                self.declare_exchange(declare)?;
                exchange::DeclareOk {}.into()
            }
            Method::ExchangeDelete(delete) => {
                self.delete_exchange(delete)?;
                exchange::DeleteOk {}.into()
            }
            Method::ExchangeBind(m) => {
                self.bind_exchange(m.source, m.destination, m.routing_key, m.arguments, true)?;
                exchange::BindOk {}.into()
            }
            Method::ExchangeUnbind(m) => {
                self.bind_exchange(m.source, m.destination, m.routing_key, m.arguments, false)?;
                exchange::UnbindOk {}.into()
            }

            Method::QueueDeclare(declare) => {
                let (message_count, consumer_count);
                (name, message_count, consumer_count) = self.declare_queue(id, declare)?;
                queue::DeclareOk { queue: name.as_ref(), message_count, consumer_count }.into()
            }
            Method::QueueBind(m) => {
                self.bind_queue(id, m.exchange, m.queue, m.routing_key, m.arguments, true)?;
                queue::BindOk {}.into()
            }
            Method::QueueUnbind(m) => {
                self.bind_queue(id, m.exchange, m.queue, m.routing_key, m.arguments, false)?;
                queue::UnbindOk {}.into()
            }
            Method::QueuePurge(purge) => {
                queue::PurgeOk { message_count: self.purge(id, purge.queue)? }.into()
            }
            Method::QueueDelete(delete) => {
                queue::DeleteOk { message_count: self.handle_queue_delete(id, delete)? }.into()
            }

            Method::BasicQos(qos) => {
                self.set_prefetch(id, qos)?;
                basic::QosOk {}.into()
            }
            Method::BasicConsume(consume) => {
                name = self.consume(id, consume)?;
                basic::ConsumeOk { consumer_tag: name.as_ref() }.into()
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
                self.cancel(id, consumer_tag);
                basic::CancelOk { consumer_tag }.into()
            }
            Method::BasicGet(get) => return self.get(id, get),
            Method::BasicAck(m) => return self.judge(id, m.delivery_tag, m.multiple, Verdict::Ack),
            Method::BasicNack(m) => {
                return self.judge(id, m.delivery_tag, m.multiple, Verdict::refusal(m.requeue));
            }
            Method::BasicReject(m) => {
                return self.judge(id, m.delivery_tag, false, Verdict::refusal(m.requeue));
            }
            Method::BasicRecover(basic::Recover { requeue })
            | Method::BasicRecoverAsync(basic::RecoverAsync { requeue }) => {
                if !requeue {
                    return Err(Fault::not_implemented("requeue=false"));
                }
                self.requeue_all(id);
                basic::RecoverOk {}.into()
            }

            Method::ConfirmSelect(_) => {
                self.select(id, Mode::Confirming { last_publish: 0 })?;
                confirm::SelectOk {}.into()
            }
            Method::TxSelect(_) => {
                self.select(id, Mode::Transactional(Transaction::default()))?;
                tx::SelectOk {}.into()
            }
            Method::TxCommit(_) => {
                self.commit(id)?;
                tx::CommitOk {}.into()
            }
            Method::TxRollback(_) => {
                self.channel(id).roll_back()?;
                tx::RollbackOk {}.into()
            }
            _ => {
                let text = format!("unexpected {}", method.name());
                return Err(Fault::new(ReplyCode::COMMAND_INVALID, text));
            }
        };
        if method.expects_reply() {
            self.send(id, reply);
        }
        Ok(())
    }

    fn select(&mut self, id: ChannelId, wanted: Mode) -> Result<(), Fault> {
        let mode = &mut self.channel(id).mode;
        if matches!(mode, Mode::Plain) {
            *mode = wanted;
        } else if std::mem::discriminant(mode) != std::mem::discriminant(&wanted) {
            return Err(Fault::precondition("confirms and transactions exclude each other"));
        }
        Ok(())
    }

    /// As in RabbitMQ, a queue that refuses its share does not undo the rest.
    fn commit(&mut self, id: ChannelId) -> Result<(), Fault> {
        let Transaction { publications, verdicts } = self.channel(id).take_transaction()?;
        for (_, delivery, verdict) in verdicts {
            self.apply(id, delivery, verdict);
        }
        let mut is_whole = true;
        for publication in publications {
            is_whole &= self.distribute(id, publication)?;
        }
        if is_whole { Ok(()) } else { Err(Fault::precondition("partial tx completion")) }
    }

    pub(super) fn close_channel(&mut self, id: ChannelId, fault: &Fault, blame: Blame) {
        self.release_channel(id);
        self.channels.insert(id, Channel { closing: true, ..Channel::default() });
        let text = fault.text();
        let close = channel::Close {
            reply_code: fault.code,
            reply_text: text.as_str().into(),
            class_id: blame.0,
            method_id: blame.1,
        };
        self.send(id, close);
    }

    /// Ends a channel's consumers, requeues its deliveries and forgets it.
    pub(super) fn release_channel(&mut self, id: ChannelId) {
        let channel = self.channel(id);
        // It fails only if there is no transaction to roll back.
        let _ = channel.roll_back();
        let replies = channel.replies.iter().map(|(tag, _)| tag);
        for tag in channel.consumers.keys().chain(replies).cloned().collect::<Vec<_>>() {
            self.cancel(id, &tag);
        }
        self.requeue_all(id);
        self.channels.remove(&id);
    }
}
