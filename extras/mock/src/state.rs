//! The broker's state. It does no I/O.
//!
//! Its methods are in layers: `flow`, then `amqp` and `stream`, then `engine` and `session`. Each
//! layer calls only its own methods and those of the layers before it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use harewire_codec::amqp::{Method, basic};
use harewire_codec::stream::ResponseCode;
use harewire_codec::{BStr, BString};
use tokio::sync::Notify;

use crate::clients::{Channel, Consumer, Group, Publisher, Subscription};
use crate::clock::{Clock, Millis};
use crate::connection::Connection;
use crate::history::History;
use crate::ids::{ChannelId, ConnectionId, ConsumerId, Endpoint, GroupId, QueueId};
use crate::options::Options;
use crate::store::{Backlog, Exchanges, Log, Message, Queue, Storage};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) options: Options,
    pub(crate) stream_port: u16,
    pub(crate) now: Millis,
    pub(crate) clock: Clock,
    last_id: u64,
    /// The random part of generated names.
    salt: u32,

    pub(crate) exchanges: Exchanges,
    pub(crate) queues: BTreeMap<QueueId, Queue>,
    pub(crate) queue_ids: BTreeMap<BString, QueueId>,
    pub(crate) dirty: BTreeSet<QueueId>,
    pub(crate) tasks: VecDeque<Task>,
    pub(crate) dead_letters: VecDeque<(QueueId, Arc<Message>)>,
    pub(crate) timers: BTreeSet<(Millis, Timer)>,
    pub(crate) timers_changed: Arc<Notify>,

    pub(crate) connections: BTreeMap<ConnectionId, Connection>,
    pub(crate) channels: BTreeMap<ChannelId, Channel>,
    /// The deferred confirm of each channel that has one.
    pub(crate) unconfirmed: BTreeMap<ChannelId, basic::Ack>,
    pub(crate) consumers: BTreeMap<ConsumerId, Consumer>,
    /// The channel behind each address for direct replies.
    pub(crate) reply_addresses: BTreeMap<BString, ChannelId>,
    pub(crate) publishers: BTreeMap<Endpoint, Publisher>,
    pub(crate) subscriptions: BTreeMap<Endpoint, Subscription>,
    pub(crate) groups: BTreeMap<GroupId, Group>,

    pub(crate) history: History,
    pub(crate) publishers_blocked: bool,
    pub(crate) nacks_due: u64,
}

/// Work that is deferred until the request that caused it has been answered.
pub(crate) enum Task {
    /// Tell a client that its consumer has lost its queue.
    Cancel(ChannelId, BString),
    /// Tell a Stream client that it has lost a stream.
    MetadataUpdate(ConnectionId, BString),
    /// Share out the room in a global prefetch.
    ShareGlobalPrefetch(ChannelId),
    /// Deliver to one AMQP 0-9-1 consumer of a stream.
    Replay(ConsumerId),
    Feed(Endpoint),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Queue(QueueId),
    Channel(ChannelId),
}

impl State {
    pub(crate) fn new(options: Options, clock: Clock, stream_port: u16) -> Self {
        let salt = RandomState::new().hash_one(()) as u32;
        Self { options, stream_port, now: clock.now(), clock, salt, ..Self::default() }
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A name as long as RabbitMQ's own, which no other broker generates. A client that
    /// reconnects to a new broker may go on using the consumer tags that it got from the old one.
    pub(crate) fn generate_name(&mut self, prefix: &str) -> BString {
        let id = self.next_id();
        format!("{prefix}{:08x}{id:014}", self.salt).into()
    }

    pub(crate) fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        self.connections.get_mut(&id).expect("a connection outlives everything that names it")
    }

    /// The host that a Stream client is told to connect to, once it has reached us at `local`.
    pub(crate) fn advertised_host(&self, local: IpAddr) -> String {
        self.options.advertised_host.clone().unwrap_or_else(|| local.to_string())
    }

    pub(crate) fn channel(&mut self, id: ChannelId) -> &mut Channel {
        self.channels.get_mut(&id).expect("a channel outlives its methods and consumers")
    }

    pub(crate) fn send<'a>(&mut self, id: ChannelId, method: impl Into<Method<'a>>) {
        self.connection(id.connection).send_method(id.number, method);
    }

    pub(crate) fn queue_mut(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue was looked up under the same lock")
    }

    pub(crate) fn backlog_mut(&mut self, id: QueueId) -> Option<&mut Backlog> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Messages(backlog) => Some(backlog),
            Storage::Stream(_) => None,
        }
    }

    pub(crate) fn log_mut(&mut self, id: QueueId) -> Option<&mut Log> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Stream(log) => Some(log),
            Storage::Messages(_) => None,
        }
    }

    pub(crate) fn add_queue(&mut self, queue: Queue) -> QueueId {
        let id = QueueId(self.next_id());
        self.queue_ids.insert(queue.name.clone(), id);
        self.queues.insert(id, queue);
        self.dirty.insert(id);
        id
    }

    /// The queues that a message reaches from the exchange that it names.
    pub(crate) fn route(&self, message: &Message) -> BTreeSet<QueueId> {
        self.exchanges.route(message, |name| self.queue_ids.get(name).copied())
    }

    /// How RabbitMQ's texts refer to a queue or an exchange.
    pub(crate) fn label(&self, kind: &str, name: &[u8]) -> String {
        format!("{kind} '{}' in vhost '{}'", BStr::new(name), self.options.login.virtual_host)
    }

    /// A stream that exists and is available.
    pub(crate) fn find_stream(&self, name: &[u8]) -> Result<(QueueId, &Log), ResponseCode> {
        match self.queue_ids.get(name).map(|id| (*id, &self.queues[id].storage)) {
            Some((id, Storage::Stream(log))) if log.available => Ok((id, log)),
            Some((_, Storage::Stream(_))) => Err(ResponseCode::STREAM_NOT_AVAILABLE),
            _ => Err(ResponseCode::STREAM_DOES_NOT_EXIST),
        }
    }

    /// Uses up one injected nack, if any is due.
    pub(crate) fn take_nack(&mut self) -> bool {
        let due = self.nacks_due > 0;
        self.nacks_due -= u64::from(due);
        due
    }

    /// Sets a timer's deadline, replacing any earlier one. `None` cancels it.
    pub(crate) fn set_timer(&mut self, timer: Timer, due: Option<Millis>) {
        let slot = match timer {
            Timer::Queue(id) => self.queues.get_mut(&id).map(|queue| &mut queue.timer),
            Timer::Channel(id) => self.channels.get_mut(&id).map(|channel| &mut channel.timer),
        };
        let Some(slot) = slot.filter(|slot| **slot != due) else { return };
        if let Some(old) = std::mem::replace(slot, due) {
            self.timers.remove(&(old, timer));
        }
        if let Some(due) = due {
            self.timers.insert((due, timer));
            self.timers_changed.notify_one();
        }
    }

    /// The real time until the next timer.
    pub(crate) fn next_timeout(&self) -> Option<Duration> {
        self.clock.until(self.timers.first()?.0)
    }
}
