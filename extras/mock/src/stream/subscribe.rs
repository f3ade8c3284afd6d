//! Subscriptions, their credit, and stored offsets.

use harewire_codec::stream::{OffsetSpec, ResponseCode, command};

use super::failure::Failure;
use crate::clients::{MAX_REFERENCE, Subscription};
use crate::ids::{ConnectionId, Endpoint, GroupId};
use crate::state::{State, Task};
use crate::store::{Filter, Storage};

impl State {
    pub(crate) fn subscribe(
        &mut self,
        endpoint: Endpoint,
        subscribe: command::Subscribe<'_>,
    ) -> Result<(), Failure> {
        let properties = subscribe.properties().unwrap_or_default();
        if subscribe.offset() == OffsetSpec::None {
            return Err(Failure::HangUp);
        }
        let (queue, log) = self.find_stream(subscribe.stream())?;
        if self.subscriptions.contains_key(&endpoint) {
            return Err(ResponseCode::SUBSCRIPTION_ID_ALREADY_EXISTS.into());
        }
        let is_on = |name| properties.get(name).is_some_and(|value| value == "true");
        let group = match (is_on("single-active-consumer"), properties.get("name")) {
            (false, _) => None,
            (true, Some(name)) if name.len() <= MAX_REFERENCE => {
                Some(GroupId { queue, name: name.into() })
            }
            (true, _) => return Err(ResponseCode::PRECONDITION_FAILED.into()),
        };
        let filters = properties.iter().filter(|pair| pair.key.starts_with(b"filter."));
        let subscription = Subscription {
            queue,
            start: subscribe.offset(),
            cursor: group.is_none().then(|| log.resolve(subscribe.offset())),
            group,
            filter: Filter {
                values: filters.map(|pair| pair.value.into()).collect(),
                match_unfiltered: is_on("match-unfiltered"),
                has_tracking: properties.get("chunk_selector").is_some_and(|it| it == "all"),
            },
            credit: subscribe.credit().into(),
            threshold: (subscribe.credit() / 2).into(),
            sending: false,
        };
        self.subscriptions.insert(endpoint, subscription);
        self.queue_mut(queue).subscriptions.insert(endpoint);
        self.tasks.push_back(Task::Feed(endpoint));
        Ok(())
    }

    pub(crate) fn unsubscribe(&mut self, endpoint: Endpoint) -> Result<(), ResponseCode> {
        let subscription = self.subscriptions.remove(&endpoint);
        let subscription = subscription.ok_or(ResponseCode::SUBSCRIPTION_ID_DOES_NOT_EXIST)?;
        self.queue_mut(subscription.queue).subscriptions.remove(&endpoint);
        if let Some(group) = subscription.group {
            self.leave_group(&group, endpoint);
        }
        Ok(())
    }

    /// Removes the publishers and subscriptions of a connection.
    pub(crate) fn release_stream(&mut self, id: ConnectionId) {
        while let Some((&publisher, _)) = self.publishers.range(Endpoint::all(id)).next() {
            self.publishers.remove(&publisher);
        }
        while let Some((&subscription, _)) = self.subscriptions.range(Endpoint::all(id)).next() {
            let _ = self.unsubscribe(subscription);
        }
    }

    pub(crate) fn add_credit(
        &mut self,
        endpoint: Endpoint,
        credit: i16,
    ) -> Result<(), ResponseCode> {
        let subscription = self.subscriptions.get_mut(&endpoint);
        let subscription = subscription.ok_or(ResponseCode::SUBSCRIPTION_ID_DOES_NOT_EXIST)?;
        // The credit of an inactive group member counts, although it is refused.
        subscription.credit += i64::from(credit);
        subscription.cursor.ok_or(ResponseCode::PRECONDITION_FAILED)?;
        self.tasks.push_back(Task::Feed(endpoint));
        Ok(())
    }

    /// Sends a subscription the chunks that it has credit for.
    pub(crate) fn feed(&mut self, endpoint: Endpoint) {
        let Some(subscription) = self.subscriptions.get_mut(&endpoint) else { return };
        let Some(connection) = self.connections.get_mut(&endpoint.connection) else { return };
        let Storage::Stream(log) = &self.queues[&subscription.queue].storage else { return };
        let Subscription { cursor: Some(cursor), credit, sending, .. } = subscription else {
            return;
        };
        *sending |= *credit > subscription.threshold;
        while *sending && connection.takes_deliveries() {
            let next = if *credit > 0 { log.read(cursor, &subscription.filter) } else { None };
            *sending = next.is_some();
            let Some(stored) = next else { break };
            *credit -= 1;
            let deliver = command::Deliver::new(endpoint.number, stored.view());
            connection.send_command(match log.last_chunk_id() {
                Some(committed) => deliver.with_committed_chunk_id(committed),
                None => deliver,
            });
        }
    }

    /// The command has no response, so one that fails is ignored.
    pub(crate) fn store_offset(&mut self, store: command::StoreOffset<'_>) -> Result<(), Failure> {
        let now = self.now;
        if store.reference.len() <= MAX_REFERENCE
            && let Ok((id, _)) = self.find_stream(store.stream)
            && let Some(log) = self.log_mut(id)
        {
            log.store_offset(now, store.reference, store.offset)?;
            self.dirty.insert(id);
        }
        Ok(())
    }
}
