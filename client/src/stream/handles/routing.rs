//! Taking each of the codec's events to the handle that waits for it.

use std::{mem, time::Duration};

use bytes::Bytes;
use harewire_codec::stream::{
    ClientConnection, ClientEvent, Frame, OffsetSpec, OwnedFrame, command,
};

use super::event::{Event, Received};
use super::route::{Id, StreamRoute};
use crate::error::{Detail, Error, ErrorKind, Result, closed_here};
use crate::protocol::Protocol;
use crate::shared::routes::Key;
use crate::shared::state::{Request, Router, State};

impl Router for ClientConnection {
    type Item = Event;
    type Id = Id;
    type Own = StreamRoute;
    type Token = u32;
    type Reply = OwnedFrame;

    fn receive(
        state: &mut State<Self>,
        block: &Bytes,
        input: &mut &[u8],
        now: Duration,
    ) -> Result<()> {
        loop {
            match state.connection.handle_input(input, now).map_err(Self::cause)? {
                Some(ClientEvent::Closed) => return Err(closed_here("connection")),
                Some(event) => state.route_event(event, block),
                None => return Ok(()),
            }
        }
    }

    fn release(state: &mut State<Self>, key: Key) {
        let cause = closed_here(state.routes.get(key).id.name());
        Self::end_route(state, key, cause);
        state.delete(key);
    }

    fn end_route(state: &mut State<Self>, key: Key, cause: Error) {
        state.decline_updates(key);
        state.inbox.finish(key, Event::Closed(cause.clone()), &cause);
        state.mark_ended(key, cause);
    }

    fn give_up(state: &mut State<Self>, request: u32, _: Option<Result<OwnedFrame>>) {
        if state.route_changed_by(request).is_none() {
            state.connection.forget(request);
        }
    }
}

impl State<ClientConnection> {
    /// Asks the broker to delete a route, unless that has been done or is needless.
    pub(super) fn delete(&mut self, key: Key) {
        let (has_id, route, correlation_id) = (self.routes.has_id(key), self.routes.get(key), 0);
        let request: Frame<'_> = match route.id {
            Id::Subscription(subscription_id) => {
                command::Unsubscribe { correlation_id, subscription_id }.into()
            }
            Id::Publisher(publisher_id) => {
                command::DeletePublisher { correlation_id, publisher_id }.into()
            }
            Id::Connection => return,
        };
        if has_id && route.own.deletion.is_none() {
            route.own.deletion = self.connection.call(request).ok();
            self.sent();
        }
    }

    fn route_event(&mut self, event: ClientEvent<'_>, block: &Bytes) {
        let id = event.subscription_id().map(Id::Subscription);
        let id = id.or(event.publisher_id().map(Id::Publisher));
        let key = id.and_then(|id| self.routes.find(id)).unwrap_or(Key::MAIN);
        let refusal = ClientConnection::refusal(&event);
        let event = match event {
            ClientEvent::Delivery { frame, .. } => {
                let delivery = Event::Delivery(Received::new(frame.keep(block)));
                self.inbox.push_shared(key, |_| Some(delivery));
                return;
            }
            ClientEvent::Confirm { frame, .. } => Event::Confirm(Received::new(frame.detach())),
            ClientEvent::PublishError { frame, .. } => {
                Event::PublishError(Received::new(frame.detach()))
            }
            ClientEvent::ConsumerUpdate(update) => {
                let route = self.routes.get(key);
                route.own.unanswered.extend((key != Key::MAIN).then_some(update));
                if route.ended.is_some() {
                    self.decline_updates(key);
                }
                Event::ConsumerUpdate(update)
            }
            ClientEvent::CreditResponse(response) => Event::CreditResponse(response),
            ClientEvent::MetadataUpdate { update, frame, .. } => {
                self.end_routes_on(update);
                Event::MetadataUpdate(Received::new(frame.detach()))
            }
            ClientEvent::Command { frame, .. } => Event::Frame(frame.detach()),
            ClientEvent::Response { correlation_id, response, frame, .. } => {
                tracing::trace!(command = response.name(), correlation_id, "answered");
                self.apply_change(correlation_id, refusal.is_none());
                let reply = || refusal.clone().map_or_else(|| Ok(frame.detach()), Err);
                let Some(Request::Event) = self.answer(correlation_id, reply) else { return };
                Event::Frame(frame.detach())
            }
            _ => return,
        };
        self.routes.get(key).refusals.add(refusal.as_ref());
        self.inbox.push(key, event, refusal);
    }

    /// Returns the route that a request declares or deletes.
    fn route_changed_by(&self, request: u32) -> Option<Key> {
        let mut routes = self.routes.all.iter();
        let found = routes
            .find(|(_, route)| [route.own.start, route.own.deletion].contains(&Some(request)));
        found.map(|(&key, _)| key)
    }

    /// Ends the route that the answer to `request` has deleted or failed to declare, if there is one.
    fn apply_change(&mut self, request: u32, is_ok: bool) {
        let Some(key) = self.route_changed_by(request) else { return };
        let route = self.routes.get(key);
        let has_started = route.own.start.take_if(|start| *start == request).is_some() && is_ok;
        let cause = closed_here(route.id.name());
        if !has_started && self.routes.has_id(key) {
            Router::end_route(self, key, cause);
            self.routes.release_id(key);
        }
    }

    /// The broker does not say which subscriptions and publishers it has dropped
    /// (spec/stream.md, "A connection's life"), so all on the stream are ended.
    fn end_routes_on(&mut self, update: command::MetadataUpdate<'_>) {
        let routes = self.routes.all.iter();
        let ended = routes
            .filter(|(_, route)| route.own.stream.as_ref().is_some_and(|s| s == update.stream));
        for key in Vec::from_iter(ended.map(|(&key, _)| key)) {
            let text = format!("the stream {:?} has moved, failed or been deleted", update.stream);
            let detail = Detail::Stream(update.response_code, None);
            Router::end_route(
                self,
                key,
                Error::new(ErrorKind::Cancelled, text).with_detail(detail),
            );
            self.delete(key);
        }
    }

    /// The next member of the group waits for these answers, and without them the broker ends the
    /// connection (spec/stream.md, "Single active consumer").
    fn decline_updates(&mut self, key: Key) {
        for update in mem::take(&mut self.routes.get(key).own.unanswered) {
            self.connection.send(update.respond(OffsetSpec::Next)).ok();
            self.sent();
        }
    }
}
