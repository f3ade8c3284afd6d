//! The state of an open connection and its channels.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::BytesMut;
use harewire_codec::amqp::{
    Assembled, Assembler, Frame, Method, Negotiated, OwnedContent, OwnedFrame, ReplyCode,
};
use harewire_codec::amqp::{basic, channel, connection};
use harewire_codec::{BStr, Limits};
use tokio::sync::oneshot;

use super::{Confirm, Event, Message};
use crate::error::{Code, Result};
use crate::link::closed_here;
use crate::shared::Protocol;
use crate::{Error, ErrorKind};

type Link = crate::link::Link<Event>;

/// Why a channel ended. A handle checks it before it uses its id, which may be another's by then.
pub(super) type Ending = Arc<OnceLock<Error>>;

pub(super) struct Session {
    /// Channel 0 is the connection's own.
    channels: BTreeMap<u16, ChannelState>,
    channel_max: u16,
    last_channel: u16,
    frame_max: u32,
    limits: Limits,
    assembler: Assembler,
    blocked: Option<String>,
    /// What to close with if the broker breaks the protocol.
    fault_code: ReplyCode,
}

#[derive(Default)]
struct ChannelState {
    ending: Ending,
    /// Replies have no ids and the broker may reorder them, so there is one request at a time.
    outstanding: Option<Outstanding>,
    /// Set once our close has been written. It overtakes the outstanding request.
    closing: Option<Closing>,
    /// The number of the last publish, in confirm mode.
    published: Option<u64>,
    /// Whether a consumer was started whose messages the broker forgets as it sends them.
    has_no_ack: bool,
}

struct Outstanding {
    class_id: u16,
    method_id: u16,
    caller: Option<Caller>,
}

#[derive(Default)]
struct Closing {
    caller: Option<Caller>,
    /// The broker's reason, if its close crossed ours.
    crossed: Option<Error>,
}

pub(super) type Caller = oneshot::Sender<Assembled>;

impl Session {
    pub(super) fn new(negotiated: &Negotiated, limits: Limits, ending: Ending) -> Self {
        Self {
            channels: [(0, ChannelState { ending, ..ChannelState::default() })].into(),
            channel_max: if negotiated.channel_max == 0 {
                u16::MAX
            } else {
                negotiated.channel_max
            },
            last_channel: 0,
            frame_max: negotiated.frame_max,
            limits,
            assembler: Assembler::with_limits(&limits),
            blocked: None,
            fault_code: ReplyCode::FRAME_ERROR,
        }
    }

    /// Takes the free id that has been unused for longest, and sends `channel.open` on it.
    pub(super) fn open_channel(
        &mut self,
        link: &mut Link,
        caller: &mut Option<Caller>,
    ) -> Result<Option<(u16, Ending)>> {
        link.check_open()?;
        if !link.has_room() {
            return Ok(None);
        }
        let (max, last) = (self.channel_max, self.last_channel);
        let mut ids = (last..max).chain(0..last).map(|id| id + 1);
        let id = ids.find(|id| !self.channels.contains_key(id));
        let id = id.ok_or_else(|| {
            Error::new(ErrorKind::Full, format_args!("all {max} channels are open"))
        })?;
        self.last_channel = id;
        let ending = self.channels.entry(id).or_default().ending.clone();
        self.send(link, id, &ending, channel::Open::default().into(), caller)?;
        Ok(Some((id, ending)))
    }

    /// Appends `method`, unless it has to wait. A request takes `caller` along.
    pub(super) fn send(
        &mut self,
        link: &mut Link,
        id: u16,
        ending: &Ending,
        method: Method<'_>,
        caller: &mut Option<Caller>,
    ) -> Result<Option<()>> {
        let misuse =
            |why| Err(Error::new(ErrorKind::InvalidInput, format_args!("{} {why}", method.name())));
        if method.has_content() {
            return misuse("has content: use publish");
        }
        if (method.class_id() == 10) != (id == 0) && !matches!(method, Method::Unknown(_)) {
            return misuse(if id == 0 {
                "belongs on a channel"
            } else {
                "belongs on the connection"
            });
        }
        if caller.is_some() && !method.expects_reply() {
            return misuse("gets no reply with nowait: use send");
        }
        let frame_max = self.frame_max;
        let state = self.open(link, id, ending)?;
        let is_close = is_close(&method);
        // These are what lets the broker free memory, so they must not queue behind publishes.
        let is_urgent = is_close
            || matches!(
                method,
                Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_)
            );
        if !is_urgent && (!link.has_room() || method.expects_reply() && state.outstanding.is_some())
        {
            return Ok(None);
        }

