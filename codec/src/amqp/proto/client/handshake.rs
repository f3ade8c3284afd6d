//! The client's side of opening a connection.

use alloc::string::{String, ToString};

use bstr::ByteSlice;

use crate::amqp::frame::FRAME_MIN;
use crate::amqp::{Frame, Method, ProtocolHeader, ReplyCode, TableBuf, connection};
use crate::login::{OPENING_FRAME_SIZE, agree};
use crate::{Credentials, EncodeError, Limits, Output, Secret, Uri};

/// The smallest frame maximum that brokers accept from 4.1 on. Below it they close the socket
/// without an error (spec/amqp.md, "A connection's life").
const BROKER_FRAME_MIN: u32 = 8192;

/// A client that does not claim these is told nothing of a refused login, an alarm or a cancelled
/// consumer (spec/amqp.md, "A connection's life").
const CAPABILITIES: [&str; 6] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "exchange_exchange_bindings",
    "publisher_confirms",
];

/// What a client asks for when it logs in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandshakeOptions {
    /// How to log in. Default: `guest`.
    pub credentials: Credentials,
    /// The virtual host. Default: `/`.
    pub virtual_host: String,
    /// A name that operators see for the connection.
    pub connection_name: Option<String>,
    /// Further client properties. A `product`, `version`, `platform` or `capabilities` here
    /// replaces the default one.
    pub client_properties: TableBuf,
    /// The maximum number of channels. Default: 0, which accepts the broker's offer.
    pub channel_max: u16,
    /// The largest frame. Default: 0, which accepts the broker's offer. A value below 8192 is
    /// raised to that, since newer brokers refuse less. It is lowered to
    /// [`Limits::amqp_frame_size`], so that the broker splits bodies into frames that can be read.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, where 0 disables heartbeats. Default: the broker's offer.
    pub heartbeat: Option<u16>,
    /// Sends `client_properties` with nothing added and `frame_max` without raising it, as a proxy
    /// needs. The maxima are still lowered to the broker's offer. Default: false.
    pub exact: bool,
}

impl Default for HandshakeOptions {
    fn default() -> Self {
        Self {
            credentials: Credentials::default(),
            virtual_host: "/".into(),
            connection_name: None,
            client_properties: TableBuf::new(),
            channel_max: 0,
            frame_max: 0,
            heartbeat: None,
            exact: false,
        }
    }
}

impl From<&Uri> for HandshakeOptions {
    fn from(uri: &Uri) -> Self {
        Self {
            credentials: uri.credentials.clone(),
            virtual_host: uri.virtual_host.clone(),
            connection_name: uri.connection_name.clone(),
            heartbeat: uri.heartbeat,
            frame_max: uri.frame_max,
            channel_max: uri.channel_max,
            ..Self::default()
        }
    }
}

/// What the client and the broker agreed on during the login.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Negotiated {
    /// The broker's product, version, capabilities and the like.
    pub server_properties: TableBuf,
    /// The highest channel id, or 0 for no limit.
    pub channel_max: u16,
    /// The largest frame to send, or 0 for no limit.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, or 0 for none.
    pub heartbeat: u16,
}

/// The client's side of the login. Pass it each frame until it returns the result.
#[derive(Debug)]
pub(super) struct Handshake {
    options: HandshakeOptions,
    state: State,
    negotiated: Negotiated,
    /// How much the last step wrote.
    login_size: usize,
    /// The largest frame that the connection will read.
    frame_limit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Start,
    Tune,
    OpenOk,
}

