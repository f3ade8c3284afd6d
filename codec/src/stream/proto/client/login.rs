//! The client's side of the login (spec/stream.md, "A connection's life").

use alloc::string::ToString;
use core::time::Duration;

use bstr::BStr;

use super::connection::{ClientConnection, Step};
use crate::login::{OPENING_FRAME_SIZE, agree};
use crate::stream::frame::command::{self, CommandVersions};
use crate::stream::frame::{Frame, ListBuf, ResponseCode, Strings};
use crate::stream::proto::close::send_own;
use crate::stream::proto::negotiation::HandshakeError;
use crate::{Credentials, EncodeError, Secret};

impl ClientConnection {
    /// Sends the first request.
    pub(super) fn start_login(&mut self) -> Result<(), EncodeError> {
        // A virtual host that cannot be encoded is refused before any credentials are sent.
        open(&self.options.virtual_host).encoded_len()?;
        let mut properties = core::mem::take(&mut self.options.client_properties);
        for (key, value) in [
            ("product", Some("harewire")),
            ("version", Some(env!("CARGO_PKG_VERSION"))),
            ("platform", Some("Rust")),
            ("connection_name", self.options.connection_name.as_deref()),
        ] {
            if let Some(value) = value
                && !self.options.exact
                && properties.view().get(key).is_none()
            {
                properties.push((key, value))?;
            }
        }
        self.request(command::PeerProperties { correlation_id: 0, properties: properties.view() })
    }

    /// Handles one of the broker's frames, and opens the connection after the last one.
    pub(super) fn log_in(&mut self, frame: Frame<'_>, now: Duration) -> Result<(), HandshakeError> {
        self.step = self.next_step(frame)?;
        if self.step == Step::Done {
            self.last_correlation_id = 0;
            self.life.open(self.negotiated.heartbeat, now);
        }
        Ok(())
    }

    /// Returns the error for a socket that the broker closes now, unless the login is done.
    pub(super) fn login_dropped(&self) -> Option<HandshakeError> {
        let stage = match self.step {
            Step::Done => return None,
            // The broker closes the socket on a login frame that is too large, usually because of
            // a long token.
            _ if self.login_size > OPENING_FRAME_SIZE => {
                return Some(HandshakeError::LoginTooLarge { size: self.login_size });
            }
            Step::Properties => "before its greeting; is this a Stream port, and does it need TLS?",
            Step::Mechanisms | Step::Login | Step::Tune => "during login; check the credentials",
            Step::Open | Step::Versions => "after login; check the virtual host",
        };
        Some(HandshakeError::Dropped { stage })
    }

