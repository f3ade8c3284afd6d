//! Publishing, with its confirms and returns.

use std::sync::Arc;

use harewire_codec::amqp::{ReplyCode, basic};

use super::declare::REPLY_TO;
use crate::clients::{Mode, Publication};
use crate::connection::Publish;
use crate::error::{Error, Result};
use crate::flow::deliver;
use crate::history::Entry;
use crate::ids::ChannelId;
use crate::state::State;
use crate::store::Message;

/// RabbitMQ's default `max_message_size`.
const MAX_BODY: usize = 16 << 20;

impl State {
    pub(crate) fn handle_publish(
        &mut self,
        id: ChannelId,
        content: &Publish<'_>,
        number: Option<u64>,
    ) -> Result<()> {
        let publish = content.method();
        let mut message = self.accept(id, publish, content)?;
        let queues = self.route(&message);
        if queues.iter().any(|queue| self.queues[queue].is_stream())
            && let Some(headers) = content.properties().headers()?
        {
            message.keep_order_of(headers);
        }
        let message = Arc::new(message);
        let publication = Publication { message, queues, mandatory: publish.mandatory };
        match (&mut self.channel(id).mode, number) {
            (Mode::Transactional(transaction), _) => transaction.publications.push(publication),
            (_, None) => drop(self.distribute(id, publication)?),
            (_, Some(number)) => {
                let is_taken = if self.take_nack() {
                    self.discard(publication);
                    false
                } else {
                    self.distribute(id, publication)?
                };
                self.confirm(id, number, is_taken);
            }
        }
        Ok(())
    }

    fn accept(
        &self,
        id: ChannelId,
        publish: basic::Publish<'_>,
        content: &Publish<'_>,
    ) -> Result<Message> {
        if publish.immediate {
            return Err(Error::not_implemented("immediate=true"));
        }
        let size = content.body_size();
        if size > MAX_BODY {
            let text = format!("message size {size} is larger than configured max size {MAX_BODY}");
            return Err(Error::precondition(text));
        }
        if self.find_exchange(publish.exchange)?.internal {
            let exchange = self.label("exchange", publish.exchange);
            let text = format!("cannot publish to internal {exchange}");
            return Err(Error::new(ReplyCode::ACCESS_REFUSED, text));
        }
        let mut fields = content.properties().fields()?;
        fields.headers.unwrap_or_default().check_for_broker()?;
        if let Some(user) = fields.user_id.filter(|&user| user != self.options.login.user) {
            let actual = &self.options.login.user;
            let text =
                format!("user_id property set to '{user}' but authenticated user was '{actual}'");
            return Err(Error::precondition(text));
        }
        if fields.reply_to.is_some_and(|queue| queue == REPLY_TO) {
            let Some((_, address)) = &self.channels[&id].replies else {
                return Err(Error::precondition("fast reply consumer does not exist"));
            };
            fields.reply_to = Some(address.as_ref());
        }
        Message::new(publish, fields, content.body().into_owned().into())
    }

    /// Enqueues a message, or sends `basic.return` for it. Returns `false` if any queue refused it.
    pub(super) fn distribute(&mut self, id: ChannelId, publication: Publication) -> Result<bool> {
        let Publication { message, queues, mandatory } = publication;
        let is_reply = message.exchange.is_empty() && self.deliver_reply(&message);
        if mandatory && queues.is_empty() && !is_reply {
            let method = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                reply_text: "NO_ROUTE".into(),
                exchange: message.exchange.as_ref(),
                routing_key: message.routing_key.as_ref(),
            };
            self.connection(id.connection).send_message(id.number, method, &message);
        }
        let mut outcomes = Vec::with_capacity(queues.len());
        if is_reply {
            outcomes.push((message.routing_key.to_string().into(), true));
        }
        let mut is_whole = true;
        for queue in queues {
            let is_taken = self.admits(queue, id) && self.enqueue(queue, &message)?;
            outcomes
                .extend(self.queues.get(&queue).map(|queue| (queue.log_name.clone(), is_taken)));
            is_whole &= is_taken;
        }
        self.history.push(Entry { message, queues: outcomes });
        Ok(is_whole)
    }

    /// Logs a publish that an injected nack keeps from all its queues.
    fn discard(&mut self, Publication { message, queues, .. }: Publication) {
        let queues = queues.iter().map(|id| (self.queues[id].log_name.clone(), false)).collect();
        self.history.push(Entry { message, queues });
    }

    /// Delivers a message whose key is an address for direct replies, and returns whether it was.
    fn deliver_reply(&mut self, message: &Message) -> bool {
        let Some(&id) = self.reply_addresses.get(&message.routing_key) else { return false };
        let channel = self.channel(id);
        let Some((tag, _)) = channel.replies.clone() else { return false };
        channel.last_delivery += 1;
        let method = deliver(&tag, channel.last_delivery, false, message);
        self.connection(id.connection).send_message(id.number, method, message);
        true
    }
}
