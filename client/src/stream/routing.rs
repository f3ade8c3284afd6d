//! Taking each of the codec's events to the one who waits for it.

use bytes::Bytes;
use harewire_codec::stream::{ClientEvent, Frame, OffsetSpec, RawFrame, ResponseCode, command};

use super::session::{Inbox, Session, Waiter};
use super::{Event, Received};
use crate::error::{Code, Result, closed_here};
use crate::inbox::{QueueId, Queued};
use crate::{Error, ErrorKind};

impl Session {
    /// An error is why the connection ends.
    pub(super) fn route_event(
        &mut self,
        event: ClientEvent<'_>,
        input: &Bytes,
        inbox: &mut Inbox,
    ) -> Result<()> {
        let (subscription, event) = match event {
            ClientEvent::Delivery { deliver, frame, .. } => {
                (Some(deliver.subscription_id()), Event::Delivery(Received::new(frame.keep(input))))
            }
            ClientEvent::Confirm { frame, .. } => {
                (None, Event::Confirm(Received::new(frame.keep(input))))
            }
            ClientEvent::PublishError { frame, .. } => {
                (None, Event::PublishError(Received::new(frame.keep(input))))
            }
            ClientEvent::ConsumerUpdate(update) => {
                (Some(update.subscription_id), Event::ConsumerUpdate(update))
            }
            ClientEvent::CreditResponse(response) => {
                (Some(response.subscription_id), Event::CreditResponse(response))
            }
            ClientEvent::MetadataUpdate { update, frame, .. } => {
                self.end_subscriptions(update, inbox);
                (None, Event::MetadataUpdate(Received::new(frame.detach())))
            }
            ClientEvent::Command { frame, .. } => (None, Event::Frame(frame.detach())),
            ClientEvent::Response { correlation_id, response, frame, .. } => {
                self.route_response(correlation_id, response, frame, inbox);
                return Ok(());
            }
            ClientEvent::Closed => return Err(closed_here("connection")),
            _ => return Ok(()),
        };
        match (subscription.and_then(|id| self.routes.get(&id)).map(|route| route.queue), event) {
            (None, event) => inbox.push(QueueId::MAIN, event),
            (Some(Some(queue)), event) => inbox.push(queue, event),
            // Its successor in the group waits for this answer, and without one the broker ends the
            // connection (spec/stream.md, "Single active consumer").
            (Some(None), Event::ConsumerUpdate(update)) => self.answer_for_the_gone(update),
            (Some(None), _) => {}
        }
        Ok(())
    }

    fn route_response(
        &mut self,
        id: u32,
        response: Frame<'_>,
        frame: RawFrame<'_>,
        inbox: &mut Inbox,
    ) {
        tracing::trace!(command = response.name(), correlation_id = id, "answered");
        if let Frame::SubscribeResponse(_) | Frame::UnsubscribeResponse(_) = response {
            let is_refused = response.response_code() != Some(ResponseCode::OK);
            self.routes.retain(|_, route| {
                let ends =
                    route.unsubscribed_by == Some(id) || route.subscribed_by == id && is_refused;
                if let Some(queue) = route.queue.filter(|_| ends) {
                    inbox.finish(queue, Event::last(closed_here("subscription")));
                }
                !ends
            });
        }
        match self.waiters.remove(&id) {
            Some(Waiter { caller: Some(caller) }) => drop(caller.send(frame.detach())),
            Some(Waiter { caller: None }) => {
                inbox.push(QueueId::MAIN, Event::Frame(frame.detach()))
            }
            None => {}
        }
    }

    /// The broker does not say which subscriptions it has dropped
    /// (spec/stream.md, "A connection's life"), so all on the stream are ended.
    fn end_subscriptions(&mut self, update: command::MetadataUpdate<'_>, inbox: &mut Inbox) {
        let on_stream = self.routes.iter().filter(|(_, route)| route.stream == update.stream);
        let affected: Vec<_> =
            on_stream.filter_map(|(&id, route)| Some((id, route.queue?))).collect();
        for (id, queue) in affected {
            let message =
                format!("the stream {:?} has moved, failed or been deleted", update.stream);
            let cause = Error::new(ErrorKind::Cancelled, message);
            inbox.finish(
                queue,
                Event::last(cause.with_code(Code::Stream(update.response_code), None)),
            );
            self.leave(id);
        }
    }

    /// Ends a subscription whose receiver takes no more, and discards what is still on its way.
    pub(super) fn leave(&mut self, subscription_id: u8) {
        let Some(route) = self.routes.get_mut(&subscription_id) else { return };
        route.queue = None;
        if route.unsubscribed_by.is_none() {
            let request = command::Unsubscribe { correlation_id: 0, subscription_id };
            route.unsubscribed_by = self.connection.call(request).ok();
        }
    }

    pub(super) fn answer_for_the_gone(&mut self, update: command::ConsumerUpdate) {
        self.connection.send(update.respond(OffsetSpec::None)).ok();
    }
}
