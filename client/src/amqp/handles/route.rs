//! Who waits for what on a channel.

use std::collections::BTreeMap;
use std::sync::{Arc, atomic::AtomicU64};

use harewire_codec::amqp::{ClientConnection, ConfirmTracker, ConsumerId, Token};

use crate::Error;
use crate::shared::{connection::Member, routes::Key};

#[derive(Default)]
pub(crate) struct ChannelRoute {
    /// The queues of the consumers that have a receiver.
    pub(super) consumers: BTreeMap<ConsumerId, Key>,
    /// The request that the next one has to wait for.
    pub(super) request: Option<Token>,
    /// The publishes that were sent for a `Confirmation`, and whether that still exists.
    pub(super) unconfirmed: ConfirmTracker<bool>,
    /// The nacks and returns for confirmations that still exist. The others have been acked.
    pub(super) refused: BTreeMap<u64, Error>,
    /// Every `Confirmation` up to this number has been acked, which it can see without the lock.
    pub(super) acked: Arc<AtomicU64>,
}

/// What a channel's handles share.
pub(super) struct Hold {
    pub(super) member: Member<ClientConnection>,
    pub(super) acked: Arc<AtomicU64>,
}
