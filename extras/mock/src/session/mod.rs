//! The frames of one connection, from its handshake to its end.

mod amqp;
mod stream;

use std::time::Instant;

use bytes::BytesMut;

use crate::ids::ConnectionId;
use crate::link::Protocol;
use crate::state::State;

pub(crate) enum Session {
    Amqp(Box<amqp::Session>),
    Stream(stream::Session),
}

impl Session {
    pub(crate) fn new(id: ConnectionId, protocol: Protocol) -> Self {
        match protocol {
            Protocol::Amqp => Self::Amqp(Box::new(amqp::Session::new(id))),
            Protocol::Stream => Self::Stream(stream::Session::new(id)),
        }
    }

    /// Handles the complete frames at the start of `input`, for as long as it may. Says whether
    /// it stopped because the time was up.
    pub(crate) fn handle_input(
        &mut self,
        state: &mut State,
        input: &mut BytesMut,
        until: Instant,
    ) -> bool {
        match self {
            Self::Amqp(session) => session.handle_input(state, input, until),
            Self::Stream(session) => session.handle_input(state, input, until),
        }
    }
}
