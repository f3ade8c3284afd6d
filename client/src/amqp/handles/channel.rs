//! The handle of a channel.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{
    Body, CloseReason, IntoProperties, Method, ReplyCode, Request, View, basic,
};

use super::confirmation::Confirmation;
use super::event::Event;
use super::message::{Message, Received};
use super::routes::{Owner, Routes, Topic};
use super::sender::Sender;
use crate::error::Result;
use crate::shared::events::Receiver;
use crate::shared::handle::{Handle, closed_well};
use crate::shared::inbox::QueueId;
use crate::{Error, ErrorKind, Events};

/// An open channel, which keeps its connection open.
///
/// Clones share it. Once every clone has been dropped it closes in the background, which ends its
/// consumers and requeues what they have not acknowledged.
///
/// ```no_run
/// use harewire_client::codec::amqp::{PropertyFields, basic, queue};
///
/// # async fn run(connection: harewire_client::amqp::Connection) -> Result<(), harewire_client::Error> {
/// let channel = connection.open_channel().await?;
/// let queue = "jobs".into();
/// let declared = channel.call(queue::Declare { queue, durable: true, ..Default::default() }).await?;
/// println!("{} jobs are waiting", declared.view().message_count);
///
/// let persistent = PropertyFields { delivery_mode: Some(2), ..Default::default() };
/// channel.publish(basic::Publish { routing_key: queue, ..Default::default() }, persistent, b"job").await?;
/// channel.close().await
/// # }
/// ```
#[derive(Clone)]
pub struct Channel(pub(super) Arc<Sender>);

impl Channel {
    pub(super) async fn open(connection: &Arc<Handle<Routes>>) -> Result<Self> {
        let mut opened = None;
        let open = Sender::exchange(connection, "channel.open", |state| {
            state.check_open()?;
            state.check_room()?;
            let (id, token) = state.connection.open_channel()?;
            Ok((opened.insert(Sender::new(connection, state, id)).serial, token))
        });
        open.await?;
        Ok(Self(Arc::new(opened.expect("a reply comes after its request"))))
    }

    /// The id that this channel's events have.
    pub fn id(&self) -> u16 {
        self.0.id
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
    /// Safe to cancel: the request may still take effect, and its reply goes to nobody. A message
    /// that it fetched becomes an [`Event::Fetched`](super::Event::Fetched).
    pub async fn call<'a, R: Request + Into<Method<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        self.0.call(request.into()).await.map(Received::new)
    }

    /// Sends any method that has no content. If it is a request, its reply becomes an event.
    ///
    /// It waits only for room in the write buffer, and a request for its turn. `basic.ack`,
    /// `basic.nack`, `basic.reject` and `channel.close` never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    #[inline]
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.0.send(method.into()).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where
    /// that would wait.
    #[inline]
    pub fn try_send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.0.try_send(method.into())
    }

    /// Acknowledges one delivery or fetched message. One that came on another channel is refused,
    /// such as from before a reconnection, since its tag would settle another message here.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    #[inline]
    pub async fn ack<M: View>(&self, delivery: &Message<M>) -> Result<()>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        self.0.ack(basic::Ack { delivery_tag: self.tag_of(delivery)?, multiple: false })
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
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    #[inline]
    pub fn publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> impl Future<Output = Result<Option<u64>>> {
        self.0.publish(method, properties, body.into(), false)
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
        self.0.connection.try_now("basic.publish", |state| {
            self.0.check_may_publish(state, false)?;
            state.check_room()?;
            let number = state.connection.publish(self.0.id, method, properties, body)?;
            state.sent();
            Ok(number)
        })
    }

    /// Like [`publish`](Self::publish), and returns a future of the message's confirm. Any number of
    /// tasks can do this at once, and each can publish more before it awaits.
    ///
    /// The channel must be in confirm mode. To be sure that a message is stored, make it mandatory and
    /// persistent.
    ///
    /// ```no_run
    /// use harewire_client::codec::amqp::{Properties, basic, confirm};
    ///
    /// # async fn run(channel: harewire_client::amqp::Channel) -> Result<(), harewire_client::Error> {
    /// channel.call(confirm::Select::default()).await?;
    /// let publish = basic::Publish { routing_key: "jobs".into(), mandatory: true, ..Default::default() };
    /// channel.publish_confirmed(publish, Properties::EMPTY, "hello").await?.await?;
    /// # Ok(())
    /// # }
    /// ```
    #[inline]
    pub async fn publish_confirmed<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<Confirmation> {
        let number = self.0.publish(method, properties, body.into(), true).await?;
        Ok(Confirmation::new(
            self.0.clone(),
            number.expect("the mode is checked before publishing"),
        ))
    }

    /// Returns a receiver for this channel's events from now on. Its last event says why the channel
    /// has ended. The deliveries of a [`Consumer`](super::Consumer) still go to that.
    ///
    /// A channel has one at a time. Dropping it passes the events back to the connection's receiver,
    /// the unread ones included, while the connection is open.
    pub fn events(&self) -> Result<Events<Event>> {
        let state = &mut *self.0.connection.lock();
        state.check_open()?;
        if state.router.open(self.0.serial)?.queue != QueueId::MAIN {
            return Err(Error::new(ErrorKind::InvalidInput, "the channel has a receiver already"));
        }
        let receiver = Receiver::add(&self.0.connection.0, state);
        state.router.channel(self.0.serial).queue = receiver.queue;
        state.router.owners.insert(receiver.queue, Owner::Channel(self.0.serial));
        Ok(Events(Box::new(receiver)))
    }

    /// Closes the channel and waits for the broker to agree. If the broker closes it first, or
    /// already has, its reason is the error.
    ///
    /// It also fails if the channel has had a returned message or a nack that nobody has seen.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.close_with(ReplyCode::SUCCESS, "").await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ReplyCode, reason: &str) -> Result<()> {
        self.0.connection.lock().close_channel(self.0.serial, &CloseReason::new(code, reason));
        closed_well(self.closed().await)?;
        self.0.connection.lock().router.channel(self.0.serial).refusals.report()
    }

    /// Waits until the channel has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        let serial = self.0.serial;
        let ended = self.0.connection.wait(None, |state| {
            state.router.open(serial)?;
            Err(Topic::Ended.on(serial))
        });
        let (Ok(cause) | Err(cause)) = ended.await;
        cause
    }

    /// Returns why the channel has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.0.connection.lock().router.open(self.0.serial).err()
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
                if delivery.origin == self.0.serial =>
            {
                Ok(delivery_tag)
            }
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                "the message was not delivered on this channel",
            )),
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("id", &self.id()).finish_non_exhaustive()
    }
}
