//! Closing channels and connections, and freeing what they held.

use harewire_codec::amqp::CloseReason;

use crate::clients::Outcome;
use crate::connection::Phase;
use crate::ids::{ChannelId, ConnectionId};
use crate::state::{State, Timer};

impl State {
    pub(crate) fn close_channel(&mut self, id: ChannelId, reason: &CloseReason) {
        self.send_confirm(id);
        self.release_channel(id);
        self.connection(id.connection).on_amqp(|codec| codec.close_channel(id.number, reason));
    }

    /// Ends a channel's consumers, requeues its deliveries and forgets it.
    pub(crate) fn release_channel(&mut self, id: ChannelId) {
        let channel = self.channel(id);
        // It fails only if there is no transaction to roll back.
        let _ = channel.roll_back();
        let replies = channel.replies.iter().map(|(tag, _)| tag);
        for tag in channel.consumers.keys().chain(replies).cloned().collect::<Vec<_>>() {
            self.cancel(id, &tag);
        }
        self.settle_all(id, Outcome::Abandon);
        self.set_timer(Timer::Channel(id), None);
        self.unconfirmed.remove(&id);
        self.channels.remove(&id);
    }

    pub(crate) fn close_connection(&mut self, id: ConnectionId, reason: &CloseReason) {
        self.send_confirms(id);
        let connection = self.connection(id);
        connection.on_amqp(|codec| codec.close(reason));
        connection.enter(Phase::Closing);
        self.release_amqp(id);
    }

    /// Frees a connection's channels and exclusive queues.
    pub(crate) fn release_amqp(&mut self, id: ConnectionId) {
        while let Some((&channel, _)) = self.channels.range(ChannelId::all(id)).next() {
            self.release_channel(channel);
        }
        let owned = self.queues.iter().filter(|(_, queue)| queue.owner == Some(id));
        for queue in owned.map(|(&queue, _)| queue).collect::<Vec<_>>() {
            self.delete_queue(queue);
        }
    }
}