impl Handshake {
    /// Appends the protocol header to `out`.
    pub(super) fn start(
        options: HandshakeOptions,
        limits: &Limits,
        out: &mut impl Output,
    ) -> Result<Self, HandshakeError> {
        // Refuse a name that is too long before any credentials are sent.
        Frame::method(0, open(&options)).encoded_len()?;
        Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1).encode(out)?;
        let frame_limit = u32::try_from(limits.amqp_frame_size).unwrap_or(u32::MAX);
        Ok(Self {
            options,
            state: State::Start,
            negotiated: Negotiated::default(),
            login_size: 0,
            frame_limit,
        })
    }

    /// Takes a frame from the broker and appends any answer to `out`. The connection is open once
    /// this returns `Some`. After that or an error, it must not be called again.
    pub(super) fn handle_frame(
        &mut self,
        frame: &Frame<'_>,
        out: &mut impl Output,
    ) -> Result<Option<Negotiated>, HandshakeError> {
        let start = out.filled().len();
        let outcome = self.step(frame, out);
        if out.filled().len() > start {
            self.login_size = out.filled().len() - start;
        }
        outcome
    }

    /// Returns the error for a socket that the broker closes at this step.
    pub(super) fn handle_eof(&self) -> HandshakeError {
        // The broker hangs up on a login frame that is too large, and a long token is the usual
        // cause (spec/amqp.md, "A connection's life").
        if self.login_size > OPENING_FRAME_SIZE {
            return HandshakeError::LoginTooLarge { size: self.login_size };
        }
        HandshakeError::Dropped {
            stage: match self.state {
                State::Start => {
                    "before its greeting; is this an AMQP 0-9-1 port, and does it need TLS?"
                }
                State::Tune => "during login; check the credentials",
                State::OpenOk => "after login; check the virtual host and the tuning",
            },
        }
    }

    fn step(
        &mut self,
        frame: &Frame<'_>,
        out: &mut impl Output,
    ) -> Result<Option<Negotiated>, HandshakeError> {
        let unexpected = HandshakeError::UnexpectedFrame { frame: frame.name() };
        let method = match *frame {
            Frame::Method { channel: 0, method } => method,
            Frame::Heartbeat { channel: 0 } => return Ok(None),
            // A server that rejects our header answers with its own (spec/amqp.md, "Framing").
            Frame::ProtocolHeader(offered) => {
                return Err(HandshakeError::ProtocolRefused { offered });
            }
            _ => return Err(unexpected),
        };
        match (self.state, method) {
            (State::Start, Method::ConnectionStart(start)) => self.log_in(start, out)?,
            (State::Tune, Method::ConnectionSecure(secure)) => {
                let response = self.options.credentials.respond(secure.challenge);
                let response = response.ok_or(HandshakeError::UnansweredChallenge)?;
                Frame::method(0, connection::SecureOk { response: Secret::new(&response) })
                    .encode(out)?;
            }
            (State::Tune, Method::ConnectionTune(offer)) => self.tune(offer, out)?,
            (State::OpenOk, Method::ConnectionOpenOk(_)) => {
                return Ok(Some(core::mem::take(&mut self.negotiated)));
            }
            (state, Method::ConnectionClose(close)) => {
                Frame::method(0, connection::CloseOk {}).encode(out)?;
                let (code, text) = (close.reply_code, close.reply_text.to_string());
                // 403 can refuse either the login or the virtual host, so only the step tells
                // which.
                return Err(match (state, code) {
                    (State::Tune, ReplyCode::ACCESS_REFUSED) => {
                        HandshakeError::LoginRefused { code, text }
                    }
                    (
                        State::OpenOk,
                        ReplyCode::NOT_ALLOWED
                        | ReplyCode::ACCESS_REFUSED
                        | ReplyCode::INVALID_PATH,
                    ) => HandshakeError::VirtualHostRefused { code, text },
                    _ => HandshakeError::ConnectionClosed { code, text },
                });
            }
            _ => return Err(unexpected),
        }
        Ok(None)
    }

    fn log_in(
        &mut self,
        start: connection::Start<'_>,
        out: &mut impl Output,
    ) -> Result<(), HandshakeError> {
        // The broker hangs up on a mechanism that it has not offered, which would hide the cause
        // (spec/amqp.md, "A connection's life").
        let is_offered =
            |wanted: &str| start.mechanisms.split_str(" ").any(|name| name == wanted.as_bytes());
        let credentials = self.options.credentials.choose(is_offered).map_err(|wanted| {
            HandshakeError::MechanismNotOffered { wanted, offered: start.mechanisms.to_string() }
        })?;
        let properties = self.client_properties()?;
        let start_ok = connection::StartOk {
            client_properties: properties.view(),
            mechanism: credentials.mechanism().into(),
            response: credentials.response(),
            locale: "en_US".into(),
        };
        Frame::method(0, start_ok).encode(out)?;
        self.options.credentials = credentials;
        self.negotiated.server_properties = start.server_properties.into();
        self.state = State::Tune;
        Ok(())
    }

    fn client_properties(&self) -> Result<TableBuf, EncodeError> {
        if self.options.exact {
            return Ok(self.options.client_properties.clone());
        }
        let capabilities = TableBuf::from_pairs(CAPABILITIES.map(|name| (name, true)))?;
        let mut properties = self.options.client_properties.clone();
        for (key, value) in [
            ("product", Some("harewire".into())),
            ("version", Some(env!("CARGO_PKG_VERSION").into())),
            ("platform", Some("Rust".into())),
            ("capabilities", Some(crate::amqp::Value::from(&capabilities))),
            ("connection_name", self.options.connection_name.as_ref().map(Into::into)),
        ] {
            if let (Some(value), Ok(None)) = (value, properties.view().get(key)) {
                properties.push(key, value)?;
            }
        }
        Ok(properties)
    }

    fn tune(
        &mut self,
        offer: connection::Tune,
        out: &mut impl Output,
    ) -> Result<(), HandshakeError> {
        // Methods cannot be split, and below the least frame-max some would not fit a frame
        // (spec/amqp.md, "Framing").
        if (1..FRAME_MIN).contains(&offer.frame_max) {
            return Err(HandshakeError::FrameMaxTooSmall { offered: offer.frame_max });
        }
        let wanted = match self.options.frame_max {
            0 if self.options.exact => 0,
            wanted if self.options.exact => wanted.max(FRAME_MIN),
            wanted => agree(wanted, self.frame_limit).max(BROKER_FRAME_MIN),
        };
        let agreed = &mut self.negotiated;
        // A client may only lower the two maxima, while its heartbeat interval holds whatever was
        // offered (spec/amqp.md, "A connection's life").
        agreed.channel_max = agree(self.options.channel_max, offer.channel_max);
        agreed.frame_max = agree(wanted, offer.frame_max);
        agreed.heartbeat = self.options.heartbeat.unwrap_or(offer.heartbeat);
        let Negotiated { channel_max, frame_max, heartbeat, .. } = *agreed;
        Frame::method(0, connection::TuneOk { channel_max, frame_max, heartbeat }).encode(out)?;
        Frame::method(0, open(&self.options)).encode(out)?;
        self.state = State::OpenOk;
        Ok(())
    }
}

