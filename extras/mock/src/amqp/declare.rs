//! Declaring, binding and deleting exchanges and queues.

use harewire_codec::amqp::{ReplyCode, Table, exchange, queue};
use harewire_codec::{BStr, BString};

use crate::error::{Error, Result};
use crate::ids::{ChannelId, QueueId};
use crate::state::State;
use crate::store::{Arguments, Binding, Destination, Exchange, Kind, Queue, QueueType, clean_name};
use crate::version::Version;

/// The pseudo-queue of direct replies.
pub(super) const REPLY_TO: &str = "amq.rabbitmq.reply-to";

impl State {
    pub(super) fn declare_exchange(&mut self, declare: exchange::Declare<'_>) -> Result<()> {
        let name = clean_name(declare.exchange);
        not_default(&name)?;
        if declare.passive {
            return self.find_exchange(&name).map(drop);
        }
        let mut new =
            Exchange::new(Kind::parse(declare.kind)?).with_arguments(declare.arguments)?;
        (new.durable, new.auto_delete) = (declare.durable, declare.auto_delete);
        new.internal = declare.internal;
        let Some(old) = self.exchanges.get(&name) else {
            not_reserved("exchange", &name)?;
            self.exchanges.add(name, new);
            return Ok(());
        };
        let differences = [
            (old.kind != new.kind).then_some("type"),
            (old.durable != new.durable).then_some("durable"),
            (old.auto_delete != new.auto_delete).then_some("auto_delete"),
            (old.internal != new.internal).then_some("internal"),
            (old.alternate != new.alternate).then_some("alternate-exchange"),
        ];
        self.equivalent("exchange", &name, differences)
    }

    pub(super) fn delete_exchange(&mut self, delete: exchange::Delete<'_>) -> Result<()> {
        let name = clean_name(delete.exchange);
        not_default(&name)?;
        not_reserved("exchange", &name)?;
        let is_used = self.exchanges.get(&name).is_some_and(|old| old.bindings().next().is_some());
        if delete.if_unused && is_used {
            return Err(Error::precondition(format!("{} in use", self.label("exchange", &name))));
        }
        self.exchanges.delete(&name);
        Ok(())
    }

    pub(super) fn bind_exchange(
        &mut self,
        source: &BStr,
        destination: &BStr,
        key: &BStr,
        arguments: Table<'_>,
        add: bool,
    ) -> Result<()> {
        let (source, destination) = (clean_name(source), clean_name(destination));
        not_default(&source)?;
        not_default(&destination)?;
        if add {
            self.find_exchange(&destination)?;
        }
        self.rebind(&source, Binding::new(key, Destination::Exchange(destination), arguments)?, add)
    }

    pub(super) fn bind_queue(
        &mut self,
        id: ChannelId,
        source: &BStr,
        queue: &BStr,
        key: &BStr,
        arguments: Table<'_>,
        add: bool,
    ) -> Result<()> {
        let (source, name) = (clean_name(source), self.queue_name(id, queue)?);
        not_default(&source)?;
        let found = match self.queue_ids.get(&name) {
            Some(&found) => found,
            None if add => return Err(self.not_found("queue", &name)),
            None => return Ok(()),
        };
        let key: &[u8] = if queue.is_empty() && key.is_empty() { &name } else { key };
        let binding = Binding::new(key, Destination::Queue(found), arguments)?;
        // RabbitMQ checks exclusive ownership only if a binding is added or removed.
        if add || self.exchanges.get(&source).is_some_and(|source| source.has(&binding)) {
            self.find_queue(id, &name)?;
        }
        self.rebind(&source, binding, add)
    }

    fn rebind(&mut self, source: &[u8], binding: Binding, add: bool) -> Result<()> {
        if add {
            let is_topic = self.find_exchange(source)?.kind == Kind::Topic;
            let wildcards = binding.key.split(|&byte| byte == b'.').filter(|word| word == b"#");
            if is_topic && self.options.version >= Version::V4_3 && wildcards.count() > 2 {
                let text = format!("binding key '{}' has more than two '#' wildcards", binding.key);
                return Err(Error::precondition(text));
            }
            return self.exchanges.bind(source, binding);
        }
        self.exchanges.unbind(source, &binding);
        Ok(())
    }

