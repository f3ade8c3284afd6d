//! Subscriptions, credit and stored offsets.

use bstr::BStr;

use crate::stream::{Map, OffsetSpec, ResponseCode};
use crate::wire::format::{Len16, Optional, Rest};

commands! {
    /// Starts a subscription. Its first chunk may arrive in the same read as the response.
    request Subscribe<'a> = 0x0007 "subscribe" -> SubscribeResponse {
        subscription_id: u8,
        stream: &'a BStr as Len16,
        offset ["offset_specification"]: OffsetSpec,
        credit: u16,
        properties: Option<Map<'a>> as Optional,
    }

    /// Answers [`Subscribe`].
    response SubscribeResponse = 0x8007 "subscribe-response" {}

    /// Lets a subscription have more chunks. See [`CreditWindow`](crate::stream::CreditWindow).
    notice Credit = 0x0009 "credit" {
        /// The subscription.
        pub subscription_id: u8,
        /// How many more chunks. Brokers read it as signed, and misbehave below zero.
        pub credit: i16,
    }

    /// Says that a [`Credit`] failed (server). It follows naturally from a race with
    /// [`Unsubscribe`], so it is an event and not a fault.
    notice CreditResponse = 0x8009 "credit-response" {
        /// Why it failed.
        pub response_code: ResponseCode,
        /// The subscription.
        pub subscription_id: u8,
    }

    /// Stores an offset under a name. There is no answer, even to a failure.
    notice StoreOffset<'a> = 0x000a "store-offset" {
        /// The consumer's name.
        pub reference: &'a BStr as Len16,
        /// The stream's name.
        pub stream: &'a BStr as Len16,
        /// By convention, the last offset that was processed.
        pub offset: u64,
    }

    /// Asks for the offset stored under a name.
    request QueryOffset<'a> = 0x000b "query-offset" -> QueryOffsetResponse {
        /// The consumer's name.
        pub reference: &'a BStr as Len16,
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Answers [`QueryOffset`], with [`ResponseCode::NO_OFFSET`] if none is stored.
    response QueryOffsetResponse = 0x800b "query-offset-response" {
        /// The stored offset.
        pub offset: u64,
    }

    /// Ends a subscription.
    request Unsubscribe = 0x000c "unsubscribe" -> UnsubscribeResponse {
        /// The subscription.
        pub subscription_id: u8,
    }

    /// Answers [`Unsubscribe`].
    response UnsubscribeResponse = 0x800c "unsubscribe-response" {}

    /// Makes a member of a single-active-consumer group active or not (server, from 3.11).
    /// Without an answer in 60 seconds the broker drops the connection.
    request ConsumerUpdate = 0x001a "consumer-update" -> ConsumerUpdateResponse<'static> {
        /// The subscription.
        pub subscription_id: u8,
        /// Whether it is now the active one.
        pub active: bool,
    }

    /// Answers [`ConsumerUpdate`] (client).
    response ConsumerUpdateResponse<'a> = 0x801a "consumer-update-response" {
        /// Where delivery starts. The default keeps the start given when subscribing.
        pub offset ["offset_specification"]: OffsetSpec = OffsetSpec::None,
        /// Padding that some clients add and brokers ignore. Leave it empty.
        pub extra ["extra_hex"]: &'a [u8] as Rest,
    }

    /// Asks where a subscription would start (from 4.3).
    request ResolveOffsetSpec<'a> = 0x001f "resolve-offset-spec" -> ResolveOffsetSpecResponse {
        /// The stream's name.
        pub stream: &'a BStr as Len16,
        /// The start to resolve.
        pub offset ["offset_specification"]: OffsetSpec,
        /// As for [`Subscribe`].
        pub properties: Option<Map<'a>> as Optional,
    }

    /// Answers [`ResolveOffsetSpec`].
    response ResolveOffsetSpecResponse = 0x801f "resolve-offset-spec-response" {
        /// Always 4, the type of [`OffsetSpec::Offset`].
        pub offset_type: u16 = 4,
        /// The offset.
        pub offset: u64,
    }
}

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
