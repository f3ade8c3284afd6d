//! Sending frames and awaiting responses, for the connection and the handles on it.

use std::sync::Arc;

use bytes::BytesMut;
use harewire_codec::BStr;
use harewire_codec::stream::{ClientConnection, Frame, OwnedFrame, PublishBuilder};

use super::routes::{Id, Request, Routes, Topic};
use crate::error::{Result, closed_here};
use crate::shared::events::Receiver;
use crate::shared::handle::{Handle, Shared, closed_well};
use crate::shared::inbox::QueueId;
use crate::shared::state::{Attempt, State};
use crate::shared::waiters::{Stop, Topic::Own};
use crate::stream::protocol::request_refused;

impl Shared<Routes> {
    /// Has `send` send a request and return its correlation id, and waits for the response.
    pub(super) async fn exchange(
        &self,
        what: &'static str,
        mut send: impl FnMut(&mut State<Routes>) -> Attempt<u32, Routes>,
    ) -> Result<OwnedFrame> {
        let mut call = Call { connection: self, request: None };
        let exchange = self.wait(Some(what), |state| {
            let Some(id) = call.request else {
                let id = *call.request.insert(send(state)?);
                state.router.requests.insert(id, Request::Awaited);
                state.sent();
                return Err(Stop::Wait(Own(Topic::Response(id))));
            };
            let Some(Request::Answered(response)) =
                state.router.requests.insert(id, Request::Awaited)
            else {
                return Err(Stop::Wait(Own(Topic::Response(id))));
            };
            state.router.requests.remove(&id);
            call.request = None;
            Ok(response)
        });
        let response = exchange.await?;
        request_refused(&response.view()).map_or(Ok(response), Err)
    }
}

impl State<Routes> {
    /// Sends `frame` unless it has to wait. The response to a request becomes an event.
    pub(super) fn send(&mut self, frame: Frame<'_>) -> Attempt<Option<u32>, Routes> {
        self.check_open()?;
        // The broker is waiting for these, so they must not queue behind publishes.
        if !frame.is_response()
            && !matches!(frame, Frame::Credit(_) | Frame::Close(_) | Frame::Heartbeat(_))
        {
            self.check_room()?;
        }
        let request = self.connection.send(frame)?;
        tracing::trace!(command = frame.name(), correlation_id = request, "sent");
        self.router.requests.extend(request.map(|request| (request, Request::Event)));
        let deleted = match frame {
            Frame::Unsubscribe(request) => Some(Id::Subscription(request.subscription_id)),
            Frame::DeletePublisher(request) => Some(Id::Publisher(request.publisher_id)),
            Frame::ConsumerUpdateResponse(response) => {
                for route in self.router.routes.values_mut() {
                    route
                        .unanswered
                        .retain(|update| update.correlation_id != response.correlation_id);
                }
                None
            }
            _ => None,
        };
        if let Some((&queue, request)) =
            deleted.and_then(|id| self.router.by_id.get(&id)).zip(request)
        {
            self.router.route(queue).is_leaving = true;
            self.router.changes.insert(request, queue);
        }
        self.sent();
        Ok(request)
    }

    /// Takes `fill` and lets it encode entries, unless it has to wait.
    #[inline]
    pub(super) fn publish<T>(
        &mut self,
        publisher_id: u8,
        fill: &mut Option<impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T>,
    ) -> Attempt<T, Routes> {
        self.check_open()?;
        self.check_room_to_publish()?;
        self.sent();
        let fill = fill.take().expect("a completed future is not polled");
        Ok(self.connection.publish(publisher_id, fill)?)
    }
}

/// The hold of a subscription or publisher on its id. Dropping it locks the connection, and has the
/// broker delete the id.
pub(super) struct Member {
    pub(super) connection: Arc<Handle<Routes>>,
    pub(super) queue: QueueId,
}

impl Member {
    /// Has `declare` send the request for a new id, and waits for the broker to agree.
    pub(super) async fn start(
        connection: &Arc<Handle<Routes>>,
        what: &'static str,
        stream: &BStr,
        declare: impl Fn(&mut ClientConnection) -> Result<(Id, u32)>,
    ) -> Result<(Self, Receiver<Routes>, u8)> {
        let mut started = None;
        let start = connection.exchange(what, |state| {
            state.check_open()?;
            state.check_room()?;
            let (id @ (Id::Subscription(number) | Id::Publisher(number)), request) =
                declare(&mut state.connection)?;
            let receiver = Receiver::add(&connection.0, state);
            state.router.add(receiver.queue, id, stream.into(), request);
            started = Some((
                Self { connection: connection.clone(), queue: receiver.queue },
                receiver,
                number,
            ));
            Ok(request)
        });
        start.await?;
        Ok(started.expect("a response comes after its request"))
    }

    /// Has the broker delete the id, and waits until the route has ended.
    pub(super) async fn leave(&self, what: &'static str) -> Result<()> {
        let leave = self.connection.wait(Some(what), |state| {
            state.leave(self.queue);
            let id = state.router.route(self.queue).id;
            match state.router.by_id.get(&id) == Some(&self.queue) {
                true => Err(Stop::Wait(Own(Topic::Ended(self.queue)))),
                false => Ok(()),
            }
        });
        leave.await.or_else(closed_well)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let state = &mut *self.connection.lock();
        let route = state.router.route(self.queue);
        route.has_handle = false;
        let cause = closed_here(route.id.name());
        state.end_route(self.queue, cause);
        state.leave(self.queue);
        state.forget_if_unused(self.queue);
    }
}

/// Forgets a request when its caller gives up, so that a silent broker cannot make them pile up.
struct Call<'a> {
    connection: &'a Shared<Routes>,
    request: Option<u32>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some(id) = self.request else { return };
        let state = &mut *self.connection.lock();
        state.router.requests.remove(&id);
        if !state.router.changes.contains_key(&id) {
            state.connection.forget(id);
        }
    }
}
