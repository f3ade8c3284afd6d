//! What an open connection does with each frame from the broker.

use bytes::BytesMut;
use harewire_codec::BStr;
use harewire_codec::amqp::{Assembled, Assembler, Frame, Method, OwnedContent, OwnedFrame};
use harewire_codec::amqp::{ReplyCode, channel, connection};

use super::session::{ChannelState, Closing, Link, Outstanding, Session};
use super::{Confirm, Event, Message};
use crate::error::{Code, Result};
use crate::link::closed_here;
use crate::shared::Protocol;
use crate::{Error, ErrorKind};

impl Session {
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
        while let Some(frame) = OwnedFrame::decode(input, &self.limits).map_err(Error::broken)? {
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
