//! The server's side of the login (spec/amqp.md, "A connection's life").

use alloc::boxed::Box;
use alloc::format;
use core::{fmt, time::Duration};

use super::{ServerConnection, ServerEvent, Step, with_frame_max};
use crate::amqp::proto::close::send_own;
use crate::amqp::{
    CloseReason, ConnectionError, Frame, Method, ProtocolHeader, ReplyCode, connection,
};
use crate::lifecycle::Phase;
use crate::{Credentials, SendError};

/// The header of AMQP 0-9, which RabbitMQ takes for 0-9-1 and old clients send.
const AMQP_0_9: ProtocolHeader = ProtocolHeader { protocol_id: 1, major: 1, minor: 0, revision: 9 };

impl ServerConnection {
    /// Accepts the [`Login`](ServerEvent::Login) or [`Open`](ServerEvent::Open) that awaits an
    /// answer. Call [`handle_input`](Self::handle_input) again afterwards, since a client may have
    /// sent more already.
    pub fn accept(&mut self, now: Duration) -> Result<(), SendError> {
        match self.awaited_decision()? {
            Step::LoginDecision => {
                let super::ServerOptions { channel_max, frame_max, heartbeat, .. } = *self.options;
                let offer = connection::Tune { channel_max, frame_max, heartbeat };
                send_own(0, offer, &mut self.life.out);
                self.step = Step::TuneOk;
            }
            _ => {
                send_own(0, connection::OpenOk::default(), &mut self.life.out);
                self.reader.limits = match self.requested.frame_max {
                    0 => self.options.limits,
                    frame_max => with_frame_max(self.options.limits, frame_max as usize),
                };
                self.life.open(self.requested.heartbeat.unwrap_or_default().into(), now);
                self.step = Step::Done;
            }
        }
        Ok(())
    }

    /// Answers a [`Login`](ServerEvent::Login) with a SASL challenge. The client's answer is the
    /// [`response`](Credentials::response) of another `Login`.
    pub fn challenge(&mut self, challenge: &[u8]) -> Result<(), SendError> {
        if self.awaited_decision()? != Step::LoginDecision {
            return Err(SendError::Misuse { what: "a challenge", why: "can only answer a login" });
        }
        let secure = connection::Secure { challenge: challenge.into() };
        Frame::method(0, secure).encode(self.life.out.tail())?;
        self.step = Step::SecureOk;
        Ok(())
    }

    pub(super) fn awaits_decision(&self) -> bool {
        self.awaited_decision().is_ok()
    }

    fn awaited_decision(&self) -> Result<Step, SendError> {
        match (self.life.phase(), self.step) {
            (Phase::Closing | Phase::Ended, _) => Err(SendError::Closed),
            (_, Step::LoginDecision | Step::OpenDecision) => Ok(self.step),
            _ => Err(SendError::Misuse { what: "an answer", why: "needs a login that awaits one" }),
        }
    }

