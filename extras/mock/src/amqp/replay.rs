//! Delivering the records of a stream to its AMQP 0-9-1 consumers.

use crate::error::{Error, Result};
use crate::ids::ConsumerId;
use crate::state::State;
use crate::store::{Message, Storage, from_record};

impl State {
    pub(crate) fn replay(&mut self, id: ConsumerId) {
        while self.has_room(id)
            && let Some((offset, message)) = self.read_stream(id)
        {
            match message {
                Ok(message) => self.send_delivery(id, &message, false, None),
                Err(Error { detail, .. }) => {
                    let text = format!("cannot deliver the record at offset {offset}: {detail}");
                    let connection = self.consumers[&id].channel.connection;
                    self.close_connection(connection, &Error::internal(text).reason());
                }
            }
        }
    }

    fn read_stream(&mut self, id: ConsumerId) -> Option<(u64, Result<Message>)> {
        let consumer = self.consumers.get_mut(&id)?;
        let queue = &self.queues[&consumer.queue];
        let Storage::Stream(log) = &queue.storage else { return None };
        let (offset, record) = consumer.reader.as_mut().filter(|_| log.available)?.next(log)?;
        Some((offset, from_record(&queue.name, offset, &record)))
    }
}
