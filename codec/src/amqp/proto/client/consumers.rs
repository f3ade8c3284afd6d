//! The life of one channel's consumers, from `basic.consume` to the answer to their cancel.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::mem;

use bstr::{BStr, BString};

use super::requests::Token;
use super::requeue::Covered;
use crate::SendBuffer;
use crate::amqp::proto::close::send_own;
use crate::amqp::{Method, OffsetSpec, basic};
use crate::wire::OpaqueBuf;

/// Identifies a consumer. Ids are unique within a connection, even if tags are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    /// The token of its `basic.consume`.
    pub(super) token: Token,
    pub(super) channel: u16,
    pub(super) no_ack: bool,
    /// Whether it was started with a stream offset.
    pub(super) reads_stream: bool,
}

impl ConsumerId {
    pub(super) fn new(token: Token, channel: u16, request: &basic::Consume<'_>) -> Self {
        let reads_stream = matches!(request.arguments.get(OffsetSpec::KEY), Ok(Some(_)));
        Self { token, channel, no_ack: request.no_ack, reads_stream }
    }

    /// The channel that it consumes on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.channel
    }

    /// Whether the broker forgets its messages as it sends them, so that none can be requeued.
    #[inline]
    pub fn no_ack(&self) -> bool {
        self.no_ack
    }
}

#[derive(Debug, Default)]
pub(super) struct Consumers {
    by_id: BTreeMap<ConsumerId, Consumer>,
    /// The first of each queue holds the tag at the broker, and the others wait for it.
    by_tag: BTreeMap<BString, VecDeque<ConsumerId>>,
    /// Those whose `basic.consume` has been sent and not answered.
    starting: BTreeSet<ConsumerId>,
    /// Whether deliveries may have to be requeued or tracked. The usual case tests only this flag.
    pub(super) needs_filtering: bool,
    pub(super) history: History,
    pub(super) covered: Covered,
}

/// What kinds of consumer the channel has had. It decides about deliveries whose consumer is gone.
#[derive(Debug, Default)]
pub(super) struct History {
    pub(super) has_acking: bool,
    has_no_ack: bool,
    has_stream: bool,
    has_ended_acking: bool,
    has_ended_no_ack: bool,
}

#[derive(Debug)]
struct Consumer {
    tag: BString,
    state: State,
    /// Whether a cancel is to be sent as soon as the broker would answer it.
    wants_cancel: bool,
    /// The token of that cancel, if the caller awaits its reply.
    cancel_token: Option<Token>,
    /// Whether the caller has abandoned it or has been told of its end.
    is_muted: bool,
}

#[derive(Debug)]
enum State {
    /// Its `basic.consume` is held back until an earlier consumer has released the tag. The broker
    /// would otherwise close the connection, or mix up their deliveries (spec/amqp.md, "Methods").
    Waiting {
        frame: OpaqueBuf,
        nowait: bool,
    },
    Starting,
    Active,
    Cancelling,
}

/// Sends the methods that the connection generates, unless the channel or connection is closing.
pub(super) struct ChannelWriter<'a> {
    pub(super) channel: u16,
    pub(super) out: Option<&'a mut SendBuffer>,
}

impl ChannelWriter<'_> {
    pub(super) fn send<'m>(&mut self, method: impl Into<Method<'m>>) {
        if let Some(out) = &mut self.out {
            send_own(self.channel, method, out);
        }
    }
}

/// A consumer whose cancel has been answered.
pub(super) struct Ended {
    pub(super) cancel_token: Option<Token>,
    /// Set if the caller has yet to be told.
    pub(super) consumer: Option<ConsumerId>,
}

impl Consumers {
    /// Whether a new consumer can have this tag, now or after a cancel that has been asked for.
    pub(super) fn is_available(&self, tag: &BStr) -> bool {
        self.newest(tag).is_none_or(|id| self.by_id[&id].wants_cancel)
    }

    /// The consumer that was last started with this tag.
    pub(super) fn newest(&self, tag: &BStr) -> Option<ConsumerId> {
        self.by_tag.get(tag)?.back().copied()
    }

    /// The consumer that the broker means by this tag.
    #[inline]
    fn holder(&self, tag: &BStr) -> Option<(ConsumerId, &Consumer)> {
        let id = *self.by_tag.get(tag)?.front()?;
        Some((id, self.by_id.get(&id)?))
    }