    /// An error closes the socket without a reason, as RabbitMQ does before a login.
    pub(super) fn log_in<'a>(
        &mut self,
        frame: Frame<'a>,
    ) -> Result<Option<ServerEvent<'a>>, ConnectionError> {
        let method = match (self.step, frame) {
            (
                Step::ProtocolHeader,
                Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1 | AMQP_0_9),
            ) => {
                return self.greet().map(|()| None);
            }
            (Step::ProtocolHeader, _) => return Err(self.refuse_protocol()),
            (_, Frame::Heartbeat { channel: 0 }) => return Ok(None),
            (_, Frame::Method { channel: 0, method }) => method,
            _ => return Err(unexpected(&frame)),
        };
        match (self.step, method) {
            (Step::StartOk, Method::ConnectionStartOk(start)) => self.start(start)?,
            (Step::SecureOk, Method::ConnectionSecureOk(secure)) => {
                let mechanism = self.requested.credentials.mechanism();
                self.requested.credentials =
                    Credentials::custom(mechanism, secure.response.expose());
            }
            (Step::TuneOk, Method::ConnectionTuneOk(tune)) => {
                return self.tune(tune).map(|()| None);
            }
            (Step::Open, Method::ConnectionOpen(open)) => {
                let virtual_host = str::from_utf8(open.virtual_host).map_err(|_| {
                    violation(ReplyCode::FRAME_ERROR, "the virtual host is not UTF-8")
                })?;
                self.requested.virtual_host = virtual_host.into();
                self.step = Step::OpenDecision;
                return Ok(Some(ServerEvent::Open { virtual_host }));
            }
            _ => return Err(unexpected(&frame)),
        }
        self.step = Step::LoginDecision;
        Ok(Some(ServerEvent::Login(Box::new(self.requested.credentials.clone()))))
    }

    /// Answers anything but a header that we speak with one that we do (spec/amqp.md, "Framing").
    pub(super) fn refuse_protocol(&mut self) -> ConnectionError {
        self.life.out.tail().extend_from_slice(b"AMQP\0\0\x09\x01");
        violation(ReplyCode::FRAME_ERROR, "the client does not speak AMQP 0-9-1")
    }

    fn greet(&mut self) -> Result<(), ConnectionError> {
        let mechanisms = self.options.mechanisms.join(" ");
        let start = connection::Start {
            server_properties: self.options.server_properties.view(),
            mechanisms: mechanisms.as_str().into(),
            locales: "en_US".into(),
            ..Default::default()
        };
        self.step = Step::StartOk;
        let sent = Frame::method(0, start).encode(self.life.out.tail());
        sent.map_err(|error| ConnectionError::Handshake(error.into()))
    }

    fn start(&mut self, start: connection::StartOk<'_>) -> Result<(), ConnectionError> {
        let properties = start.client_properties;
        properties
            .validate(&self.options.limits)
            .map_err(|e| violation(ReplyCode::FRAME_ERROR, e))?;
        let mechanism =
            self.options.mechanisms.iter().find(|name| start.mechanism == name.as_str());
        let mechanism = mechanism.ok_or_else(|| {
            let text = format!("the mechanism {:?} was not offered", start.mechanism);
            violation(ReplyCode::COMMAND_INVALID, text)
        })?;
        self.requested.credentials = Credentials::parse(mechanism, start.response.expose())
            .ok_or_else(|| violation(ReplyCode::SYNTAX_ERROR, "the SASL response is malformed"))?;
        let name = properties.get("connection_name").ok().flatten();
        self.requested.connection_name = name.and_then(|name| Some(name.as_str()?.into()));
        self.requested.client_properties = properties.into();
        Ok(())
    }

    /// A client may lower a maximum, and may answer 0, which means none, only to an offer of 0
    /// (spec/amqp.md, "A connection's life").
    fn tune(&mut self, tune: connection::TuneOk) -> Result<(), ConnectionError> {
        for (name, chosen, least, offer) in [
            ("channel maximum", tune.channel_max.into(), 1, self.options.channel_max.into()),
            ("frame maximum", tune.frame_max, self.options.frame_min, self.options.frame_max),
        ] {
            let most = if offer == 0 { u32::MAX } else { offer };
            if chosen != offer && !(least.max(1)..=most).contains(&chosen) {
                let text = format!("the {name} of {chosen} is not from {least} to {most}");
                return Err(violation(ReplyCode::NOT_ALLOWED, text));
            }
        }
        self.requested.channel_max = tune.channel_max;
        self.requested.frame_max = tune.frame_max;
        self.requested.heartbeat = Some(tune.heartbeat);
        self.step = Step::Open;
        Ok(())
    }
}

fn violation(code: ReplyCode, text: impl fmt::Display) -> ConnectionError {
    ConnectionError::Violation(CloseReason::new(code, text))
}

fn unexpected(frame: &Frame<'_>) -> ConnectionError {
    violation(
        ReplyCode::UNEXPECTED_FRAME,
        format_args!("unexpected {} during the login", frame.name()),
    )
}
