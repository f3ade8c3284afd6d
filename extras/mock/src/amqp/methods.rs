//! Dispatching the methods of a channel.

use harewire_codec::BString;
use harewire_codec::amqp::{
    Method, ReplyCode, access, basic, channel, confirm, exchange, queue, tx,
};

use crate::clients::{Mode, Outcome, Transaction};
use crate::error::{Error, Result};
use crate::ids::ChannelId;
use crate::state::State;
use crate::version::Version;

impl State {
    pub(crate) fn handle_method(&mut self, id: ChannelId, method: Method<'_>) -> Result<()> {
        if method.expects_reply() {
            self.send_confirm(id);
        }
        check_arguments(method)?;
        let name: BString;
        let reply: Method<'_> = match method {
            Method::ChannelFlow(flow) if flow.active => channel::FlowOk { active: true }.into(),
            Method::ChannelFlow(_) => return Err(Error::not_implemented("active=false")),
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
            Method::BasicCancelOk(_) if self.options.version >= Version::V4_3 => {
                return Err(Error::internal("RabbitMQ 4.3.5 fails on a basic.cancel-ok"));
            }
            Method::BasicGet(get) => return self.get(id, get),
            Method::BasicAck(m) => {
                return self.settle(id, m.delivery_tag, m.multiple, Outcome::Ack);
            }
            Method::BasicNack(m) => {
                let outcome = if m.requeue { Outcome::Requeue } else { Outcome::NackDiscard };
                return self.settle(id, m.delivery_tag, m.multiple, outcome);
            }
            Method::BasicReject(m) => {
                let outcome = if m.requeue { Outcome::Reject } else { Outcome::RejectDiscard };
                return self.settle(id, m.delivery_tag, false, outcome);
            }
            Method::BasicRecover(basic::Recover { requeue })
            | Method::BasicRecoverAsync(basic::RecoverAsync { requeue }) => {
                if !requeue {
                    return Err(Error::not_implemented("requeue=false"));
                }
                self.settle_all(id, Outcome::Requeue);
                basic::RecoverOk {}.into()
            }

            Method::ConfirmSelect(_) => {
                self.select(id, Mode::Confirming)?;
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
                self.watch_deadline(id);
                tx::RollbackOk {}.into()
            }
            _ => {
                let text = format!("unexpected {}", method.name());
                return Err(Error::new(ReplyCode::COMMAND_INVALID, text));
            }
        };
        if method.expects_reply() {
            self.send(id, reply);
        }
        Ok(())
    }

    fn select(&mut self, id: ChannelId, wanted: Mode) -> Result<()> {
        let mode = &mut self.channel(id).mode;
        if matches!(mode, Mode::Plain) {
            *mode = wanted;
        } else if std::mem::discriminant(mode) != std::mem::discriminant(&wanted) {
            return Err(Error::precondition("confirms and transactions exclude each other"));
        }
        Ok(())
    }

    /// As in RabbitMQ, a publish that one queue refuses does not undo the rest of the transaction.
    fn commit(&mut self, id: ChannelId) -> Result<()> {
        let Transaction { publications, outcomes } = self.channel(id).take_transaction()?;
        for (tag, delivery, outcome) in outcomes {
            self.apply_outcome(id, tag, delivery, outcome);
        }
        self.watch_deadline(id);
        let mut is_whole = true;
        for publication in publications {
            is_whole &= self.distribute(id, publication)?;
        }
        if is_whole { Ok(()) } else { Err(Error::precondition("partial tx completion")) }
    }
}

/// Refuses the values that RabbitMQ cannot read, which also bounds the depth of every later walk.
fn check_arguments(method: Method<'_>) -> Result<()> {
    let arguments = match method {
        Method::ExchangeDeclare(m) => m.arguments,
        Method::ExchangeBind(m) => m.arguments,
        Method::ExchangeUnbind(m) => m.arguments,
        Method::QueueDeclare(m) => m.arguments,
        Method::QueueBind(m) => m.arguments,
        Method::QueueUnbind(m) => m.arguments,
        Method::BasicConsume(m) => m.arguments,
        _ => return Ok(()),
    };
    arguments.check_for_broker().map_err(|error| Error::new(ReplyCode::FRAME_ERROR, error))
}
