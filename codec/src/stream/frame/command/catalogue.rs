//! Every command (spec/stream.md, "Commands"). `macros.rs` says what an entry means.

use bstr::BStr;

use super::items::{Broker, CommandVersions, PublishFailure, Stat, StreamMetadata};
use super::sasl::{Challenge, SaslData};
use crate::stream::frame::code::ResponseCode;
use crate::stream::frame::list::{List, Map, Strings};
use crate::stream::frame::offset::OffsetSpec;
use crate::wire::format::{Len16, Optional, Rest};

commands! {
    by_hand: Publish<'a>, Deliver<'a>, RouteResponse<'a>, PartitionsResponse<'a>;

    // Opening, tuning and closing a connection.

    /// Introduces the client. It is the first frame of a connection.
    request PeerProperties<'a> = 0x0011 "peer-properties" -> PeerPropertiesResponse<'static> {
        /// The product, its version and the `connection_name`.
        pub properties: Map<'a>,
    }

    /// Introduces the broker.
    response PeerPropertiesResponse<'a> = 0x8011 "peer-properties-response" {
        /// The product, its `version` and other properties.
        pub properties: Map<'a>,
    }

    /// Asks which SASL mechanisms the broker offers.
    request SaslHandshake = 0x0012 "sasl-handshake" -> SaslHandshakeResponse<'static> {}

    /// Answers [`SaslHandshake`].
    response SaslHandshakeResponse<'a> = 0x8012 "sasl-handshake-response" {
        /// The offered mechanisms.
        pub mechanisms: Strings<'a>,
    }

    /// Logs in or answers a challenge. On an open connection it renews the secret (from 3.13).
    request SaslAuthenticate<'a> = 0x0013 "sasl-authenticate" -> SaslAuthenticateResponse<'static> {
        /// The SASL mechanism.
        pub mechanism: &'a BStr as Len16,
        /// The mechanism's response.
        pub data: SaslData<'a>,
    }

    /// Answers [`SaslAuthenticate`].
    response SaslAuthenticateResponse<'a> = 0x8013 "sasl-authenticate-response" {
        /// Present with [`ResponseCode::SASL_CHALLENGE`].
        pub challenge ["data"]: Option<Challenge<'a>> as Optional,
    }

    /// Offers limits (server). Many clients answer with this instead of [`TuneResponse`].
    notice Tune = 0x0014 "tune" {
        /// The largest frame from the client, without its size field, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u32,
    }

    /// Chooses the limits (client).
    notice TuneResponse = 0x8014 "tune-response" {
        /// The largest frame from the client, without its size field, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u32,
    }

    /// Opens a virtual host.
    request Open<'a> = 0x0015 "open" -> OpenResponse<'static> {
        /// The virtual host's name. The default is `/`.
        pub virtual_host: &'a BStr as Len16 = BStr::new("/"),
    }

    /// Answers [`Open`].
    response OpenResponse<'a> = 0x8015 "open-response" {
        /// The node's `advertised_host` and `advertised_port`. Absent after a failure.
        pub properties: Option<Map<'a>> as Optional,
    }

    /// Closes the connection (either side).
    request Close<'a> = 0x0016 "close" -> CloseResponse {
        /// Why it is closing.
        pub response_code ["code"]: ResponseCode,
        /// The reason as text.
        pub reason: &'a BStr as Len16,
    }

    /// Answers [`Close`].
    response CloseResponse = 0x8016 "close-response" {}

    /// Shows that the sender is alive (either side).
    notice Heartbeat = 0x0017 "heartbeat" {}

    /// Lists the versions that the client can read (from 3.11, and only on an open connection). The
    /// broker closes the connection on a key that it does not know.
    request ExchangeCommandVersions<'a> = 0x001b "exchange-command-versions"
        -> ExchangeCommandVersionsResponse<'static>
    {
        /// Brokers look only at the entry for Deliver.
        pub commands: List<'a, CommandVersions>,
    }

    /// Answers [`ExchangeCommandVersions`].
    response ExchangeCommandVersionsResponse<'a> = 0x801b "exchange-command-versions-response" {
        /// The commands that the broker accepts from clients, apart from the handshake.
        pub commands: List<'a, CommandVersions>,
    }

    // Publishers, and the answers to what they publish.

    /// Creates a publisher for a stream.
    request DeclarePublisher<'a> = 0x0001 "declare-publisher" -> DeclarePublisherResponse {
        /// An id that is free on this connection.
        pub publisher_id: u8,
        /// A name, which turns deduplication on, or empty for none.
        pub reference: &'a BStr as Len16,
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Answers [`DeclarePublisher`].
    response DeclarePublisherResponse = 0x8001 "declare-publisher-response" {}

    /// Confirms entries in any order, including duplicates that were discarded (server).
    notice PublishConfirm<'a> = 0x0003 "publish-confirm" {
        /// The publisher.
        pub publisher_id: u8,
        /// The entries' ids.
        pub publishing_ids: List<'a, u64>,
    }

    /// Refuses entries (server).
    notice PublishError<'a> = 0x0004 "publish-error" {
        /// The publisher.
        pub publisher_id: u8,
        /// The entries' ids, each with its reason.
        pub errors: List<'a, PublishFailure>,
    }

    /// Asks for the highest publishing id written under a name.
    request QueryPublisherSequence<'a> = 0x0005 "query-publisher-sequence" -> QueryPublisherSequenceResponse {
        /// The publisher's name.
        pub reference: &'a BStr as Len16,
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Answers [`QueryPublisherSequence`].
    response QueryPublisherSequenceResponse = 0x8005 "query-publisher-sequence-response" {
        /// The id, or 0 for an unknown name. It includes writes that are not committed yet, so it
        /// does not count as a confirm.
        pub sequence: u64,
    }

    /// Frees a publisher id. Confirms that are still due are never sent.
    request DeletePublisher = 0x0006 "delete-publisher" -> DeletePublisherResponse {
        /// The publisher.
        pub publisher_id: u8,
    }

    /// Answers [`DeletePublisher`].
    response DeletePublisherResponse = 0x8006 "delete-publisher-response" {}

    // Subscriptions, credit and stored offsets.

    /// Starts a subscription. Its first chunk may arrive in the same read as the response.
    request Subscribe<'a> = 0x0007 "subscribe" -> SubscribeResponse {
        pub(super) subscription_id: u8,
        pub(super) stream: &'a BStr as Len16,
        pub(super) offset ["offset_specification"]: OffsetSpec,
        pub(super) credit: u16,
        pub(super) properties: Option<Map<'a>> as Optional,
    }

    /// Answers [`Subscribe`].
    response SubscribeResponse = 0x8007 "subscribe-response" {}

    /// Allows the broker to send more chunks. See [`CreditWindow`](crate::stream::CreditWindow).
    notice Credit = 0x0009 "credit" {
        /// The subscription.
        pub subscription_id: u8,
        /// How many more chunks. Brokers read it as signed, and misbehave below zero.
        pub credit: i16,
    }

    /// Reports that a [`Credit`] failed (server). This happens normally in a race with
    /// [`Unsubscribe`], so it is an event and not an error.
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

    // Creating, finding and deleting streams.

    /// Creates a stream.
    request Create<'a> = 0x000d "create" -> CreateResponse {
        /// The stream's name.
        pub stream: &'a BStr as Len16,
        /// Such as `max-age` or `max-length-bytes`. Check them first: a size that is not a plain
        /// decimal number makes a 3.x broker drop every stream connection on the node.
        pub arguments: Map<'a>,
    }

    /// Answers [`Create`].
    response CreateResponse = 0x800d "create-response" {}

    /// Deletes a stream.
    request Delete<'a> = 0x000e "delete" -> DeleteResponse {
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Answers [`Delete`].
    response DeleteResponse = 0x800e "delete-response" {}

    /// Asks which nodes hold some streams.
    request Metadata<'a> = 0x000f "metadata" -> MetadataResponse<'static> {
        /// The streams' names.
        pub streams: Strings<'a>,
    }

    /// Answers [`Metadata`]. It has no response code of its own.
    bare_response MetadataResponse<'a> = 0x800f "metadata-response" {
        /// The nodes that hold any of the streams.
        pub brokers: List<'a, Broker<'a>>,
        /// The streams, in any order: match them by name.
        pub streams: List<'a, StreamMetadata<'a>>,
    }

    /// Reports that a stream moved, failed or was deleted, and that the broker has removed this
    /// connection's publishers and subscriptions on it (server).
    notice MetadataUpdate<'a> = 0x0010 "metadata-update" {
        /// [`ResponseCode::STREAM_NOT_AVAILABLE`], whatever happened.
        pub response_code ["code"]: ResponseCode = ResponseCode::STREAM_NOT_AVAILABLE,
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Asks for a stream's statistics (from 3.11).
    request StreamStats<'a> = 0x001c "stream-stats" -> StreamStatsResponse<'static> {
        /// The stream's name.
        pub stream: &'a BStr as Len16,
    }

    /// Answers [`StreamStats`].
    response StreamStatsResponse<'a> = 0x801c "stream-stats-response" {
        /// `first_chunk_id`, `last_chunk_id`, `committed_chunk_id`, and more on newer brokers.
        pub stats: List<'a, Stat<'a>>,
    }

    // Super streams and their partitions.

    /// Asks which partitions are bound with a key.
    request Route<'a> = 0x0018 "route" -> RouteResponse<'static> {
        /// The key, which must match a binding exactly.
        pub routing_key: &'a BStr as Len16,
        /// The super stream's name.
        pub super_stream: &'a BStr as Len16,
    }

    /// Asks for a super stream's partitions.
    request Partitions<'a> = 0x0019 "partitions" -> PartitionsResponse<'static> {
        /// The super stream's name.
        pub super_stream: &'a BStr as Len16,
    }

    /// Creates a super stream and its partitions (from 3.13).
    request CreateSuperStream<'a> = 0x001d "create-super-stream" -> CreateSuperStreamResponse {
        /// The super stream's name.
        pub super_stream: &'a BStr as Len16,
        /// The partitions' names, in order.
        pub partitions: Strings<'a>,
        /// A key for each partition.
        pub binding_keys: Strings<'a>,
        /// As for [`Create`](super::Create).
        pub arguments: Map<'a>,
    }

    /// Answers [`CreateSuperStream`].
    response CreateSuperStreamResponse = 0x801d "create-super-stream-response" {}

    /// Deletes a super stream and its partitions (from 3.13).
    request DeleteSuperStream<'a> = 0x001e "delete-super-stream" -> DeleteSuperStreamResponse {
        /// The super stream's name.
        pub super_stream: &'a BStr as Len16,
    }

    /// Answers [`DeleteSuperStream`].
    response DeleteSuperStreamResponse = 0x801e "delete-super-stream-response" {}
}