        Frame::method(id, method).encode_within(link.out(), frame_max)?;
        tracing::trace!(channel = id, method = method.name(), "sent");
        if is_close {
            state.closing = Some(Closing { caller: caller.take(), crossed: None });
        } else if method.expects_reply() {
            let (class_id, method_id) = (method.class_id(), method.method_id());
            state.outstanding = Some(Outstanding { class_id, method_id, caller: caller.take() });
        }
        match method {
            Method::ConfirmSelect(_) => state.published = state.published.or(Some(0)),
            Method::BasicConsume(consume) => state.has_no_ack |= consume.no_ack,
            Method::ConnectionClose(_) => link.begin_close(),
            _ => {}
        }
        Ok(Some(()))
    }

    /// Appends a whole message, unless it has to wait, and gives its number in confirm mode.
    #[inline]
    pub(super) fn publish(
        &mut self,
        link: &mut Link,
        ending: &Ending,
        content: &harewire_codec::amqp::Content<'_, basic::Publish<'_>>,
    ) -> Result<Option<Option<u64>>> {
        let frame_max = self.frame_max;
        let state = self.open(link, content.channel, ending)?;
        if !link.has_room() {
            return Ok(None);
        }
        content.encode(link.out(), frame_max)?;
        state.published = state.published.map(|last| last + 1);
        Ok(Some(state.published))
    }

    /// Whether the channel awaits no reply, which is also so once it has ended.
    pub(super) fn is_idle(&self, id: u16, ending: &Ending) -> bool {
        ending.get().is_some()
            || self.channels.get(&id).is_none_or(|state| state.outstanding.is_none())
    }

    /// Sends `channel.close`, unless the channel is closing or has ended.
    pub(super) fn close_channel(&mut self, link: &mut Link, id: u16, ending: &Ending) {
        self.send(link, id, ending, channel::Close::default().into(), &mut None).ok();
    }

    #[inline]
    fn open(&mut self, link: &Link, id: u16, ending: &Ending) -> Result<&mut ChannelState> {
        if let Some(cause) = ending.get() {
            return Err(cause.clone());
        }
        link.check_open()?;
        self.channels
            .get_mut(&id)
            .filter(|state| state.closing.is_none())
            .ok_or_else(|| closed_here("channel"))
    }

    fn handle_content(&mut self, content: OwnedContent, link: &mut Link) -> Result<()> {
        let Some(state) = self.channels.get_mut(&content.channel()) else { return Ok(()) };
        let is_closing = state.closing.is_some() || link.close_deadline.is_some();
        let size = content.size();
        match content.method() {
            // It could not be acknowledged any more, and the broker will requeue it.
            Method::BasicDeliver(_) if is_closing && !state.has_no_ack => {}
            Method::BasicDeliver(_) => link.emit(Event::Delivery(Message::new(content)), size),
            Method::BasicReturn(_) => link.emit(Event::Returned(Message::new(content)), size),
            method @ Method::BasicGetOk(_) => {
                let unclaimed =
                    match state.take_outstanding(&method).and_then(|request| request.caller) {
                        Some(caller) => caller.send(Assembled::Content(content)).err(),
                        None => Some(Assembled::Content(content)),
                    };
                hand_over(unclaimed, link);
            }
            method => {
                return Err(Error::new(
                    ErrorKind::Protocol,
                    format_args!("the broker sent {}", method.name()),
                ));
            }
        }
        Ok(())
    }

    fn handle_frame(&mut self, frame: OwnedFrame, link: &mut Link) -> Result<()> {
        let (id, method) = match frame.view() {
            Frame::Method { channel, method } => (channel, method),
            Frame::Heartbeat { .. } => return Ok(()),
            other => {
                return Err(Error::new(
                    ErrorKind::Protocol,
                    format_args!("the broker sent {}", other.name()),
                ));
            }
        };
        let Some(state) = self.channels.get_mut(&id) else { return Ok(()) };
        let confirm = |delivery_tag, multiple, ack| {
            Event::Confirm(Confirm { channel: id, delivery_tag, multiple, ack })
        };
        let event = match method {
            Method::BasicAck(ack) => confirm(ack.delivery_tag, ack.multiple, true),
            Method::BasicNack(nack) => confirm(nack.delivery_tag, nack.multiple, false),
            Method::BasicCancel(cancel) => {
                Event::Cancelled { channel: id, consumer_tag: cancel.consumer_tag.into() }
            }
            Method::ConnectionBlocked(blocked) => {
                tracing::warn!(reason = ?blocked.reason, "the broker blocked the connection");
                Event::Blocked { reason: self.blocked.insert(blocked.reason.to_string()).clone() }
            }
            Method::ConnectionUnblocked(_) => {
                tracing::info!("the broker unblocked the connection");
                self.blocked = None;
                Event::Unblocked
            }
            Method::ConnectionClose(close) => {
                Frame::method(0, connection::CloseOk {}).encode(link.out())?;
                let (kind, blamed) =
                    (ErrorKind::ConnectionClosed, (close.class_id, close.method_id));
                return Err(closed_by_broker(
                    kind,
                    "the connection",
                    close.reply_code,
                    close.reply_text,
                    blamed,
                ));
            }
            Method::ConnectionCloseOk(_) if id == 0 && link.close_deadline.is_some() => {
                state
                    .closing
                    .take()
                    .and_then(|closing| closing.caller?.send(Assembled::Frame(frame)).ok());
                return Err(closed_here("connection"));
            }
            Method::ChannelClose(close) if id != 0 => {
                return self.handle_channel_close(id, close, link);
            }
            Method::ChannelCloseOk(_) if id != 0 && state.closing.is_some() => {
                let Closing { caller, crossed } = state.closing.take().unwrap_or_default();
                let went_well = crossed.is_none();
                self.end_channel(id, crossed.unwrap_or_else(|| closed_here("channel")), link);
                caller
                    .filter(|_| went_well)
                    .and_then(|caller| caller.send(Assembled::Frame(frame)).ok());
                return Ok(());
            }
            _ => match state.take_outstanding(&method).and_then(|request| request.caller) {
                Some(caller) => {
                    tracing::trace!(channel = id, method = method.name(), "answered");
                    // If the caller has given up, the reply goes to nobody.
                    caller.send(Assembled::Frame(frame.detach())).ok();
                    return Ok(());
                }
                None => Event::Frame(frame.detach()),
            },
        };
        link.emit(event, frame.as_bytes().len());
        Ok(())
    }

    fn handle_channel_close(
        &mut self,
        id: u16,
        close: channel::Close<'_>,
        link: &mut Link,
    ) -> Result<()> {
        let (what, blamed) = (format!("channel {id}"), (close.class_id, close.method_id));
        let cause = closed_by_broker(
            ErrorKind::ChannelClosed,
            &what,
            close.reply_code,
            close.reply_text,
            blamed,
        );
        match self.channels.get_mut(&id).and_then(|state| state.closing.as_mut()) {
            Some(Closing { crossed: Some(_), .. }) => return Ok(()),
            // The id is free only after the answer to our own close.
            Some(closing) => closing.crossed = Some(cause),
            None => self.end_channel(id, cause, link),
        }
        if link.close_deadline.is_none() {
            Frame::method(id, channel::CloseOk {}).encode(link.out())?;
        }
        Ok(())
    }

    fn end_channel(&mut self, id: u16, cause: Error, link: &mut Link) {
        tracing::debug!(channel = id, %cause, "channel ended");
        if let Some(state) = self.channels.remove(&id) {
            state.ending.set(cause.clone()).ok();
        }
        link.emit(Event::ChannelClosed { channel: id, cause }, 0);
    }
}

