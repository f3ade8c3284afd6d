//! Taking each of the codec's events to the handle that waits for it.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::{mem, time::Duration};

use bytes::Bytes;
use harewire_codec::stream::{
    ClientConnection, ClientEvent, Frame, OffsetSpec, RawFrame, ResponseCode, command,
};

use super::event::{Event, Received};
use super::routes::{Id, Request, Routes, Topic};
use crate::error::{Code, Result, closed_here};
use crate::protocol::Protocol;
use crate::shared::events::{Receiver, Source};
use crate::shared::inbox::{Entry, QueueId};
use crate::shared::state::{Router, State};
use crate::shared::waiters::Topic::{Own, Room};
use crate::stream::protocol::{entries_refused, request_refused};
use crate::{Error, ErrorKind};

impl Router for Routes {
    type Protocol = ClientConnection;
    type Item = Event;
    type Topic = Topic;

    fn receive(
        state: &mut State<Self>,
        block: &Bytes,
        input: &mut &[u8],
        now: Duration,
    ) -> Result<()> {
        loop {
            match state.connection.handle_input(input, now).map_err(ClientConnection::cause)? {
                Some(ClientEvent::Closed) => return Err(closed_here("connection")),
                Some(event) => state.route_event(event, block),
                None => return Ok(()),
            }
        }
    }

    /// A route ends with its handle, and not with its receiver.
    fn release(_: &mut State<Self>, _: QueueId, _: VecDeque<Entry<Event>>) {}

    fn end(state: &mut State<Self>, cause: &Error) {
        for route in state.router.routes.values_mut() {
            route.ended.get_or_insert_with(|| cause.clone());
        }
    }

    fn collect_refusals(state: &mut State<Self>) {
        for route in state.router.routes.values_mut() {
            state.refusals.append(&mut route.refusals);
        }
    }
}

impl Source<Event> for Receiver<Routes> {
    fn poll_event(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Option<Event>> {
        self.poll_fill(cx).map(|()| self.current.take())
    }
}

impl State<Routes> {
    fn route_event(&mut self, event: ClientEvent<'_>, block: &Bytes) {
        let id = event
            .subscription_id()
            .map(Id::Subscription)
            .or(event.publisher_id().map(Id::Publisher));
        let own = id.and_then(|id| self.router.by_id.get(&id).copied());
        let queue = own.unwrap_or(QueueId::MAIN);
        let mut share = |event: Event| _ = self.inbox.push_shared(queue, |_| Some(event));
        match event {
            ClientEvent::Delivery { frame, .. } => {
                share(Event::Delivery(Received::new(frame.keep(block))))
            }
            ClientEvent::Confirm { frame, .. } => {
                self.inbox.push(queue, Event::Confirm(Received::new(frame.detach())), None);
            }
            ClientEvent::PublishError { error, frame, .. } => {
                let refusal = entries_refused(&error);
                own.map_or(&mut self.refusals, |own| &mut self.router.route(own).refusals)
                    .add(refusal.clone());
                self.inbox.push(
                    queue,
                    Event::PublishError(Received::new(frame.detach())),
                    Some(refusal),
                );
            }
            ClientEvent::ConsumerUpdate(update) => {
                self.inbox.push(queue, Event::ConsumerUpdate(update), None);
                if let Some(route) = own.map(|own| self.router.route(own)) {
                    route.unanswered.push(update);
                    if route.ended.is_some() {
                        self.decline_updates(queue);
                    }
                }
            }
            ClientEvent::CreditResponse(response) => {
                self.inbox.push(queue, Event::CreditResponse(response), None);
            }
            ClientEvent::MetadataUpdate { update, frame, .. } => {
                self.end_routes_on(update);
                self.inbox.push(queue, Event::MetadataUpdate(Received::new(frame.detach())), None);
            }
            ClientEvent::Command { frame, .. } => {
                self.inbox.push(queue, Event::Frame(frame.detach()), None)
            }
            ClientEvent::Response { correlation_id, response, frame, .. } => {
                self.route_response(correlation_id, response, frame);
            }
            _ => {}
        }
    }

