//! The client's side of opening a connection.

use alloc::string::ToString;

use bstr::BStr;

use crate::login::{OPENING_FRAME_SIZE, agree};
use crate::stream::frame::command::{self, CommandVersions};
use crate::stream::frame::{Frame, ListBuf, ResponseCode, Strings};
use crate::stream::proto::negotiation::{HandshakeError, HandshakeOptions, Negotiated};
use crate::{Credentials, EncodeError, Output, Secret};

/// The state of a login. From 3.11 on it also exchanges command versions, which turns Deliver
/// version 2 on.
#[derive(Debug)]
pub(super) struct Handshake {
    options: HandshakeOptions,
    state: State,
    correlation_id: u32,
    negotiated: Negotiated,
    /// How much the last step wrote.
    login_size: usize,
}

/// What is awaited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Properties,
    Mechanisms,
    Login,
    Tune,
    Open,
    Versions,
    Done,
}

impl Handshake {
    /// Appends the first request to `out`.
    pub(super) fn start(
        options: HandshakeOptions,
        out: &mut impl Output,
    ) -> Result<Self, HandshakeError> {
        // A name that cannot be sent is better refused before any credentials are.
        Frame::from(open(&options)).encoded_len()?;
        let mut properties = options.client_properties.clone();
        for (key, value) in [
            ("product", Some("harewire")),
            ("version", Some(env!("CARGO_PKG_VERSION"))),
            ("platform", Some("Rust")),
            ("connection_name", options.connection_name.as_deref()),
        ] {
            if let (Some(value), None, false) = (value, properties.view().get(key), options.exact) {
                properties.push((key, value))?;
            }
        }
        let mut handshake = Self {
            options,
            state: State::Properties,
            correlation_id: 0,
            negotiated: Negotiated::default(),
            login_size: 0,
        };
        let request = command::PeerProperties { correlation_id: 0, properties: properties.view() };
        handshake.login_size = Frame::from(request).encoded_len()?;
        send(&mut handshake.correlation_id, request, out)?;
        Ok(handshake)
    }

    /// Takes a frame from the broker and appends any answer to `out`. The connection is open once
    /// this returns `Some`. After that or an error, it must not be called again.
    pub(super) fn handle_frame(
        &mut self,
        frame: &Frame<'_>,
        out: &mut impl Output,
    ) -> Result<Option<Negotiated>, HandshakeError> {
        let start = out.filled().len();
        let next = self.step(frame, out);
        if out.filled().len() > start {
            self.login_size = out.filled().len() - start;
        }
        self.state = next?;
        Ok((self.state == State::Done).then(|| core::mem::take(&mut self.negotiated)))
    }

    /// What it means if the broker closes the socket now.
    pub(super) fn handle_eof(&self) -> HandshakeError {
        // The broker hangs up on a login frame that is too large, and a long token is the usual
        // cause (spec/stream.md, "A connection's life").
        if self.login_size > OPENING_FRAME_SIZE {
            return HandshakeError::LoginTooLarge { size: self.login_size };
        }
        HandshakeError::Dropped {
            stage: match self.state {
                State::Properties => {
                    "before its greeting; is this a Stream port, and does it need TLS?"
                }
                State::Mechanisms | State::Login | State::Tune => {
                    "during login; check the credentials"
                }
                State::Open | State::Versions | State::Done => {
                    "after login; check the virtual host"
                }
            },
        }
    }

    /// The credentials whose mechanism the broker took.
    pub(super) fn credentials(&self) -> &Credentials {
        &self.options.credentials
    }

