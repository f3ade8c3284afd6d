//! Freeing what a Stream connection held.

use crate::ids::{ConnectionId, Endpoint};
use crate::state::State;

impl State {
    pub(crate) fn release_stream(&mut self, id: ConnectionId) {
        while let Some((&publisher, _)) = self.publishers.range(Endpoint::all(id)).next() {
            self.publishers.remove(&publisher);
        }
        while let Some((&subscription, _)) = self.subscriptions.range(Endpoint::all(id)).next() {
            let _ = self.unsubscribe(subscription);
        }
    }
}
