//! An orderly restart of the node.

use harewire_codec::Protocol;
use harewire_codec::amqp::ReplyCode;

use crate::connection::Phase;
use crate::error::Error;
use crate::state::State;
use crate::store::{QueueType, Storage};

impl State {
    /// Ends every connection, and discards what RabbitMQ does not keep on disk.
    pub(crate) fn restart(&mut self) {
        for id in self.connections.keys().copied().collect::<Vec<_>>() {
            let connection = self.connection(id);
            if connection.protocol() == Protocol::Amqp && connection.phase() == Phase::Open {
                let text = "broker forced connection closure with reason 'shutdown'";
                self.close_connection(id, &Error::new(ReplyCode::CONNECTION_FORCED, text).reason());
            }
            self.disconnect(id, Phase::Ending);
        }

        let now = self.now;
        for id in self.queues.keys().copied().collect::<Vec<_>>() {
            let queue = self.queue_mut(id);
            if !queue.durable {
                self.delete_queue(id);
            } else if let Storage::Messages(backlog) = &mut queue.storage
                && queue.arguments.kind == QueueType::Classic
            {
                backlog.discard_transient();
                queue.last_used = now;
                self.dirty.insert(id);
            }
        }
        self.run_pending();
    }
}
