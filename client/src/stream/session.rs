//! The state of an open connection.

use std::collections::HashMap;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::stream::{Frame, OwnedFrame, ResponseCode, Side, command};
use tokio::sync::oneshot;

use super::{Event, Received};
use crate::error::{Code, Result};
use crate::link::closed_here;
use crate::shared::Protocol;
use crate::{Error, ErrorKind};

type Link = crate::link::Link<Event>;

pub(super) type Caller = oneshot::Sender<OwnedFrame>;

pub(super) struct Session {
    /// The requests that have no response yet, by correlation id.
    outstanding: HashMap<u32, Outstanding>,
    last_id: u32,
    frame_max: u32,
    limits: Limits,
}

struct Outstanding {
    key: u16,
    caller: Option<Caller>,
}

impl Session {
    pub(super) fn new(frame_max: u32, limits: Limits) -> Self {
        Self { outstanding: HashMap::new(), last_id: 0, frame_max, limits }
    }

    /// Appends `frame`, unless it has to wait. A request gets a correlation id, which is given
    /// back, and takes `caller` along.
    pub(super) fn send(
        &mut self,
        link: &mut Link,
        frame: Frame<'_>,
        caller: &mut Option<Caller>,
    ) -> Result<Option<Option<u32>>> {
        link.check_open()?;
        // The broker is waiting for these, so they must not queue behind publishes.
        let is_urgent = frame.is_response()
            || matches!(frame, Frame::Credit(_) | Frame::Close(_) | Frame::Heartbeat(_));
        if !is_urgent && !link.has_room() {
            return Ok(None);
        }
        let id = frame.expects_reply().then(|| self.next_id());
        id.map_or(frame, |id| frame.with_correlation_id(id))
            .encode_within(link.out(), self.frame_max)?;
        tracing::trace!(command = frame.name(), correlation_id = id, "sent");
        if let Some(id) = id {
            self.outstanding.insert(id, Outstanding { key: frame.key(), caller: caller.take() });
        }
        if let Frame::Close(_) = frame {
            link.begin_close();
        }
        Ok(Some(id))
    }

    /// Stops expecting a response that its caller no longer waits for.
    pub(super) fn forget(&mut self, id: u32) {
        self.outstanding.remove(&id);
    }

    fn next_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if !self.outstanding.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }

    fn handle_frame(&mut self, frame: OwnedFrame, link: &mut Link) -> Result<()> {
        let size = frame.as_bytes().len();
        let event = match frame.view() {
            Frame::Deliver(_) => Event::Delivery(Received::new(frame)),
            Frame::PublishConfirm(_) => Event::Confirm(Received::new(frame)),
            Frame::PublishError(_) => Event::PublishError(Received::new(frame)),
            Frame::MetadataUpdate(_) => Event::MetadataUpdate(Received::new(frame.detach())),
            Frame::ConsumerUpdate(update) => Event::ConsumerUpdate(update),
            Frame::CreditResponse(response) => Event::CreditResponse(response),
            Frame::Heartbeat(_) => return Ok(()),
            Frame::Close(close) => {
                let (correlation_id, code, text) =
                    (close.correlation_id, close.response_code, close.reason);
                Frame::from(command::CloseResponse { correlation_id, ..Default::default() })
                    .encode(link.out())?;
                let message = format!("the broker closed the connection with {code}: {text}");
                let kind = ErrorKind::ConnectionClosed;
                return Err(Error::from_broker(
                    kind,
                    message,
                    Code::Stream(code),
                    Some(text.to_string()),
                ));
            }
            response if response.is_response() && response.correlation_id().is_some() => {
                return self.handle_response(&frame, link);
            }
            _ => Event::Frame(frame.detach()),
        };
        link.emit(event, size);
        Ok(())
    }

    fn handle_response(&mut self, frame: &OwnedFrame, link: &mut Link) -> Result<()> {
        let response = frame.view();
        tracing::trace!(
            command = response.name(),
            correlation_id = response.correlation_id(),
            "answered"
        );
        match response.correlation_id().and_then(|id| self.outstanding.remove(&id)) {
            Some(request) if !response.answers(request.key) => {
                let message = format!(
                    "the broker answered command {:#06x} with {}",
                    request.key,
                    response.name()
                );
                return Err(Error::new(ErrorKind::Protocol, message));
            }
            Some(Outstanding { caller: Some(caller), .. }) => drop(caller.send(frame.detach())),
            Some(_) => link.emit(Event::Frame(frame.detach()), frame.as_bytes().len()),
            // Its caller has given up, so it goes to nobody.
            None => {}
        }
        match response {
            Frame::CloseResponse(_) if link.close_deadline.is_some() => {
                Err(closed_here("connection"))
            }
            _ => Ok(()),
        }
    }
}

impl Protocol for Session {
    type Event = Event;

    fn receive(&mut self, input: &mut BytesMut, link: &mut Link) -> Result<()> {
        while let Some(frame) =
            OwnedFrame::decode(input, Side::Server, &self.limits).map_err(Error::broken)?
        {
            self.handle_frame(frame, link)?;
        }
        Ok(())
    }

    fn write_heartbeat(out: &mut BytesMut) {
        Frame::HEARTBEAT.encode(out).ok();
    }

    fn write_close(&mut self, out: &mut BytesMut, fault: Option<&Error>) {
        let reason = fault.map_or_else(|| "OK".into(), Error::to_string);
        let response_code =
            if fault.is_some() { ResponseCode::UNKNOWN_FRAME } else { ResponseCode::OK };
        let close = command::Close {
            correlation_id: self.next_id(),
            response_code,
            reason: reason.as_str().into(),
        };
        Frame::from(close).encode(out).ok();
    }

    fn abandon(&mut self, _: &Error) {
        self.outstanding.clear();
    }

    fn last_event(cause: Error) -> Event {
        Event::Closed(cause)
    }
}
