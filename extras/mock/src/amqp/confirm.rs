//! Publisher confirms, sent singly or in batches.

use harewire_codec::amqp::basic;

use crate::ids::{ChannelId, ConnectionId};
use crate::state::State;

impl State {
    /// Confirms or nacks a publish. With `batch_confirms`, an ack is deferred and merged with later
    /// ones.
    pub(super) fn confirm(&mut self, id: ChannelId, delivery_tag: u64, is_taken: bool) {
        if !is_taken {
            self.send_confirm(id);
            self.send(id, basic::Nack { delivery_tag, multiple: false, requeue: false });
        } else if self.options.batch_confirms {
            let multiple = self.unconfirmed.contains_key(&id);
            self.unconfirmed.insert(id, basic::Ack { delivery_tag, multiple });
        } else {
            self.send(id, basic::Ack { delivery_tag, multiple: false });
        }
    }

    /// Sends the deferred confirms of a connection's channels.
    pub(crate) fn send_confirms(&mut self, id: ConnectionId) {
        while let Some((&channel, _)) = self.unconfirmed.range(ChannelId::all(id)).next() {
            self.send_confirm(channel);
        }
    }

    pub(super) fn send_confirm(&mut self, id: ChannelId) {
        if let Some(ack) = self.unconfirmed.remove(&id) {
            self.send(id, ack);
        }
    }
}
