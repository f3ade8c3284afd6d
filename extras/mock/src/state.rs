//! Everything that the broker knows, with no I/O.
//!
//! A change that may let messages move marks their queue as dirty. [`State::settle`] then does the
//! moving, in a loop and so with no recursion, before the lock is given up.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use harewire_codec::BString;
use tokio::sync::Notify;

use crate::amqp::{Channel, ChannelId, Consumer, ConsumerId};
use crate::clock::{Clock, Millis};
use crate::link::{Link, Phase};
use crate::login::Login;
use crate::store::{Exchanges, Message, Queue, QueueId};
use crate::stream::{Endpoint, Group, GroupId, Publisher, Subscription};
use crate::{ConnectionId, Protocol};

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub(crate) fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// Takes the lock, and brings the state up to the present.
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.catch_up();
        state
    }
}

pub(crate) struct State {
    pub(crate) login: Login,
    pub(crate) stream_port: u16,
    pub(crate) now: Millis,
    clock: Clock,
    last_id: u64,

    pub(crate) exchanges: Exchanges,
    pub(crate) queues: BTreeMap<QueueId, Queue>,
    pub(crate) queue_ids: BTreeMap<BString, QueueId>,
    pub(crate) dirty: BTreeSet<QueueId>,
    pub(crate) dead_letters: VecDeque<(QueueId, Arc<Message>)>,
    timers: BTreeSet<(Millis, QueueId)>,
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

    /// Moves a connection on from being open, and frees all that it holds.
    pub(crate) fn disconnect(&mut self, id: ConnectionId, phase: Phase) {
        let link = self.link(id);
        link.enter(phase);
        match link.protocol {
            Protocol::Amqp => self.release_amqp(id),
            Protocol::Stream => self.release_stream(id),
        }
    }

    /// Resumes the deliveries that a connection's backlog had held up.
    pub(crate) fn resume_deliveries(&mut self, id: ConnectionId) {
        let tags = self.channels.range(ChannelId::all(id)).flat_map(|(_, open)| &open.consumers);
        self.dirty.extend(tags.map(|(_, consumer)| self.consumers[consumer].queue));
        self.dirty.extend(self.subscriptions.range(Endpoint::all(id)).map(|(_, sub)| sub.queue));
        self.settle();
    }

    /// Uses up one injected nack, if any is due.
    pub(crate) fn take_nack(&mut self) -> bool {
        let due = self.nacks_due > 0;
        self.nacks_due -= u64::from(due);
        due
    }

    pub(crate) fn settle(&mut self) {
        loop {
            if let Some((queue, message)) = self.dead_letters.pop_front() {
                // As in RabbitMQ, a dead letter that its target cannot take is lost.
                let _ = self.enqueue(queue, &message);
            } else if let Some(queue) = self.dirty.pop_first() {
                self.serve(queue);
            } else {
                return;
            }
        }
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

    pub(crate) fn advance(&mut self, span: Duration) {
        self.clock.skip(span);
        self.catch_up();
        self.timers_changed.notify_one();
    }

    /// Fires each timer at its own time, so that one long step ends as many short ones would.
    fn catch_up(&mut self) {
        let present = self.clock.now();
        while let Some(&(due, queue)) = self.timers.first().filter(|(due, _)| *due <= present) {
            self.now = self.now.max(due);
            self.set_timer(queue, None);
            self.dirty.insert(queue);
            self.settle();
        }
        self.now = present;
    }
}
