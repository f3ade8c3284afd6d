//! Constructors and accessors for the commands in the catalogue.

use bstr::BStr;

use super::catalogue::{Close, CloseResponse, ConsumerUpdate, ConsumerUpdateResponse};
use super::catalogue::{MetadataResponse, Subscribe};
use super::items::Broker;
use crate::stream::frame::list::Map;
use crate::stream::frame::offset::OffsetSpec;

impl Close<'_> {
    pub(crate) fn respond(&self) -> CloseResponse {
        CloseResponse { correlation_id: self.correlation_id, ..Default::default() }
    }
}

impl<'a> MetadataResponse<'a> {
    /// Returns the node that a leader or replica reference refers to.
    pub fn broker(&self, reference: u16) -> Option<Broker<'a>> {
        self.brokers.iter().find(|broker| broker.reference == reference)
    }
}

impl ConsumerUpdate {
    /// Returns the response that starts delivery at `offset`.
    pub fn respond(&self, offset: OffsetSpec) -> ConsumerUpdateResponse<'static> {
        ConsumerUpdateResponse { correlation_id: self.correlation_id, offset, ..Default::default() }
    }
}

impl<'a> Subscribe<'a> {
    /// Creates a subscription with no properties.
    pub fn new(
        subscription_id: u8,
        stream: &'a (impl AsRef<[u8]> + ?Sized),
        offset: OffsetSpec,
        credit: u16,
    ) -> Self {
        Self { subscription_id, stream: BStr::new(stream), offset, credit, ..Self::default() }
    }

    /// Adds properties such as `name`, `single-active-consumer`, `super-stream`, `filter.0` or
    /// `match-unfiltered`. A broker ignores those that it does not know.
    #[must_use]
    pub const fn with_properties(self, properties: Map<'a>) -> Self {
        Self { properties: Some(properties), ..self }
    }

    getters! {
        /// An id that is free on this connection.
        subscription_id: u8,
        /// The stream's name.
        stream: &'a BStr,
        /// Where delivery starts.
        offset: OffsetSpec,
        /// How many chunks may be sent at first.
        credit: u16,
        /// The properties, unless they were left out altogether.
        properties: Option<Map<'a>>,
    }
}
