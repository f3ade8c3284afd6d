//! Sending frames, for the connection and the handles on it.

use bytes::BytesMut;
use harewire_codec::BStr;
use harewire_codec::stream::{ClientConnection, Frame, PublishBuilder};

use super::route::{Id, StreamRoute};
use crate::error::{Error, Result, closed_here};
use crate::shared::connection::{Connection, Member};
use crate::shared::events::Receiver;
use crate::shared::routes::Key;
use crate::shared::state::{Request, State};
use crate::shared::wait::Shared;
use crate::shared::waiters::{Attempt, Topic};

impl State<ClientConnection> {
    /// Sends `frame` unless it has to wait. The response to a request becomes an event.
    pub(super) fn send(&mut self, frame: Frame<'_>) -> Attempt<Option<u32>> {
        self.check_open()?;
        // The broker is waiting for these, so they must not queue behind publishes.
        let is_urgent = matches!(frame, Frame::Credit(_) | Frame::Close(_) | Frame::Heartbeat(_));
        if !is_urgent && !frame.is_response() {
            self.check_room()?;
        }
        let request = self.connection.send(frame)?;
        tracing::trace!(command = frame.name(), correlation_id = request, "sent");
        self.requests.extend(request.map(|request| (request, Request::Event)));
        let deleted = match frame {
            Frame::Unsubscribe(request) => Some(Id::Subscription(request.subscription_id)),
            Frame::DeletePublisher(request) => Some(Id::Publisher(request.publisher_id)),
            Frame::ConsumerUpdateResponse(answer) => {
                for route in self.routes.all.values_mut() {
                    route.own.unanswered.retain(|u| u.correlation_id != answer.correlation_id);
                }
                None
            }
            _ => None,
        };
        if let Some(key) = deleted.and_then(|id| self.routes.find(id)) {
            let deletion = &mut self.routes.get(key).own.deletion;
            *deletion = deletion.or(request);
        }
        self.sent();
        Ok(request)
    }

    /// Whether a route still exists, and its id is still its own to use.
    #[inline]
    pub(super) fn is_active(&self, key: Key) -> bool {
        let route = self.routes.all.get(&key);
        route.is_some_and(|route| route.ended.is_none() && route.own.deletion.is_none())
    }
}

impl Shared<ClientConnection> {
    /// Waits for room and lets `fill` encode entries, unless the route has ended.
    #[inline]
    pub(super) fn publish<T>(
        &self,
        key: Key,
        publisher_id: u8,
        fill: impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T,
    ) -> impl Future<Output = Result<T>> {
        let mut fill = Some(fill);
        let publish = self.wait(Some("publish"), move |state| {
            if state.routes.open(key)?.own.deletion.is_some() {
                return Err(closed_here("publisher").into());
            }
            state.check_open()?;
            state.check_room_to_publish()?;
            state.sent();
            let fill = fill.take().expect("a completed future is not polled");
            Ok(state.connection.publish(publisher_id, fill)?)
        });
        publish.paced()
    }
}

impl Member<ClientConnection> {
    /// Has `declare` send the request for a new id, and waits for the broker to agree.
    pub(super) async fn start(
        connection: &Connection<ClientConnection>,
        what: &'static str,
        stream: &BStr,
        declare: impl Fn(&mut ClientConnection) -> Result<(Id, u32)>,
    ) -> Result<(Self, Receiver<ClientConnection>)> {
        let mut started = None;
        let start = connection.shared().exchange(what, |state| {
            state.check_open()?;
            state.check_room()?;
            let (id, request) = declare(&mut state.connection)?;
            let (stream, start) = (Some(stream.into()), Some(request));
            let member = connection.add_member(
                state,
                id,
                StreamRoute { stream, start, ..Default::default() },
            );
            let receiver = Receiver::add(&member.shared, state, member.key);
            started = Some((member, receiver));
            Ok((Key::MAIN, request))
        });
        start.await?;
        Ok(started.expect("a response comes after its request"))
    }

    /// Its id on its connection.
    pub(super) fn number(&self) -> u8 {
        if let Id::Subscription(number) | Id::Publisher(number) = self.id { number } else { 0 }
    }

    /// Has the broker delete the id, and waits until it has.
    pub(super) async fn delete(&self, what: &'static str) -> Result<()> {
        let delete = self.shared.wait(Some(what), |state| {
            state.delete(self.key);
            if state.routes.has_id(self.key) { Topic::Ended.wait(self.key) } else { Ok(()) }
        });
        delete.await.or_else(Error::unless_closed_here)
    }
}