impl ChannelState {
    fn take_outstanding(&mut self, reply: &Method<'_>) -> Option<Outstanding> {
        self.outstanding.take_if(|request| reply.answers(request.class_id, request.method_id))
    }
}

pub(super) fn is_close(method: &Method<'_>) -> bool {
    matches!(method, Method::ChannelClose(_) | Method::ConnectionClose(_))
}

/// Turns a fetched message that nobody claimed into an event, so that it is not lost.
pub(super) fn hand_over(unclaimed: Option<Assembled>, link: &mut Link) {
    if let Some(Assembled::Content(content)) = unclaimed {
        let size = content.size();
        link.emit(Event::Fetched(Message::new(content)), size);
    }
}

fn closed_by_broker(
    kind: ErrorKind,
    what: &str,
    code: ReplyCode,
    text: &BStr,
    blamed: (u16, u16),
) -> Error {
    let method = match blamed {
        (0, _) => String::new(),
        (class, method) => format!(" (caused by method {class}.{method})"),
    };
    let message = format!("the broker closed {what} with {code}: {text}{method}");
    Error::from_broker(kind, message, Code::Amqp(code), Some(text.to_string()))
}

impl Protocol for Session {
    type Event = Event;

    fn receive(&mut self, input: &mut BytesMut, link: &mut Link) -> Result<()> {
        while let Some(frame) = OwnedFrame::decode(input, &self.limits)? {
            let assembled = self.assembler.handle_frame(frame).map_err(|error| {
                self.fault_code = error.reply_code();
                Error::new(ErrorKind::Protocol, error)
            });
            match assembled? {
                Some(Assembled::Content(content)) => self.handle_content(content, link)?,
                Some(Assembled::Frame(frame)) => self.handle_frame(frame, link)?,
                None => {}
            }
        }
        Ok(())
    }

    fn write_heartbeat(out: &mut BytesMut) {
        Frame::HEARTBEAT.encode(out).ok();
    }

    fn write_close(&mut self, out: &mut BytesMut, fault: Option<&Error>) {
        let text = fault.map(Error::to_string).unwrap_or_default();
        let close = connection::Close {
            reply_code: if fault.is_some() { self.fault_code } else { ReplyCode::SUCCESS },
            reply_text: text.get(..255).unwrap_or(&text).into(),
            ..Default::default()
        };
        Frame::method(0, close).encode(out).ok();
    }

    fn abandon(&mut self, cause: &Error) {
        for state in std::mem::take(&mut self.channels).into_values() {
            let crossed = state.closing.as_ref().and_then(|closing| closing.crossed.as_ref());
            state.ending.set(crossed.unwrap_or(cause).clone()).ok();
        }
        (self.assembler, self.blocked) = (Assembler::new(), None);
    }

    fn last_event(cause: Error) -> Event {
        Event::Closed(cause)
    }

    fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }
}
