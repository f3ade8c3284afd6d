//! An AMQP 0-9-1 consumer, and its place if it reads a stream.

use std::collections::VecDeque;

use harewire_codec::BString;
use harewire_codec::amqp::{self, Table, Value};
use harewire_codec::stream::{Compression, Entry, OffsetSpec, Scratch};

use crate::clock::{Millis, millis};
use crate::error::{Error, Result};
use crate::ids::{ChannelId, QueueId};
use crate::store::{Filter, Log, Rank};
use crate::version::Version;

pub(crate) struct Consumer {
    pub(crate) queue: QueueId,
    pub(crate) in_flight: usize,
    /// Its deliveries that have timed out and are still unsettled. They are not `in_flight`.
    pub(crate) timed_out: usize,
    pub(crate) timeout: Option<Millis>,
    pub(crate) channel: ChannelId,
    pub(crate) tag: BString,
    pub(crate) no_ack: bool,
    pub(crate) exclusive: bool,
    pub(crate) prefetch: u16,
    pub(crate) rank: Rank,
    pub(crate) reader: Option<Reader>,
}

impl Consumer {
    /// Whether it has as many deliveries as its own prefetch allows.
    pub(crate) fn is_full(&self) -> bool {
        self.prefetch > 0 && self.in_flight >= self.prefetch.into()
    }
}

/// A consumer's place in a stream.
pub(crate) struct Reader {
    start: u64,
    cursor: u64,
    filter: Filter,
    /// What is left of the last chunk: each record with its offset.
    records: VecDeque<(u64, Vec<u8>)>,
}

impl Reader {
    pub(crate) fn new(
        log: &Log,
        arguments: Table<'_>,
        now: Millis,
        version: Version,
    ) -> Result<Self> {
        let offset = arguments.get(amqp::OffsetSpec::KEY)?;
        let spec = match offset.map(|value| stream_offset(value, version)).transpose()? {
            Some(amqp::OffsetSpec::First) => OffsetSpec::First,
            Some(amqp::OffsetSpec::Last) => OffsetSpec::Last,
            Some(amqp::OffsetSpec::Offset(offset)) => OffsetSpec::Offset(offset),
            Some(amqp::OffsetSpec::TimestampSecs(seconds)) => OffsetSpec::TimestampMillis(
                seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX),
            ),
            Some(amqp::OffsetSpec::Interval(span)) => {
                OffsetSpec::TimestampMillis(now - millis(span))
            }
            _ => OffsetSpec::Next,
        };
        let values = match arguments.get("x-stream-filter")? {
            Some(Value::Array(values)) => values.iter().flatten().collect(),
            value => Vec::from_iter(value),
        };
        let filter = Filter {
            has_tracking: false,
            values: values.iter().filter_map(Value::as_bytes).map(Into::into).collect(),
            match_unfiltered: arguments.get("x-stream-match-unfiltered")? == Some(true.into()),
        };
        let cursor = log.resolve(spec);
        let start = if let OffsetSpec::Offset(offset) = spec { offset } else { cursor };
        Ok(Self { start, cursor, filter, records: VecDeque::new() })
    }

    pub(crate) fn next(&mut self, log: &Log) -> Option<(u64, Vec<u8>)> {
        while self.records.is_empty() {
            for (offset, entry) in log.read(&mut self.cursor, &self.filter)?.entries() {
                match entry {
                    Entry::Simple(record) => self.records.push_back((offset, record.into())),
                    // RabbitMQ silently skips a compressed batch.
                    Entry::Batch(batch) if batch.compression != Compression::NONE => {}
                    Entry::Batch(batch) => match batch.records(&mut Scratch::new()) {
                        Ok(records) => self.records.extend((offset..).zip(records.map(Vec::from))),
                        // An empty record is no message, so it ends the connection when reached.
                        Err(_) => self.records.push_back((offset, Vec::new())),
                    },
                }
            }
            self.records.retain(|&(offset, _)| offset >= self.start);
        }
        self.records.pop_front()
    }
}

/// RabbitMQ closes the channel for a bad interval, from 4.3 on for any bad text, and the
/// connection for anything else.
fn stream_offset(value: Value<'_>, version: Version) -> Result<amqp::OffsetSpec> {
    amqp::OffsetSpec::from_value(value).map_err(|error| {
        let text = format!("invalid arg 'x-stream-offset': {error}");
        match value {
            Value::String(offset) if offset.first().is_some_and(u8::is_ascii_digit) => {
                Error::precondition(text)
            }
            Value::String(_) if version >= Version::V4_3 => Error::precondition(text),
            _ => Error::internal(text),
        }
    })
}