    /// The consumer that receives deliveries with this tag.
    #[inline]
    pub(super) fn receiver(&self, tag: &BStr) -> Option<ConsumerId> {
        if !self.needs_filtering {
            return self.by_tag.get(tag)?.front().copied();
        }
        self.holder(tag).filter(|(_, consumer)| !consumer.is_muted).map(|(id, _)| id)
    }

    pub(super) fn tag(&self, id: ConsumerId) -> Option<&BStr> {
        self.by_id.get(&id).map(|consumer| BStr::new(&consumer.tag))
    }

    /// Whether a delivery with this tag has no receiver and can go back to its queue.
    ///
    /// One that trails its consumer's end is known only by the channel's history. If it could be
    /// from a `no_ack` consumer it becomes an event, since it would otherwise be lost.
    pub(super) fn is_unwanted(&self, tag: &BStr) -> bool {
        match self.holder(tag) {
            Some((id, consumer)) => consumer.is_muted && !id.no_ack,
            None => self.history.has_ended_acking && !self.history.has_ended_no_ack,
        }
    }

    /// Whether a delivery with this tag could be one that the broker has already forgotten.
    pub(super) fn may_be_no_ack(&self, tag: &BStr) -> bool {
        self.holder(tag).map_or(self.history.has_no_ack, |(id, _)| id.no_ack)
    }

    pub(super) fn may_read_stream(&self, tag: &BStr) -> bool {
        self.holder(tag).map_or(self.history.has_stream, |(id, _)| id.reads_stream)
    }

    /// Adds a consumer whose tag [is available](Self::is_available), and sends its `frame` when the
    /// tag is free.
    pub(super) fn add(
        &mut self,
        id: ConsumerId,
        request: &basic::Consume<'_>,
        frame: Vec<u8>,
        writer: &mut ChannelWriter<'_>,
    ) {
        self.history.has_acking |= !request.no_ack;
        self.history.has_no_ack |= request.no_ack;
        self.history.has_stream |= id.reads_stream;
        let consumer = Consumer {
            tag: request.consumer_tag.into(),
            state: State::Waiting { frame: OpaqueBuf(frame), nowait: request.nowait },
            wants_cancel: false,
            cancel_token: None,
            is_muted: false,
        };
        self.by_id.insert(id, consumer);
        let queue = self.by_tag.entry(request.consumer_tag.into()).or_default();
        queue.push_back(id);
        if queue.len() == 1 {
            self.start(id, writer);
        }
    }

    /// Asks for a cancel, unless that has been done. Returns whether the caller will be told of the
    /// consumer's end.
    pub(super) fn cancel(&mut self, id: ConsumerId, writer: &mut ChannelWriter<'_>) -> bool {
        let Some(consumer) = self.by_id.get_mut(&id) else { return false };
        consumer.wants_cancel = true;
        consumer.send_due_cancel(writer);
        !consumer.is_muted
    }

    /// Sets the token for the reply to the consumer's cancel. Returns false if it has one already.
    pub(super) fn await_cancel(&mut self, id: ConsumerId, token: Token) -> bool {
        let consumer = self.by_id.get_mut(&id);
        consumer.is_some_and(|consumer| *consumer.cancel_token.get_or_insert(token) == token)
    }

    /// Stops events for the consumer. Returns whether it had any until now.
    pub(super) fn mute(&mut self, id: ConsumerId) -> bool {
        self.needs_filtering = true;
        self.by_id.get_mut(&id).is_some_and(|consumer| !mem::replace(&mut consumer.is_muted, true))
    }

    /// Forgets a consumer whose `basic.consume` is still held back. Returns whether that request is
    /// owed a reply, and whether the caller is to be told of the consumer's end.
    pub(super) fn withdraw(&mut self, id: ConsumerId) -> Option<(bool, bool)> {
        let Consumer { state: State::Waiting { nowait, .. }, is_muted, .. } =
            *self.by_id.get(&id)?
        else {
            return None;
        };
        let tag = self.by_id.remove(&id)?.tag;
        self.by_tag.get_mut(&tag)?.retain(|&other| other != id);
        Some((!nowait, !is_muted))
    }

    /// Takes a `basic.consume-ok`, and returns the token of the request that it answers.
    pub(super) fn handle_consume_ok(
        &mut self,
        tag: &BStr,
        writer: &mut ChannelWriter<'_>,
    ) -> Option<Token> {
        let id = match self.holder(tag) {
            Some((id, _)) => id,
            None => self.rename(*self.starting.first()?, tag, writer)?,
        };
        let consumer = self.by_id.get_mut(&id).filter(|_| self.starting.remove(&id))?;
        consumer.state = State::Active;
        consumer.send_due_cancel(writer);
        Some(id.token)
    }

