//! Deleting a queue, and telling the clients that lose it.

use std::collections::BTreeSet;

use harewire_codec::amqp::basic;
use harewire_codec::stream::{ResponseCode, command};

use crate::clients::Consumer;
use crate::ids::{ConsumerId, QueueId};
use crate::state::State;
use crate::store::Destination;

impl State {
    pub(crate) fn delete_queue(&mut self, id: QueueId) {
        self.set_timer(id, None);
        self.detach_stream_clients(id);
        let Some(queue) = self.queues.remove(&id) else { return };
        self.queue_ids.remove(&queue.name);
        self.exchanges.unbind_all(Destination::Queue(id));
        for consumer in queue.consumers {
            self.revoke_consumer(consumer);
        }
    }

    /// Ends a consumer whose queue is gone.
    fn revoke_consumer(&mut self, id: ConsumerId) {
        let Some(Consumer { channel, tag, .. }) = self.consumers.remove(&id) else { return };
        self.channel(channel).consumers.remove(&tag);
        if self.link(channel.connection).cancel_notify {
            self.send(channel, basic::Cancel { consumer_tag: tag.as_ref(), nowait: true });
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
            self.link(client).send_command(command::MetadataUpdate {
                response_code: code,
                stream: name.as_ref(),
            });
        }
    }
}
