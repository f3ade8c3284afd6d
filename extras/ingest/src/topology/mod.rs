//! The exchanges, queues and bindings of a table.
//!
//! ```text
//! no type                   public -> direct -> queues, or by way of `rest` -> queue 1
//! fanout, consistent_hash   public -> shards -> queues
//! direct, topic, headers    public -> keys -> shards -> queues
//! ```
//!
//! Their names and arguments are stored in brokers, so every later release must understand them.

mod declare;
mod key_list;
mod requests;
mod session;

use std::fmt::Display;

use self::key_list::{Binding, MAX_NAME, bindings};
use crate::error::Result;
use crate::{Error, ExchangeType, Settings};

const PREFIX: &str = "harewire:";

// The last parts of the names. None may be longer than `SHARDS`, which sets the limit on a table's.
const SHARDS: &str = "shards";
const DIRECT: &str = "direct";
const REST: &str = "rest";
const KEYS: &str = "keys";
const NEXT: &str = "next";
const HASH: &str = "hash";
const LOCK: &str = "lock";
pub(crate) const DEAD: &str = "dead";

/// Who declares a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Makes the table match the settings.
    Reader,
    /// Restores what is missing, and leaves in force a key list that another reader has set since.
    /// It keeps the `shards` that are being read in existence.
    Recovery { shards: usize },
    /// Adds no shard or key to a table that exists, since its readers would not know of them.
    Writer,
}

impl Settings {
    /// Checks the settings without connecting. Opening a reader or a writer does this too.
    pub fn check(&self) -> Result<()> {
        Topology::new(self).map(drop)
    }
}

/// A table whose settings have been checked.
#[derive(Debug)]
pub(crate) struct Topology {
    pub(crate) settings: Settings,
    /// The private exchange that inserts go to.
    pub(crate) sharder: String,
    stem: String,
    /// What the table takes from the public exchange.
    bindings: Vec<Binding>,
}

impl Topology {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        settings.check_values()?;
        let (exchange, table) = (&settings.exchange_name, &settings.table);
        let stem =
            format!("{PREFIX}{}:{}:", part("exchange_name", exchange)?, part("table", table)?);
        if exchange.starts_with(PREFIX) {
            let why = format!("names that start with {PREFIX} are private to tables");
            return Err(Error::invalid("exchange_name", why));
        }
        if stem.len() + SHARDS.len() > MAX_NAME {
            let longer = if table.len() > exchange.len() { "table" } else { "exchange_name" };
            let over = stem.len() + SHARDS.len() - MAX_NAME;
            let why = format!("table and exchange_name together are {over} bytes too long");
            return Err(Error::invalid(longer, why));
        }
        let bindings = bindings(settings).map_err(|why| Error::invalid("routing_key_list", why))?;
        Ok(Self { settings: settings.clone(), sharder: stem.clone() + SHARDS, stem, bindings })
    }

    /// The name of one of the table's exchanges or queues. Shards are numbered from 1.
    pub(crate) fn name(&self, last: impl Display) -> String {
        format!("{}{last}", self.stem)
    }

    /// What binds a shard to the sharder: its number, or its weight in the hash.
    fn shard_key(&self, number: usize) -> String {
        match self.settings.exchange_type {
            None => number.to_string(),
            // Where a publisher's key is also its id, both exchanges hash one value, and some of
            // the lowest buckets get nothing. With many buckets each, no shard has only those.
            Some(ExchangeType::ConsistentHash) => "16".into(),
            Some(_) => "1".into(),
        }
    }

    /// Whether a message's shard follows from its id, and not from its routing key.
    pub(crate) fn is_hashed(&self) -> bool {
        self.settings.exchange_type.is_some()
    }
}

/// A name as a part of a longer one, with no `:` left in it.
fn part(setting: &'static str, name: &str) -> Result<String> {
    if name.trim().is_empty() {
        return Err(Error::invalid(setting, "it is empty"));
    }
    // The broker strips line breaks from names, which would make two tables one.
    if name.contains(char::is_control) {
        return Err(Error::invalid(setting, format_args!("{name:?} has a control character")));
    }
    Ok(name.replace('%', "%25").replace(':', "%3A"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(table: &str, exchange: &str) -> Topology {
        Topology::new(&Settings::new(table, exchange)).unwrap()
    }

    /// Brokers hold queues under these names. A change would strand their messages.
    #[test]
    fn names_never_change() {
        let topology = of("db.visits", "events");
        assert_eq!(topology.sharder, "harewire:events:db.visits:shards");
        assert_eq!(topology.name(12), "harewire:events:db.visits:12");
        assert_eq!(topology.name(DEAD), "harewire:events:db.visits:dead");
        assert_eq!(of("é 100%", "a:b").name(1), "harewire:a%3Ab:é 100%25:1");
    }

    /// A binding is removed by its key, and a second weight would upset the first.
    #[test]
    fn the_keys_of_shards_never_change() {
        for (kind, key) in [("", "3"), ("fanout", "1"), ("consistent_hash", "16")] {
            let mut topology = of("t", "x");
            topology.settings.set("exchange_type", kind).unwrap();
            assert_eq!(topology.shard_key(3), key);
        }
    }

    #[test]
    fn no_two_tables_share_a_name() {
        let parts = ["a", "A", "a:", ":a", "a:a", "a%3A", "a%253A", "a:1", "a1", "a:dead", "1"];
        let mut seen = std::collections::HashSet::new();
        for (table, exchange) in parts.iter().flat_map(|a| parts.iter().map(move |b| (a, b))) {
            let it = of(table, exchange);
            for name in [it.name(1), it.name(11), it.name(DEAD), it.sharder] {
                assert!(seen.insert(name), "{table} on {exchange}");
            }
        }
    }
}
