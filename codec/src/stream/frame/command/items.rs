//! The records in commands' lists.

use bstr::BStr;

use crate::stream::frame::code::ResponseCode;
use crate::stream::frame::list::{List, items};
use crate::wire::format::Len16;

record! {
    /// The versions of one command that a peer can read.
    CommandVersions "a command's" {
        /// The command's key.
        pub key: u16,
        /// The lowest version.
        pub min_version: u16,
        /// The highest version.
        pub max_version: u16,
    }
}

record! {
    /// One entry of a [`PublishError`](super::PublishError).
    PublishFailure "a publish error's" {
        /// The entry's id.
        pub publishing_id: u64,
        /// Why it was refused. The default is [`ResponseCode::INTERNAL_ERROR`].
        pub response_code ["code"]: ResponseCode = ResponseCode::INTERNAL_ERROR,
    }
}

record! {
    /// A node in a [`MetadataResponse`](super::MetadataResponse).
    Broker<'a> "a broker's" {
        /// The number that identifies the node within this response.
        pub reference: u16,
        /// The host that it advertises.
        pub host: &'a BStr as Len16,
        /// The port that it advertises.
        pub port: u32,
    }
}

record! {
    /// A stream in a [`MetadataResponse`](super::MetadataResponse).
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
    /// One statistic in a [`StreamStatsResponse`](super::StreamStatsResponse).
    Stat<'a> "a statistic's" {
        /// Its name.
        pub key: &'a BStr as Len16,
        /// Its value, which is -1 for an empty stream.
        pub value: i64,
    }
}

items!(CommandVersions, PublishFailure, Broker<'a>, StreamMetadata<'a>, Stat<'a>);
