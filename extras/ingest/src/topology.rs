//! The exchanges, queues and bindings of a table.
//!
//! Their names and arguments are stored in brokers, so every later release must keep them.

use std::num::NonZeroU32;

use harewire_client::amqp::{Channel, Connection, Events, Options};
use harewire_client::codec::amqp::{ReplyCode, Table, TableBuf, exchange, queue};

use crate::error::Result;
use crate::{Error, ErrorKind, ExchangeType, QueueType, Settings};

const PREFIX: &str = "harewire:";
const CONSISTENT_HASH: &str = "x-consistent-hash";
const MAX_NAME: usize = 255;
/// The broker keeps an entry for each unit of weight.
const MAX_WEIGHT: u32 = 10_000;

/// A table whose settings have been checked.
#[derive(Debug)]
pub(crate) struct Topology {
    pub(crate) settings: Settings,
    /// The private exchange that spreads messages over the shards.
    pub(crate) sharder: String,
    stem: String,
    /// The keys that bind the sharder to the public exchange, each with `headers`.
    keys: Vec<String>,
    headers: TableBuf,
}

impl Topology {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        settings.check()?;
        let (exchange, table) = (&settings.exchange_name, &settings.table);
        let stem =
            format!("{PREFIX}{}:{}:", part("exchange_name", exchange)?, part("table", table)?);
        if exchange.starts_with(PREFIX) {
            let why = format!("names that start with {PREFIX} are private to tables");
            return Err(Error::invalid("exchange_name", why));
        }
        let sharder = format!("{stem}shards");
        if sharder.len() > MAX_NAME {
            let longer = if table.len() > exchange.len() { "table" } else { "exchange_name" };
            let over = sharder.len() - MAX_NAME;
            let why = format!("table and exchange_name together are {over} bytes too long");
            return Err(Error::invalid(longer, why));
        }
        let (keys, headers) =
            bindings(settings).map_err(|why| Error::invalid("routing_key_list", why))?;
        Ok(Self { settings: settings.clone(), sharder, stem, keys, headers })
    }

    /// The number of shards that the settings ask for.
    pub(crate) fn shards(&self) -> usize {
        self.settings.num_consumers * self.settings.num_queues
    }

    /// The queue of a shard. They count from 1.
    pub(crate) fn shard(&self, number: usize) -> String {
        format!("{}{number}", self.stem)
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

    pub(crate) fn dead_letters(&self) -> String {
        format!("{}dead", self.stem)
    }

    /// Whether a message's shard follows from its id, and not from its routing key.
    pub(crate) fn is_hashed(&self) -> bool {
        self.settings.exchange_type.is_some()
    }

    /// Connects under a name that tells operators the table and the connection's `role`.
    pub(crate) async fn connect(&self, role: &str) -> Result<(Connection, Events)> {
        let mut options: Options = self.settings.connection.clone();
        options.handshake.connection_name.get_or_insert_with(|| format!("{}{role}", self.stem));
        Connection::connect(&options).await.map_err(Error::connection)
    }

    /// Declares everything, and gives the number of shards to read: those of the settings, and any
    /// that an earlier run with more has left.
    pub(crate) async fn declare_for_reading(&self, connection: &Connection) -> Result<usize> {
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        self.declare_shards(&channel, self.shards()).await?;
        self.subscribe(&channel).await?;
        let all = self.count_shards(connection, self.shards(), usize::MAX).await?;
        // A key that a publisher may still use stays bound, or its messages would be dropped.
        for number in (self.shards() + 1..=all).filter(|_| self.is_hashed()) {
            let (queue, key) = (self.shard(number), self.shard_key(number));
            let unbind = queue::Unbind {
                queue: queue.as_str().into(),
                exchange: self.sharder.as_str().into(),
                routing_key: key.as_str().into(),
                ..Default::default()
            };
            channel.call(unbind).await.map_err(Error::connection)?;
        }
        Ok(all)
    }

    /// Declares everything for a new table, and gives the number of shards to write to. A table
    /// that exists gains no shard, since a reader that is running would not know of it.
    pub(crate) async fn declare_for_writing(&self, connection: &Connection) -> Result<usize> {
        let existing = self.count_shards(connection, 0, self.shards()).await?;
        let shards = if existing == 0 { self.shards() } else { existing };
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        self.declare_shards(&channel, shards).await?;
        if existing == 0 {
            self.subscribe(&channel).await?;
        }
        Ok(shards)
    }

    pub(crate) async fn declare_queue(&self, channel: &Channel, name: &str) -> Result<()> {
        let arguments = match self.settings.queue_type {
            QueueType::Classic => TableBuf::new().with("x-queue-type", "classic"),
            // From 4.0 on, a quorum queue otherwise drops a message after 20 deliveries. Older
            // brokers do not know -1 for "no limit".
            QueueType::Quorum => TableBuf::new()
                .with("x-queue-type", "quorum")
                .and_then(|table| table.with("x-delivery-limit", i32::MAX)),
        };
        let arguments = arguments.expect("short names");
        let declare = queue::Declare {
            queue: name.into(),
            durable: true,
            arguments: arguments.view(),
            ..Default::default()
        };
        channel.call(declare).await.map(drop).map_err(|error| explain(error, "queue_type"))
    }

    async fn declare_shards(&self, channel: &Channel, shards: usize) -> Result<()> {
        let kind = match self.settings.exchange_type {
            Some(ExchangeType::Direct) => "direct",
            Some(ExchangeType::Fanout) | None => "fanout",
            Some(ExchangeType::Topic) => "topic",
            Some(ExchangeType::Headers) => "headers",
            Some(ExchangeType::ConsistentHash) => CONSISTENT_HASH,
        };
        // This goes first, so that a wrong exchange_type leaves no sharder of the wrong type.
        declare_exchange(channel, &self.settings.exchange_name, kind, Table::EMPTY).await?;
        if self.is_hashed() {
            let by_id = TableBuf::new().with("hash-property", "message_id").expect("a short name");
            declare_exchange(channel, &self.sharder, CONSISTENT_HASH, by_id.view()).await?;
        } else {
            declare_exchange(channel, &self.sharder, "direct", Table::EMPTY).await?;
        }
        for number in 1..=shards {
            let queue = self.shard(number);
            self.declare_queue(channel, &queue).await?;
            let key = self.shard_key(number);
            let bind = queue::Bind {
                queue: queue.as_str().into(),
                exchange: self.sharder.as_str().into(),
                routing_key: key.as_str().into(),
                ..Default::default()
            };
            channel.call(bind).await.map_err(Error::connection)?;
        }
        Ok(())
    }

    /// Binds the sharder to the public exchange. Its shards must be bound already.
    async fn subscribe(&self, channel: &Channel) -> Result<()> {
        for key in &self.keys {
            let bind = exchange::Bind {
                destination: self.sharder.as_str().into(),
                source: self.settings.exchange_name.as_str().into(),
                routing_key: key.as_str().into(),
                arguments: self.headers.view(),
                ..Default::default()
            };
            channel.call(bind).await.map_err(Error::connection)?;
        }
        Ok(())
    }

    /// Counts the shards that exist, from `known` up to `most`. They are created in rising order,
    /// so the first that is missing is the end.
    async fn count_shards(
        &self,
        connection: &Connection,
        known: usize,
        most: usize,
    ) -> Result<usize> {
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        for found in known..most {
            let queue = self.shard(found + 1);
            let probe = queue::Declare {
                queue: queue.as_str().into(),
                passive: true,
                ..Default::default()
            };
            match channel.call(probe).await {
                Ok(_) => {}
                // A queue whose node is down gives the same code, with other words.
                Err(error) if says(&error, "- no queue") => return Ok(found),
                Err(error) => return Err(Error::connection(error)),
            }
        }
        Ok(most)
    }
}

