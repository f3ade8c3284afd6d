//! A publisher with an id and confirms of its own.

use std::fmt;

use bytes::BytesMut;
use harewire_codec::stream::{ClientConnection, PublishBuilder, command};

use super::connection::Connection;
use super::event::Event;
use super::route::Id;
use crate::error::{Error, Result};
use crate::shared::{connection::Member, events::Events};

/// One publisher on a stream, from [`Connection::publisher`].
///
/// The [`Events`] that come with it are its [`Confirm`](Event::Confirm)s and
/// [`PublishError`](Event::PublishError)s. The last is [`Closed`](Event::Closed), with the kind
/// [`Cancelled`](crate::ErrorKind::Cancelled) if its stream has moved, failed or been deleted. The
/// outcome of entries that have no answer by then is unknown.
///
/// It keeps its connection open. Dropping it deletes the publisher and ends its events.
///
/// ```no_run
/// use harewire_client::codec::message::Data;
/// use harewire_client::codec::stream::command;
/// use harewire_client::stream::{Connection, Event};
///
/// # async fn run(connection: Connection) -> Result<(), harewire_client::Error> {
/// let request = command::DeclarePublisher { stream: "orders".into(), ..Default::default() };
/// let (publisher, mut events) = connection.publisher(request).await?;
/// publisher.publish(|frames| frames.push(1, Data(b"hello"))).await??;
/// match events.next().await {
///     Some(Event::Confirm(_)) => println!("stored"),
///     other => eprintln!("not confirmed: {other:?}"),
/// }
/// publisher.close().await
/// # }
/// ```
pub struct Publisher(Member<ClientConnection>);

impl Connection {
    /// Declares a publisher under a free id, which replaces the request's. If all 256 are in use, the
    /// error is [`Full`](crate::ErrorKind::Full).
    ///
    /// Safe to cancel: a publisher that was declared meanwhile is deleted again.
    pub async fn publisher(
        &self,
        request: command::DeclarePublisher<'_>,
    ) -> Result<(Publisher, Events<Event>)> {
        let start = Member::start(self, "declare-publisher", request.stream, |connection| {
            let publisher_id = connection.reserve_publisher_id()?;
            let request = command::DeclarePublisher { publisher_id, ..request };
            Ok((Id::Publisher(publisher_id), connection.call(request)?))
        });
        let (member, receiver) = start.await?;
        Ok((Publisher(member), receiver.into_events()))
    }
}

impl Publisher {
    /// Its id on its connection.
    pub fn id(&self) -> u8 {
        self.0.number()
    }

    /// Like [`Connection::publish`], and also fails once this publisher has ended.
    #[inline]
    pub async fn publish<T>(
        &self,
        fill: impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T,
    ) -> Result<T> {
        self.0.shared.publish(self.0.key, self.id(), fill).await
    }

    /// Deletes the publisher and waits for the broker to agree. The broker confirms nothing after
    /// that, so await the confirms first. It fails if entries were refused and nobody has seen that.
    ///
    /// Safe to cancel: once it has been polled, the publisher is deleted all the same.
    pub async fn close(&self) -> Result<()> {
        self.0.delete("delete-publisher").await?;
        self.0.shared.lock().routes.report(self.0.key)
    }

    /// Returns why the publisher has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.0.shared.lock().routes.open(self.0.key).err()
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("id", &self.id()).finish_non_exhaustive()
    }
}
