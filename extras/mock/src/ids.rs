//! The keys of the maps in the broker's state.

use std::ops::RangeInclusive;

use harewire_codec::BString;

/// Identifies a connection for the life of its broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub(crate) u64);

impl From<ConnectionId> for u64 {
    fn from(id: ConnectionId) -> Self {
        id.0
    }
}

/// Distinguishes a queue from an earlier one of the same name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(pub(crate) u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConsumerId(pub(crate) u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChannelId {
    pub(crate) connection: ConnectionId,
    pub(crate) number: u16,
}

impl ChannelId {
    pub(crate) fn all(connection: ConnectionId) -> RangeInclusive<Self> {
        Self { connection, number: 0 }..=Self { connection, number: u16::MAX }
    }
}

/// A publisher id or a subscription id, with the connection that it belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    pub(crate) connection: ConnectionId,
    pub(crate) number: u8,
}

impl Endpoint {
    pub(crate) fn all(connection: ConnectionId) -> RangeInclusive<Self> {
        Self { connection, number: 0 }..=Self { connection, number: u8::MAX }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupId {
    pub(crate) queue: QueueId,
    pub(crate) name: BString,
}
