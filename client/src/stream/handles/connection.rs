//! The methods of a connection that only the Stream protocol has.

use bytes::BytesMut;
use harewire_codec::stream::{ClientConnection, Frame, PublishBuilder, Request, ResponseCode};

use super::event::Received;
use crate::error::{Error, ErrorKind, Result};
use crate::shared::routes::Key;

/// A Stream connection that many tasks share. [`crate::Connection`] describes it.
pub type Connection = crate::Connection<ClientConnection>;

impl Connection {
    /// Sends a request under a correlation id of the connection's, and waits for its response.
    /// Any number of calls can be in flight.
    ///
    /// A response code other than success or a SASL challenge is an [`ErrorKind::Refused`] with
    /// that [`response_code`](Error::response_code). Two are routine: `NO_OFFSET` for `QueryOffset`
    /// and `STREAM_ALREADY_EXISTS` for `Create`. A command that the broker is too old for is an
    /// [`ErrorKind::Unsupported`] and is not sent, since it would cost the connection.
    ///
    /// The response overtakes events that are still unread. Where its place among them matters, as
    /// when reusing an id after `Unsubscribe`, [`send`](Self::send) the request instead.
    ///
    /// If the future is dropped, the request may still take effect, and its response goes to nobody.
    pub async fn call<'a, R: Request + Into<Frame<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        let request = request.into();
        if !request.expects_reply() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "the frame gets no response: use send",
            ));
        }
        let call = self.shared().exchange(request.name(), |state| {
            Ok((Key::MAIN, state.send(request)?.expect("a request has a correlation id")))
        });
        call.await.map(Received::new)
    }

    /// Sends any frame. A request gets a correlation id, which this returns, and its response becomes
    /// an event.
    ///
    /// It waits only for room in the write buffer. Credit, responses and a close never wait.
    pub async fn send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.shared().wait(Some(frame.name()), |state| state.send(frame)).paced().await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where that would wait.
    pub fn try_send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.shared().try_now(frame.name(), |state| state.send(frame))
    }

    /// Waits for room in the write buffer, then lets `fill` encode entries straight into it. They
    /// are split into frames by their encoded size.
    ///
    /// It returns what `fill` returned, so it is usually followed by `??`. An entry that can never fit
    /// fails alone, inside `fill`, and whatever else was added is sent. The outer error means that
    /// nothing was sent: the connection has ended or stayed full, or there were filter values for a
    /// broker before 3.13.
    ///
    /// `fill` runs while the connection is locked. It must be quick, so compress batches beforehand,
    /// and it must not use or drop a handle of this connection, which would deadlock.
    ///
    /// If the future is dropped before it completes, `fill` has not run.
    #[inline]
    pub async fn publish<T>(
        &self,
        publisher_id: u8,
        fill: impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T,
    ) -> Result<T> {
        self.shared().publish(Key::MAIN, publisher_id, fill).await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    /// It needs a broker from 3.13 on, which closes the connection if it refuses the secret.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let secret = secret.as_ref().to_vec();
        let renewal = self.shared().exchange("sasl-authenticate", |state| {
            state.check_open()?;
            state.check_room()?;
            Ok((Key::MAIN, state.connection.update_secret(&secret)?))
        });
        if renewal.await?.view().response_code() != Some(ResponseCode::OK) {
            let message = "the broker sent a challenge that the credentials cannot answer";
            return Err(Error::new(ErrorKind::LoginRefused, message));
        }
        Ok(())
    }
}
