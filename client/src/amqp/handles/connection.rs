//! The methods of a connection that only AMQP 0-9-1 has.

use std::sync::Arc;

use harewire_codec::amqp::{ClientConnection, Method, Request, connection};

use super::{channel::Channel, message::Received, route::ChannelRoute, route::Hold};
use crate::error::Result;
use crate::shared::routes::Key;

/// An AMQP 0-9-1 connection that many tasks share. [`crate::Connection`] describes it.
pub type Connection = crate::Connection<ClientConnection>;

impl Connection {
    /// Returns why the broker has stopped reading from this connection, while it has.
    pub fn blocked(&self) -> Option<String> {
        self.shared().lock().connection.blocked().map(Into::into)
    }

    /// Opens a channel. If the future is dropped, a channel that was opened meanwhile is closed again.
    pub async fn open_channel(&self) -> Result<Channel> {
        let mut opened = None;
        let open = self.shared().exchange("channel.open", |state| {
            state.check_open()?;
            state.check_room()?;
            let (id, token) = state.connection.open_channel()?;
            let route = ChannelRoute::default();
            let (acked, member) = (route.acked.clone(), self.add_member(state, id, route));
            Ok((opened.insert(Hold { member, acked }).member.key, token))
        });
        open.await?;
        Ok(Channel(Arc::new(opened.expect("a reply comes after its request"))))
    }

    /// Like [`Channel::call`], for the methods of the `connection` class.
    pub async fn call<'a, R: Request + Into<Method<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        self.shared().call(Key::MAIN, request.into()).await
    }

    /// Like [`Channel::send`], for the methods of the `connection` class.
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.shared().send(Key::MAIN, method.into()).await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let (new_secret, reason) = (secret.as_ref().into(), "renewal".into());
        self.call(connection::UpdateSecret { new_secret, reason }).await.map(drop)
    }
}
