//! How headers and consistent-hash exchanges choose among their bindings.

use std::collections::BTreeMap;

use harewire_codec::BString;
use harewire_codec::amqp::{Table, Value};
use harewire_codec::stream::routing_hash;

use super::binding::{Binding, Destination};
use super::message::{Headers, Message};
use crate::error::{Error, Result};

/// The arguments of a binding to a headers exchange.
pub(super) struct HeaderMatch<'a> {
    arguments: Table<'a>,
    any: bool,
    with_x: bool,
}

impl<'a> HeaderMatch<'a> {
    pub(super) fn new(arguments: Table<'a>) -> Result<Self> {
        let (any, with_x) = match arguments.get("x-match")?.map(|mode| mode.as_str()) {
            None | Some(Some("all")) => (false, false),
            Some(Some("any")) => (true, false),
            Some(Some("all-with-x")) => (false, true),
            Some(Some("any-with-x")) => (true, true),
            Some(_) => {
                let text = "x-match must be all, any, all-with-x or any-with-x";
                return Err(Error::precondition(text));
            }
        };
        Ok(Self { arguments, any, with_x })
    }

    pub(super) fn fits(&self, headers: &Headers<'_>) -> bool {
        let counts = |name: &[u8]| name != b"x-match" && (self.with_x || !name.starts_with(b"x-"));
        let conditions = self.arguments.iter().flatten().filter(|(name, _)| counts(name));
        let mut met = conditions.map(|(name, wanted)| {
            headers.get(name).is_some_and(|&found| wanted == Value::Null || same(wanted, found))
        });
        if self.any { met.any(|met| met) } else { met.all(|met| met) }
    }
}

/// Integers compare whatever their widths, and so do the two kinds of string.
fn same(a: Value<'_>, b: Value<'_>) -> bool {
    a == b
        || a.as_i64().is_some_and(|a| Some(a) == b.as_i64())
        || a.as_bytes().is_some_and(|a| Some(a) == b.as_bytes())
}

/// The destinations of a consistent-hash exchange.
///
/// It uses weighted rendezvous hashing: a destination's share follows its weight, and one that
/// comes or goes moves no key between the others.
#[derive(Default)]
pub(super) struct Ring {
    input: HashInput,
    /// Each destination's seed and weight.
    members: BTreeMap<Destination, (u64, u32)>,
    last_seed: u64,
}

#[derive(Default)]
enum HashInput {
    #[default]
    RoutingKey,
    Header(BString),
    MessageId,
    CorrelationId,
    Timestamp,
}

impl Ring {
    pub(super) fn new(arguments: Table<'_>) -> Result<Self> {
        let text = |name| Ok::<_, Error>(arguments.get(name)?.and_then(|value| value.as_bytes()));
        let input = match (text("hash-header")?, text("hash-property")?) {
            (None, None) => HashInput::RoutingKey,
            (Some(name), None) => HashInput::Header(name.into()),
            (None, Some(b"message_id")) => HashInput::MessageId,
            (None, Some(b"correlation_id")) => HashInput::CorrelationId,
            (None, Some(b"timestamp")) => HashInput::Timestamp,
            (None, Some(_)) => {
                let text = "hash-property must be message_id, correlation_id or timestamp";
                return Err(Error::precondition(text));
            }
            (Some(_), Some(_)) => {
                return Err(Error::precondition(
                    "hash-header and hash-property exclude each other",
                ));
            }
        };
        Ok(Self { input, ..Self::default() })
    }

    /// As in RabbitMQ, a destination keeps the weight of its first binding.
    pub(super) fn add(&mut self, binding: &Binding) -> Result<()> {
        let weight = str::from_utf8(&binding.key).ok().and_then(|key| key.parse().ok());
        let Some(weight @ 1..) = weight else {
            let text = format!("the binding key must be a weight from 1, not '{}'", binding.key);
            return Err(Error::precondition(text));
        };
        self.last_seed += 1;
        self.members.entry(binding.destination.clone()).or_insert((self.last_seed, weight));
        Ok(())
    }

    /// As in RabbitMQ, a destination leaves with any one of its bindings.
    pub(super) fn remove(&mut self, destination: &Destination) {
        self.members.remove(destination);
    }

    pub(super) fn pick(&self, message: &Message) -> Option<&Destination> {
        let hash = match &self.input {
            HashInput::RoutingKey => routing_hash(&message.routing_key),
            HashInput::Header(name) => routing_hash(format!("{:?}", message.header(name))),
            HashInput::MessageId => routing_hash(message.fields().message_id.unwrap_or_default()),
            HashInput::CorrelationId => {
                routing_hash(message.fields().correlation_id.unwrap_or_default())
            }
            HashInput::Timestamp => {
                routing_hash(message.fields().timestamp.unwrap_or(0).to_be_bytes())
            }
        };
        let score = |&(seed, weight): &(u64, u32)| {
            let draw = routing_hash((seed << 32 | u64::from(hash)).to_be_bytes());
            ((f64::from(draw) + 0.5) / 2_f64.powi(32)).ln() / f64::from(weight)
        };
        let best = self.members.iter().max_by(|a, b| score(a.1).total_cmp(&score(b.1)));
        best.map(|(destination, _)| destination)
    }
}
