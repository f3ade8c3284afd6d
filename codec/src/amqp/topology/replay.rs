//! Giving a topology back as methods.

use alloc::collections::{BTreeMap, VecDeque};
use core::iter;

use bstr::{BStr, BString};

use super::Topology;
use super::channel::{Mode, Prefetch};
use super::graph::{Id, Kind};
use crate::amqp::{Method, basic, confirm, tx};

/// The methods that restore a [`Topology`], one at a time.
///
/// They come in this order: exchanges, queues, bindings, the mode and prefetch of each channel,
/// and consumers. Each kind keeps the order in which it was made. A consumer keeps its tag, and
/// the prefetch that it started with, so `basic.qos` may come between consumers too.
///
/// Send each [`step`](Self::step) and give its reply to [`handle_reply`](Self::handle_reply). Do not
/// [`record`](Topology::record) these methods. A refusal closes its channel: open another and try
/// the step again, or [`skip`](Self::skip) it, or start over on a new connection. Starting over is
/// the only way to restore a channel of the topology's own. An exclusive queue with a fixed name is
/// refused with 405 until the broker has noticed that the old connection is gone. While it is
/// deleting that connection's queues, an auto-delete exchange can go with them although it has just
/// been restored. A publish then gets 404, and another replay mends that.
#[derive(Debug)]
pub struct Replay<'t> {
    topology: &'t mut Topology,
    items: VecDeque<Item>,
}

/// One request of a [`Replay`]. It never has `nowait` set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayStep<'a> {
    /// The channel to send it on. `None` means any, and a spare one is best: a refusal then
    /// closes nothing else.
    pub channel: Option<u16>,
    /// The request, as it was recorded. A consumer of a stream queue would so start again at its
    /// first [`OffsetSpec`](crate::amqp::OffsetSpec): replace its arguments before sending it.
    pub method: Method<'a>,
}

/// A server-named queue has been declared again, and has another name.
///
/// Its bindings and consumers follow it, and so does a binding key that was its name. If the old
/// queue was neither exclusive nor auto-delete, it may still be on the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renamed {
    /// The name that it had, which is empty if the broker never told it.
    pub old: BString,
    /// The name that it has now.
    pub new: BString,
}

#[derive(Clone, Copy, Debug)]
enum Item {
    Declare(Id),
    Bind(Id),
    Select(u16, Mode),
    Qos(u16, basic::Qos),
    Consume(Id),
}

impl<'t> Replay<'t> {
    pub(super) fn new(topology: &'t mut Topology) -> Self {
        let Topology { graph, consumers, channels } = &*topology;
        let resources = graph.declared(Kind::Exchange).chain(graph.declared(Kind::Queue));
        let mut items: VecDeque<_> =
            resources.map(Item::Declare).chain(graph.bindings().map(Item::Bind)).collect();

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
            set_prefetch(&mut items, number, prefetch);
        }
        for (&id, consumer) in consumers {
            set_prefetch(&mut items, consumer.channel, consumer.prefetch);
            items.push_back(Item::Consume(id));
        }
        for (&number, channel) in channels {
            set_prefetch(&mut items, number, channel.prefetch);
        }
        Self { topology, items }
    }

    /// The request that is due, or `None` once everything is restored. It stays the same until it
    /// is answered or skipped.
    pub fn step(&self) -> Option<ReplayStep<'_>> {
        let Topology { graph, consumers, .. } = &*self.topology;
        let (channel, method) = match *self.items.front()? {
            Item::Declare(id) => (None, graph.resource(id).method()?),
            Item::Bind(id) => (None, graph.binding(id).method(graph)),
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

    /// Takes the broker's reply to the step that is due, and moves on to the next.
    pub fn handle_reply<'a>(&mut self, reply: impl Into<Method<'a>>) -> Option<Renamed> {
        let (graph, mut renamed) = (&mut self.topology.graph, None);
        match (*self.items.front()?, reply.into()) {
            (Item::Declare(id), Method::QueueDeclareOk(declared))
                if graph.resource(id).is_server_named() =>
            {
                let old = graph.rename(id, declared.queue);
                renamed = Some(Renamed { old, new: declared.queue.into() });
            }
            (Item::Consume(id), Method::BasicConsumeOk(started)) => {
                self.retag(id, started.consumer_tag);
            }
            _ => {}
        }
        self.skip();
        renamed
    }

    /// Moves on without the step that is due. It stays in the topology, for the next replay. To
    /// be rid of it, [`record`](Topology::record) the method that undoes it.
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
            Item::Bind(id) => graph.resource(graph.binding(id).destination).name.is_empty(),
            Item::Consume(id) => graph.resource(consumers[&id].queue).name.is_empty(),
            _ => false,
        }
    }

    /// Notes the tag of a consumer that had none, or whose step the caller changed.
    fn retag(&mut self, id: Id, tag: &BStr) {
        let Topology { consumers, channels, .. } = &mut *self.topology;
        if let Some(consumer) = consumers.get_mut(&id)
            && let Some(channel) = channels.get_mut(&consumer.channel)
        {
            channel.consumers.remove(&(core::mem::replace(&mut consumer.tag, tag.into()), id));
            channel.consumers.insert((tag.into(), id));
        }
    }
}