    /// Returns the queue's name and its numbers of messages and consumers.
    pub(super) fn declare_queue(
        &mut self,
        id: ChannelId,
        declare: queue::Declare<'_>,
    ) -> Result<(BString, u32, u32)> {
        let name = clean_name(declare.queue);
        if name.starts_with(REPLY_TO.as_bytes()) {
            return match name == REPLY_TO || self.reply_addresses.contains_key(&name) {
                true => Ok((name, 0, 1)),
                false => Err(self.not_found("queue", &name)),
            };
        }
        let found = if declare.passive {
            self.find_queue(id, &name)?
        } else if name.is_empty() {
            let name = self.generate_name("amq.gen-");
            self.create_queue(id, name, declare)?
        } else {
            not_reserved("queue", &name)?;
            match self.queue_ids.contains_key(&name) {
                true => self.redeclare_queue(id, &name, declare)?,
                false => self.create_queue(id, name, declare)?,
            }
        };
        let now = self.now;
        let queue = self.queue_mut(found);
        if queue.quorum.is_none() {
            queue.last_used = now;
        }
        let outcome = (queue.name.clone(), queue.message_count(), queue.consumer_count());
        self.channel(id).last_queue = Some(outcome.0.clone());
        Ok(outcome)
    }

    fn create_queue(
        &mut self,
        id: ChannelId,
        name: BString,
        declare: queue::Declare<'_>,
    ) -> Result<QueueId> {
        let arguments = Arguments::parse(declare.arguments, self.options.version)?;
        let queue::Declare { durable, exclusive, auto_delete, .. } = declare;
        let lasting = || {
            let kind = arguments.kind.name();
            let text = format!(
                "a {kind} queue must be durable and named, and neither exclusive nor auto-delete"
            );
            Error::precondition(text)
        };
        let is_classic = arguments.kind == QueueType::Classic;
        if !is_classic && declare.queue.is_empty() {
            return Err(lasting());
        }
        if self.options.denies_deprecated() && !durable && !exclusive {
            let text = "Feature `transient_nonexcl_queues` is deprecated and not permitted: \
                a queue must be durable or exclusive";
            return Err(Error::internal(text));
        }
        if !is_classic && (!durable || exclusive || auto_delete) {
            return Err(lasting());
        }
        if self.options.denies_deprecated()
            && declare.arguments.get("x-queue-master-locator")?.is_some()
        {
            let text = "Feature `queue_master_locator` is deprecated and not permitted";
            return Err(Error::internal(text));
        }
        let owner = exclusive.then_some(id.connection);
        let durable = durable && !exclusive;
        let queue = Queue { durable, auto_delete, owner, ..Queue::new(name, arguments, self.now) };
        Ok(self.add_queue(queue))
    }

    fn redeclare_queue(
        &self,
        id: ChannelId,
        name: &[u8],
        declare: queue::Declare<'_>,
    ) -> Result<QueueId> {
        let found = self.find_queue(id, name)?;
        let old = &self.queues[&found];
        if old.owner.is_some() != declare.exclusive {
            return Err(self.locked(name));
        }
        let differences = [
            (old.durable != (declare.durable && !declare.exclusive)).then_some("durable"),
            (old.auto_delete != declare.auto_delete).then_some("auto_delete"),
            old.arguments.difference(declare.arguments),
        ];
        self.equivalent("queue", name, differences).map(|()| found)
    }