    fn route_response(&mut self, correlation_id: u32, response: Frame<'_>, frame: RawFrame<'_>) {
        tracing::trace!(command = response.name(), correlation_id, "answered");
        if let Some(queue) = self.router.changes.remove(&correlation_id)
            && let Some(route) = self.router.routes.get(&queue)
        {
            let (id, is_ok) = (route.id, response.response_code() == Some(ResponseCode::OK));
            let has_started = is_ok
                && matches!(
                    response,
                    Frame::SubscribeResponse(_) | Frame::DeclarePublisherResponse(_)
                );
            if !has_started && self.router.by_id.get(&id) == Some(&queue) {
                self.router.by_id.remove(&id);
                self.end_route(queue, closed_here(id.name()));
                self.forget_if_unused(queue);
            }
        }
        match self.router.requests.remove(&correlation_id) {
            Some(Request::Awaited) => {
                self.router.requests.insert(correlation_id, Request::Answered(frame.detach()));
                self.waiters.wake(Own(Topic::Response(correlation_id)));
            }
            Some(_) => {
                let refusal = request_refused(&response);
                refusal.iter().for_each(|refusal| self.refusals.add(refusal.clone()));
                self.inbox.push(QueueId::MAIN, Event::Frame(frame.detach()), refusal);
            }
            None => {}
        }
    }

    /// The broker does not say which subscriptions and publishers it has dropped
    /// (spec/stream.md, "A connection's life"), so all on the stream are ended.
    fn end_routes_on(&mut self, update: command::MetadataUpdate<'_>) {
        let on_stream =
            self.router.routes.iter().filter(|(_, route)| route.stream == update.stream);
        for queue in Vec::from_iter(on_stream.map(|(&queue, _)| queue)) {
            let text = format!("the stream {:?} has moved, failed or been deleted", update.stream);
            let cause = Error::new(ErrorKind::Cancelled, text);
            self.end_route(queue, cause.with_code(Code::Stream(update.response_code), None));
            self.leave(queue);
        }
    }

    /// Stops a route's events. Only the first cause counts.
    pub(super) fn end_route(&mut self, queue: QueueId, cause: Error) {
        self.decline_updates(queue);
        self.inbox.finish(queue, Event::Closed(cause.clone()), &cause);
        self.router.route(queue).ended.get_or_insert(cause);
        self.waiters.wake(Own(Topic::Ended(queue)));
        self.waiters.wake(Room);
    }

    /// Asks the broker to delete a route, unless that has been done or is needless.
    pub(super) fn leave(&mut self, queue: QueueId) {
        let id = self.router.route(queue).id;
        if self.router.by_id.get(&id) == Some(&queue)
            && !mem::replace(&mut self.router.route(queue).is_leaving, true)
            && let Ok(request) = self.connection.call(id.deletion())
        {
            self.router.changes.insert(request, queue);
            self.sent();
        }
    }

    /// Forgets a route that has neither an id nor a handle.
    pub(super) fn forget_if_unused(&mut self, queue: QueueId) {
        let route = self.router.route(queue);
        if let (false, id) = (route.has_handle, route.id)
            && self.router.by_id.get(&id) != Some(&queue)
        {
            self.refusals.append(&mut self.router.route(queue).refusals);
            self.router.routes.remove(&queue);
        }
    }

    /// The next member of the group waits for these answers, and without them the broker ends the
    /// connection (spec/stream.md, "Single active consumer").
    fn decline_updates(&mut self, queue: QueueId) {
        for update in mem::take(&mut self.router.route(queue).unanswered) {
            self.connection.send(update.respond(OffsetSpec::Next)).ok();
            self.sent();
        }
    }
}
