//! The server's side of the login (spec/stream.md, "A connection's life").

use alloc::{boxed::Box, format, string::ToString};
use core::{fmt, time::Duration};

use super::connection::{ServerConnection, Step};
use super::event::ServerEvent;
use super::options::ServerOptions;
use crate::lifecycle::Phase;
use crate::login::agree;
use crate::stream::frame::command::{self, Challenge};
use crate::stream::frame::{Frame, ResponseCode, StringsBuf};
use crate::stream::proto::close::{CloseReason, ConnectionError, send_own};
use crate::{Credentials, SendError};

type Outcome<'a> = Result<Option<ServerEvent<'a>>, ConnectionError>;

impl ServerConnection {
    /// Accepts the [`Login`](ServerEvent::Login) or [`Open`](ServerEvent::Open) that awaits an
    /// answer. Call [`handle_input`](Self::handle_input) again afterwards, since a client may have
    /// sent more already.
    pub fn accept(&mut self, now: Duration) -> Result<(), SendError> {
        match self.awaited_decision()? {
            Step::OpenDecision(correlation_id) => {
                let properties = Some(self.options.connection_properties.view());
                let response =
                    command::OpenResponse { correlation_id, properties, ..Default::default() };
                Frame::from(response).encode(self.life.out.tail())?;
                self.life.open(self.requested.heartbeat.unwrap_or_default(), now);
                self.step = Step::Done;
            }
            _ => {
                self.answer_login(ResponseCode::OK, None)?;
                self.step = if self.is_open() { Step::Done } else { Step::Tune };
                if self.step == Step::Tune {
                    let ServerOptions { frame_max, heartbeat, .. } = *self.options;
                    send_own(command::Tune { frame_max, heartbeat }, &mut self.life.out);
                }
            }
        }
        Ok(())
    }

    /// Answers a [`Login`](ServerEvent::Login) with a SASL challenge. The client's answer is the
    /// [`response`](Credentials::response) of another `Login`.
    pub fn challenge(&mut self, challenge: &[u8]) -> Result<(), SendError> {
        self.awaited_decision()?;
        let challenge = Challenge { data: challenge.into(), wide_length: false };
        self.answer_login(ResponseCode::SASL_CHALLENGE, Some(challenge))?;
        self.step = Step::AnswerToChallenge;
        Ok(())
    }

    /// Answers the request that awaits a decision, if one does, with a failure.
    pub(super) fn refuse_login(&mut self, code: ResponseCode) {
        // A code that does not mean failure would let the client in.
        let is_failure = !matches!(code, ResponseCode::OK | ResponseCode::SASL_CHALLENGE);
        let response_code = if is_failure { code } else { ResponseCode::ACCESS_REFUSED };
        if let Step::OpenDecision(correlation_id) = self.step {
            let response =
                command::OpenResponse { correlation_id, response_code, properties: None };
            send_own(response, &mut self.life.out);
        } else {
            self.answer_login(response_code, None).ok();
        }
    }

    pub(super) fn awaits_decision(&self) -> bool {
        self.awaited_decision().is_ok()
    }

    fn awaited_decision(&self) -> Result<Step, SendError> {
        match (self.life.phase(), self.step) {
            (Phase::Closing | Phase::Ended, _) => Err(SendError::Closed),
            (_, Step::LoginDecision(_) | Step::OpenDecision(_)) => Ok(self.step),
            _ => Err(SendError::Misuse { what: "an answer", why: "needs a login that awaits one" }),
        }
    }

    fn answer_login(
        &mut self,
        response_code: ResponseCode,
        challenge: Option<Challenge<'_>>,
    ) -> Result<(), SendError> {
        let Step::LoginDecision(correlation_id) = self.step else {
            return Err(SendError::Misuse { what: "a challenge", why: "can only answer a login" });
        };
        let response =
            command::SaslAuthenticateResponse { correlation_id, response_code, challenge };
        Ok(Frame::from(response).encode(self.life.out.tail())?)
    }

