//! Exchanges, their bindings, and routing through them.

use std::collections::{BTreeMap, BTreeSet};

use harewire_codec::amqp::{Table, TableBuf, Value};
use harewire_codec::{BStr, BString};

use super::binding::{Binding, Destination};
use super::matching::{HeaderMatch, Ring};
use super::message::{Message, headers_of};
use super::topic::Topics;
use crate::error::{Error, Result};
use crate::ids::QueueId;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
}

impl Kind {
    pub(crate) fn parse(name: &BStr) -> Result<Self> {
        let kinds = [Self::Direct, Self::Fanout, Self::Topic, Self::Headers, Self::ConsistentHash];
        kinds.into_iter().find(|kind| name == kind.name()).ok_or_else(|| match &**name {
            b"x-local-random" => Error::unsupported("x-local-random exchanges"),
            _ => Error::precondition(format!("unknown exchange type '{name}'")),
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
        }
    }
}

#[derive(Default)]
pub(crate) struct Exchange {
    pub(crate) kind: Kind,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    pub(crate) internal: bool,
    pub(crate) alternate: Option<BString>,
    pub(crate) arguments: TableBuf,
    by_key: BTreeMap<BString, BTreeSet<Binding>>,
    topics: Topics,
    ring: Ring,
}

impl Exchange {
    /// A durable exchange with no arguments.
    pub(crate) fn new(kind: Kind) -> Self {
        Self { kind, durable: true, ..Self::default() }
    }

    pub(crate) fn with_arguments(mut self, arguments: Table<'_>) -> Result<Self> {
        self.alternate = match arguments.get("alternate-exchange")? {
            None => None,
            Some(Value::String(name)) => Some(name.into()),
            Some(_) => return Err(Error::precondition("invalid arg 'alternate-exchange'")),
        };
        if self.kind == Kind::ConsistentHash {
            self.ring = Ring::new(arguments)?;
        }
        self.arguments = arguments.into();
        Ok(self)
    }

    pub(crate) fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.by_key.values().flatten()
    }

    pub(crate) fn has(&self, binding: &Binding) -> bool {
        self.by_key.get(&binding.key).is_some_and(|same_key| same_key.contains(binding))
    }

    fn matches(&self, message: &Message) -> Vec<&Destination> {
        let keys = message.routing_keys();
        let keys: BTreeSet<_> = match self.kind {
            Kind::Direct => keys.collect(),
            Kind::Topic => keys.flat_map(|key| self.topics.matches(key)).collect(),
            Kind::Fanout => return self.bindings().map(|binding| &binding.destination).collect(),
            Kind::Headers => {
                let headers = headers_of(message.fields().headers.unwrap_or_default());
                let fits = |binding: &&Binding| {
                    HeaderMatch::new(binding.arguments()).is_ok_and(|rule| rule.fits(&headers))
                };
                return self.bindings().filter(fits).map(|binding| &binding.destination).collect();
            }
            Kind::ConsistentHash => return self.ring.pick(message).into_iter().collect(),
        };
        let bindings = keys.into_iter().filter_map(|key| self.by_key.get(key)).flatten();
        bindings.map(|binding| &binding.destination).collect()
    }
}

pub(crate) struct Exchanges {
    by_name: BTreeMap<BString, Exchange>,
    /// The bindings that lead to each destination, with their sources.
    inbound: BTreeMap<Destination, BTreeSet<(BString, Binding)>>,
}

impl Default for Exchanges {
    fn default() -> Self {
        let built_in = [
            ("", Exchange::new(Kind::Direct)),
            ("amq.direct", Exchange::new(Kind::Direct)),
            ("amq.fanout", Exchange::new(Kind::Fanout)),
            ("amq.topic", Exchange::new(Kind::Topic)),
            ("amq.headers", Exchange::new(Kind::Headers)),
            ("amq.match", Exchange::new(Kind::Headers)),
        ];
        let by_name = built_in.map(|(name, exchange)| (name.into(), exchange)).into();
        Self { by_name, inbound: BTreeMap::new() }
    }
}

