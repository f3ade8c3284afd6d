//! The methods that restore a topology.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::{iter, mem};

use bstr::{BStr, BString};

use super::Topology;
use super::channel::{Mode, Prefetch};
use super::graph::{Id, Kind, Resource};
use crate::amqp::{Method, basic, confirm, exchange, queue, tx};

/// How often one step may be refused with 404 before the refusal counts as permanent.
const NOT_FOUND_LIMIT: u8 = 3;

impl Topology {
    /// Returns the methods that restore everything on a new connection.
    ///
    /// Nothing is lost if the replay is dropped halfway, as when that connection fails too.
    pub fn replay(&mut self) -> Replay<'_> {
        Replay::everything(self)
    }

    /// Returns the methods that restore exchanges, queues and bindings on the connection that is in
    /// use, such as after someone else has deleted a queue. It leaves channels and consumers alone,
    /// and keeps every server-named queue that still exists.
    pub fn replay_declarations(&mut self) -> Replay<'_> {
        Replay::new(self, |_| true)
    }

    /// Returns the server-named queues that replays have renamed since the last call. It includes
    /// replays that failed halfway, and lists each queue once.
    pub fn take_renamed(&mut self) -> Vec<Renamed> {
        self.graph.take_renamed().map(|(old, new)| Renamed { old, new }).collect()
    }
}

/// The methods that restore a [`Topology`], one at a time.
///
/// They come in this order: exchanges, queues, bindings, the mode and prefetch of each channel,
/// and consumers. Each kind keeps the order in which it was made. A consumer keeps its tag, and
/// the prefetch that it started with, so `basic.qos` may come between consumers too.
///
/// Send each [`step`](Self::step) and pass its reply to [`handle_reply`](Self::handle_reply). Do not
/// [`record`](Topology::record) these methods.
///
/// A refusal closes the step's channel. If it is a 404, call
/// [`handle_not_found`](Self::handle_not_found). Otherwise open another channel and try the step
/// again, [`skip`](Self::skip) it, or start over on a new connection. An exclusive queue with a fixed
/// name is refused with 405 until the broker has noticed that the old connection is gone.
///
/// A server-named queue that is neither exclusive nor auto-delete may still exist, with messages in
/// it. Its step is a passive declaration of its old name, and it is replaced only after a 404. After
/// the bindings, a passive declaration also checks each auto-delete exchange that has any.
#[derive(Debug)]
pub struct Replay<'t> {
    topology: &'t mut Topology,
    items: VecDeque<Item>,
    answered: Vec<Item>,
    /// How often each binding, exchange or consumer has been refused with 404.
    not_found: BTreeMap<Id, u8>,
}

/// One request of a [`Replay`]. It never has `nowait` set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayStep<'a> {
    /// The channel to send it on. `None` means any, and a spare one is best: a refusal then
    /// closes nothing else.
    pub channel: Option<u16>,
    /// The request as it was recorded. A consumer of a stream queue would therefore start again at
    /// its original [`OffsetSpec`](crate::amqp::OffsetSpec), so replace its arguments before
    /// sending it.
    pub method: Method<'a>,
}

/// A server-named queue that has been declared again under a new name.
///
/// Its bindings and consumers follow it, and so does a binding key that was its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renamed {
    /// The old name, which is empty if the broker never reported it.
    pub old: BString,
    /// The new name.
    pub new: BString,
}

#[derive(Clone, Copy, Debug)]
enum Item {
    Declare(Id),
    /// Asks whether a server-named queue still exists.
    Probe(Id),
    Bind(Id),
    /// Asks whether an auto-delete exchange has outlived the making of its bindings.
    Check(Id),
    Unbind(Id),
    Select(u16, Mode),
    Qos(u16, basic::Qos),
    Consume(Id),
}

impl<'t> Replay<'t> {
    /// Plans the declarations, and probes the server-named queues for which `may_exist` holds.
    fn new(topology: &'t mut Topology, may_exist: fn(&Resource) -> bool) -> Self {
        let graph = &topology.graph;
        let declare = |id| match graph.resource(id) {
            queue if queue.is_server_named() && !queue.name.is_empty() && may_exist(queue) => {
                Item::Probe(id)
            }
            _ => Item::Declare(id),
        };
        let resources = graph.declared(Kind::Exchange).chain(graph.declared(Kind::Queue));
        let items = resources.map(declare).chain(graph.bindings().map(Item::Bind)).collect();
        Self { topology, items, answered: Vec::new(), not_found: BTreeMap::new() }
    }

