//! Generators for AMQP 0-9-1.

mod client;
mod frames;
mod server;
mod values;

use alloc::boxed::Box;

use super::conversation::{Protocol, Role};
use crate::amqp::{OwnedFrame, Side};

impl Protocol for OwnedFrame {
    fn role(side: Side) -> Box<dyn Role<Self>> {
        match side {
            Side::Client => Box::new(client::Client::default()),
            Side::Server => Box::new(server::Server::default()),
        }
    }

    fn wire(&self) -> &[u8] {
        self.as_bytes()
    }
}
