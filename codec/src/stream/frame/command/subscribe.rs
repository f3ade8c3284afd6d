//! Making a subscription, and answering its updates.

use bstr::BStr;

use super::{ConsumerUpdate, ConsumerUpdateResponse, Subscribe};
use crate::stream::frame::list::Map;
use crate::stream::frame::offset::OffsetSpec;

impl ConsumerUpdate {
    /// The answer that starts delivery at `offset`.
    pub fn respond(&self, offset: OffsetSpec) -> ConsumerUpdateResponse<'static> {
        ConsumerUpdateResponse { correlation_id: self.correlation_id, offset, ..Default::default() }
    }
}

impl<'a> Subscribe<'a> {
    /// A subscription with no properties.
    pub fn new(
        subscription_id: u8,
        stream: &'a (impl AsRef<[u8]> + ?Sized),
        offset: OffsetSpec,
        credit: u16,
    ) -> Self {
        Self {
            correlation_id: 0,
            subscription_id,
            stream: BStr::new(stream),
            offset,
            credit,
            properties: None,
        }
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
