//! Where an exchange may send a message.

use harewire_codec::BString;
use harewire_codec::amqp::Table;

use super::message::{headers_of, table_of};
use crate::error::Result;
use crate::ids::QueueId;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    Exchange(BString),
    Queue(QueueId),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Binding {
    pub(crate) key: BString,
    pub(crate) destination: Destination,
    /// A table in wire form, sorted so that the order does not tell bindings apart.
    arguments: Vec<u8>,
}

impl Binding {
    pub(crate) fn new(key: &[u8], destination: Destination, table: Table<'_>) -> Result<Self> {
        let arguments = table_of(&headers_of(table))?.view().as_bytes().into();
        Ok(Self { key: key.into(), destination, arguments })
    }

    pub(crate) fn arguments(&self) -> Table<'_> {
        Table::from_bytes(&self.arguments)
    }
}
