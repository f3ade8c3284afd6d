//! The events of a server connection.

use alloc::boxed::Box;

use crate::Credentials;
use crate::stream::codec::RawFrame;
use crate::stream::frame::Frame;
use crate::stream::frame::command;
use crate::stream::proto::close::CloseReason;

/// An event from [`ServerConnection::handle_input`](crate::stream::ServerConnection::handle_input).
///
/// An event borrows from the input and never from the connection, so a handler can send while it
/// holds one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerEvent<'a> {
    /// The client wants to log in with a mechanism that was offered, has answered a challenge, or
    /// on an open connection renews its secret. Answer, when ready, with
    /// [`accept`](crate::stream::ServerConnection::accept),
    /// [`challenge`](crate::stream::ServerConnection::challenge), or
    /// [`close`](crate::stream::ServerConnection::close) with code 8. No input is read until then.
    Login(Box<Credentials>),
    /// The client wants to open a virtual host. Answer, when ready, with
    /// [`accept`](crate::stream::ServerConnection::accept), or [`close`](crate::stream::ServerConnection::close)
    /// with code 12. No input is read until then.
    #[non_exhaustive]
    Open {
        /// Its name.
        virtual_host: &'a str,
    },
    /// Entries to store and confirm. They have not been checked.
    #[non_exhaustive]
    Publish {
        /// The publisher and the entries.
        publish: command::Publish<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// Any other command that clients may send, or the response to a ConsumerUpdate. If it
    /// [expects a reply](Frame::expects_reply), [`send`](crate::stream::ServerConnection::send) that under
    /// its correlation id, or [`refuse`](crate::stream::ServerConnection::refuse) it.
    #[non_exhaustive]
    Request {
        /// The command.
        command: Frame<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// The client wants to close the connection, and
    /// [`defer_replies`](crate::stream::ServerOptions::defer_replies) is set. Send any remaining
    /// responses, and then call [`accept_close`](crate::stream::ServerConnection::accept_close).
    /// Whatever else it sends is discarded.
    CloseRequested(CloseReason),
    /// The client broke the protocol and has been sent this close. Free the connection's resources,
    /// and keep driving it until it ends, so that the client can read the reason.
    Closing(CloseReason),
    /// The client has closed the connection, or has answered our close, or its login was refused.
    /// This is the last event: write the output, and close the socket.
    Closed,
}
