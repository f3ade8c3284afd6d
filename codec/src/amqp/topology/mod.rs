//! What a connection has declared, kept so that it can be declared again.

mod channel;
mod graph;
mod replay;

use alloc::collections::BTreeMap;

use bstr::{BStr, BString};

use self::channel::{Channel, Consumer, LastQueue, Mode};
use self::graph::{Binding, Declaration, Graph, Id, Kind};
use super::{Method, Table, basic, exchange, queue};

pub use replay::{Renamed, Replay, ReplayStep};

/// The exchanges, queues, bindings, channel settings and consumers of one connection, kept so that
/// they can be restored on the next. It does no I/O and decides nothing about when to reconnect.
///
/// Record each method that succeeded, in the order in which the broker answered. The topology
/// forgets whatever is deleted, unbound or cancelled, along with what RabbitMQ deletes as a result,
/// so it uses memory only for what exists. When the connection is lost, record nothing and
/// [`replay`](Self::replay) the topology.
///
/// ```
/// use harewire_codec::amqp::{Method, Topology, basic, queue};
///
/// let mut topology = Topology::new();
/// let declared = queue::DeclareOk { queue: "amq.gen-1".into(), ..Default::default() };
/// topology.record(1, queue::Declare { exclusive: true, ..Default::default() }, Some(declared.into()));
/// let consume = basic::Consume { queue: declared.queue, consumer_tag: "replies".into(), ..Default::default() };
/// topology.record(1, consume, None);
///
/// // On a new connection, with every channel in `topology.channels()` open:
/// let mut replay = topology.replay();
/// while let Some(step) = replay.step() {
///     // Send `step.method` on `step.channel`, and wait for the reply.
///     let reply: Method = match step.method {
///         Method::QueueDeclare(_) => queue::DeclareOk { queue: "amq.gen-2".into(), ..declared }.into(),
///         Method::BasicConsume(consume) => {
///             assert_eq!(consume.queue, "amq.gen-2");
///             basic::ConsumeOk { consumer_tag: "replies".into() }.into()
///         }
///         other => unreachable!("{other:?}"),
///     };
///     if let Some(renamed) = replay.handle_reply(reply) {
///         assert_eq!((renamed.old, renamed.new), ("amq.gen-1".into(), "amq.gen-2".into()));
///     }
/// }
/// ```
///
/// # What it cannot know
///
/// The topology knows only about its own connection. It forgets an auto-delete queue with its last
/// recorded consumer, and an auto-delete exchange with its last recorded binding, even if other
/// connections keep them alive. A queue that expires, or that another client deletes, is declared
/// again. Passive declarations are not replayed.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    graph: Graph,
    consumers: BTreeMap<Id, Consumer>,
    channels: BTreeMap<u16, Channel>,
}

