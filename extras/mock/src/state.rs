//! Everything that the broker knows, with no I/O.
//!
//! What happens to it is in `flow`, then `amqp` and `stream`, then `engine`. Each of those adds
//! methods to [`State`], and calls only its own and those of the layers before it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use harewire_codec::amqp::Method;
use harewire_codec::stream::ResponseCode;
use harewire_codec::{BStr, BString};
use tokio::sync::Notify;

use crate::clients::{Channel, Consumer, Group, Publisher, Subscription};
use crate::clock::{Clock, Millis};
use crate::ids::{ChannelId, ConnectionId, ConsumerId, Endpoint, GroupId, QueueId};
use crate::link::{Link, Protocol};
use crate::login::Login;
use crate::store::{Backlog, Exchanges, Log, Message, Queue, Storage};

pub(crate) struct State {
    pub(crate) login: Login,
    pub(crate) stream_port: u16,
    pub(crate) now: Millis,
    pub(crate) clock: Clock,
    last_id: u64,

    pub(crate) exchanges: Exchanges,
    pub(crate) queues: BTreeMap<QueueId, Queue>,
    pub(crate) queue_ids: BTreeMap<BString, QueueId>,
    pub(crate) dirty: BTreeSet<QueueId>,
    pub(crate) dead_letters: VecDeque<(QueueId, Arc<Message>)>,
    pub(crate) timers: BTreeSet<(Millis, QueueId)>,
    pub(crate) timers_changed: Arc<Notify>,

    pub(crate) links: BTreeMap<ConnectionId, Link>,
    pub(crate) channels: BTreeMap<ChannelId, Channel>,
    pub(crate) consumers: BTreeMap<ConsumerId, Consumer>,
    /// The channel behind each address for direct replies.
    pub(crate) reply_addresses: BTreeMap<BString, ChannelId>,
    pub(crate) publishers: BTreeMap<Endpoint, Publisher>,
    pub(crate) subscriptions: BTreeMap<Endpoint, Subscription>,
    pub(crate) groups: BTreeMap<GroupId, Group>,

    pub(crate) publishers_blocked: bool,
    pub(crate) nacks_due: u64,
}

impl State {
    pub(crate) fn new(login: Login, clock: Clock, stream_port: u16) -> Self {
        Self {
            login,
            stream_port,
            now: clock.now(),
            clock,
            last_id: 0,
            exchanges: Exchanges::new(),
            queues: BTreeMap::new(),
            queue_ids: BTreeMap::new(),
            dirty: BTreeSet::new(),
            dead_letters: VecDeque::new(),
            timers: BTreeSet::new(),
            timers_changed: Arc::default(),
            links: BTreeMap::new(),
            channels: BTreeMap::new(),
            consumers: BTreeMap::new(),
            reply_addresses: BTreeMap::new(),
            publishers: BTreeMap::new(),
            subscriptions: BTreeMap::new(),
            groups: BTreeMap::new(),
            publishers_blocked: false,
            nacks_due: 0,
        }
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A name as long as RabbitMQ's own, which is the same in every run.
    pub(crate) fn generate_name(&mut self, prefix: &str) -> BString {
        format!("{prefix}{:022}", self.next_id()).into()
    }

    pub(crate) fn connect(&mut self, protocol: Protocol) -> ConnectionId {
        let id = ConnectionId(self.next_id());
        self.links.insert(id, Link::new(protocol));
        id
    }

    pub(crate) fn link(&mut self, id: ConnectionId) -> &mut Link {
        self.links.get_mut(&id).expect("a link outlives everything that names it")
    }

    pub(crate) fn channel(&mut self, id: ChannelId) -> &mut Channel {
        self.channels.get_mut(&id).expect("a channel outlives its methods and consumers")
    }

    pub(crate) fn send<'a>(&mut self, id: ChannelId, method: impl Into<Method<'a>>) {
        self.link(id.connection).send_method(id.number, method);
    }

    pub(crate) fn queue_mut(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue was looked up under the same lock")
    }

    pub(crate) fn backlog_mut(&mut self, id: QueueId) -> Option<&mut Backlog> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Classic(backlog) => Some(backlog),
            Storage::Stream(_) => None,
        }
    }

    pub(crate) fn log_mut(&mut self, id: QueueId) -> Option<&mut Log> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Stream(log) => Some(log),
            Storage::Classic(_) => None,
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
        format!("{kind} '{}' in vhost '{}'", BStr::new(name), self.login.virtual_host)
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

    /// Has the queue served at `due`, in place of any time set before.
    pub(crate) fn set_timer(&mut self, id: QueueId, due: Option<Millis>) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| queue.timer != due) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut queue.timer, due) {
            self.timers.remove(&(old, id));
        }
        if let Some(due) = due {
            self.timers.insert((due, id));
            self.timers_changed.notify_one();
        }
    }

    /// The real time until the next timer.
    pub(crate) fn next_timeout(&self) -> Option<Duration> {
        self.clock.until(self.timers.first()?.0)
    }
}
