//! What a client does with each frame from the broker.

use alloc::format;
use core::time::Duration;

use super::connection::{ClientConnection, OpenRequest, Step};
use super::event::ClientEvent;
use super::login::authenticate;
use crate::lifecycle::{Phase, out_of_line};
use crate::side::Side;
use crate::stream::codec::{RawFrame, common};
use crate::stream::frame::command;
use crate::stream::frame::{Frame, ResponseCode};
use crate::stream::proto::close::{CloseReason, ConnectionError, send_own};
use crate::stream::proto::credit::CreditWindow;

type Outcome<'a> = Result<Option<ClientEvent<'a>>, ConnectionError>;

impl ClientConnection {
    /// Returns the next event from the start of `input`, and advances `input` past the bytes used.
    ///
    /// Call it until it returns `None`. The rest of `input` is then the start of a frame: keep it,
    /// and pass it again with the next bytes appended. An error means that the connection has
    /// ended, and every later call returns the same error. In either case, write the
    /// [`output`](Self::output) afterwards.
    #[inline(always)]
    pub fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<ClientEvent<'a>>, ConnectionError> {
        if self.is_open()
            && let Some((command, frame, rest)) = common(input, Side::Server, &self.limits)
        {
            let event = match command {
                Frame::Deliver(deliver) => Some(self.handle_deliver(deliver, frame)),
                Frame::PublishConfirm(confirm) => Some(ClientEvent::Confirm { confirm, frame }),
                _ => None,
            };
            if event.is_some() {
                *input = rest;
                self.life.handle_frame();
                return Ok(event);
            }
        }
        out_of_line(self, input, now, Self::next_event)
    }

    #[inline(always)]
    fn next_event<'a>(&mut self, input: &mut &'a [u8], now: Duration) -> Outcome<'a> {
        while self.life.phase() != Phase::Ended {
            let outcome = match Frame::decode(input, Side::Server, &self.limits_now()) {
                Ok(Some((frame, len))) => {
                    let (bytes, rest) = input.split_at(len);
                    *input = rest;
                    self.life.handle_frame();
                    self.handle_frame(frame, RawFrame::new(bytes, Side::Server), now)
                }
                Ok(None) => {
                    if self.life.poll_eof(false) {
                        let in_login = self.login_dropped().map(Into::into);
                        self.life.end(Some(in_login.unwrap_or(ConnectionError::Dropped)));
                    }
                    self.life.handle_rest(input, now);
                    if self.life.phase() != Phase::Ended {
                        return Ok(None);
                    }
                    break;
                }
                Err(error) => Err(ConnectionError::Violation(CloseReason::unreadable(&error))),
            };
            match outcome {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(error) => self.fail(error),
            }
        }
        while let Some((correlation_id, request)) = self.requests.pop_first() {
            if request.is_wanted {
                return Ok(Some(ClientEvent::Unanswered { correlation_id }));
            }
        }
        self.life.report_end(ClientEvent::Closed)
    }

    fn fail(&mut self, error: ConnectionError) {
        // What follows a violation cannot be trusted, so no answer is awaited.
        if let ConnectionError::Violation(reason) = &error
            && self.is_open()
        {
            let correlation_id = self.next_correlation_id();
            reason.send(correlation_id, &mut self.life.out);
        }
        self.life.end(Some(error));
    }

    #[inline]
    fn handle_frame<'a>(
        &mut self,
        view: Frame<'a>,
        frame: RawFrame<'a>,
        now: Duration,
    ) -> Outcome<'a> {
        Ok(Some(match view {
            _ if self.step != Step::Done => {
                self.log_in(view, now)?;
                return Ok(self.is_open().then_some(ClientEvent::Opened));
            }
            Frame::Deliver(deliver) => self.handle_deliver(deliver, frame),
            Frame::PublishConfirm(confirm) => ClientEvent::Confirm { confirm, frame },
            Frame::PublishError(error) => ClientEvent::PublishError { error, frame },
            Frame::MetadataUpdate(update) => ClientEvent::MetadataUpdate { update, frame },
            Frame::ConsumerUpdate(update) => {
                let id = update.subscription_id;
                if let Some((subscription, _)) = self.subscriptions.get_mut(id) {
                    subscription.handle_update(&update);
                }
                let requested = self.requested_subscriptions().filter(|(of, _)| *of == id);
                requested.for_each(|(_, subscription)| subscription.handle_update(&update));
                ClientEvent::ConsumerUpdate(update)
            }
            Frame::CreditResponse(response) => ClientEvent::CreditResponse(response),
            Frame::Heartbeat(_) => return Ok(None),
            // This ends the connection at once, even if it has crossed our own close, which the
            // broker then never answers (spec/stream.md, "A connection's life").
            Frame::Close(close) => {
                send_own(close.respond(), &mut self.life.out);
                return Err(ConnectionError::Closed(CloseReason::of(&close)));
            }
            command => match command.correlation_id().filter(|_| command.is_response()) {
                Some(correlation_id) => {
                    return self.handle_response(correlation_id, command, frame);
                }
                None => ClientEvent::Command { command, frame },
            },
        }))
    }

    #[inline(always)]
    fn handle_deliver<'a>(
        &mut self,
        deliver: command::Deliver<'a>,
        frame: RawFrame<'a>,
    ) -> ClientEvent<'a> {
        let id = deliver.subscription_id();
        let start = self.update_credit(id, CreditWindow::handle_delivered).unwrap_or(0);
        ClientEvent::Delivery {
            deliver: deliver.starting_at(start),
            frame: frame.starting_at(start),
        }
    }

    fn handle_response<'a>(
        &mut self,
        correlation_id: u32,
        response: Frame<'a>,
        frame: RawFrame<'a>,
    ) -> Outcome<'a> {
        // With no request, it is the late answer to one that was forgotten.
        let Some(request) = self.requests.get_mut(&correlation_id) else { return Ok(None) };
        // A response has its request's key (spec/stream.md, "Framing"), and callers rely on that
        // for its type.
        if !response.answers(request.key) {
            let (key, name) = (request.key, response.name());
            let text = format!("the broker answered command {key:#06x} with {name}");
            let reason = CloseReason::new(ResponseCode::PRECONDITION_FAILED, text);
            return Err(ConnectionError::Violation(reason));
        }
        let is_ok = response.response_code() == Some(ResponseCode::OK);
        let OpenRequest { id, is_renewal, is_wanted, .. } = *request;
        match (response, id) {
            (Frame::DeclarePublisherResponse(_), Some(id)) => {
                self.publishers.handle_declared(id, is_ok.then_some(()));
            }
            (Frame::SubscribeResponse(_), Some(id)) => {
                let subscription = request.subscription.take().filter(|_| is_ok);
                self.subscriptions.handle_declared(id, subscription);
            }
            (Frame::DeletePublisherResponse(_), Some(id)) => self.publishers.handle_deleted(id),
            (Frame::UnsubscribeResponse(_), Some(id)) => self.subscriptions.handle_deleted(id),
            (Frame::SaslAuthenticateResponse(response), _)
                if is_renewal && self.answer_challenge(response) =>
            {
                return Ok(None);
            }
            (Frame::CloseResponse(_), _) => self.life.end(None),
            _ => {}
        }
        self.requests.remove(&correlation_id);
        Ok(is_wanted.then_some(ClientEvent::Response { correlation_id, response, frame }))
    }

    /// Returns whether `response` held a challenge that has now been answered.
    fn answer_challenge(&mut self, response: command::SaslAuthenticateResponse<'_>) -> bool {
        if response.response_code != ResponseCode::SASL_CHALLENGE || !self.is_open() {
            return false;
        }
        let answer = self.options.credentials.respond(response.challenge.unwrap_or_default().data);
        answer.is_some_and(|answer| {
            let request = authenticate(&self.options.credentials, Some(&answer));
            let request = request.with_correlation_id(response.correlation_id);
            request.encode_within(self.life.out.tail(), self.negotiated.frame_max).is_ok()
        })
    }
}
