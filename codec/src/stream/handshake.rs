//! The client's side of opening a connection.

use alloc::string::{String, ToString};

use bstr::{BStr, ByteSlice};

use super::command::{self, CommandVersions};
use super::{Frame, ListBuf, MapBuf, ResponseCode, Strings};
use crate::login::{OPENING_FRAME_SIZE, agree};
use crate::{Credentials, EncodeError, Output, Secret};

/// What a client asks for in a [`Handshake`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandshakeOptions {
    /// How to log in. Default: `guest`.
    pub credentials: Credentials,
    /// The virtual host. Default: `/`.
    pub virtual_host: String,
    /// A name that operators see for the connection.
    pub connection_name: Option<String>,
    /// Further client properties. A `product`, `version` or `platform` here replaces the default.
    pub client_properties: MapBuf,
    /// The largest frame to send. Default: 0, which takes the broker's offer.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, where 0 means none. Default: the broker's offer.
    pub heartbeat: Option<u32>,
    /// Sends `client_properties` with nothing added, as a proxy needs, and exchanges no command
    /// versions, which the client behind it does itself. Default: false.
    pub exact: bool,
}

impl Default for HandshakeOptions {
    fn default() -> Self {
        Self {
            credentials: Credentials::default(),
            virtual_host: "/".into(),
            connection_name: None,
            client_properties: MapBuf::new(),
            frame_max: 0,
            heartbeat: None,
            exact: false,
        }
    }
}

/// What a [`Handshake`] agreed on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Negotiated {
    /// The broker's product, version and the like.
    pub server_properties: MapBuf,
    /// The node's `advertised_host` and `advertised_port`.
    pub connection_properties: MapBuf,
    /// The commands that the broker takes. Brokers before 3.11 do not say, and with
    /// [`HandshakeOptions::exact`] none is asked.
    pub commands: Option<ListBuf<CommandVersions>>,
    /// The largest frame to send, without its size field, or 0 for no limit.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, or 0 for none.
    pub heartbeat: u32,
}

impl Negotiated {
    /// Whether the broker knows the command and version of `frame`. Sending one that it does not
    /// know costs the connection.
    pub fn supports(&self, frame: &Frame<'_>) -> bool {
        let (key, version) = (frame.key(), frame.version());
        match (frame, &self.commands) {
            // The list has no entry for a second login, which brokers learnt in 3.13 along with
            // super stream creation (spec/stream.md, "A connection's life").
            (Frame::SaslAuthenticate(_), _) => {
                self.supports(&command::CreateSuperStream::default().into())
            }
            (Frame::ExchangeCommandVersions(_) | Frame::ConsumerUpdateResponse(_), listed) => {
                listed.is_some()
            }
            // Every broker has these, also one that is too old to list its commands
            // (spec/stream.md, "Commands").
            _ if version == 1 && key & 0x7fff <= command::Partitions::KEY => true,
            (_, None) => false,
            (_, Some(listed)) => listed
                .view()
                .iter()
                .any(|c| c.key == key && (c.min_version..=c.max_version).contains(&version)),
        }
    }

    /// Whether the broker takes filter values when publishing, and filters when subscribing.
    pub fn supports_filtering(&self) -> bool {
        let mut listed = self.commands.iter().flat_map(ListBuf::view);
        listed.any(|c| c.key == command::Publish::KEY && c.max_version >= 2)
    }

