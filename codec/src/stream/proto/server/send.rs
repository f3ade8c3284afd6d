//! What a server sends.

use super::connection::{ServerConnection, Step};
use crate::SendError;
use crate::lifecycle::Phase;
use crate::stream::frame::command;
use crate::stream::frame::{Frame, ResponseCode};
use crate::stream::proto::close::CloseReason;

impl ServerConnection {
    /// Sends any frame. A request, such as ConsumerUpdate, gets a correlation id of the
    /// connection's, which this gives.
    ///
    /// As with RabbitMQ, the frame maximum does not bind the server. A version 2 Deliver goes out
    /// as version 1 unless the client has asked for them, and a Close has the effect of
    /// [`close`](Self::close).
    pub fn send<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>, SendError> {
        self.life.check_open()?;
        let frame = match frame.into() {
            Frame::Close(close) => return self.close(&CloseReason::of(&close)).map(|()| None),
            // A client that has not listed version 2 cannot read it
            // (spec/stream.md, "A connection's life").
            Frame::Deliver(deliver) if !self.reads_deliver_v2 => {
                command::Deliver::new(deliver.subscription_id(), deliver.chunk()).into()
            }
            frame => frame,
        };
        let id = frame.expects_reply().then(|| self.last_correlation_id.wrapping_add(1));
        id.map_or(frame, |id| frame.with_correlation_id(id)).encode(self.life.out.tail())?;
        self.last_correlation_id = id.unwrap_or(self.last_correlation_id);
        Ok(id)
    }

    /// Closes the connection. Keep driving it until [`Closed`](ServerEvent::Closed) or an error, so
    /// that the client gets to read the reason.
    ///
    /// This is also how a login (code 8) or a virtual host (code 12) is refused. As with RabbitMQ,
    /// the client then gets the code alone, in the response to its request. Code 15
    /// (`internal-error`) explains nothing alone, so in answer to
    /// [`Open`](ServerEvent::Open) a Close with the text goes ahead of that response.
    pub fn close(&mut self, reason: &CloseReason) -> Result<(), SendError> {
        if self.life.phase() >= Phase::Closing {
            return Err(SendError::Closed);
        }
        if self.is_open() && !self.awaits_verdict() {
            // RabbitMQ's own Close always has this id (spec/stream.md, "A connection's life").
            reason.send(1, &mut self.life.out);
            self.life.begin_close();
        } else {
            let is_at_open = matches!(self.step, Step::VerdictOnVirtualHost(_));
            if is_at_open && reason.code == ResponseCode::INTERNAL_ERROR {
                reason.send(1, &mut self.life.out);
            }
            self.refuse(reason.code);
            self.life.end(None);
        }
        Ok(())
    }
}
