//! Creating, finding and deleting streams.

use bstr::BStr;

use crate::stream::list::items;
use crate::stream::{List, Map, ResponseCode, Strings};
use crate::wire::format::Len16;

commands! {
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

    /// Says that a stream moved, failed or was deleted, and that the broker has removed this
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
}

impl<'a> MetadataResponse<'a> {
    /// The node that a leader or replica reference stands for.
    pub fn broker(&self, reference: u16) -> Option<Broker<'a>> {
        self.brokers.iter().find(|broker| broker.reference == reference)
    }
}

record! {
    /// A node in a [`MetadataResponse`].
    Broker<'a> "a broker's" {
        /// What stands for it in this response alone.
        pub reference: u16,
        /// The host that it advertises.
        pub host: &'a BStr as Len16,
        /// The port that it advertises.
        pub port: u32,
    }
}

record! {
    /// A stream in a [`MetadataResponse`].
    StreamMetadata<'a> "the metadata's" {
        /// The stream's name.
        pub stream: &'a BStr as Len16,
        /// The outcome for this stream.
        pub response_code: ResponseCode,
        /// The leader's node. It can be [`NO_LEADER`](Self::NO_LEADER) even with success.
        pub leader_reference: u16,
        /// The replicas' nodes.
        pub replica_references: List<'a, u16>,
    }
}

impl StreamMetadata<'_> {
    /// The leader reference of a stream that has no leader at the moment.
    pub const NO_LEADER: u16 = 0xffff;
}

record! {
    /// One statistic in a [`StreamStatsResponse`].
    Stat<'a> "a statistic's" {
        /// Its name.
        pub key: &'a BStr as Len16,
        /// Its value, which is -1 for an empty stream.
        pub value: i64,
    }
}

items!(Broker<'a>, StreamMetadata<'a>, Stat<'a>);