    /// The major and minor number of the broker's version.
    fn broker_version(&self) -> Option<(u32, u32)> {
        let version = self.server_properties.view().get("version")?.to_str().ok()?;
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

/// The client's side of opening a connection, with no I/O.
///
/// Send what [`start`](Self::start) wrote. Then give each frame that arrives to
/// [`handle_frame`](Self::handle_frame) and send what that wrote, until it gives the result.
/// Send no heartbeat before then. Brokers allow ten seconds for each step.
///
/// From 3.11 on it also exchanges command versions, which turns Deliver version 2 on.
///
/// ```no_run
/// use std::io::{Read, Write};
/// use harewire_codec::Limits;
/// use harewire_codec::stream::{Handshake, OwnedFrame, Side};
///
/// let mut socket = std::net::TcpStream::connect("localhost:5552")?;
/// let (mut input, mut output, mut read) = (bytes::BytesMut::new(), Vec::new(), [0; 4096]);
/// let mut handshake = Handshake::start(Default::default(), &mut output)?;
/// let negotiated = loop {
///     socket.write_all(&std::mem::take(&mut output))?;
///     if let Some(frame) = OwnedFrame::decode(&mut input, Side::Server, &Limits::default())? {
///         match handshake.handle_frame(&frame.view(), &mut output)? {
///             Some(negotiated) => break negotiated,
///             None => continue,
///         }
///     }
///     match socket.read(&mut read)? {
///         0 => return Err(handshake.handle_eof().into()),
///         len => input.extend_from_slice(&read[..len]),
///     }
/// };
/// println!("the broker can filter: {}", negotiated.supports_filtering());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Handshake {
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
    Ended,
}

impl Handshake {
    /// Appends the first request to `out`.
    pub fn start(options: HandshakeOptions, out: &mut impl Output) -> Result<Self, HandshakeError> {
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
    /// this gives `Some`. After an error, send what is in `out` and close the socket.
    pub fn handle_frame(
        &mut self,
        frame: &Frame<'_>,
        out: &mut impl Output,
    ) -> Result<Option<Negotiated>, HandshakeError> {
        let start = out.filled().len();
        let next = self.step(frame, out);
        if out.filled().len() > start {
            self.login_size = out.filled().len() - start;
        }
        self.state = *next.as_ref().unwrap_or(&State::Ended);
        Ok((next? == State::Ended).then(|| core::mem::take(&mut self.negotiated)))
    }

    /// What it means if the broker closes the socket now.
    pub fn handle_eof(&self) -> HandshakeError {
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
                State::Open | State::Versions | State::Ended => {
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
        if self.state == State::Ended
            || frame.is_response() && frame.correlation_id() != Some(self.correlation_id)
        {
            return Err(unexpected);
        }
        let code = frame.response_code().unwrap_or(ResponseCode::OK);
        match (self.state, *frame, code) {
            (state, Frame::Heartbeat(_), _) => Ok(state),
            (_, Frame::Close(close), _) => {
                Frame::from(command::CloseResponse {
                    correlation_id: close.correlation_id,
                    response_code: code,
                })
                .encode(out)?;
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
                Ok(State::Ended)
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
        let credentials = &self.options.credentials;
        let request = command::SaslAuthenticate {
            correlation_id: 0,
            mechanism: credentials.mechanism().into(),
            data: answer.map_or(credentials.response(), Secret::new).into(),
        };
        send(&mut self.correlation_id, request, out)?;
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
            return Ok(State::Ended);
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

/// Why a connection did not open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HandshakeError {
    /// The broker does not offer the credentials' mechanism.
    #[error("the broker does not offer the mechanism {wanted}, only {offered:?}")]
    #[non_exhaustive]
    MechanismNotOffered {
        /// The credentials' mechanism.
        wanted: String,
        /// The broker's, separated by spaces.
        offered: String,
    },
    /// The broker sent a challenge to which the credentials have no answer.
    #[error("the broker sent a challenge that the credentials cannot answer")]
    UnansweredChallenge,
    /// The credentials are wrong.
    #[error("the broker refused the login with {code}")]
    #[non_exhaustive]
    LoginRefused {
        /// The broker's code.
        code: ResponseCode,
    },
    /// The virtual host does not exist, or the user may not enter it.
    #[error("the broker refused the virtual host with {code}")]
    #[non_exhaustive]
    VirtualHostRefused {
        /// The broker's code.
        code: ResponseCode,
    },
    /// Another step failed.
    #[error("the broker sent {frame} with {code}")]
    #[non_exhaustive]
    Refused {
        /// The response's name.
        frame: &'static str,
        /// The broker's code.
        code: ResponseCode,
    },
    /// The broker closed the connection.
    #[error("the broker closed the connection with {code}: {text}")]
    #[non_exhaustive]
    ConnectionClosed {
        /// The broker's code.
        code: ResponseCode,
        /// The broker's words.
        text: String,
    },
    /// The broker closed the socket without saying why.
    #[error("the broker closed the socket {stage}")]
    #[non_exhaustive]
    Dropped {
        /// How far the handshake had come, and the likely cause.
        stage: &'static str,
    },
    /// The broker closed the socket after a frame that is larger than it reads during a login.
    #[error(
        "the broker closed the socket after a login frame of {size} bytes; from 4.3 on it reads \
         at most 8 KiB before the connection is open, so shorten the token or the properties"
    )]
    #[non_exhaustive]
    LoginTooLarge {
        /// The size of the frame.
        size: usize,
    },
    /// A frame came out of order.
    #[error("unexpected {frame} during the handshake")]
    #[non_exhaustive]
    UnexpectedFrame {
        /// The frame's name.
        frame: &'static str,
    },
    /// An option is too long to be sent.
    #[error(transparent)]
    Encode(#[from] EncodeError),
}
