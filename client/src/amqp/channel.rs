//! The handle of a channel.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use harewire_codec::amqp::{
    Body, CloseReason, IntoProperties, Lend, Method, ReplyCode, Request, basic,
};
use tokio::sync::oneshot;

use super::raw_channel::RawChannel;
use super::session::{ConsumerRoute, Receiver, Role, Session, Waiter};
use super::{Confirmation, Consumer, Events, Message, Received};
use crate::deadline::Deadline;
use crate::error::{Result, unsent};
use crate::inbox::QueueId;
use crate::shared::{Handle, Leave, closed_well};
use crate::state::State;
use crate::{Error, ErrorKind};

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
pub struct Channel(Arc<Inner>);

struct Inner(RawChannel);

impl Channel {
    pub(super) async fn open(connection: &Arc<Handle<Session>>) -> Result<Self> {
        let (caller, reply) = oneshot::channel();
        let (mut caller, mut deadline) = (Some(caller), Deadline::new("channel.open"));
        let open = |state: &mut State<Session>| {
            state.check_open()?;
            if !state.has_room() {
                return Ok(None);
            }
            let (id, token) = state.protocol.connection.open_channel().map_err(unsent)?;
            state
                .protocol
                .waiters
                .insert(token, Waiter { caller: caller.take(), ..Waiter::default() });
            Ok(Some((id, state.protocol.add_route(id))))
        };
        let (id, status) = connection.admit(&mut deadline, Leave::Now, open).await?;
        let channel =
            Self(Arc::new(Inner(RawChannel { connection: connection.clone(), id, status })));
        channel.raw().await_reply(&mut deadline, reply).await?;
        Ok(channel)
    }

    /// The id that this channel's events have.
    pub fn id(&self) -> u16 {
        self.raw().id
    }

