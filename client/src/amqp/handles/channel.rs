//! The handle of a channel.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{
    Body, ClientConnection, CloseReason, IntoProperties, Method, ReplyCode, Request, View, basic,
};

use super::confirmation::Confirmation;
use super::event::Event;
use super::message::{Message, Received};
use super::route::Hold;
use crate::error::{Error, ErrorKind, Result};
use crate::shared::events::{Events, Receiver};
use crate::shared::{connection::Member, state::State, waiters::Attempt};

/// An open channel, which keeps its connection open.
///
/// Clones share it. Once every clone has been dropped it closes in the background, which ends its
/// consumers and requeues what they have not acknowledged.
///
/// Every future can be dropped. One that only sends has then sent nothing.
#[derive(Clone)]
pub struct Channel(pub(super) Arc<Hold>);

impl Channel {
    /// The id that this channel's events have.
    pub fn id(&self) -> u16 {
        self.member().id
    }

    /// Sends a request and waits for its reply. A channel has one request outstanding at a time,
    /// so further calls wait their turn. A request with `nowait` is refused: `send` it.
    ///
    /// It takes a method's struct, which determines the reply's type, or a [`Method`] that is known
    /// only at run time.
    ///
    /// The reply overtakes events that are still unread. Where its place among them matters,
    /// [`send`](Self::send) the request instead.
    ///
    /// A request that the broker refuses closes the channel, and the error has the broker's code
    /// and text. So does the failure of an earlier publish or acknowledgement.
    ///
    /// If the future is dropped, the request may still take effect, and its reply goes to nobody. A message
    /// that it fetched becomes an [`Event::Fetched`](super::Event::Fetched).
    pub async fn call<'a, R: Request + Into<Method<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        self.member().shared.call(self.member().key, request.into()).await
    }

    /// Sends any method that has no content. If it is a request, its reply becomes an event.
    ///
    /// It waits only for room in the write buffer, and a request for its turn. `basic.ack`,
    /// `basic.nack`, `basic.reject` and `channel.close` never wait.
    #[inline]
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.member().shared.send(self.member().key, method.into()).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where that would wait.
    #[inline]
    pub fn try_send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        let Member { shared, key, .. } = self.member();
        match method.into() {
            Method::BasicAck(ack) => shared.ack(*key, ack),
            method => shared.try_now(method.name(), |state| state.send(*key, method)),
        }
    }

    /// Acknowledges one delivery or fetched message. One that came on another channel is refused,
    /// such as from before a reconnection, since its tag would settle another message here.
    #[inline]
    pub async fn ack<M: View>(&self, delivery: &Message<M>) -> Result<()>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        let delivery_tag = self.tag_of(delivery)?;
        self.member().shared.ack(self.member().key, basic::Ack { delivery_tag, multiple: false })
    }

    /// Like [`ack`](Self::ack), and refuses the delivery. Without `requeue` it is discarded or
    /// dead-lettered.
    pub async fn reject<M: View>(&self, delivery: &Message<M>, requeue: bool) -> Result<()>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        self.try_send(basic::Reject { delivery_tag: self.tag_of(delivery)?, requeue })
    }

    /// Sends a whole message, and returns the number that its confirm will have if the channel is in
    /// confirm mode. It waits for room in the write buffer, and while the broker has stopped the
    /// channel with `channel.flow`.
    ///
    /// The body is a reference to any bytes or string, or to a received message. A body of 16 KiB or
    /// more is not copied if it is a `&Bytes` or a message.
    ///
    /// A message fails alone, and takes no number, if its method or properties are too long or have a
    /// value that RabbitMQ cannot read.
    #[inline]
    pub fn publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> impl Future<Output = Result<Option<u64>>> {
        self.publish_then(method, properties, body, false, |_, number| Ok(number))
    }

    /// Like [`publish`](Self::publish), and fails with [`ErrorKind::Full`] where that would wait.
    #[inline]
    pub fn try_publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<Option<u64>> {
        let body = body.into();
        self.member().shared.try_now("basic.publish", |state| {
            let id = state.check_may_publish(self.member().key, false)?;
            state.check_room()?;
            let number = state.connection.publish(id, method, properties, body)?;
            state.sent();
            Ok(number)
        })
    }

    /// Like [`publish`](Self::publish), and returns a future of the message's confirm. Any number of
    /// tasks can do this at once, and each can publish more before it awaits.
    ///
    /// The channel must be in confirm mode. To be sure that a message is stored, make it mandatory and
    /// persistent.
    #[inline]
    pub fn publish_confirmed<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> impl Future<Output = Result<Confirmation>> {
        self.publish_then(method, properties, body, true, |state, number| {
            let number = number.expect("the mode is checked before publishing");
            state.routes.get(self.member().key).own.unconfirmed.handle_publish(number, true)?;
            Ok(Confirmation::new(self.0.clone(), number))
        })
    }

    /// Returns a receiver for this channel's events from now on. Its last event says why the channel
    /// has ended. The deliveries of a [`Consumer`](super::Consumer) still go to that.
    ///
    /// A channel has one at a time. Dropping it passes the events back to the connection's receiver,
    /// the unread ones included, while the connection is open.
    pub fn events(&self) -> Result<Events<Event>> {
        let Member { shared, key, .. } = self.member();
        let state = &mut *shared.lock();
        state.check_open()?;
        state.routes.open(*key)?;
        if state.inbox.or_main(*key) == *key {
            return Err(Error::new(ErrorKind::InvalidInput, "the channel has a receiver already"));
        }
        Ok(Receiver::add(shared, state, *key).into_events())
    }

    /// Closes the channel and waits for the broker to agree. If the broker closes it first, or
    /// already has, its reason is the error.
    ///
    /// It also fails if the channel has had a returned message or a nack that nobody has seen. If the
    /// future is dropped, the close goes on.
    pub async fn close(&self) -> Result<()> {
        self.close_with(ReplyCode::SUCCESS, "").await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ReplyCode, reason: &str) -> Result<()> {
        let (Member { shared, key, .. }, reason) = (self.member(), CloseReason::new(code, reason));
        shared.close(*key, |state| state.close_channel(*key, &reason)).await
    }

    /// Waits until the channel has ended, and returns why.
    pub async fn closed(&self) -> Error {
        self.member().shared.closed(self.member().key).await
    }

    /// Returns why the channel has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.member().shared.lock().routes.open(self.member().key).err()
    }

    #[inline]
    pub(super) fn member(&self) -> &Member<ClientConnection> {
        &self.0.member
    }

    /// Publishes, and passes the message's number to `then` under the same lock. An `async fn` around
    /// this would move the arguments once more, which costs a tenth of a small publish.
    #[inline]
    fn publish_then<'a, T>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
        is_awaited: bool,
        then: impl Fn(&mut State<ClientConnection>, Option<u64>) -> Attempt<T>,
    ) -> impl Future<Output = Result<T>> {
        let (key, mut content) = (self.member().key, Some((properties, body)));
        let publish = self.member().shared.wait(
            Some("basic.publish"),
            #[inline(always)]
            move |state| {
                let id = state.check_may_publish(key, is_awaited)?;
                state.check_room_to_publish()?;
                let (properties, body) = content.take().expect("a completed future is not polled");
                let number = state.connection.publish(id, method, properties, body)?;
                state.sent();
                then(state, number)
            },
        );
        publish.paced()
    }

    #[inline]
    fn tag_of<M: View>(&self, delivery: &Message<M>) -> Result<u64>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        // Each channel counts its own tags. Here that of another would settle the wrong message, or
        // close the channel as unknown (spec/amqp.md, "Confirms").
        match delivery.view().into() {
            Method::BasicDeliver(basic::Deliver { delivery_tag, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, .. })
                if delivery.origin == self.member().key =>
            {
                Ok(delivery_tag)
            }
            _ => {
                let text = "the message was not delivered on this channel";
                Err(Error::new(ErrorKind::InvalidInput, text))
            }
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("id", &self.id()).finish_non_exhaustive()
    }
}
