//! A client's channel numbers, and the requests that await a reply on each.

use alloc::{collections::VecDeque, vec, vec::Vec};

use bstr::{BStr, BString};

use crate::SendError;
use crate::amqp::{Method, basic, channel};

/// Ties a reply to its request. No two requests of a connection have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(u64);

#[derive(Debug)]
pub(super) struct Channels {
    /// By number, up to the highest that has been used. Channel 0 holds the connection's requests.
    slots: Vec<Channel>,
    last_number: u16,
    last_token: u64,
}

#[derive(Debug, Default)]
pub(super) struct Channel {
    pub(super) status: Status,
    /// Whether a consumer was started whose messages the broker forgets as it sends them.
    pub(super) has_no_ack: bool,
    /// The number of the last publish, in confirm mode.
    pub(super) published: Option<u64>,
    /// How many of our closes under this number crossed the broker's, and may yet be answered.
    pub(super) crossings: u8,
    requests: VecDeque<Request>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Status {
    #[default]
    Free,
    /// From our `channel.open` on: the broker takes what is sent behind it.
    Open,
    /// Our close has been written.
    Closing,
    /// It has ended, and the number is free once the caller has been told.
    Ended,
}

#[derive(Debug)]
struct Request {
    class_id: u16,
    method_id: u16,
    /// The consumer that it starts or ends, unless the broker is to name that.
    consumer_tag: Option<BString>,
    token: Token,
}

impl Channels {
    pub(super) fn new() -> Self {
        Self { slots: vec![Channel::default()], last_number: 0, last_token: 0 }
    }

    #[inline]
    pub(super) fn status(&self, number: u16) -> Status {
        self.slots.get(usize::from(number)).map_or(Status::Free, |channel| channel.status)
    }

    #[inline]
    pub(super) fn is_confirming(&self, number: u16) -> bool {
        self.slots.get(usize::from(number)).is_some_and(|channel| channel.published.is_some())
    }

    /// The connection's own channel 0, or another that is open or closing.
    pub(super) fn live(&mut self, number: u16) -> Option<&mut Channel> {
        let channel = self.slots.get_mut(usize::from(number))?;
        (number == 0 || matches!(channel.status, Status::Open | Status::Closing)).then_some(channel)
    }

    /// A channel other than 0 that can be sent on.
    #[inline]
    pub(super) fn open(&mut self, number: u16) -> Result<&mut Channel, SendError> {
        let channel = self.slots.get_mut(usize::from(number));
        channel
            .filter(|channel| channel.status == Status::Open)
            .ok_or(SendError::ChannelNotOpen(number))
    }

    /// The next free number up to `max`. They are taken in turn, so that one rests as long as it
    /// can before a late frame could be taken for the new channel's.
    pub(super) fn free_number(&self, max: u16) -> Option<u16> {
        let mut numbers = (self.last_number..max).chain(0..self.last_number).map(|n| n + 1);
        numbers.find(|&number| self.status(number) == Status::Free)
    }

    pub(super) fn claim(&mut self, number: u16) {
        let index = usize::from(number);
        if self.slots.len() <= index {
            self.slots.resize_with(index + 1, Channel::default);
        }
        self.slots[index].status = Status::Open;
        self.last_number = number;
    }

    pub(super) fn release(&mut self, number: u16) {
        let channel = &mut self.slots[usize::from(number)];
        *channel = Channel { crossings: channel.crossings, ..Channel::default() };
    }

    /// Takes a `channel.close-ok` if it is for an earlier channel of this number, whose close crossed
    /// the broker's. It can trail all that its successor does (spec/amqp.md, "A connection's life").
    pub(super) fn take_late_close_ok(&mut self, number: u16) -> bool {
        let Some(channel) = self.slots.get_mut(usize::from(number)) else { return true };
        let is_late = channel.status != Status::Closing
            || channel.is_opening()
            || channel.crossings > 0 && channel.is_owed_an_earlier_reply();
        channel.crossings = channel.crossings.saturating_sub(is_late.into());
        is_late
    }

    /// Notes a request that has been written on a live channel.
    pub(super) fn add_request(&mut self, number: u16, request: &Method<'_>) -> Token {
        self.last_token += 1;
        let (class_id, method_id) = (request.class_id(), request.method_id());
        let token = Token(self.last_token);
        let consumer_tag = consumer_tag(request).map(Into::into);
        let request = Request { class_id, method_id, consumer_tag, token };
        self.slots[usize::from(number)].requests.push_back(request);
        token
    }

    /// Forgets every channel, and gives the requests that they had.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = (u16, Token)> + use<> {
        let slots = core::mem::take(&mut self.slots).into_iter().zip(0..=u16::MAX);
        slots.flat_map(|(mut channel, number)| channel.abandon().map(move |token| (number, token)))
    }
}

impl Channel {
    /// Takes the request that `reply` answers. Replies have no ids and can overtake each other, so
    /// it is the oldest of its kind that does not name another consumer (spec/amqp.md, "Methods").
    pub(super) fn take_request(&mut self, reply: &Method<'_>) -> Option<Token> {
        let is_of_kind = |request: &Request| reply.answers(request.class_id, request.method_id);
        let tag = consumer_tag(reply);
        let is_match = |r: &Request| is_of_kind(r) && (r.consumer_tag.is_none() || r.tag() == tag);
        let index = self.requests.iter().position(is_match);
        let index = index.or_else(|| self.requests.iter().position(is_of_kind))?;
        Some(self.requests.remove(index)?.token)
    }

    /// Whether the broker has yet to answer the `basic.consume` of this consumer.
    pub(super) fn is_starting(&self, tag: &BStr) -> bool {
        let consume = (basic::CLASS_ID, basic::Consume::METHOD_ID);
        self.requests.iter().any(|r| (r.class_id, r.method_id) == consume && r.tag() == Some(tag))
    }

    /// Whether the broker has yet to answer `channel.open`.
    fn is_opening(&self) -> bool {
        let open_ok = Method::ChannelOpenOk(Default::default());
        self.requests.front().is_some_and(|r| open_ok.answers(r.class_id, r.method_id))
    }

    /// Whether RabbitMQ would answer something else before our close. Replies of the class `basic`
    /// do not count, since they come by way of a queue and can be overtaken.
    fn is_owed_an_earlier_reply(&self) -> bool {
        self.requests.iter().any(|r| !matches!(r.class_id, basic::CLASS_ID | channel::CLASS_ID))
    }

    pub(super) fn abandon(&mut self) -> impl Iterator<Item = Token> + use<> {
        core::mem::take(&mut self.requests).into_iter().map(|request| request.token)
    }
}

impl Request {
    fn tag(&self) -> Option<&BStr> {
        self.consumer_tag.as_ref().map(BStr::new)
    }
}

fn consumer_tag<'a>(method: &Method<'a>) -> Option<&'a BStr> {
    match *method {
        Method::BasicConsume(basic::Consume { consumer_tag, .. })
        | Method::BasicConsumeOk(basic::ConsumeOk { consumer_tag })
        | Method::BasicCancel(basic::Cancel { consumer_tag, .. })
        | Method::BasicCancelOk(basic::CancelOk { consumer_tag }) => {
            Some(consumer_tag).filter(|tag| !tag.is_empty())
        }
        _ => None,
    }
}
