//! Handling the events of the codec's connections.

mod amqp;
mod stream;

use std::net::IpAddr;
use std::time::Duration;

use harewire_codec::Protocol;

use crate::connection::{BlockedPublish, Codec, Connection, Phase};
use crate::ids::ConnectionId;
use crate::state::State;

impl State {
    pub(crate) fn connect(&mut self, protocol: Protocol, local: IpAddr) -> ConnectionId {
        let version = self.options.version;
        let codec = match protocol {
            Protocol::Amqp => Codec::Amqp(amqp::server(version)),
            Protocol::Stream => Codec::Stream(stream::server(
                version,
                &self.advertised_host(local),
                self.stream_port,
            )),
        };
        let id = ConnectionId(self.next_id());
        self.connections.insert(id, Connection::new(codec, local));
        id
    }

    /// Handles a connection's next event, and all that follows from it. Returns whether there was one.
    pub(crate) fn handle_next(
        &mut self,
        id: ConnectionId,
        input: &mut &[u8],
        now: Duration,
    ) -> bool {
        let is_clear = !self.publishers_blocked;
        let connection = self.connection(id);
        match connection.blocked_publish.take_if(|_| is_clear) {
            Some(BlockedPublish::Amqp(message, number)) => {
                self.release_publish(id, &message, number)
            }
            Some(BlockedPublish::Stream(frame)) => self.handle_command(id, frame.view()),
            None if !connection.takes_input() => return false,
            None => match &mut connection.codec {
                Codec::Amqp(codec) => match codec.handle_input(input, now) {
                    Ok(None) => return false,
                    Ok(Some(event)) => self.handle_amqp(id, event, now),
                    Err(_) => self.disconnect(id, Phase::Ending),
                },
                Codec::Stream(codec) => match codec.handle_input(input, now) {
                    Ok(None) => return false,
                    Ok(Some(event)) => self.handle_stream(id, event, now),
                    Err(_) => self.disconnect(id, Phase::Ending),
                },
            },
        }
        self.run_pending();
        true
    }
}