    /// Takes a `basic.cancel-ok`, if it answers the cancel of a consumer.
    pub(super) fn handle_cancel_ok(
        &mut self,
        tag: &BStr,
        writer: &mut ChannelWriter<'_>,
    ) -> Option<Ended> {
        let (id, _) = self.holder(tag).filter(|(_, c)| matches!(c.state, State::Cancelling))?;
        let consumer = self.remove(id, writer)?;
        Some(Ended {
            cancel_token: consumer.cancel_token,
            consumer: (!consumer.is_muted).then_some(id),
        })
    }

    /// Takes the broker's `basic.cancel`. Returns the consumer and whether the caller is to be told,
    /// if the tag is known.
    pub(super) fn handle_cancel(
        &mut self,
        cancel: basic::Cancel<'_>,
        writer: &mut ChannelWriter<'_>,
    ) -> Option<(ConsumerId, bool)> {
        // RabbitMQ asks for no reply, but another server may (spec/amqp.md, "Methods").
        if !cancel.nowait {
            writer.send(basic::CancelOk { consumer_tag: cancel.consumer_tag });
        }
        let (id, consumer) = self.holder(cancel.consumer_tag)?;
        let is_gone = !cancel.nowait && matches!(consumer.state, State::Active);
        let is_reported = self.mute(id);
        if is_gone {
            self.remove(id, writer);
        } else {
            // RabbitMQ 4.3 keeps a consumer that it has cancelled until the client cancels it too.
            self.cancel(id, writer);
        }
        Some((id, is_reported))
    }

    /// Forgets every consumer, and returns the tokens that were still to be answered.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Token> + use<> {
        (self.by_tag, self.starting) = Default::default();
        mem::take(&mut self.by_id).into_iter().flat_map(|(id, consumer)| {
            let is_owed_ok =
                matches!(consumer.state, State::Starting | State::Waiting { nowait: false, .. });
            [is_owed_ok.then_some(id.token), consumer.cancel_token].into_iter().flatten()
        })
    }

    /// Sends the `basic.consume` of a consumer that has become the first in its tag's queue.
    fn start(&mut self, id: ConsumerId, writer: &mut ChannelWriter<'_>) {
        let Some(consumer) = self.by_id.get_mut(&id) else { return };
        let State::Waiting { frame, nowait } = &consumer.state else { return };
        if let Some(out) = &mut writer.out {
            out.tail().extend_from_slice(&frame.0);
        }
        if *nowait {
            consumer.state = State::Active;
        } else {
            consumer.state = State::Starting;
            self.starting.insert(id);
        }
    }

    /// Follows a server that answers with another tag than it was asked for.
    fn rename(
        &mut self,
        id: ConsumerId,
        tag: &BStr,
        writer: &mut ChannelWriter<'_>,
    ) -> Option<ConsumerId> {
        let old = mem::replace(&mut self.by_id.get_mut(&id)?.tag, tag.into());
        self.by_tag.insert(tag.into(), [id].into());
        self.release_tag(old.as_ref(), writer);
        Some(id)
    }

    /// Forgets a consumer that holds its tag.
    fn remove(&mut self, id: ConsumerId, writer: &mut ChannelWriter<'_>) -> Option<Consumer> {
        let consumer = self.by_id.remove(&id)?;
        self.needs_filtering = true;
        self.history.has_ended_acking |= !id.no_ack;
        self.history.has_ended_no_ack |= id.no_ack;
        self.release_tag(consumer.tag.as_ref(), writer);
        Some(consumer)
    }

    fn release_tag(&mut self, tag: &BStr, writer: &mut ChannelWriter<'_>) {
        let Some(queue) = self.by_tag.get_mut(tag) else { return };
        queue.pop_front();
        match queue.front() {
            Some(&next) => self.start(next, writer),
            None => _ = self.by_tag.remove(tag),
        }
    }
}

impl Consumer {
    /// RabbitMQ never answers a `basic.consume` that has its cancel right behind it, and answers a
    /// second cancel ahead of deliveries that are on their way (spec/amqp.md, "Methods"). So the
    /// cancel waits for `consume-ok`, and is sent once.
    fn send_due_cancel(&mut self, writer: &mut ChannelWriter<'_>) {
        if self.wants_cancel && matches!(self.state, State::Active) {
            writer.send(basic::Cancel { consumer_tag: self.tag.as_ref(), nowait: false });
            self.state = State::Cancelling;
        }
    }
}
