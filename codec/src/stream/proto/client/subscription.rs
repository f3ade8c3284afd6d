//! What a client keeps for each subscription: its credit and its start.

use crate::stream::frame::{OffsetSpec, command};
use crate::stream::proto::credit::CreditWindow;

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) window: CreditWindow,
    /// The offset below which delivered records are skipped (spec/stream.md, "Offsets").
    pub(super) start: u64,
    /// The start in the Subscribe request.
    subscribed_start: u64,
    /// The correlation id of the unanswered update that makes this subscription active.
    activation: Option<u32>,
}

impl Subscription {
    pub(super) fn new(request: &command::Subscribe<'_>) -> Self {
        let (credit, start) = (request.credit(), request.offset().first_offset());
        Self { window: CreditWindow::new(credit), start, subscribed_start: start, activation: None }
    }

    /// The answer to an activation sets a new start, which can be lower than the old one. Nothing is
    /// skipped until it is known (spec/stream.md, "Single active consumer").
    pub(super) fn handle_update(&mut self, update: &command::ConsumerUpdate) {
        if update.active {
            (self.activation, self.start) = (Some(update.correlation_id), 0);
        }
    }

    /// Takes the new start from `response` if it answers this subscription's activation.
    pub(super) fn handle_update_response(
        &mut self,
        response: &command::ConsumerUpdateResponse<'_>,
    ) {
        if self.activation.take_if(|id| *id == response.correlation_id).is_some() {
            self.start = match response.offset {
                OffsetSpec::None => self.subscribed_start,
                offset => offset.first_offset(),
            };
        }
    }
}
