//! The events of a server connection.

use alloc::boxed::Box;

use crate::Credentials;
use crate::amqp::{CloseReason, Message, Method, RawFrame, basic};

/// What [`ServerConnection::handle_input`](super::ServerConnection::handle_input) returns.
///
/// An event borrows from the input and never from the connection, so a handler can send while it
/// holds one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerEvent<'a> {
    /// The client wants to log in with a mechanism that was offered, or has answered a challenge.
    /// Answer, when ready, with [`accept`](super::ServerConnection::accept),
    /// [`challenge`](super::ServerConnection::challenge), or
    /// [`close`](super::ServerConnection::close) with 403. No input is taken until then.
    Login(Box<Credentials>),
    /// The client wants to enter a virtual host. Answer, when ready, with
    /// [`accept`](super::ServerConnection::accept), or [`close`](super::ServerConnection::close)
    /// with 530. No input is taken until then.
    #[non_exhaustive]
    Open {
        /// The virtual host's name.
        virtual_host: &'a str,
    },
    /// The client has opened a channel, and has been answered.
    #[non_exhaustive]
    ChannelOpened {
        /// The channel.
        channel: u16,
    },
    /// The client wants to open a channel, and
    /// [`defer_replies`](super::ServerOptions::defer_replies) is set. Answer, when ready, with
    /// [`accept_channel_open`](super::ServerConnection::accept_channel_open) or
    /// [`close_channel`](super::ServerConnection::close_channel). No `ChannelOpened` follows.
    ///
    /// Input is still handled meanwhile, including on this channel if the client does not wait for
    /// the reply.
    #[non_exhaustive]
    ChannelOpenRequested {
        /// The channel.
        channel: u16,
    },
    /// A method that clients may send, on an open channel or for `update-secret` on channel 0. Its
    /// names are UTF-8 and its tables can be read. If it
    /// [expects a reply](Method::expects_reply), [`send`](super::ServerConnection::send) that or
    /// close the channel.
    #[non_exhaustive]
    Request {
        /// The channel.
        channel: u16,
        /// The method.
        method: Method<'a>,
        /// The frame as it was on the wire.
        frame: RawFrame<'a>,
    },
    /// A whole publish. Its properties have not been checked.
    #[non_exhaustive]
    Publish {
        /// The message.
        message: Message<'a, basic::Publish<'static>>,
        /// The number to confirm it under, if the channel is in confirm mode.
        number: Option<u64>,
    },
    /// The client wants to close a channel, and
    /// [`defer_replies`](super::ServerOptions::defer_replies) is set. Send any pending output, and
    /// then call [`accept_channel_close`](super::ServerConnection::accept_channel_close), or
    /// [`close_channel`](super::ServerConnection::close_channel) to report an error. No
    /// `ChannelClosed` follows.
    #[non_exhaustive]
    ChannelCloseRequested {
        /// The channel.
        channel: u16,
        /// The client's reason.
        reason: CloseReason,
    },
    /// A channel has ended, and not because the application closed it. Free its resources.
    #[non_exhaustive]
    ChannelClosed {
        /// The channel.
        channel: u16,
        /// The client's reason, whose close has been answered, or the server's reason for a body
        /// above the limit.
        reason: CloseReason,
    },
    /// The client wants to close the connection, and
    /// [`defer_replies`](super::ServerOptions::defer_replies) is set. Send any pending output, and
    /// then call [`accept_close`](super::ServerConnection::accept_close), or
    /// [`close`](super::ServerConnection::close) to report an error. Whatever else it sends is
    /// discarded.
    CloseRequested(CloseReason),
    /// The client broke the protocol and has been sent this close. Free the connection's resources,
    /// and keep driving it until it ends, so that the client can read the reason.
    Closing(CloseReason),
    /// The client has closed the connection, or has answered the server's, or its login was refused.
    /// This is the last event: write the output, and close the socket.
    Closed,
}

impl ServerEvent<'_> {
    /// The channel that the event belongs to, or `None` if it concerns the whole connection.
    #[inline]
    pub fn channel(&self) -> Option<u16> {
        match self {
            Self::Publish { message, .. } => Some(message.channel()),
            Self::ChannelOpened { channel }
            | Self::ChannelOpenRequested { channel }
            | Self::Request { channel, .. }
            | Self::ChannelCloseRequested { channel, .. }
            | Self::ChannelClosed { channel, .. } => Some(*channel).filter(|&number| number != 0),
            Self::Login(_)
            | Self::Open { .. }
            | Self::CloseRequested(_)
            | Self::Closing(_)
            | Self::Closed => None,
        }
    }
}