    /// An error closes the socket, as RabbitMQ does on any unexpected frame before Open.
    pub(super) fn log_in<'a>(&mut self, frame: Frame<'a>) -> Outcome<'a> {
        match (self.step, frame) {
            (Step::PeerProperties, Frame::PeerProperties(peer)) => {
                let name = peer.properties.get("connection_name");
                self.requested.connection_name = name.map(ToString::to_string);
                self.requested.client_properties = peer.properties.into();
                let response = command::PeerPropertiesResponse {
                    correlation_id: peer.correlation_id,
                    response_code: ResponseCode::OK,
                    properties: self.options.server_properties.view(),
                };
                send_own(response, &mut self.life.out);
                self.step = Step::SaslHandshake;
            }
            (Step::SaslHandshake, Frame::SaslHandshake(request)) => {
                self.offer_mechanisms(request)?;
                self.step = Step::SaslAuthenticate;
            }
            (
                Step::SaslAuthenticate | Step::AnswerToChallenge,
                Frame::SaslAuthenticate(request),
            ) => {
                return self.authenticate(request);
            }
            // Clients answer Tune with or without the bit of a response (spec/stream.md, "Commands").
            (
                Step::Tune,
                Frame::Tune(command::Tune { frame_max, heartbeat })
                | Frame::TuneResponse(command::TuneResponse { frame_max, heartbeat }),
            ) => {
                // RabbitMQ accepts any answer, but an answer cannot raise the maximum.
                self.requested.frame_max = agree(self.options.frame_max, frame_max);
                self.requested.heartbeat = Some(heartbeat);
                self.step = Step::Open;
            }
            (Step::Open, Frame::Open(open)) => {
                self.step = Step::OpenDecision(open.correlation_id);
                let virtual_host = str::from_utf8(open.virtual_host).map_err(|_| {
                    self.reject_login(
                        ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE,
                        "a name is not UTF-8",
                    )
                })?;
                self.requested.virtual_host = virtual_host.into();
                return Ok(Some(ServerEvent::Open { virtual_host }));
            }
            _ => {
                let text = format!("unexpected {} during the login", frame.name());
                return Err(self.reject_login(ResponseCode::UNKNOWN_FRAME, text));
            }
        }
        Ok(None)
    }

    pub(super) fn offer_mechanisms(
        &mut self,
        request: command::SaslHandshake,
    ) -> Result<(), ConnectionError> {
        let mechanisms = StringsBuf::from_items(self.options.mechanisms.iter().map(|m| m.as_str()))
            .map_err(|error| ConnectionError::Handshake(error.into()))?;
        let response = command::SaslHandshakeResponse {
            correlation_id: request.correlation_id,
            response_code: ResponseCode::OK,
            mechanisms: mechanisms.view(),
        };
        send_own(response, &mut self.life.out);
        Ok(())
    }

    /// Takes a login, the answer to a challenge, or a renewal.
    pub(super) fn authenticate(
        &mut self,
        request: command::SaslAuthenticate<'_>,
    ) -> Outcome<'static> {
        let step = core::mem::replace(&mut self.step, Step::LoginDecision(request.correlation_id));
        let (before, data) = (&self.requested.credentials, request.data.0.unwrap_or_default());
        let mechanism = self.options.mechanisms.iter().find(|m| request.mechanism == m.as_str());
        // A renewal keeps the mechanism and the user, or it would pass an open connection to
        // someone else (spec/stream.md, "A connection's life").
        let credentials = match mechanism {
            None => Err(ResponseCode::SASL_MECHANISM_NOT_SUPPORTED),
            Some(name) if step != Step::SaslAuthenticate && name != before.mechanism() => {
                Err(ResponseCode::SASL_CANNOT_CHANGE_MECHANISM)
            }
            Some(name) if step == Step::AnswerToChallenge => {
                Ok(Credentials::custom(name, data.expose()))
            }
            Some(name) => match Credentials::parse(name, data.expose()) {
                None => Err(ResponseCode::SASL_ERROR),
                Some(renewed) if step == Step::Done && is_another_user(before, &renewed) => {
                    Err(ResponseCode::SASL_CANNOT_CHANGE_USERNAME)
                }
                Some(credentials) => Ok(credentials),
            },
        };
        let credentials = credentials
            .map_err(|code| self.reject_login(code, format_args!("the login is {code}")))?;
        self.requested.credentials = credentials.clone();
        Ok(Some(ServerEvent::Login(Box::new(credentials))))
    }

    fn reject_login(&mut self, code: ResponseCode, text: impl fmt::Display) -> ConnectionError {
        self.refuse_login(code);
        ConnectionError::Violation(CloseReason::new(code, text))
    }
}

fn is_another_user(before: &Credentials, renewed: &Credentials) -> bool {
    before.user().is_some() && before.user() != renewed.user()
}