    fn step(&mut self, frame: &Frame<'_>, out: &mut impl Output) -> Result<State, HandshakeError> {
        let unexpected = HandshakeError::UnexpectedFrame { frame: frame.name() };
        // Each step awaits its response, so one with any other id answers nothing that was sent
        // (spec/stream.md, "A connection's life").
        if frame.is_response() && frame.correlation_id() != Some(self.correlation_id) {
            return Err(unexpected);
        }
        let code = frame.response_code().unwrap_or(ResponseCode::OK);
        match (self.state, *frame, code) {
            (state, Frame::Heartbeat(_), _) => Ok(state),
            (_, Frame::Close(close), _) => {
                if let Some(response) = frame.empty_response(code) {
                    response.encode(out)?;
                }
                Err(HandshakeError::ConnectionClosed {
                    code: close.response_code,
                    text: close.reason.to_string(),
                })
            }
            (State::Properties, Frame::PeerPropertiesResponse(response), ResponseCode::OK) => {
                self.negotiated.server_properties = response.properties.into();
                send(&mut self.correlation_id, command::SaslHandshake::default(), out)?;
                Ok(State::Mechanisms)
            }
            (State::Mechanisms, Frame::SaslHandshakeResponse(response), ResponseCode::OK) => {
                self.choose_mechanism(response.mechanisms)?;
                self.log_in(None, out)
            }
            (
                State::Login,
                Frame::SaslAuthenticateResponse(response),
                ResponseCode::SASL_CHALLENGE,
            ) => {
                let answer =
                    self.options.credentials.respond(response.challenge.unwrap_or_default().data);
                self.log_in(Some(&answer.ok_or(HandshakeError::UnansweredChallenge)?), out)
            }
            (State::Login, Frame::SaslAuthenticateResponse(_), ResponseCode::OK) => Ok(State::Tune),
            (State::Login, Frame::SaslAuthenticateResponse(_), _) => {
                Err(HandshakeError::LoginRefused { code })
            }
            (State::Tune, Frame::Tune(offer), _) => self.tune(offer, out),
            (State::Open, Frame::OpenResponse(response), ResponseCode::OK) => {
                self.negotiated.connection_properties =
                    response.properties.unwrap_or_default().into();
                self.exchange_versions(out)
            }
            (State::Open, Frame::OpenResponse(_), _) => {
                Err(HandshakeError::VirtualHostRefused { code })
            }
            (
                State::Versions,
                Frame::ExchangeCommandVersionsResponse(response),
                ResponseCode::OK,
            ) => {
                self.negotiated.commands = Some(response.commands.into());
                Ok(State::Done)
            }
            (_, _, ResponseCode::OK) => Err(unexpected),
            _ => Err(HandshakeError::Refused { frame: frame.name(), code }),
        }
    }

    fn choose_mechanism(&mut self, offered: Strings<'_>) -> Result<(), HandshakeError> {
        let is_offered = |wanted: &str| offered.iter().any(|name| name == wanted);
        self.options.credentials =
            self.options.credentials.choose(is_offered).map_err(|wanted| {
                let offered = BStr::new(&bstr::join(" ", offered)).to_string();
                HandshakeError::MechanismNotOffered { wanted, offered }
            })?;
        Ok(())
    }

    fn log_in(
        &mut self,
        answer: Option<&[u8]>,
        out: &mut impl Output,
    ) -> Result<State, HandshakeError> {
        send(&mut self.correlation_id, authenticate(&self.options.credentials, answer), out)?;
        Ok(State::Login)
    }

    fn tune(
        &mut self,
        offer: command::Tune,
        out: &mut impl Output,
    ) -> Result<State, HandshakeError> {
        let frame_max = agree(self.options.frame_max, offer.frame_max);
        let heartbeat = self.options.heartbeat.unwrap_or(offer.heartbeat);
        (self.negotiated.frame_max, self.negotiated.heartbeat) = (frame_max, heartbeat);
        Frame::from(command::TuneResponse { frame_max, heartbeat }).encode(out)?;
        send(&mut self.correlation_id, open(&self.options), out)?;
        Ok(State::Open)
    }

    /// Older brokers close the connection on this command, and all drop it on a key that they do
    /// not know. They look only at Deliver, so that is all that is listed
    /// (spec/stream.md, "A connection's life").
    fn exchange_versions(&mut self, out: &mut impl Output) -> Result<State, HandshakeError> {
        if self.options.exact || self.negotiated.broker_version() < Some((3, 11)) {
            return Ok(State::Done);
        }
        let deliver =
            CommandVersions { key: command::Deliver::KEY, min_version: 1, max_version: 2 };
        let commands = ListBuf::<CommandVersions>::new().with(deliver)?;
        let request =
            command::ExchangeCommandVersions { correlation_id: 0, commands: commands.view() };
        send(&mut self.correlation_id, request, out)?;
        Ok(State::Versions)
    }
}

/// The request that logs in or renews a secret, or that carries the `answer` to a challenge.
pub(super) fn authenticate<'a>(
    credentials: &'a Credentials,
    answer: Option<&'a [u8]>,
) -> Frame<'a> {
    let mechanism = credentials.mechanism().into();
    let data = answer.map_or(credentials.response(), Secret::new).into();
    command::SaslAuthenticate { correlation_id: 0, mechanism, data }.into()
}

fn open(options: &HandshakeOptions) -> command::Open<'_> {
    command::Open { correlation_id: 0, virtual_host: options.virtual_host.as_str().into() }
}

fn send<'a>(
    id: &mut u32,
    request: impl Into<Frame<'a>>,
    out: &mut impl Output,
) -> Result<(), EncodeError> {
    *id = id.wrapping_add(1);
    request.into().with_correlation_id(*id).encode(out)
}
