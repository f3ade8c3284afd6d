//! The options, the result and the errors of a login.

use alloc::string::String;

use bstr::ByteSlice;

use crate::stream::frame::command::{self, CommandVersions};
use crate::stream::frame::{Frame, ListBuf, MapBuf, ResponseCode};
use crate::{Credentials, EncodeError};

/// The options for a client's login.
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
    /// The largest frame to send. Default: 0, which accepts the broker's offer.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, where 0 disables heartbeats. Default: the broker's offer.
    pub heartbeat: Option<u32>,
    /// Sends `client_properties` with nothing added, as a proxy needs, and exchanges no command
    /// versions, which the client behind it does itself. Default: false.
    pub exact: bool,
}

impl From<&crate::Uri> for HandshakeOptions {
    fn from(uri: &crate::Uri) -> Self {
        Self {
            credentials: uri.credentials.clone(),
            virtual_host: uri.virtual_host.clone(),
            connection_name: uri.connection_name.clone(),
            heartbeat: uri.heartbeat.map(Into::into),
            frame_max: uri.frame_max,
            ..Self::default()
        }
    }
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

/// The result of a login.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Negotiated {
    /// The broker's product, version and other properties.
    pub server_properties: MapBuf,
    /// The node's `advertised_host` and `advertised_port`.
    pub connection_properties: MapBuf,
    /// The commands that the broker accepts. It is empty for brokers before 3.11, and with
    /// [`HandshakeOptions::exact`], which does not ask.
    pub commands: Option<ListBuf<CommandVersions>>,
    /// The largest frame to send, without its size field, or 0 for no limit.
    pub frame_max: u32,
    /// The heartbeat interval in seconds, or 0 for none.
    pub heartbeat: u32,
}

impl Negotiated {
    /// Whether the broker knows the command and version of `frame`. It closes the connection if it
    /// receives one that it does not know.
    pub fn supports(&self, frame: &Frame<'_>) -> bool {
        let (key, version) = (frame.key(), frame.version());
        match (frame, &self.commands) {
            // The list has no entry for a second login, which brokers added in 3.13 along with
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

    /// Whether the broker accepts filter values when publishing, and filters when subscribing.
    pub fn supports_filtering(&self) -> bool {
        let mut listed = self.commands.iter().flat_map(ListBuf::view);
        listed.any(|c| c.key == command::Publish::KEY && c.max_version >= 2)
    }

    /// The major and minor number of the broker's version.
    pub(super) fn broker_version(&self) -> Option<(u32, u32)> {
        let version = self.server_properties.view().get("version")?.to_str().ok()?;
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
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
        /// The broker's text.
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
