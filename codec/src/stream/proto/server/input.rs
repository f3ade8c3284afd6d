//! What a server does with each frame from the client.

use alloc::format;
use core::time::Duration;

use super::connection::{ServerConnection, Step};
use super::event::ServerEvent;
use crate::lifecycle::{Phase, out_of_line};
use crate::side::Side;
use crate::stream::codec::{RawFrame, common};
use crate::stream::frame::command;
use crate::stream::frame::{Frame, ResponseCode, SIZE_FIELD};
use crate::stream::proto::close::{CloseReason, ConnectionError, send_own};
use crate::{DecodeErrorKind, Limits};

type Outcome<'a> = Result<Option<ServerEvent<'a>>, ConnectionError>;

impl ServerConnection {
    /// Takes the next event from the start of `input`, as
    /// [a client does](crate::stream::ClientConnection::handle_input).
    ///
    /// While a [`Login`](ServerEvent::Login) or [`Open`](ServerEvent::Open) awaits its answer, this
    /// consumes no input. Do not read from the socket meanwhile.
    #[inline(always)]
    pub fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<ServerEvent<'a>>, ConnectionError> {
        if self.is_open()
            && self.step == Step::Done
            && let Some((command, frame, rest)) = common(input, Side::Client, &self.limits_now())
        {
            let event = match command {
                Frame::Publish(publish) => Some(ServerEvent::Publish { publish, frame }),
                Frame::Credit(_) if self.takes_credit => {
                    Some(ServerEvent::Request { command, frame })
                }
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
            let decoded = match self.awaits_decision() {
                true => Ok(None),
                false => Frame::decode(input, Side::Client, &self.limits_now()),
            };
            let outcome = match decoded {
                Ok(Some((frame, len))) => {
                    let (bytes, rest) = input.split_at(len);
                    *input = rest;
                    self.life.handle_frame();
                    self.handle_frame(frame, RawFrame::new(bytes, Side::Client))
                }
                Ok(None) => {
                    if self.life.poll_eof(self.awaits_decision() && !input.is_empty()) {
                        self.life.end(Some(ConnectionError::Dropped));
                    }
                    self.life.handle_rest(input, now);
                    if self.life.phase() != Phase::Ended {
                        return Ok(None);
                    }
                    break;
                }
                // The start of the next frame is unknown, so no reply is awaited.
                Err(error) => {
                    let reason = CloseReason::unreadable(&error);
                    // RabbitMQ closes the socket on a tag that it does not know (spec/stream.md,
                    // "Framing").
                    if self.is_open() && !matches!(error.kind(), DecodeErrorKind::Unexpected(_)) {
                        self.close(&reason).ok();
                    }
                    Err(ConnectionError::Violation(reason))
                }
            };
            match outcome {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(error) => self.life.end(Some(error)),
            }
        }
        self.life.report_end(ServerEvent::Closed)
    }

    #[inline]
    fn limits_now(&self) -> Limits {
        // Frame-max leaves out the size field, and only newer brokers enforce it
        // (spec/stream.md, "A connection's life"). Before Open the bound is lower, since anyone can
        // get that far.
        let most = match self.requested.frame_max as usize {
            _ if self.life.phase() == Phase::Opening => self.options.login_frame_size,
            frame_max @ 1.. if self.options.enforce_frame_max => frame_max,
            _ => usize::MAX,
        };
        let limits = self.options.limits;
        let stream_frame_size = limits.stream_frame_size.min(most.saturating_add(SIZE_FIELD));
        Limits { stream_frame_size, ..limits }
    }

    fn handle_frame<'a>(&mut self, command: Frame<'a>, frame: RawFrame<'a>) -> Outcome<'a> {
        match (self.life.phase(), command) {
            (_, Frame::Heartbeat(_)) if self.step != Step::PeerProperties => {}
            (Phase::Opening, _) => return self.log_in(command),
            _ if self.client_close.is_some() => {}
            (phase, Frame::Close(close)) => {
                let reason = CloseReason::of(&close);
                self.client_close = Some((close.respond(), reason.clone()));
                // A close that has crossed ours is answered at once, since the client may never
                // answer ours (spec/stream.md, "A connection's life").
                if phase == Phase::Open && self.options.defer_replies {
                    return Ok(Some(ServerEvent::CloseRequested(reason)));
                }
                self.answer_close(close.respond());
            }
            (Phase::Open, _) => return self.handle_command(command, frame),
            (_, Frame::CloseResponse(_)) => self.life.end(None),
            _ => {}
        }
        Ok(None)
    }

    fn handle_command<'a>(&mut self, command: Frame<'a>, frame: RawFrame<'a>) -> Outcome<'a> {
        Ok(Some(match command {
            Frame::Publish(publish) => ServerEvent::Publish { publish, frame },
            Frame::SaslHandshake(request) => return self.offer_mechanisms(request).map(|()| None),
            Frame::SaslAuthenticate(request) => return self.authenticate(request),
            Frame::ExchangeCommandVersions(request) => return self.exchange_versions(request),
            Frame::ConsumerUpdateResponse(_) => ServerEvent::Request { command, frame },
            _ if self.options.takes(&command) => ServerEvent::Request { command, frame },
            // RabbitMQ treats a command that only brokers send like an unknown one
            // (spec/stream.md, "Framing").
            _ => {
                let (key, version) = (command.key(), command.version());
                let text = format!("unknown frame: key {key:#06x}, version {version}");
                let reason = CloseReason::new(ResponseCode::UNKNOWN_FRAME, text);
                self.close(&reason).ok();
                ServerEvent::Closing(reason)
            }
        }))
    }

    /// RabbitMQ closes the socket on a key that it does not know, and uses only Deliver's entry
    /// (spec/stream.md, "A connection's life").
    fn exchange_versions(
        &mut self,
        request: command::ExchangeCommandVersions<'_>,
    ) -> Outcome<'static> {
        let commands = self.options.commands.view();
        let last =
            commands.iter().map(|c| c.key).fold(command::ExchangeCommandVersions::KEY, u16::max);
        if let Some(unknown) = request.commands.iter().find(|c| !(1..=last).contains(&c.key)) {
            let text = format!("versions of the unknown key {:#06x}", unknown.key);
            let reason = CloseReason::new(ResponseCode::UNKNOWN_FRAME, text);
            return Err(ConnectionError::Violation(reason));
        }
        self.reads_deliver_v2 |=
            request.commands.iter().any(|c| c.key == command::Deliver::KEY && c.max_version >= 2);
        let response = command::ExchangeCommandVersionsResponse {
            correlation_id: request.correlation_id,
            response_code: ResponseCode::OK,
            commands,
        };
        send_own(response, &mut self.life.out);
        Ok(None)
    }
}
