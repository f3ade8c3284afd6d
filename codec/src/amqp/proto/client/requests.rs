//! The requests that await a reply on one channel.

use alloc::collections::VecDeque;

use crate::amqp::{Method, basic, channel};

/// Matches a reply to its request. Tokens are unique within a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub(super) u64);

/// The open requests, in the order sent. Those that start or end a known consumer are kept with that consumer.
#[derive(Debug, Default)]
pub(super) struct Requests(VecDeque<Request>);

#[derive(Debug)]
struct Request {
    class_id: u16,
    method_id: u16,
    token: Token,
    /// Set for a `basic.get`.
    no_ack: Option<bool>,
}

impl Requests {
    pub(super) fn push(&mut self, request: &Method<'_>, token: Token) {
        let (class_id, method_id) = (request.class_id(), request.method_id());
        let no_ack = if let Method::BasicGet(get) = request { Some(get.no_ack) } else { None };
        self.0.push_back(Request { class_id, method_id, token, no_ack });
    }

    /// Takes the request that `reply` answers. Replies have no ids and can overtake each other, so
    /// it is the oldest of its kind (spec/amqp.md, "Methods").
    pub(super) fn take(&mut self, reply: &Method<'_>) -> Option<Token> {
        let index = self.0.iter().position(|r| reply.answers(r.class_id, r.method_id))?;
        let request = self.0.remove(index)?;
        if self.0.is_empty() {
            self.0.shrink_to(4);
        }
        Some(request.token)
    }

    pub(super) fn is_next_get_no_ack(&self) -> bool {
        self.0.iter().find_map(|request| request.no_ack).unwrap_or(false)
    }

    /// Whether the broker has yet to answer `channel.open`.
    pub(super) fn is_opening(&self) -> bool {
        let open = (channel::CLASS_ID, channel::Open::METHOD_ID);
        self.0.front().is_some_and(|request| (request.class_id, request.method_id) == open)
    }

    /// Whether RabbitMQ would answer something else before our close. Replies of the class `basic`
    /// do not count, since they come by way of a queue and can be overtaken.
    pub(super) fn is_owed_an_earlier_reply(&self) -> bool {
        self.0.iter().any(|r| !matches!(r.class_id, basic::CLASS_ID | channel::CLASS_ID))
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Token> + use<> {
        core::mem::take(&mut self.0).into_iter().map(|request| request.token)
    }
}
