//! Copies of the exchanges, and of the log of what was routed through them.

use harewire_codec::BString;
use harewire_codec::amqp::{PropertiesBuf, TableBuf};

use crate::history::{Entry, History};
use crate::state::State;
use crate::store;

/// An exchange at one moment.
///
/// ```
/// let broker = harewire_mock::Broker::start()?;
/// let topic = broker.exchange("amq.topic").unwrap();
/// assert_eq!((topic.kind.as_str(), topic.bindings.len()), ("topic", 0));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExchangeSnapshot {
    /// Its type, such as `topic`.
    pub kind: String,
    /// Whether it was declared durable.
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    pub auto_delete: bool,
    /// Whether clients are barred from publishing to it.
    pub internal: bool,
    /// The arguments that it was declared with.
    pub arguments: TableBuf,
    /// The bindings that have it as their source, sorted by key and destination. The implicit
    /// bindings of the default exchange are not listed.
    pub bindings: Vec<Binding>,
}

/// A binding in an [`ExchangeSnapshot`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// Where matching messages go.
    pub destination: Destination,
    /// The binding key.
    pub routing_key: BString,
    /// Its arguments, sorted by name.
    pub arguments: TableBuf,
}

/// The destination of a [`Binding`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// The queue or stream of this name.
    Queue(String),
    /// The exchange of this name.
    Exchange(String),
}

/// The latest publishes over AMQP 0-9-1: at most 10,000, and about 16 MiB.
///
/// A publish in a transaction is logged at the commit. Dead letters, Stream protocol publishes and
/// publishes that close their channel are not logged.
///
/// ```
/// # use harewire_client::amqp::Connection;
/// # use harewire_codec::amqp::{Properties, basic};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = harewire_mock::Broker::start()?;
/// # let (connection, _) = Connection::connect(&broker.amqp_uri().parse()?).await?;
/// # let channel = connection.open_channel().await?;
/// let publish = basic::Publish { routing_key: "jbos".into(), ..Default::default() };
/// channel.publish(publish, Properties::EMPTY, b"resize 42").await?;
/// connection.close().await?;
///
/// let log = broker.publishes();
/// assert_eq!(log.publishes[0].routing_key, "jbos");
/// assert!(log.publishes[0].queues.is_empty(), "it was unroutable");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishLog {
    /// The publishes, oldest first.
    pub publishes: Vec<Publish>,
    /// The number of earlier publishes that the log no longer holds.
    pub dropped: u64,
}

/// A publish in the [`PublishLog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publish {
    /// The exchange that it was published to.
    pub exchange: BString,
    /// Its routing key.
    pub routing_key: BString,
    /// Its properties, as a consumer would get them.
    pub properties: PropertiesBuf,
    /// Its body.
    pub body: BString,
    /// The queues and streams that took it, sorted. For a direct reply this is the reply address.
    /// The message was unroutable if this and `refused_by` are both empty.
    pub queues: Vec<String>,
    /// The queues and streams that it was routed to but that did not take it, sorted: they were
    /// full or unavailable, or a nack was injected.
    pub refused_by: Vec<String>,
}

impl ExchangeSnapshot {
    pub(crate) fn of(state: &State, name: &str) -> Option<Self> {
        let exchange = state.exchanges.get(name.as_bytes())?;
        let binding = |binding: &store::Binding| Binding {
            destination: match &binding.destination {
                store::Destination::Queue(id) => {
                    Destination::Queue(state.queues[id].name.to_string())
                }
                store::Destination::Exchange(name) => Destination::Exchange(name.to_string()),
            },
            routing_key: binding.key.clone(),
            arguments: binding.arguments().into(),
        };
        let mut bindings: Vec<_> = exchange.bindings().map(binding).collect();
        bindings.sort_by(|a, b| {
            (&a.routing_key, &a.destination).cmp(&(&b.routing_key, &b.destination))
        });
        Some(Self {
            kind: exchange.kind.name().into(),
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            arguments: exchange.arguments.clone(),
            bindings,
        })
    }
}

impl PublishLog {
    pub(crate) fn of(history: &History) -> Self {
        Self {
            publishes: history.entries.iter().map(Publish::of).collect(),
            dropped: history.dropped,
        }
    }
}

impl Publish {
    fn of(Entry { message, queues }: &Entry) -> Self {
        let names = |wanted: bool| {
            let chosen = queues.iter().filter(|(_, is_taken)| *is_taken == wanted);
            let mut names: Vec<_> = chosen.map(|(name, _)| name.to_string()).collect();
            names.sort();
            names
        };
        Self {
            exchange: message.exchange.clone(),
            routing_key: message.routing_key.clone(),
            properties: message.properties.clone(),
            body: message.body.to_vec().into(),
            queues: names(true),
            refused_by: names(false),
        }
    }
}
