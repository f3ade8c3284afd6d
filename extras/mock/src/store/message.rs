//! A message as classic and quorum queues hold it, and what dead-lettering does to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use harewire_codec::amqp::{
    ArrayBuf, PropertiesBuf, PropertyFields, Table, TableBuf, Value, basic,
};
use harewire_codec::{BStr, BString, EncodeError};

use super::arguments::MAX_TTL;
use crate::clock::Millis;
use crate::error::{Error, Result};

/// How often the copies of one dead letter may be dead-lettered again without a client's rejection.
/// Queues that dead-letter to each other send a copy down every path among them, and `n` queues
/// have `n!` paths.
const MAX_FURTHER_DEATHS: u64 = 10_000;

/// Headers as RabbitMQ delivers them: sorted, and each name once.
pub(super) type Headers<'a> = BTreeMap<&'a BStr, Value<'a>>;

#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) exchange: BString,
    pub(crate) routing_key: BString,
    pub(crate) properties: PropertiesBuf,
    pub(crate) body: Bytes,
    pub(crate) ttl: Option<Millis>,
    /// Rarely needed data, boxed so that other messages stay small.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Clone, Default)]
pub(super) struct Extras {
    cc: Vec<BString>,
    bcc: Vec<BString>,
    /// The latest first.
    deaths: Vec<Death>,
    /// The failed deliveries that earlier queues have counted.
    failures: u32,
    /// Shared by all copies since the first death or the latest rejection.
    further_deaths: Arc<AtomicU64>,
    /// The headers in the publisher's order, which only streams keep.
    unsorted: Option<TableBuf>,
}

#[derive(Clone)]
struct Death {
    queue: BString,
    cause: Cause,
    count: i64,
    time: Millis,
    exchange: BString,
    routing_keys: Vec<BString>,
    ttl: Option<Millis>,
}

/// Why a message left its queue without being acknowledged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
}

impl Cause {
    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

impl Message {
    /// Copies a publish out of the buffer that it was read into.
    pub(crate) fn new(
        publish: basic::Publish<'_>,
        fields: PropertyFields<'_>,
        body: Bytes,
    ) -> Result<Self> {
        let mut headers = headers_of(fields.headers.unwrap_or_default());
        let cc = further_keys("CC", headers.get(BStr::new("CC")).copied())?;
        let bcc = further_keys("BCC", headers.remove(BStr::new("BCC")))?;
        let table = table_of(&headers)?;
        let ttl = fields.expiration.map(ttl_of).transpose()?;
        let expiration = ttl.map(|ttl| ttl.to_string());
        let fields = PropertyFields {
            headers: fields.headers.map(|_| table.view()),
            expiration: expiration.as_ref().map(BStr::new),
            ..fields
        };
        Ok(Self {
            exchange: publish.exchange.into(),
            routing_key: publish.routing_key.into(),
            properties: PropertiesBuf::new(&fields)?,
            body,
            ttl,
            extras: (!cc.is_empty() || !bcc.is_empty())
                .then(|| Box::new(Extras { cc, bcc, ..Extras::default() })),
        })
    }

    pub(super) fn fields(&self) -> PropertyFields<'_> {
        self.properties.view().fields().unwrap_or_default()
    }

    pub(crate) fn keep_order_of(&mut self, headers: Table<'_>) {
        self.extras.get_or_insert_default().unsorted = Some(headers.into());
    }

    pub(super) fn headers_in_order(&self) -> impl Iterator<Item = (&BStr, Value<'_>)> {
        let unsorted = self.extras.as_ref().and_then(|extras| extras.unsorted.as_ref());
        let headers = unsorted.map(TableBuf::view).or(self.fields().headers).unwrap_or_default();
        headers.iter().flatten().filter(|&(name, _)| name != "BCC")
    }

