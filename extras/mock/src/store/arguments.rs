//! The arguments that a queue is declared with.

use std::ops::RangeInclusive;

use harewire_codec::amqp::{OffsetSpec, Table, TableBuf, Value};
use harewire_codec::{BStr, BString};

use self::QueueType::{Classic, Quorum, Stream};
use crate::clock::{Millis, millis};
use crate::error::{Error, Result};
use crate::version::Version;

/// Ten years, which is RabbitMQ's limit.
pub(super) const MAX_TTL: Millis = 315_360_000_000;

const COUNT: RangeInclusive<i64> = 0..=i64::MAX;

/// The queue types that accept each argument.
const ARGUMENTS: &[(&str, &[QueueType])] = &[
    ("x-dead-letter-exchange", &[Classic, Quorum]),
    ("x-dead-letter-routing-key", &[Classic, Quorum]),
    ("x-dead-letter-strategy", &[Quorum]),
    ("x-delivery-limit", &[Quorum]),
    ("x-expires", &[Classic, Quorum]),
    ("x-initial-cluster-size", &[Stream]),
    ("x-max-age", &[Stream]),
    ("x-max-in-memory-bytes", &[Quorum]),
    ("x-max-in-memory-length", &[Quorum]),
    ("x-max-length", &[Classic, Quorum]),
    ("x-max-length-bytes", &[Classic, Quorum, Stream]),
    ("x-max-priority", &[Classic]),
    ("x-message-ttl", &[Classic, Quorum]),
    ("x-overflow", &[Classic, Quorum]),
    ("x-queue-leader-locator", &[Classic, Quorum, Stream]),
    ("x-queue-master-locator", &[Classic]),
    ("x-queue-mode", &[Classic]),
    ("x-queue-version", &[Classic]),
    ("x-quorum-initial-group-size", &[Quorum]),
    ("x-single-active-consumer", &[Classic, Quorum]),
    ("x-stream-max-segment-size-bytes", &[Stream]),
];

/// The arguments that RabbitMQ 4.3 has added to that list. 4.2 accepts them on any queue.
const ARGUMENTS_4_3: &[(&str, &[QueueType])] = &[
    ("x-consumer-disconnected-timeout", &[Quorum]),
    ("x-consumer-timeout", &[Quorum]),
    ("x-delayed-retry-max", &[Quorum]),
    ("x-delayed-retry-min", &[Quorum]),
    ("x-delayed-retry-type", &[Quorum]),
    ("x-stream-filter-size-bytes", &[Stream]),
];

const DEFAULT_DELIVERY_LIMIT: i64 = 20;

/// RabbitMQ's default `consumer_timeout`.
const DEFAULT_CONSUMER_TIMEOUT: Millis = 30 * 60 * 1000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum QueueType {
    #[default]
    Classic,
    Quorum,
    Stream,
}

impl QueueType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }

    /// Returns each argument that `version` checks, and whether this type accepts it.
    fn arguments(self, version: Version) -> impl Iterator<Item = (&'static str, bool)> {
        let added = if version >= Version::V4_3 { ARGUMENTS_4_3 } else { &[] };
        ARGUMENTS.iter().chain(added).map(move |&(name, kinds)| (name, kinds.contains(&self)))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Overflow {
    #[default]
    DropHead,
    Reject,
    RejectAndDeadLetter,
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) kind: QueueType,
    pub(super) version: Version,
    pub(crate) single_active_consumer: bool,
    pub(crate) message_ttl: Option<Millis>,
    pub(super) expires: Option<Millis>,
    pub(super) max_length: Option<u64>,
    pub(super) max_bytes: Option<u64>,
    pub(super) max_priority: u8,
    pub(crate) overflow: Overflow,
    pub(crate) dead_letter_exchange: Option<BString>,
    pub(crate) dead_letter_key: Option<BString>,
    /// Whether a dead letter is kept until its targets have taken it.
    pub(crate) at_least_once: bool,
    /// How often a message may come back.
    pub(crate) delivery_limit: Option<u64>,
    pub(crate) consumer_timeout: Option<Millis>,
    pub(super) max_age: Option<Millis>,
    pub(super) segment_size: Option<u64>,
    declared: TableBuf,
}

