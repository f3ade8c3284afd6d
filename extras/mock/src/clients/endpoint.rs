//! The publishers and subscriptions of the Stream protocol, and their groups.

use harewire_codec::BString;
use harewire_codec::stream::OffsetSpec;

use crate::ids::{Endpoint, GroupId, QueueId};
use crate::store::Filter;

/// The longest name of a publisher or consumer.
pub(crate) const MAX_REFERENCE: usize = 255;

pub(crate) struct Publisher {
    pub(crate) queue: QueueId,
    /// The name that turns deduplication on.
    pub(crate) reference: Option<BString>,
}

pub(crate) struct Subscription {
    pub(crate) queue: QueueId,
    pub(crate) start: OffsetSpec,
    /// `None` while it waits for its turn in a group.
    pub(crate) cursor: Option<u64>,
    pub(crate) group: Option<GroupId>,
    pub(crate) filter: Filter,
    pub(crate) credit: i64,
    /// RabbitMQ starts to send only with more credit than this, which is half the initial credit.
    pub(crate) threshold: i64,
    /// Once it has started, sending continues until the credit or the log runs out.
    pub(crate) sending: bool,
}

#[derive(Default)]
pub(crate) struct Group {
    /// In the order of joining.
    pub(crate) members: Vec<Endpoint>,
    /// The stream's place in its super stream, which picks the member. Without one it is 0.
    pub(crate) partition: usize,
    pub(crate) activation: Option<Activation>,
}

/// The member that is active, or is being activated or deactivated.
#[derive(Clone, Copy)]
pub(crate) struct Activation {
    pub(crate) member: Endpoint,
    pub(crate) active: bool,
    /// The correlation id of the update that it has not answered yet.
    pub(crate) unanswered: Option<u32>,
}