    pub(crate) fn header(&self, name: &[u8]) -> Option<Value<'_>> {
        self.properties.view().headers().ok()??.get(name).ok()?
    }

    /// The routing key, and those of the headers `CC` and `BCC`.
    pub(crate) fn routing_keys(&self) -> impl Iterator<Item = &BString> + Clone {
        let further = self.extras.iter().flat_map(|extras| extras.cc.iter().chain(&extras.bcc));
        std::iter::once(&self.routing_key).chain(further)
    }

    pub(super) fn failures(&self) -> u32 {
        self.extras.as_ref().map_or(0, |extras| extras.failures)
    }

    /// The size of the body and the encoded properties.
    pub(crate) fn size(&self) -> usize {
        self.body.len() + self.properties.view().as_bytes().len()
    }

    pub(super) fn is_persistent(&self) -> bool {
        self.fields().delivery_mode == Some(2)
    }

    /// A copy with these headers added, which is only for sending to a client.
    pub(super) fn with_counts(
        &self,
        counts: impl Iterator<Item = (&'static str, u32)>,
    ) -> Result<Self, EncodeError> {
        let fields = self.fields();
        let mut headers = headers_of(fields.headers.unwrap_or_default());
        headers.extend(counts.map(|(name, count)| (BStr::new(name), Value::I64(count.into()))));
        let table = table_of(&headers)?;
        let fields = PropertyFields { headers: Some(table.view()), ..fields };
        Ok(Self { properties: PropertiesBuf::new(&fields)?, ..self.clone() })
    }

    /// The message that `queue` sends to its dead-letter exchange in place of this one.
    pub(crate) fn dead_letter(
        &self,
        queue: &BString,
        cause: Cause,
        failures: u16,
        now: Millis,
        exchange: &BString,
        routing_key: Option<&BString>,
    ) -> Result<Self, EncodeError> {
        let mut extras = self.extras.clone().unwrap_or_default();
        extras.unsorted = None;
        extras.failures = extras.failures.saturating_add(failures.into());
        let is_first = extras.deaths.is_empty();
        if is_first || cause == Cause::Rejected {
            extras.further_deaths = Arc::default();
        }
        let earlier = extras.deaths.iter().position(|d| d.queue == *queue && d.cause == cause);
        let mut death = earlier.map(|at| extras.deaths.remove(at)).unwrap_or_else(|| Death {
            queue: queue.clone(),
            cause,
            count: 0,
            time: now,
            exchange: self.exchange.clone(),
            routing_keys: self.routing_keys().take(1 + extras.cc.len()).cloned().collect(),
            ttl: self.ttl,
        });
        death.count += 1;
        extras.deaths.insert(0, death);

        let mut deaths = ArrayBuf::new();
        for death in &extras.deaths {
            deaths.push(&death.table()?)?;
        }
        let fields = self.fields();
        let mut headers = headers_of(fields.headers.unwrap_or_default());
        headers.insert("x-death".into(), Value::from(&deaths));
        for (first, last, value) in [
            ("x-first-death-exchange", "x-last-death-exchange", &self.exchange[..]),
            ("x-first-death-queue", "x-last-death-queue", &queue[..]),
            ("x-first-death-reason", "x-last-death-reason", cause.name().as_bytes()),
        ] {
            if is_first {
                headers.insert(first.into(), Value::String(value.into()));
            }
            headers.insert(last.into(), Value::String(value.into()));
        }
        if routing_key.is_some() {
            extras.cc.clear();
            extras.bcc.clear();
        }
        let table = table_of(&headers)?;
        let fields = PropertyFields { headers: Some(table.view()), expiration: None, ..fields };
        Ok(Self {
            exchange: exchange.clone(),
            routing_key: routing_key.unwrap_or(&self.routing_key).clone(),
            properties: PropertiesBuf::new(&fields)?,
            body: self.body.clone(),
            ttl: None,
            extras: Some(extras),
        })
    }

    /// Counts a death in which no client takes part, and returns whether it is within the limit.
    pub(crate) fn count_death(&self) -> bool {
        let dead = self.extras.as_ref().filter(|extras| !extras.deaths.is_empty());
        dead.is_none_or(|e| e.further_deaths.fetch_add(1, Ordering::Relaxed) < MAX_FURTHER_DEATHS)
    }

    /// Whether entering `queue` would complete a dead-letter cycle with no rejection in it.
    pub(crate) fn would_cycle(&self, queue: &BString) -> bool {
        let deaths = self.extras.iter().flat_map(|extras| &extras.deaths);
        deaths.take_while(|death| death.cause != Cause::Rejected).any(|death| death.queue == *queue)
    }
}

impl Death {
    fn table(&self) -> Result<TableBuf, EncodeError> {
        let mut keys = ArrayBuf::new();
        for key in &self.routing_keys {
            keys.push(BStr::new(key))?;
        }
        let mut table = TableBuf::new();
        if let Some(ttl) = self.ttl {
            table.push("original-expiration", &ttl.to_string())?;
        }
        table
            .with("count", self.count)?
            .with("reason", self.cause.name())?
            .with("queue", BStr::new(&self.queue))?
            .with("time", Value::Timestamp(self.time.unsigned_abs() / 1000))?
            .with("exchange", BStr::new(&self.exchange))?
            .with("routing-keys", &keys)
    }
}

/// Keeps the first value of a repeated name.
pub(super) fn headers_of(table: Table<'_>) -> Headers<'_> {
    let mut headers = Headers::new();
    for (name, value) in table.iter().flatten() {
        headers.entry(name).or_insert(match value {
            Value::SpecI64(number) => Value::I64(number),
            other => other,
        });
    }
    headers
}

pub(super) fn table_of(headers: &Headers<'_>) -> Result<TableBuf, EncodeError> {
    headers.iter().try_fold(TableBuf::new(), |table, (name, &value)| table.with(name, value))
}

fn further_keys(name: &str, header: Option<Value<'_>>) -> Result<Vec<BString>> {
    let Some(header) = header else { return Ok(Vec::new()) };
    let Some(keys) = header.as_array() else {
        return Err(Error::precondition(format!("the header {name} must be an array")));
    };
    let strings = keys.iter().filter_map(|key| match key {
        Ok(Value::String(key)) => Some(key.into()),
        _ => None,
    });
    Ok(strings.collect())
}

fn ttl_of(expiration: &BStr) -> Result<Millis> {
    let ttl = str::from_utf8(expiration).ok().and_then(|text| text.parse().ok());
    ttl.filter(|ttl| (0..=MAX_TTL).contains(ttl))
        .ok_or_else(|| Error::precondition(format!("invalid expiration '{expiration}'")))
}
