//! Publishers, and the answers to what they publish.

use bstr::BStr;

use crate::stream::list::items;
use crate::stream::{List, ResponseCode};
use crate::wire::format::Len16;

commands! {
    /// Ties a publisher id to a stream.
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

    /// Confirms entries, in any order, duplicates that were discarded among them (server).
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
        /// The id, or 0 for an unknown name. It counts writes that are not committed yet, so it
        /// is no confirm.
        pub sequence: u64,
    }

    /// Frees a publisher id. Confirms that are still due are never sent.
    request DeletePublisher = 0x0006 "delete-publisher" -> DeletePublisherResponse {
        /// The publisher.
        pub publisher_id: u8,
    }

    /// Answers [`DeletePublisher`].
    response DeletePublisherResponse = 0x8006 "delete-publisher-response" {}
}

record! {
    /// One entry of a [`PublishError`].
    PublishFailure "a publish error's" {
        /// The entry's id.
        pub publishing_id: u64,
        /// Why it was refused. The default is [`ResponseCode::INTERNAL_ERROR`].
        pub response_code ["code"]: ResponseCode = ResponseCode::INTERNAL_ERROR,
    }
}

items!(PublishFailure);
