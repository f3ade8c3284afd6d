//! The events of a client connection.

use crate::stream::codec::RawFrame;
use crate::stream::frame::Frame;
use crate::stream::frame::command;

/// An event from [`ClientConnection::handle_input`](crate::stream::ClientConnection::handle_input).
///
/// An event borrows from the input and never from the connection, so a handler can send while it
/// holds one. Each request's correlation id comes back exactly once: in `Response` or `Unanswered`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// The login is done. This is the first event.
    Opened,
    /// A chunk for a subscription. It has used one credit, which
    /// [`finish_chunk`](crate::stream::ClientConnection::finish_chunk) returns to the broker.
    ///
    /// The chunk's [`records`](crate::stream::Chunk::records) skip what lies before the offset that
    /// the subscription asked for, also when the frame is kept.
    #[non_exhaustive]
    Delivery {
        /// The subscription and the chunk.
        deliver: command::Deliver<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// Entries were stored, or discarded as duplicates.
    #[non_exhaustive]
    Confirm {
        /// The publisher and the entries' ids.
        confirm: command::PublishConfirm<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// Entries were refused.
    #[non_exhaustive]
    PublishError {
        /// The publisher, and the entries' ids and reasons.
        error: command::PublishError<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// The broker answered a request. Check its [`response_code`](Frame::response_code) for
    /// failure.
    #[non_exhaustive]
    Response {
        /// The id that sending the request returned.
        correlation_id: u32,
        /// The answer. [`View::select`](crate::stream::View::select) converts it to its own type.
        response: Frame<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// A request will get no answer, because the connection has ended. It may have taken effect.
    /// The reason follows: `Closed` or an error.
    #[non_exhaustive]
    Unanswered {
        /// The id that sending the request returned.
        correlation_id: u32,
    },
    /// A stream moved, failed or was deleted. Entries in flight to it get neither a confirm nor an
    /// error. The broker has dropped some or all of this connection's publishers and subscriptions
    /// on the stream without saying which, so their ids stay in use until they are deleted as
    /// usual.
    #[non_exhaustive]
    MetadataUpdate {
        /// The stream.
        update: command::MetadataUpdate<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// A subscription in a group became active or inactive. Answer by sending what
    /// [`respond`](command::ConsumerUpdate::respond) returns.
    ConsumerUpdate(command::ConsumerUpdate),
    /// Credit was sent for a subscription that is gone or inactive, which is usually harmless.
    CreditResponse(command::CreditResponse),
    /// Any other command, such as one that this crate does not know.
    #[non_exhaustive]
    Command {
        /// The command.
        command: Frame<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// The broker has answered our close. This is the last event: close the socket.
    Closed,
}

impl ClientEvent<'_> {
    /// Returns the publisher that a confirm or a publish error is for.
    #[inline]
    pub fn publisher_id(&self) -> Option<u8> {
        match self {
            Self::Confirm { confirm, .. } => Some(confirm.publisher_id),
            Self::PublishError { error, .. } => Some(error.publisher_id),
            _ => None,
        }
    }

    /// Returns the subscription that a delivery, a consumer update or a credit response is for.
    #[inline]
    pub fn subscription_id(&self) -> Option<u8> {
        match self {
            Self::Delivery { deliver, .. } => Some(deliver.subscription_id()),
            Self::ConsumerUpdate(update) => Some(update.subscription_id),
            Self::CreditResponse(response) => Some(response.subscription_id),
            _ => None,
        }
    }
}