impl Exchanges {
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Exchange> {
        self.by_name.get(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &BString> {
        self.by_name.keys()
    }

    pub(crate) fn add(&mut self, name: BString, exchange: Exchange) {
        self.by_name.insert(name, exchange);
    }

    pub(crate) fn delete(&mut self, name: &[u8]) {
        let Some((name, exchange)) = self.by_name.remove_entry(name) else { return };
        for binding in exchange.bindings() {
            self.forget_inbound(&name, binding);
        }
        self.unbind_all(Destination::Exchange(name));
    }

    pub(crate) fn bind(&mut self, source: &[u8], binding: Binding) -> Result<()> {
        let Some(exchange) = self.by_name.get_mut(source) else { return Ok(()) };
        match exchange.kind {
            Kind::Topic => exchange.topics.insert(&binding.key),
            Kind::Headers => _ = HeaderMatch::new(binding.arguments())?,
            Kind::ConsistentHash => exchange.ring.add(&binding)?,
            _ => {}
        }
        exchange.by_key.entry(binding.key.clone()).or_default().insert(binding.clone());
        let inbound = self.inbound.entry(binding.destination.clone()).or_default();
        inbound.insert((source.into(), binding));
        Ok(())
    }

    pub(crate) fn unbind(&mut self, source: &[u8], binding: &Binding) {
        self.forget_inbound(source, binding);
        if self.remove_binding(source, binding) {
            self.unbind_all(Destination::Exchange(source.into()));
        }
    }

    /// Removes the bindings to something that is gone, and the auto-delete exchanges that had no
    /// others, and so on.
    pub(crate) fn unbind_all(&mut self, destination: Destination) {
        let mut gone = vec![destination];
        while let Some(destination) = gone.pop() {
            for (source, binding) in self.inbound.remove(&destination).unwrap_or_default() {
                if self.remove_binding(&source, &binding) {
                    gone.push(Destination::Exchange(source));
                }
            }
        }
    }

    /// Returns whether this deleted the source, as the last binding of an auto-delete exchange
    /// does.
    fn remove_binding(&mut self, source: &[u8], binding: &Binding) -> bool {
        let Some(exchange) = self.by_name.get_mut(source) else { return false };
        let Some(same_key) = exchange.by_key.get_mut(&binding.key) else { return false };
        if !same_key.remove(binding) {
            return false;
        }
        if same_key.is_empty() {
            exchange.by_key.remove(&binding.key);
            exchange.topics.remove(&binding.key);
        }
        exchange.ring.remove(&binding.destination);
        exchange.auto_delete && exchange.by_key.is_empty() && self.by_name.remove(source).is_some()
    }

    fn forget_inbound(&mut self, source: &[u8], binding: &Binding) {
        if let Some(inbound) = self.inbound.get_mut(&binding.destination) {
            inbound.remove(&(source.into(), binding.clone()));
        }
    }

    /// Visits each exchange at most once, so bindings may form cycles.
    pub(crate) fn route(
        &self,
        message: &Message,
        queue_named: impl Fn(&BString) -> Option<QueueId>,
    ) -> BTreeSet<QueueId> {
        let (mut queues, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut ahead = vec![&message.exchange];
        while let Some(name) = ahead.pop() {
            if name.is_empty() {
                queues.extend(message.routing_keys().filter_map(&queue_named));
            } else if let Some(exchange) = self.get(name).filter(|_| seen.insert(name)) {
                let matches = exchange.matches(message);
                ahead.extend(exchange.alternate.as_ref().filter(|_| matches.is_empty()));
                for destination in matches {
                    match destination {
                        Destination::Exchange(name) => ahead.push(name),
                        Destination::Queue(id) => drop(queues.insert(*id)),
                    }
                }
            }
        }
        queues
    }
}
