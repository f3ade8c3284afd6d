//! What a client tells a server.

use alloc::boxed::Box;

use crate::Credentials;
use crate::amqp::{CloseReason, Message, Method, RawFrame, basic};

/// What [`ServerConnection::handle_input`](super::ServerConnection::handle_input) gives.
///
/// It borrows from the input and never from the connection, so a handler can send while it holds
/// one.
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
        /// Its name.
        virtual_host: &'a str,
    },
    /// The client has opened a channel, and has been answered.
    #[non_exhaustive]
    ChannelOpened {
        /// The channel.
        channel: u16,
    },
    /// A method that clients may send, on an open channel or for `update-secret` on channel 0. Its
    /// names are UTF-8 and its tables can be read. If it
    /// [expects a reply](Method::expects_reply), [`send`](super::ServerConnection::send) that or
    /// close the channel.
    #[non_exhaustive]
    Request {
        /// Its channel.
        channel: u16,
        /// The method.
        method: Method<'a>,
        /// Its frame.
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
    /// A channel has ended other than by the application's own close: free what it held.
    #[non_exhaustive]
    ChannelClosed {
        /// The channel.
        channel: u16,
        /// The client's reason, which has been answered, or ours for a body above the limit.
        reason: CloseReason,
    },
    /// The client has broken the protocol and has been sent this close: free what the connection
    /// held, and keep driving it until it ends, so that the client gets to read the reason.
    Closing(CloseReason),
    /// The client has closed the connection, or has answered our close, or its login was refused.
    /// This is the last event: write the output, and close the socket.
    Closed,
}