    pub(super) fn purge(&mut self, id: ChannelId, name: &BStr) -> Result<u32> {
        let found = self.find_queue(id, &self.queue_name(id, name)?)?;
        self.dirty.insert(found);
        let Some(backlog) = self.backlog_mut(found) else {
            return Err(Error::not_implemented("queue.purge not supported by stream queues"));
        };
        let mut count = backlog.clear();
        if self.options.version >= Version::V4_3
            && let Some(quorum) = &mut self.queue_mut(found).quorum
        {
            count += std::mem::take(&mut quorum.outbox).len();
        }
        Ok(count.try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn handle_queue_delete(
        &mut self,
        id: ChannelId,
        delete: queue::Delete<'_>,
    ) -> Result<u32> {
        let name = self.queue_name(id, delete.queue)?;
        if !self.queue_ids.contains_key(&name) {
            return Ok(0);
        }
        let found = self.find_queue(id, &name)?;
        let queue = &self.queues[&found];
        if queue.quorum.is_some() && (delete.if_unused || delete.if_empty) {
            let text = "if-unused and if-empty are not supported by quorum queues";
            return Err(Error::not_implemented(text));
        }
        // RabbitMQ deletes a stream whatever the conditions say.
        let (count, is_used) = match queue.is_stream() {
            true => (0, false),
            false => (queue.message_count(), !queue.consumers.is_empty()),
        };
        if delete.if_empty && count > 0 {
            return Err(Error::precondition(format!("{} not empty", self.label("queue", &name))));
        }
        if delete.if_unused && is_used {
            return Err(Error::precondition(format!("{} in use", self.label("queue", &name))));
        }
        self.delete_queue(found);
        Ok(count)
    }

    /// An empty name stands for the queue that the channel declared last.
    pub(super) fn queue_name(&self, id: ChannelId, name: &BStr) -> Result<BString> {
        if !name.is_empty() {
            return Ok(clean_name(name));
        }
        let last = self.channels[&id].last_queue.clone();
        last.ok_or_else(|| Error::new(ReplyCode::NOT_FOUND, "no previously declared queue"))
    }

    /// A queue that the channel's connection may use.
    pub(super) fn find_queue(&self, id: ChannelId, name: &[u8]) -> Result<QueueId> {
        let found = *self.queue_ids.get(name).ok_or_else(|| self.not_found("queue", name))?;
        match self.queues[&found].owner {
            Some(owner) if owner != id.connection => Err(self.locked(name)),
            _ => Ok(found),
        }
    }

    pub(super) fn find_exchange(&self, name: &[u8]) -> Result<&Exchange> {
        if name == b"amq.rabbitmq.trace" {
            return Err(Error::unsupported("the exchange amq.rabbitmq.trace"));
        }
        self.exchanges.get(name).ok_or_else(|| self.not_found("exchange", name))
    }

    fn not_found(&self, kind: &str, name: &[u8]) -> Error {
        Error::new(ReplyCode::NOT_FOUND, format!("no {}", self.label(kind, name)))
    }

    fn locked(&self, name: &[u8]) -> Error {
        let queue = self.label("queue", name);
        let text = format!("cannot obtain exclusive access to locked {queue}");
        Error::new(ReplyCode::RESOURCE_LOCKED, text)
    }

    fn equivalent(
        &self,
        kind: &str,
        name: &[u8],
        differences: impl IntoIterator<Item = Option<&'static str>>,
    ) -> Result<()> {
        let Some(field) = differences.into_iter().flatten().next() else { return Ok(()) };
        Err(Error::precondition(format!(
            "inequivalent arg '{field}' for {}",
            self.label(kind, name)
        )))
    }
}

fn not_default(exchange: &[u8]) -> Result<()> {
    if exchange.is_empty() {
        let text = "operation not permitted on the default exchange";
        return Err(Error::new(ReplyCode::ACCESS_REFUSED, text));
    }
    Ok(())
}

fn not_reserved(kind: &str, name: &BString) -> Result<()> {
    if name.starts_with(b"amq.") {
        let text = format!("{kind} name '{name}' contains reserved prefix 'amq.*'");
        return Err(Error::new(ReplyCode::ACCESS_REFUSED, text));
    }
    Ok(())
}