    /// Sends a request and waits for its reply. A channel has one request outstanding at a time,
    /// so further calls wait their turn. A request with `nowait` is refused: `send` it.
    ///
    /// It takes a method's struct, which gives the reply its type, or a [`Method`] that is known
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
        self.raw().call(request.into(), None).await.map(Received::new)
    }

    /// Sends any method that has no content. If it is a request, its reply becomes an event.
    ///
    /// It waits only for room in the write buffer, and a request for its turn. `basic.ack`,
    /// `basic.nack`, `basic.reject` and `channel.close` never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.raw().send(method.into()).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`](crate::ErrorKind::Full) where
    /// that would wait.
    pub fn try_send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.raw().try_send(method.into())
    }

    /// Acknowledges one delivery or fetched message. One that came on another channel is refused,
    /// such as from before a reconnection, since its tag would settle another message here.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn ack<M: Lend>(&self, delivery: &Message<M>) -> Result<()>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        self.send(basic::Ack { delivery_tag: self.tag_of(delivery)?, multiple: false }).await
    }

    /// Like [`ack`](Self::ack), and refuses the delivery. Without `requeue` it is discarded or
    /// dead-lettered.
    pub async fn reject<M: Lend>(&self, delivery: &Message<M>, requeue: bool) -> Result<()>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        self.send(basic::Reject { delivery_tag: self.tag_of(delivery)?, requeue }).await
    }

    /// Sends a whole message, and gives the number that its confirm will have if the channel is in
    /// confirm mode. It waits only for room in the write buffer.
    ///
    /// A message whose method or properties are too long fails alone, and takes no number.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    #[inline]
    pub async fn publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: &'a [u8],
    ) -> Result<Option<u64>> {
        self.raw().publish(&method, properties, body.into(), false).await
    }

    /// Like [`publish`](Self::publish). A body of 16 KiB or more is not copied: the connection holds
    /// a reference to it until it has been written.
    #[inline]
    pub async fn publish_bytes<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: &'a Bytes,
    ) -> Result<Option<u64>> {
        self.raw().publish(&method, properties, body.into(), false).await
    }

    /// Like [`publish`](Self::publish), and fails with [`ErrorKind::Full`] where that would wait.
    #[inline]
    pub fn try_publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<Option<u64>> {
        self.raw().try_publish(&method, properties, body.into())
    }

    /// Like [`publish`](Self::publish), and gives a future of the message's confirm. Any number of
    /// tasks can do this at once, and each can publish on before it awaits.
    ///
    /// The channel must be in confirm mode. A large body that is a `&Bytes` is not copied.
    ///
    /// ```no_run
    /// use harewire_client::codec::amqp::{Properties, basic, confirm};
    ///
    /// # async fn run(channel: harewire_client::amqp::Channel) -> Result<(), harewire_client::Error> {
    /// channel.call(confirm::Select::default()).await?;
    /// let publish = basic::Publish { routing_key: "jobs".into(), ..Default::default() };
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
        let number = self.raw().publish(&method, properties, body.into(), true).await?;
        Ok(Confirmation::new(self.clone(), number.expect("the mode is checked before publishing")))
    }

    /// Starts a consumer whose deliveries have a receiver of their own. A request with `nowait` is
    /// refused. Set a prefetch first, with [`basic::Qos`].
    ///
    /// Safe to cancel: a consumer that was started meanwhile is cancelled again.
    pub async fn consume(&self, request: basic::Consume<'_>) -> Result<Consumer> {
        let events = self.add_receiver(&mut self.raw().connection.lock(), Role::Starting)?;
        let route = ConsumerRoute { queue: Some(events.queue()), no_ack: request.no_ack };
        let reply = self.raw().call(request.into(), Some(route)).await?;
        let tag = Received::<basic::ConsumeOk<'static>>::new(reply).view().consumer_tag.into();
        Ok(Consumer { events, channel: self.clone(), tag })
    }

    /// Gives this channel's events, from now on, a receiver of their own. Its last event says why
    /// the channel has ended. Those of a [`Consumer`] still go to that.
    ///
    /// A channel has one at a time. Dropping it gives the events back to the connection's receiver,
    /// the unread ones included, while the connection is open.
    pub fn events(&self) -> Result<Events> {
        let state = &mut *self.raw().connection.lock();
        self.raw().check_open(state)?;
        if state.protocol.route(self.id()).is_some_and(|route| route.queue != QueueId::MAIN) {
            return Err(Error::new(ErrorKind::InvalidInput, "the channel has a receiver already"));
        }
        let events = self.add_receiver(state, Role::Channel)?;
        state.protocol.route(self.id()).into_iter().for_each(|route| route.queue = events.queue());
        Ok(events)
    }

    /// Closes the channel and waits for the broker to agree. If the broker closes it first, or
    /// already has, its reason is the error.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.close_with(ReplyCode::SUCCESS, "").await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ReplyCode, reason: &str) -> Result<()> {
        self.0.begin_close(&CloseReason::new(code, reason));
        let (raw, mut deadline) = (self.raw(), Deadline::new("channel.close"));
        closed_well(
            raw.connection.await_by_deadline(&mut deadline, None, raw.status.ended()).await?,
        )
    }

    /// Returns why the channel has ended, if it has.
    #[inline]
    pub fn ended(&self) -> Option<Error> {
        self.raw().status.ending().cloned()
    }

    /// Waits until the channel has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.raw().status.ended().await
    }

    #[inline]
    pub(super) fn raw(&self) -> &RawChannel {
        &self.0.0
    }

    fn add_receiver(&self, state: &mut State<Session>, role: Role) -> Result<Events> {
        let RawChannel { connection, id: channel, status } = self.raw();
        self.raw().check_open(state)?;
        let queue = state.inbox.add_queue();
        let receiver = Receiver { channel: *channel, serial: status.serial, role };
        state.protocol.receivers.insert(queue, receiver);
        Ok(Events::new(connection.0.clone(), queue))
    }

    fn tag_of<M: Lend>(&self, delivery: &Message<M>) -> Result<u64>
    where
        for<'m> M::View<'m>: Into<Method<'m>>,
    {
        // Each channel counts its own tags. Here that of another would settle the wrong message, or
        // close the channel as unknown (spec/amqp.md, "Confirms").
        match delivery.view().into() {
            Method::BasicDeliver(basic::Deliver { delivery_tag, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, .. })
                if delivery.origin == self.raw().status.serial =>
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

impl Inner {
    /// Sends `channel.close`, unless the channel is closing or has ended.
    fn begin_close(&self, reason: &CloseReason) {
        self.0.connection.send_now(|state| {
            if self.0.check_open(state).is_ok() {
                state.protocol.connection.close_channel(self.0.id, reason).ok();
            }
        });
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.begin_close(&CloseReason::default());
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ended = self.raw().status.ending();
        f.debug_struct("Channel").field("id", &self.id()).field("ended", &ended).finish()
    }
}