    fn everything(topology: &'t mut Topology) -> Self {
        let mut replay = Self::new(topology, Resource::outlives_connection);
        let Topology { graph, consumers, channels } = &*replay.topology;
        let may_vanish = |&id: &Id| {
            graph.resource(id).is_auto_delete() && !graph.resource(id).outgoing.is_empty()
        };
        let items = &mut replay.items;
        items.extend(graph.declared(Kind::Exchange).filter(may_vanish).map(Item::Check));
        let mut in_force = BTreeMap::<u16, Prefetch>::new();
        let mut set_prefetch = |items: &mut VecDeque<Item>, channel, wanted| {
            let current = in_force.entry(channel).or_default();
            let steps = iter::from_fn(|| current.step_towards(wanted));
            items.extend(steps.map(|qos| Item::Qos(channel, qos)));
        };
        for (&number, channel) in channels {
            items.extend(channel.mode.map(|mode| Item::Select(number, mode)));
            let first = channel.consumers.iter().map(|(_, id)| id).min();
            let prefetch = first.map_or(channel.prefetch, |first| consumers[first].prefetch);
            set_prefetch(items, number, prefetch);
        }
        for (&id, consumer) in consumers {
            set_prefetch(items, consumer.channel, consumer.prefetch);
            items.push_back(Item::Consume(id));
        }
        for (&number, channel) in channels {
            set_prefetch(items, number, channel.prefetch);
        }
        replay
    }