fn open(options: &HandshakeOptions) -> connection::Open<'_> {
    connection::Open { virtual_host: options.virtual_host.as_str().into(), ..Default::default() }
}

/// Why a connection did not open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HandshakeError {
    /// The server answered the protocol header with one of its own.
    #[error(
        "the server does not speak AMQP 0-9-1; it offers AMQP {} {} {} {}",
        offered.protocol_id, offered.major, offered.minor, offered.revision
    )]
    #[non_exhaustive]
    ProtocolRefused {
        /// A version that the server supports.
        offered: ProtocolHeader,
    },
    /// The broker does not offer the credentials' mechanism.
    #[error("the broker does not offer the mechanism {wanted}, only {offered:?}")]
    #[non_exhaustive]
    MechanismNotOffered {
        /// The credentials' mechanism.
        wanted: String,
        /// The broker's mechanisms, separated by spaces.
        offered: String,
    },
    /// The broker sent a challenge to which the credentials have no answer.
    #[error("the broker sent a challenge that the credentials cannot answer")]
    UnansweredChallenge,
    /// The credentials are wrong.
    #[error("the broker refused the login with {code}: {text}")]
    #[non_exhaustive]
    LoginRefused {
        /// The broker's code.
        code: ReplyCode,
        /// The broker's reason as text.
        text: String,
    },
    /// The virtual host does not exist, or the user may not enter it.
    #[error("the broker refused the virtual host with {code}: {text}")]
    #[non_exhaustive]
    VirtualHostRefused {
        /// The broker's code.
        code: ReplyCode,
        /// The broker's reason as text.
        text: String,
    },
    /// The broker closed the connection for another reason.
    #[error("the broker closed the connection with {code}: {text}")]
    #[non_exhaustive]
    ConnectionClosed {
        /// The broker's code.
        code: ReplyCode,
        /// The broker's reason as text.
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
        "the broker closed the socket after a login frame of {size} bytes; unless its \
         initial_frame_max is raised, it reads at most 8192, so shorten the token or the properties"
    )]
    #[non_exhaustive]
    LoginTooLarge {
        /// The size of the frame.
        size: usize,
    },
    /// The broker offered a frame maximum below the protocol's minimum of 4096.
    #[error("the broker offered a frame maximum of {offered}, below the minimum of 4096")]
    #[non_exhaustive]
    FrameMaxTooSmall {
        /// The offer.
        offered: u32,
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
