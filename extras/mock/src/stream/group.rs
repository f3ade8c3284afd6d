//! Groups of subscriptions with a single active member.

use harewire_codec::stream::{Map, OffsetSpec, command};

use crate::clients::{Activation, Group};
use crate::ids::{ConnectionId, Endpoint, GroupId};
use crate::state::State;

impl State {
    /// Adds a new subscription to its group, if it has one.
    pub(crate) fn join_group(&mut self, endpoint: Endpoint, properties: Map<'_>) {
        let Some(id) = self.subscriptions[&endpoint].group.clone() else { return };
        let partition = properties.get("super-stream").and_then(|name| {
            self.partitions(name).ok()?.iter().position(|&(queue, _)| queue == id.queue)
        });
        let new = || Group { partition: partition.unwrap_or(0), ..Group::default() };
        self.groups.entry(id.clone()).or_insert_with(new).members.push(endpoint);
        self.rebalance(&id);
    }

    pub(super) fn leave_group(&mut self, id: &GroupId, endpoint: Endpoint) {
        let Some(group) = self.groups.get_mut(id) else { return };
        group.members.retain(|&member| member != endpoint);
        group.activation.take_if(|activation| activation.member == endpoint);
        if group.members.is_empty() {
            self.groups.remove(id);
        }
        self.rebalance(id);
    }

    pub(crate) fn handle_update_response(
        &mut self,
        connection: ConnectionId,
        response: command::ConsumerUpdateResponse<'_>,
    ) {
        let own = self.subscriptions.range(Endpoint::all(connection));
        let asked =
            own.filter_map(|(_, subscription)| subscription.group.as_ref()).find_map(|id| {
                let activation = self.groups.get(id)?.activation?;
                let is_answer = activation.unanswered == Some(response.correlation_id);
                (is_answer && activation.member.connection == connection)
                    .then(|| (id.clone(), activation))
            });
        let Some((id, activation)) = asked else { return };
        if let Some(group) = self.groups.get_mut(&id) {
            group.activation =
                activation.active.then_some(Activation { unanswered: None, ..activation });
        }
        if activation.active {
            let start = match response.offset {
                OffsetSpec::None => self.subscriptions[&activation.member].start,
                requested => requested,
            };
            let cursor = self.log_mut(id.queue).map(|log| log.resolve(start));
            self.set_cursor(activation.member, cursor);
        }
        self.rebalance(&id);
    }

    /// Takes the next step in activating the right member. The old member must respond before the
    /// new one is activated, so that it can store its offset first.
    fn rebalance(&mut self, id: &GroupId) {
        let Some(group) = self.groups.get_mut(id) else { return };
        let wanted = group.members[group.partition % group.members.len()];
        let (member, active) = match group.activation {
            None => (wanted, true),
            Some(activation) if activation.member == wanted || activation.unanswered.is_some() => {
                return;
            }
            Some(activation) => (activation.member, false),
        };
        let update =
            command::ConsumerUpdate { correlation_id: 0, subscription_id: member.number, active };
        let connection = self.connections.get_mut(&member.connection);
        let unanswered = connection.and_then(|connection| connection.send_command(update));
        group.activation = Some(Activation { member, active, unanswered });
        self.set_cursor(member, None);
    }

    fn set_cursor(&mut self, endpoint: Endpoint, cursor: Option<u64>) {
        if let Some(subscription) = self.subscriptions.get_mut(&endpoint) {
            subscription.cursor = cursor;
            self.dirty.insert(subscription.queue);
        }
    }
}