    /// Returns the current request, or `None` once everything is restored. It stays the same until it
    /// is answered or skipped.
    pub fn step(&self) -> Option<ReplayStep<'_>> {
        let Topology { graph, consumers, .. } = &*self.topology;
        let (channel, method) = match *self.items.front()? {
            Item::Declare(id) => (None, graph.resource(id).method()?),
            Item::Probe(id) => {
                let queue = graph.resource(id).name.as_ref();
                (None, queue::Declare { queue, passive: true, ..Default::default() }.into())
            }
            Item::Bind(id) => (None, graph.binding(id).method(graph)),
            Item::Check(id) => {
                let exchange = graph.resource(id).name.as_ref();
                (None, exchange::Declare { exchange, passive: true, ..Default::default() }.into())
            }
            Item::Unbind(id) => (None, undo(graph.binding(id).method(graph))),
            Item::Select(on, Mode::Confirm) => (Some(on), confirm::Select::default().into()),
            Item::Select(on, Mode::Transactional) => (Some(on), tx::Select {}.into()),
            Item::Qos(on, qos) => (Some(on), qos.into()),
            Item::Consume(id) => {
                let consumer = &consumers[&id];
                let queue = graph.resource(consumer.queue).name.as_ref();
                (Some(consumer.channel), consumer.method(queue).into())
            }
        };
        Some(ReplayStep { channel, method })
    }

    /// Takes the broker's reply to the current step, and moves on to the next. Returns the new
    /// name of a server-named queue that the step has replaced.
    pub fn handle_reply<'a>(&mut self, reply: impl Into<Method<'a>>) -> Option<Renamed> {
        let (graph, mut renamed) = (&mut self.topology.graph, None);
        let mut item = *self.items.front()?;
        match (item, reply.into()) {
            (Item::Declare(id), Method::QueueDeclareOk(declared))
                if graph.resource(id).is_server_named() =>
            {
                item = Item::Probe(id);
                let old = graph.replace_queue(id, declared.queue);
                renamed = Some(Renamed { old, new: declared.queue.into() });
            }
            (Item::Consume(id), Method::BasicConsumeOk(started)) => {
                self.retag(id, started.consumer_tag);
            }
            _ => {}
        }
        self.answered.push(item);
        self.skip();
        renamed
    }

    /// Handles a 404 for the current step. Returns
    /// `true` if the replay can go on, once the refused channel has been replaced by a new one.
    ///
    /// For a server-named queue, the next step declares a new one. After any other step, the replay
    /// starts over with the declarations and with the steps of the refused channel. That is needed
    /// because the broker may still be cleaning up after the old connection, and can delete an
    /// auto-delete exchange or queue that has just been declared again.
    ///
    /// It returns `false` if the topology declares nothing that the step names, or on the step's
    /// third 404. Do not call it for a 404 which says that a queue's node is down: that queue exists.
    pub fn handle_not_found(&mut self) -> bool {
        let Topology { graph, consumers, .. } = &*self.topology;
        let (id, ends, refused_channel) = match self.items.front() {
            Some(&Item::Probe(id)) => {
                self.items[0] = Item::Declare(id);
                return true;
            }
            Some(&Item::Bind(id)) => {
                (id, [graph.binding(id).source, graph.binding(id).destination], None)
            }
            Some(&Item::Check(id)) => (id, [id; 2], None),
            Some(&Item::Consume(id)) => {
                (id, [consumers[&id].queue; 2], Some(consumers[&id].channel))
            }
            _ => return false,
        };
        let refusals = self.not_found.entry(id).or_default();
        *refusals = refusals.saturating_add(1);
        if *refusals >= NOT_FOUND_LIMIT
            || !ends.iter().any(|&end| graph.resource(end).is_declared())
        {
            return false;
        }
        let is_repeated = |item: &Item| match *item {
            Item::Declare(_) | Item::Probe(_) | Item::Bind(_) | Item::Check(_) => true,
            Item::Unbind(_) => false,
            Item::Select(on, _) | Item::Qos(on, _) => Some(on) == refused_channel,
            Item::Consume(id) => Some(consumers[&id].channel) == refused_channel,
        };
        let (mut repeated, kept): (Vec<_>, _) = self.answered.drain(..).partition(is_repeated);
        self.answered = kept;
        // RabbitMQ 4.2 can accept a binding while it deletes the exchange. It then lists that binding
        // and never routes by it, until it has been removed and made again.
        if let Some(Item::Check(_)) = self.items.front() {
            let bindings = graph.resource(id).outgoing.iter().copied().map(Item::Unbind);
            let bindings = bindings.filter(|&item| !self.needs_unnamed_queue(item));
            repeated.splice(..0, iter::once(Item::Declare(id)).chain(bindings));
        }
        repeated.into_iter().rev().for_each(|item| self.items.push_front(item));
        true
    }

    /// Moves on without the current step. The step stays in the topology for the next replay. To
    /// remove it, [`record`](Topology::record) the method that undoes it.
    pub fn skip(&mut self) {
        self.items.pop_front();
        while self.items.front().is_some_and(|item| self.needs_unnamed_queue(*item)) {
            self.items.pop_front();
        }
    }

    /// An empty name would mean whichever queue was last declared on the channel.
    fn needs_unnamed_queue(&self, item: Item) -> bool {
        let Topology { graph, consumers, .. } = &*self.topology;
        match item {
            Item::Bind(id) | Item::Unbind(id) => {
                graph.resource(graph.binding(id).destination).name.is_empty()
            }
            Item::Consume(id) => graph.resource(consumers[&id].queue).name.is_empty(),
            _ => false,
        }
    }

    /// Records the tag of a consumer that had none, or whose step the caller changed.
    fn retag(&mut self, id: Id, tag: &BStr) {
        let Topology { consumers, channels, .. } = &mut *self.topology;
        if let Some(consumer) = consumers.get_mut(&id)
            && let Some(channel) = channels.get_mut(&consumer.channel)
        {
            channel.consumers.remove(&(mem::replace(&mut consumer.tag, tag.into()), id));
            channel.consumers.insert((tag.into(), id));
        }
    }
}

/// Returns the method that removes the binding which `bind` makes.
fn undo(bind: Method<'_>) -> Method<'_> {
    match bind {
        Method::QueueBind(queue::Bind { queue, exchange, routing_key, arguments, .. }) => {
            queue::Unbind { queue, exchange, routing_key, arguments, ..Default::default() }.into()
        }
        Method::ExchangeBind(exchange::Bind {
            destination,
            source,
            routing_key,
            arguments,
            ..
        }) => {
            exchange::Unbind { destination, source, routing_key, arguments, ..Default::default() }
                .into()
        }
        other => other,
    }
}