async fn declare_exchange(
    channel: &Channel,
    name: &str,
    kind: &str,
    arguments: Table<'_>,
) -> Result<()> {
    let declare = exchange::Declare {
        exchange: name.into(),
        kind: kind.into(),
        durable: true,
        arguments,
        ..Default::default()
    };
    channel.call(declare).await.map(drop).map_err(|error| explain(error, "exchange_type"))
}

/// Explains why a declaration that follows from `setting` failed.
fn explain(error: harewire_client::Error, setting: &str) -> Error {
    if says(&error, "unknown exchange type") || says(&error, "invalid exchange type") {
        let what = "the broker lacks the consistent-hash exchange; run `rabbitmq-plugins enable \
                    rabbitmq_consistent_hash_exchange` on every node, or leave exchange_type out";
        Error::caused(ErrorKind::MissingPlugin, what, error.into())
    } else if error.reply_code() == Some(ReplyCode::PRECONDITION_FAILED) {
        let what = format!("what exists on the broker does not fit {setting}");
        Error::caused(ErrorKind::Conflict, what, error.into())
    } else {
        Error::connection(error)
    }
}

fn says(error: &harewire_client::Error, words: &str) -> bool {
    error.broker_text().is_some_and(|text| text.contains(words))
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

fn bindings(settings: &Settings) -> std::result::Result<(Vec<String>, TableBuf), String> {
    let list = &settings.routing_key_list;
    let items: Vec<_> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let keys = match settings.exchange_type {
        None | Some(ExchangeType::Fanout) => vec![String::new()],
        Some(ExchangeType::ConsistentHash) => {
            let weight = match items[..] {
                [] => Some(1),
                [weight] => weight.parse().ok().map(NonZeroU32::get).filter(|&n| n <= MAX_WEIGHT),
                _ => None,
            };
            let why = || format!("{list:?} is not the table's weight, from 1 to {MAX_WEIGHT}");
            vec![weight.ok_or_else(why)?.to_string()]
        }
        _ if items.is_empty() => return Err("this exchange_type needs one".into()),
        Some(ExchangeType::Headers) => return Ok((vec![String::new()], headers(&items)?)),
        Some(ExchangeType::Direct | ExchangeType::Topic) => {
            items.into_iter().map(str::to_owned).collect()
        }
    };
    match keys.iter().find(|key| key.len() > MAX_NAME) {
        Some(key) => Err(format!("a key has {} bytes, and the most is {MAX_NAME}", key.len())),
        None => Ok((keys, TableBuf::new())),
    }
}

/// All pairs go in one binding: a binding for each would turn `all` into `any`.
fn headers(items: &[&str]) -> std::result::Result<TableBuf, String> {
    let mut pairs = std::collections::BTreeMap::new();
    for item in items {
        let pair = item.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let (name, value) =
            pair.filter(|pair| !pair.0.is_empty()).ok_or(format!("{item:?} is not NAME=VALUE"))?;
        if pairs.insert(name, value).is_some() {
            return Err(format!("the header {name:?} is given twice"));
        }
    }
    let mode = pairs.remove("x-match").unwrap_or("all");
    if !["all", "any", "all-with-x", "any-with-x"].contains(&mode) {
        return Err(format!("x-match is {mode:?}, not all, any, all-with-x or any-with-x"));
    }
    if let Some(name) = pairs.keys().find(|name| name.starts_with("x-") && !mode.ends_with("-x")) {
        return Err(format!("the broker ignores {name:?} unless x-match is {mode}-with-x"));
    }
    if pairs.is_empty() {
        return Err("it names no header to match".into());
    }
    pairs.insert("x-match", mode);
    let table =
        pairs.into_iter().try_fold(TableBuf::new(), |all, (name, value)| all.with(name, value));
    table.map_err(|error| error.to_string())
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
        assert_eq!(topology.shard(12), "harewire:events:db.visits:12");
        assert_eq!(topology.dead_letters(), "harewire:events:db.visits:dead");
        assert_eq!(of("é 100%", "a:b").shard(1), "harewire:a%3Ab:é 100%25:1");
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
            for name in [it.shard(1), it.shard(11), it.dead_letters(), it.sharder] {
                assert!(seen.insert(name), "{table} on {exchange}");
            }
        }
    }
}