impl Topology {
    /// Creates an empty topology.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records a method that the client sent on `channel` and that succeeded. One that changes no
    /// topology is ignored, so every method can be passed. Record `channel.close` too, which ends
    /// the channel's consumers.
    ///
    /// `reply` is the broker's answer. It is needed only where the broker generates a name, for a
    /// `queue.declare` with no queue or a `basic.consume` with no tag.
    ///
    /// A later declaration of the same name, or a later consumer with the same tag on the same
    /// channel, replaces the earlier one.
    pub fn record<'a>(
        &mut self,
        channel: u16,
        request: impl Into<Method<'a>>,
        reply: Option<Method<'_>>,
    ) {
        match request.into() {
            Method::ChannelOpen(_) => {
                self.close(channel);
                self.channel(channel);
            }
            Method::ChannelClose(_) => self.close(channel),
            Method::ConfirmSelect(_) => self.channel(channel).mode = Some(Mode::Confirm),
            Method::TxSelect(_) => self.channel(channel).mode = Some(Mode::Transactional),
            Method::BasicQos(qos) => self.channel(channel).prefetch.apply(qos),

            Method::ExchangeDeclare(declare) => self.declare_exchange(channel, declare),
            Method::ExchangeDelete(delete) => {
                self.delete(self.graph.find(Kind::Exchange, delete.exchange));
            }
            Method::ExchangeBind(bind) => {
                self.channel(channel);
                let destination = self.graph.find_or_add(Kind::Exchange, bind.destination);
                let source = self.graph.find_or_add(Kind::Exchange, bind.source);
                let key = Some(bind.routing_key);
                self.graph.bind(Binding::new(source, destination, key, bind.arguments));
            }
            Method::ExchangeUnbind(unbind) => {
                let destination = self.graph.find(Kind::Exchange, unbind.destination);
                let source = self.graph.find(Kind::Exchange, unbind.source);
                if let Some((source, destination)) = source.zip(destination) {
                    let key = Some(unbind.routing_key);
                    self.graph.unbind(&Binding::new(source, destination, key, unbind.arguments));
                }
            }

            Method::QueueDeclare(declare) => self.declare_queue(channel, declare, reply),
            Method::QueueDelete(delete) => self.delete(self.find_queue(channel, delete.queue)),
            Method::QueueBind(bind) => {
                let Some(queue) = self.find_or_add_queue(channel, bind.queue) else { return };
                let source = self.graph.find_or_add(Kind::Exchange, bind.exchange);
                let key = (bind.queue, bind.routing_key);
                self.graph.bind(self.queue_binding(source, queue, key, bind.arguments));
            }
            Method::QueueUnbind(unbind) => {
                let source = self.graph.find(Kind::Exchange, unbind.exchange);
                if let Some((source, queue)) = source.zip(self.find_queue(channel, unbind.queue)) {
                    let key = (unbind.queue, unbind.routing_key);
                    self.graph.unbind(&self.queue_binding(source, queue, key, unbind.arguments));
                }
            }

            Method::BasicConsume(consume) => self.consume(channel, consume, reply),
            Method::BasicCancel(cancel) => {
                if let Some(consumer) = self.find_consumer(channel, cancel.consumer_tag) {
                    self.cancel(consumer);
                }
            }
            _ => {}
        }
    }

    /// Records an unsolicited method from the broker. `channel.close` ends the channel's consumers,
    /// `basic.cancel` ends one consumer, and the others are ignored.
    ///
    /// A cancel does not say that the queue is gone: the broker also sends it when the queue's node
    /// is down, and from 4.3 on a consumer timeout. So the queue, its bindings and its other
    /// consumers stay.
    pub fn record_notice<'a>(&mut self, channel: u16, notice: impl Into<Method<'a>>) {
        if let notice @ (Method::ChannelClose(_) | Method::BasicCancel(_)) = notice.into() {
            self.record(channel, notice, None);
        }
    }

    /// The channels that are open, in rising order. Open them before a replay.
    pub fn channels(&self) -> impl Iterator<Item = u16> + '_ {
        self.channels.keys().copied()
    }

    /// Replaces each channel's number with what `new_number` returns for it, for a client that
    /// cannot choose the numbers of the channels that it opens.
    ///
    /// # Panics
    ///
    /// If two channels are given the same number.
    pub fn renumber_channels(&mut self, mut new_number: impl FnMut(u16) -> u16) {
        let numbers: BTreeMap<_, _> = self.channels().map(|old| (new_number(old), old)).collect();
        assert_eq!(numbers.len(), self.channels.len(), "two channels were given the same number");
        let mut channels = core::mem::take(&mut self.channels);
        for (new, old) in numbers {
            let channel = channels.remove(&old).unwrap_or_default();
            for (_, consumer) in &channel.consumers {
                self.consumers.entry(*consumer).and_modify(|consumer| consumer.channel = new);
            }
            self.channels.insert(new, channel);
        }
    }

    fn channel(&mut self, channel: u16) -> &mut Channel {
        self.channels.entry(channel).or_default()
    }

    fn close(&mut self, channel: u16) {
        let closed = self.channels.remove(&channel).unwrap_or_default();
        closed.consumers.into_iter().for_each(|(_, consumer)| self.cancel(consumer));
    }

    fn declare_exchange(&mut self, channel: u16, declare: exchange::Declare<'_>) {
        self.channel(channel);
        if !declare.passive {
            let exchange = self.graph.find_or_add(Kind::Exchange, declare.exchange);
            self.graph.declare(exchange, Declaration::of_exchange(declare));
        }
    }

    fn declare_queue(&mut self, channel: u16, declare: queue::Declare<'_>, reply: Option<Method>) {
        let last_queue = match (declare.passive, declare.queue.is_empty()) {
            (true, true) => return,
            (true, false) => LastQueue::Named(declare.queue.into()),
            (false, true) => {
                let queue = self.graph.add(Kind::Queue);
                self.graph.declare(queue, Declaration::of_queue(declare));
                if let Some(Method::QueueDeclareOk(declared)) = reply {
                    self.graph.rename(queue, declared.queue);
                }
                LastQueue::ServerNamed(queue)
            }
            (false, false) => {
                let queue = self.graph.find_or_add(Kind::Queue, declare.queue);
                self.graph.declare(queue, Declaration::of_queue(declare));
                LastQueue::Named(declare.queue.into())
            }
        };
        self.channel(channel).last_queue = Some(last_queue);
    }

    /// The queue of this name, where no name means the one last declared on the channel.
    fn find_queue(&self, channel: u16, name: &BStr) -> Option<Id> {
        if !name.is_empty() {
            return self.graph.find(Kind::Queue, name);
        }
        match self.channels.get(&channel)?.last_queue.as_ref()? {
            LastQueue::Named(name) => self.graph.find(Kind::Queue, name.as_ref()),
            LastQueue::ServerNamed(queue) => self.graph.get(*queue).map(|_| *queue),
        }
    }

    /// Like `find_queue`, and notes a queue that someone else has declared.
    fn find_or_add_queue(&mut self, channel: u16, name: &BStr) -> Option<Id> {
        let name = match &self.channels.entry(channel).or_default().last_queue {
            _ if !name.is_empty() => name,
            Some(LastQueue::Named(last)) => last.as_ref(),
            _ => return self.find_queue(channel, name),
        };
        Some(self.graph.find_or_add(Kind::Queue, name))
    }

    /// The binding that a method with this queue name and routing key means.
    fn queue_binding(
        &self,
        source: Id,
        queue: Id,
        (given_name, key): (&BStr, &BStr),
        arguments: Table<'_>,
    ) -> Binding {
        // With neither a name nor a key, the broker takes the queue's name for both
        // (spec/amqp.md, "Declarations").
        let name = self.graph.get(queue).map_or(given_name, |queue| queue.name.as_ref());
        let is_own_name = (given_name.is_empty() && key.is_empty()) || key == name;
        Binding::new(source, queue, Some(key).filter(|_| !is_own_name), arguments)
    }

    fn consume(&mut self, channel: u16, consume: basic::Consume<'_>, reply: Option<Method<'_>>) {
        let Some(queue) = self.find_or_add_queue(channel, consume.queue) else { return };
        let tag = match reply {
            Some(Method::BasicConsumeOk(started)) => started.consumer_tag,
            _ => consume.consumer_tag,
        };
        let replaced = self.find_consumer(channel, tag);
        let id = self.graph.add_consumer(queue);
        let state = self.channel(channel);
        state.consumers.insert((tag.into(), id));
        let consumer = Consumer::new(channel, queue, tag, consume, state.prefetch);
        self.consumers.insert(id, consumer);
        // The old one goes last, so that an auto-delete queue is never without a consumer.
        if let Some(replaced) = replaced {
            self.cancel(replaced);
        }
    }

    fn find_consumer(&self, channel: u16, tag: &BStr) -> Option<Id> {
        // An empty tag stands for one that the broker generated and did not report.
        let consumers = &self.channels.get(&channel).filter(|_| !tag.is_empty())?.consumers;
        let (found, id) = consumers.range((BString::from(tag), Id::default())..).next()?;
        (found == tag).then_some(*id)
    }

    fn cancel(&mut self, id: Id) {
        if let Some(consumer) = self.take_consumer(id) {
            self.graph.remove_consumer(consumer.queue, id);
        }
    }

    fn delete(&mut self, resource: Option<Id>) {
        for consumer in resource.map(|id| self.graph.delete(id)).unwrap_or_default() {
            self.take_consumer(consumer);
        }
    }

    fn take_consumer(&mut self, id: Id) -> Option<Consumer> {
        let consumer = self.consumers.remove(&id)?;
        if let Some(channel) = self.channels.get_mut(&consumer.channel) {
            channel.consumers.remove(&(consumer.tag.clone(), id));
        }
        Some(consumer)
    }
}
