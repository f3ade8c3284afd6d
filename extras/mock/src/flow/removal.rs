//! Deleting a queue, and telling the clients that lose it.

use std::collections::BTreeSet;

use harewire_codec::BString;
use harewire_codec::amqp::basic;
use harewire_codec::stream::{ResponseCode, command};

use crate::clients::Consumer;
use crate::ids::{ChannelId, ConnectionId, ConsumerId, QueueId};
use crate::state::{State, Task, Timer};
use crate::store::Destination;

impl State {
    pub(crate) fn delete_queue(&mut self, id: QueueId) {
        self.set_timer(Timer::Queue(id), None);
        self.detach_stream_clients(id);
        let Some(queue) = self.queues.remove(&id) else { return };
        self.queue_ids.remove(&queue.name);
        self.exchanges.unbind_all(Destination::Queue(id));
        for rank in queue.consumers {
            if let Some(Consumer { channel, tag, .. }) = self.remove_consumer(rank.id) {
                self.tasks.push_back(Task::Cancel(channel, tag));
            }
        }
    }

    /// Removes a consumer from the broker and its channel, but not from its queue.
    pub(crate) fn remove_consumer(&mut self, id: ConsumerId) -> Option<Consumer> {
        let consumer = self.consumers.remove(&id)?;
        let channel = self.channel(consumer.channel);
        channel.consumers.remove(&consumer.tag);
        channel.global_prefetch.stop_waiting(consumer.queue, consumer.rank);
        Some(consumer)
    }

    pub(crate) fn send_cancel(&mut self, id: ChannelId, tag: &BString) {
        if self.channels.contains_key(&id)
            && self.connection(id.connection).client_can("consumer_cancel_notify")
        {
            self.send(id, basic::Cancel { consumer_tag: tag.as_ref(), nowait: true });
        }
    }

    /// Removes the publishers and subscriptions of a stream that is lost, and tells their clients.
    pub(crate) fn detach_stream_clients(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| queue.is_stream()) else {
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
        self.tasks.extend(clients.into_iter().map(|id| Task::MetadataUpdate(id, name.clone())));
    }

    pub(crate) fn send_metadata_update(&mut self, id: ConnectionId, stream: &BString) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let response_code = ResponseCode::STREAM_NOT_AVAILABLE;
        connection.send_command(command::MetadataUpdate { response_code, stream: stream.as_ref() });
    }
}
