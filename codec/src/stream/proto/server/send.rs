//! What a server sends.

use super::connection::{ServerConnection, Step};
use crate::SendError;
use crate::lifecycle::Phase;
use crate::side::Side;
use crate::stream::frame::command::{self, PublishFailure, StreamMetadata};
use crate::stream::frame::{Frame, ListBuf, ResponseCode, encode_command};
use crate::stream::proto::close::{CloseReason, send_own};

impl ServerConnection {
    /// Sends any frame. A request, such as ConsumerUpdate, is assigned a correlation id, which is
    /// returned.
    ///
    /// As in RabbitMQ, the frame maximum does not apply to the server. A version 2 Deliver is sent
    /// as version 1 unless the client has asked for version 2, and a Close acts like
    /// [`close`](Self::close).
    #[inline(always)]
    pub fn send<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>, SendError> {
        self.life.check_open()?;
        let out = self.life.out.tail();
        match frame.into() {
            Frame::PublishConfirm(confirm) => encode_command(&confirm, out, 0)?,
            Frame::Deliver(deliver) if self.reads_deliver_v2 => encode_command(&deliver, out, 0)?,
            // A client that has not listed version 2 cannot read it
            // (spec/stream.md, "A connection's life").
            Frame::Deliver(deliver) => {
                let deliver = command::Deliver::new(deliver.subscription_id(), deliver.chunk());
                encode_command(&deliver, out, 0)?;
            }
            frame => return self.send_other(frame),
        }
        Ok(None)
    }

    fn send_other(&mut self, frame: Frame<'_>) -> Result<Option<u32>, SendError> {
        if let Frame::Close(close) = frame {
            return self.close(&CloseReason::of(&close)).map(|()| None);
        }
        let id = frame.expects_reply().then(|| self.last_correlation_id.wrapping_add(1));
        id.map_or(frame, |id| frame.with_correlation_id(id)).encode(self.life.out.tail())?;
        self.last_correlation_id = id.unwrap_or(self.last_correlation_id);
        Ok(id)
    }

    /// Answers any request with the failure `code`, in the form that RabbitMQ uses for it.
    ///
    /// A Publish gets a PublishError for each entry, a Metadata request gets the code for each
    /// stream, and a Credit gets a CreditResponse. StoreOffset has no answer, so nothing is sent.
    ///
    /// ```
    /// use harewire_codec::SendError;
    /// use harewire_codec::stream::{ResponseCode, ServerConnection, ServerEvent};
    ///
    /// fn refuse_all(server: &mut ServerConnection, event: ServerEvent<'_>) -> Result<(), SendError> {
    ///     match event {
    ///         ServerEvent::Request { command, .. } => server.refuse(command, ResponseCode::ACCESS_REFUSED),
    ///         ServerEvent::Publish { publish, .. } => server.refuse(publish, ResponseCode::ACCESS_REFUSED),
    ///         _ => Ok(()),
    ///     }
    /// }
    /// ```
    pub fn refuse<'a>(
        &mut self,
        request: impl Into<Frame<'a>>,
        code: ResponseCode,
    ) -> Result<(), SendError> {
        self.life.check_open()?;
        let (request, response_code) = (request.into(), code);
        let misuse = |why| SendError::Misuse { what: request.name(), why };
        if code == ResponseCode::OK {
            return Err(misuse("cannot be refused with the code for success"));
        }
        match request {
            Frame::StoreOffset(_) => None,
            Frame::Credit(command::Credit { subscription_id, .. }) => {
                self.send(command::CreditResponse { response_code, subscription_id })?
            }
            Frame::Publish(publish) => {
                let entries = publish.entries().map_while(Result::ok);
                let errors = ListBuf::<PublishFailure>::from_items(entries.map(|entry| {
                    PublishFailure { publishing_id: entry.publishing_id, response_code }
                }))?;
                let publisher_id = publish.publisher_id();
                self.send(command::PublishError { publisher_id, errors: errors.view() })?
            }
            Frame::Metadata(command::Metadata { correlation_id, streams }) => {
                let leader_reference = StreamMetadata::NO_LEADER;
                let failed =
                    StreamMetadata { response_code, leader_reference, ..Default::default() };
                let streams = streams.iter().map(|stream| StreamMetadata { stream, ..failed });
                let streams = ListBuf::<StreamMetadata<'_>>::from_items(streams)?;
                let (brokers, streams) = (Default::default(), streams.view());
                self.send(command::MetadataResponse { correlation_id, brokers, streams })?
            }
            _ => {
                let response =
                    request.empty_response(code).filter(|_| request.sender() == Some(Side::Client));
                self.send(response.ok_or(misuse("is not a request that can be refused"))?)?
            }
        };
        Ok(())
    }

    /// Answers the client's [`CloseRequested`](crate::stream::ServerEvent::CloseRequested). The next
    /// event is [`Closed`](crate::stream::ServerEvent::Closed).
    pub fn accept_close(&mut self) -> Result<(), SendError> {
        self.life.check_open()?;
        let &(response, _) = self.client_close.as_ref().ok_or(SendError::Misuse {
            what: "accept_close",
            why: "needs a close that awaits its answer",
        })?;
        self.answer_close(response);
        Ok(())
    }

    pub(super) fn answer_close(&mut self, response: command::CloseResponse) {
        send_own(response, &mut self.life.out);
        self.life.end(None);
    }

    /// Closes the connection. Keep driving it until [`Closed`](crate::stream::ServerEvent::Closed) or an error, so
    /// that the client can read the reason. If the client's own close awaits its answer, it is
    /// told this reason first.
    ///
    /// This is also how a server refuses a login (code 8) or a virtual host (code 12). As in
    /// RabbitMQ, the client then receives only the code, in the response to its request. Code 15
    /// (`internal-error`) explains nothing by itself, so in answer to
    /// [`Open`](crate::stream::ServerEvent::Open) a Close with the text is sent before that
    /// response.
    pub fn close(&mut self, reason: &CloseReason) -> Result<(), SendError> {
        if self.life.phase() >= Phase::Closing {
            return Err(SendError::Closed);
        }
        if let Some((response, _)) = self.client_close {
            reason.send(1, &mut self.life.out);
            self.answer_close(response);
        } else if self.is_open() && !self.awaits_decision() {
            // RabbitMQ's own Close always has this id (spec/stream.md, "A connection's life").
            reason.send(1, &mut self.life.out);
            self.life.begin_close();
        } else {
            let is_at_open = matches!(self.step, Step::OpenDecision(_));
            if is_at_open && reason.code == ResponseCode::INTERNAL_ERROR {
                reason.send(1, &mut self.life.out);
            }
            self.refuse_login(reason.code);
            self.life.end(None);
        }
        Ok(())
    }
}