impl Arguments {
    /// As in RabbitMQ, a name that no queue type knows is ignored.
    pub(crate) fn parse(table: Table<'_>, version: Version) -> Result<Self> {
        let read = Declared(table);
        let kind = match read.choice("x-queue-type", &["classic", "quorum", "stream"])? {
            Some("quorum") => Quorum,
            Some("stream") => Stream,
            _ => Classic,
        };
        let is_quorum = kind == Quorum;
        let mut foreign = kind.arguments(version).filter(|&(_, is_accepted)| !is_accepted);
        if let Some((name, _)) = foreign.find(|(name, _)| read.get(name).is_some()) {
            return Err(invalid(name, "it belongs to another queue type"));
        }

        // Most of these change only how RabbitMQ stores messages, which no client can see.
        if version >= Version::V4_3 {
            read.integer("x-queue-version", 2..=2)?;
            read.integer("x-consumer-timeout", COUNT)?;
            read.integer("x-consumer-disconnected-timeout", COUNT)?;
            if read
                .get("x-delayed-retry-type")
                .is_some_and(|kind| kind.as_str() != Some("disabled"))
            {
                return Err(Error::unsupported("x-delayed-retry-type"));
            }
        } else {
            read.choice("x-queue-mode", &["default", "lazy"])?;
            read.integer("x-queue-version", 1..=2)?;
        }
        read.integer("x-initial-cluster-size", 1..=i64::MAX)?;
        read.integer("x-quorum-initial-group-size", 1..=i64::MAX)?;
        read.integer("x-max-in-memory-length", COUNT)?;
        read.integer("x-max-in-memory-bytes", COUNT)?;
        if kind == Stream {
            read.integer("x-stream-filter-size-bytes", 16..=255)?;
        }
        let locators = ["client-local", "balanced", "random", "least-leaders"];
        read.choice("x-queue-leader-locator", &locators)?;

        let dead_letter_exchange = read.name("x-dead-letter-exchange")?;
        let dead_letter_key = read.name("x-dead-letter-routing-key")?;
        if dead_letter_key.is_some() && dead_letter_exchange.is_none() {
            return Err(invalid("x-dead-letter-routing-key", "it needs x-dead-letter-exchange"));
        }
        let overflows = ["drop-head", "reject-publish", "reject-publish-dlx"];
        let overflow = match read.choice("x-overflow", &overflows)? {
            Some("reject-publish") => Overflow::Reject,
            // A quorum queue accepts this one and then drops the head.
            Some("reject-publish-dlx") if !is_quorum => Overflow::RejectAndDeadLetter,
            _ => Overflow::DropHead,
        };
        let strategy = read.choice("x-dead-letter-strategy", &["at-most-once", "at-least-once"])?;
        // RabbitMQ 4.2 checks the type of neither of these.
        let limit = read.get("x-delivery-limit").and_then(|limit| limit.as_i64());
        let consumer_timeout = match read.get("x-consumer-timeout") {
            Some(timeout) => timeout.as_i64(),
            None => is_quorum.then_some(DEFAULT_CONSUMER_TIMEOUT),
        };
        let size = |name, range| Ok::<_, Error>(read.integer(name, range)?.map(i64::unsigned_abs));
        Ok(Self {
            kind,
            version,
            single_active_consumer: read
                .typed("x-single-active-consumer", "expected a boolean", |value| value.as_bool())?
                .unwrap_or(false),
            message_ttl: read.integer("x-message-ttl", 0..=MAX_TTL)?,
            expires: read.integer("x-expires", 1..=MAX_TTL)?,
            max_length: size("x-max-length", COUNT)?,
            max_bytes: size("x-max-length-bytes", COUNT)?,
            max_priority: read.integer("x-max-priority", 0..=255)?.unwrap_or(0) as u8,
            overflow,
            at_least_once: strategy == Some("at-least-once") && overflow == Overflow::Reject,
            delivery_limit: u64::try_from(limit.unwrap_or(DEFAULT_DELIVERY_LIMIT))
                .ok()
                .filter(|_| is_quorum),
            consumer_timeout,
            dead_letter_exchange,
            dead_letter_key,
            max_age: read.typed("x-max-age", "expected an interval such as 7D", interval)?,
            segment_size: size("x-stream-max-segment-size-bytes", 0..=3_000_000_000)?,
            declared: table.into(),
        })
    }

    /// The timeout of a new consumer. From RabbitMQ 4.3 on its arguments can replace the queue's.
    pub(crate) fn timeout_of_consumer(&self, table: Table<'_>) -> Result<Option<Millis>> {
        const NAME: &str = "x-consumer-timeout";
        if self.version < Version::V4_3 {
            return Ok(self.consumer_timeout);
        }
        match Declared(table).integer(NAME, COUNT)? {
            Some(_) if self.kind != Quorum => {
                Err(invalid(NAME, "it belongs to another queue type"))
            }
            own => Ok(own.or(self.consumer_timeout)),
        }
    }

    /// The first argument in which a redeclaration differs.
    pub(crate) fn difference(&self, table: Table<'_>) -> Option<&'static str> {
        let (old, new) = (Declared(self.declared.view()), Declared(table));
        let kind = new.get("x-queue-type").and_then(|kind| kind.as_str()).unwrap_or("classic");
        if kind != self.kind.name() {
            return Some("x-queue-type");
        }
        let own = self.kind.arguments(self.version).filter(|&(_, is_accepted)| is_accepted);
        own.map(|(name, _)| name).find(|name| match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) if old.as_i64().is_some() => old.as_i64() != new.as_i64(),
            (old, new) => old != new,
        })
    }
}

/// Reads a span such as `7D`.
pub(crate) fn interval(value: Value<'_>) -> Option<Millis> {
    match OffsetSpec::from_value(value) {
        Ok(OffsetSpec::Interval(span)) => Some(millis(span)),
        _ => None,
    }
}

/// The table of a declare, read with RabbitMQ's checks.
struct Declared<'a>(Table<'a>);

impl<'a> Declared<'a> {
    fn get(&self, name: &str) -> Option<Value<'a>> {
        self.0.get(name).ok()?
    }

    fn typed<T>(
        &self,
        name: &str,
        expected: &str,
        read: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(|value| read(value).ok_or_else(|| invalid(name, expected))).transpose()
    }

    fn integer(&self, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let expected = format!("expected an integer from {} to {}", range.start(), range.end());
        self.typed(name, &expected, |value| value.as_i64().filter(|number| range.contains(number)))
    }

    fn name(&self, name: &str) -> Result<Option<BString>> {
        self.typed(name, "expected a string of at most 255 bytes", |value| match value {
            Value::String(text) if text.len() <= 255 => Some(text.into()),
            _ => None,
        })
    }

    fn choice(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        self.typed(name, &format!("expected one of {}", choices.join(", ")), |value| {
            choices.iter().copied().find(|&choice| value == Value::String(BStr::new(choice)))
        })
    }
}

fn invalid(name: &str, why: &str) -> Error {
    Error::precondition(format!("invalid arg '{name}': {why}"))
}
