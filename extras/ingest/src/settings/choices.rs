//! The settings that are one of a few words.

/// The type of the exchange that publishers send to.
///
/// With any of these, a message's shard follows from its `message_id`, and the broker needs the
/// plugin `rabbitmq_consistent_hash_exchange`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExchangeType {
    /// The table gets messages whose routing key is in the key list.
    Direct,
    /// The table gets every message. The key list must be empty.
    Fanout,
    /// The table gets messages whose routing key matches a pattern in the key list.
    Topic,
    /// The table gets messages whose headers match the key list, such as
    /// `x-match=all,format=logs,year=2020`. A value matches text, and also the number or
    /// boolean that it spells.
    Headers,
    /// The tables on the exchange divide its messages by routing key. The key list is this table's
    /// weight, 1 if it is empty.
    ConsistentHash,
}

/// How rows are written. All but `Raw` are UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A JSON object for each row. Objects may span lines, or stand in an array.
    #[default]
    JsonEachRow,
    /// Fields between commas, quoted as in RFC 4180.
    Csv,
    /// Fields between tabs, as ClickHouse and PostgreSQL write them: backslash escapes, `\N` for
    /// null, and no quoting. What spreadsheets write is `Csv` with a tab as `field_separator`.
    Tsv,
    /// Any bytes between delimiters.
    Raw,
}

/// The type of a table's queues. It cannot change once they exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueType {
    /// Durable on one node.
    #[default]
    Classic,
    /// Replicated across the cluster.
    Quorum,
}

/// What becomes of a message with a row that cannot be parsed. None of its rows reaches the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnUnparsable {
    /// It stays in its queue, and the run ends with an error.
    #[default]
    Stop,
    /// It moves to the table's dead-letter queue, with a notice.
    DeadLetter,
    /// It is discarded, with a notice.
    Skip,
}