    fn next_step(&mut self, frame: Frame<'_>) -> Result<Step, HandshakeError> {
        let unexpected = HandshakeError::UnexpectedFrame { frame: frame.name() };
        // Only one request is outstanding at a time, so any other id is wrong.
        if frame.is_response() && frame.correlation_id() != Some(self.last_correlation_id) {
            return Err(unexpected);
        }
        let code = frame.response_code().unwrap_or(ResponseCode::OK);
        match (self.step, frame, code) {
            (step, Frame::Heartbeat(_), _) => Ok(step),
            (_, Frame::Close(close), _) => {
                send_own(close.respond(), &mut self.life.out);
                let (code, text) = (close.response_code, close.reason.to_string());
                Err(HandshakeError::ConnectionClosed { code, text })
            }
            (Step::Properties, Frame::PeerPropertiesResponse(response), ResponseCode::OK) => {
                self.negotiated.server_properties = response.properties.into();
                self.request(command::SaslHandshake::default())?;
                Ok(Step::Mechanisms)
            }
            (Step::Mechanisms, Frame::SaslHandshakeResponse(response), ResponseCode::OK) => {
                self.options.credentials = self.choose_mechanism(response.mechanisms)?;
                self.request(authenticate(&self.options.credentials.clone(), None))?;
                Ok(Step::Login)
            }
            (Step::Login, Frame::SaslAuthenticateResponse(response), _) => match code {
                ResponseCode::OK => Ok(Step::Tune),
                ResponseCode::SASL_CHALLENGE => {
                    let credentials = self.options.credentials.clone();
                    let answer = credentials.respond(response.challenge.unwrap_or_default().data);
                    let answer = answer.ok_or(HandshakeError::UnansweredChallenge)?;
                    self.request(authenticate(&credentials, Some(&answer)))?;
                    Ok(Step::Login)
                }
                _ => Err(HandshakeError::LoginRefused { code }),
            },
            (Step::Tune, Frame::Tune(offer), _) => {
                let frame_max = agree(self.options.frame_max, offer.frame_max);
                let heartbeat = self.options.heartbeat.unwrap_or(offer.heartbeat);
                (self.negotiated.frame_max, self.negotiated.heartbeat) = (frame_max, heartbeat);
                send_own(command::TuneResponse { frame_max, heartbeat }, &mut self.life.out);
                self.request(open(&self.options.virtual_host.clone()))?;
                Ok(Step::Open)
            }
            (Step::Open, Frame::OpenResponse(response), ResponseCode::OK) => {
                self.negotiated.connection_properties =
                    response.properties.unwrap_or_default().into();
                Ok(self.exchange_versions()?)
            }
            (Step::Open, Frame::OpenResponse(_), _) => {
                Err(HandshakeError::VirtualHostRefused { code })
            }
            (Step::Versions, Frame::ExchangeCommandVersionsResponse(listed), ResponseCode::OK) => {
                self.negotiated.commands = Some(listed.commands.into());
                Ok(Step::Done)
            }
            (_, _, ResponseCode::OK) => Err(unexpected),
            _ => Err(HandshakeError::Refused { frame: frame.name(), code }),
        }
    }

    fn choose_mechanism(&self, offered: Strings<'_>) -> Result<Credentials, HandshakeError> {
        let is_offered = |wanted: &str| offered.iter().any(|name| name == wanted);
        self.options.credentials.choose(is_offered).map_err(|wanted| {
            let offered = BStr::new(&bstr::join(" ", offered)).to_string();
            HandshakeError::MechanismNotOffered { wanted, offered }
        })
    }

    /// Asks for version 2 of Deliver. Brokers before 3.11 close the connection on this command, and
    /// later ones on a key that they do not know. They use only Deliver's entry, so no other is sent.
    fn exchange_versions(&mut self) -> Result<Step, EncodeError> {
        if self.options.exact || self.negotiated.broker_version() < Some((3, 11)) {
            return Ok(Step::Done);
        }
        let deliver =
            CommandVersions { key: command::Deliver::KEY, min_version: 1, max_version: 2 };
        let commands = ListBuf::<CommandVersions>::new().with(deliver)?;
        let commands = commands.view();
        self.request(command::ExchangeCommandVersions { correlation_id: 0, commands })?;
        Ok(Step::Versions)
    }

    fn request<'a>(&mut self, request: impl Into<Frame<'a>>) -> Result<(), EncodeError> {
        let request = request.into().with_correlation_id(self.next_correlation_id());
        self.login_size = request.encoded_len()?;
        request.encode(self.life.out.tail())
    }
}

/// Returns the request that logs in, renews a secret, or carries the `answer` to a challenge.
pub(super) fn authenticate<'a>(
    credentials: &'a Credentials,
    answer: Option<&'a [u8]>,
) -> Frame<'a> {
    let mechanism = credentials.mechanism().into();
    let data = answer.map_or(credentials.response(), Secret::new).into();
    command::SaslAuthenticate { correlation_id: 0, mechanism, data }.into()
}

fn open(virtual_host: &str) -> Frame<'_> {
    command::Open { correlation_id: 0, virtual_host: virtual_host.into() }.into()
}
