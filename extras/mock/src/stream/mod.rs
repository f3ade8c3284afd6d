//! The broker's side of the Stream protocol.

mod group;
mod publish;
mod session;
mod subscribe;
mod topology;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use harewire_codec::stream::{ResponseCode, command};

pub(crate) use group::{Group, GroupId};
pub(crate) use publish::Publisher;
pub(crate) use session::Session;
pub(crate) use subscribe::Subscription;

use crate::ConnectionId;
use crate::state::State;
use crate::store::{Log, QueueId, Storage};

/// The longest name of a publisher or consumer.
const MAX_REFERENCE: usize = 255;

/// A publisher id or a subscription id, with the connection on which it counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    connection: ConnectionId,
    number: u8,
}

impl Endpoint {
    pub(crate) fn all(connection: ConnectionId) -> RangeInclusive<Self> {
        Self { connection, number: 0 }..=Self { connection, number: u8::MAX }
    }
}

impl State {
    /// A stream that exists and is available.
    fn find_stream(&self, name: &[u8]) -> Result<(QueueId, &Log), ResponseCode> {
        match self.queue_ids.get(name).map(|id| (*id, &self.queues[id].storage)) {
            Some((id, Storage::Stream(log))) if log.available => Ok((id, log)),
            Some((_, Storage::Stream(_))) => Err(ResponseCode::STREAM_NOT_AVAILABLE),
            _ => Err(ResponseCode::STREAM_DOES_NOT_EXIST),
        }
    }

    /// Frees a connection's publishers and subscriptions.
    pub(crate) fn release_stream(&mut self, id: ConnectionId) {
        while let Some((&publisher, _)) = self.publishers.range(Endpoint::all(id)).next() {
            self.publishers.remove(&publisher);
        }
        while let Some((&subscription, _)) = self.subscriptions.range(Endpoint::all(id)).next() {
            let _ = self.unsubscribe(subscription);
        }
    }

    /// Removes the publishers and subscriptions of a stream that is lost, and tells their clients.
    pub(crate) fn detach_stream_clients(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| queue.arguments.is_stream) else {
            return;
        };
        let (name, mut clients) = (queue.name.clone(), BTreeSet::new());
        for subscription in std::mem::take(&mut queue.subscriptions) {
            self.subscriptions.remove(&subscription);
            clients.insert(subscription.connection);
        }
        self.groups.retain(|group, _| group.queue != id);
        self.publishers.retain(|endpoint, publisher| {
            clients.extend((publisher.queue == id).then_some(endpoint.connection));
            publisher.queue != id
        });
        for client in clients {
            let code = ResponseCode::STREAM_NOT_AVAILABLE;
            self.link(client).send_command(command::MetadataUpdate { code, stream: name.as_ref() });
        }
    }
}
