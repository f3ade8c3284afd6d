//! Generators for the Stream protocol.

mod client;
mod entries;
mod fields;
mod frames;
mod server;

use alloc::boxed::Box;

use super::conversation::{Protocol, Role};
use crate::stream::{OwnedFrame, Side};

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
