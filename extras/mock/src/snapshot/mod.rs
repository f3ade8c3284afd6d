//! Copies of what the broker holds, for a test to look at.

mod routing;

use std::collections::BTreeMap;
use std::time::SystemTime;

use harewire_codec::amqp::PropertiesBuf;
use harewire_codec::message;
use harewire_codec::stream::{Entry, Scratch};
use harewire_codec::{BString, Protocol};

pub use self::routing::{Binding, Destination, ExchangeSnapshot, Publish, PublishLog};
use crate::clock;
use crate::connection::Connection;
use crate::ids::ConnectionId;
use crate::state::State;
use crate::store::{self, Storage};
use crate::version::Version;

/// A classic or quorum queue at one moment. The [crate's example](crate) shows one in use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSnapshot {
    /// The messages that wait for a consumer, the next one first.
    pub ready: Vec<Message>,
    /// The number of messages that were delivered and are not acknowledged yet.
    pub unacknowledged: usize,
    /// The number of consumers.
    pub consumers: usize,
}

/// A message in a [`QueueSnapshot`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The exchange that it was published or dead-lettered to.
    pub exchange: BString,
    /// The key that it was routed by.
    pub routing_key: BString,
    /// Its properties, as a consumer would get them.
    pub properties: PropertiesBuf,
    /// Its body, which compares with both text and bytes.
    pub body: BString,
    /// Whether it has been delivered before.
    pub redelivered: bool,
}

/// A stream at one moment.
///
/// ```
/// # use harewire_client::amqp::Connection;
/// # use harewire_codec::amqp::{Properties, TableBuf, basic, queue};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = harewire_mock::Broker::start()?;
/// # let (connection, _) = Connection::connect(&broker.amqp_uri().parse()?).await?;
/// # let channel = connection.open_channel().await?;
/// let (queue, kind) = ("events".into(), TableBuf::new().with("x-queue-type", "stream")?);
/// let arguments = kind.view();
/// channel.call(queue::Declare { queue, durable: true, arguments, ..Default::default() }).await?;
/// let publish = basic::Publish { routing_key: queue, ..Default::default() };
/// channel.publish(publish, Properties::EMPTY, b"signed up").await?;
/// connection.close().await?;
///
/// let events = broker.stream("events").unwrap();
/// assert_eq!(events.records[0].offset, 0);
/// assert_eq!(events.records[0].payload(), "signed up");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamSnapshot {
    /// The records that retention has kept, oldest first.
    pub records: Vec<Record>,
    /// The number of sub-entry batches whose records are missing from `records`, because they are
    /// corrupt or the feature of `harewire-codec` for their compression is off.
    pub unreadable_batches: usize,
    /// The offsets that consumers have stored, by their names.
    pub stored_offsets: BTreeMap<String, u64>,
    /// The number of consumers and subscriptions.
    pub consumers: usize,
}

/// A record in a [`StreamSnapshot`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its offset in the stream.
    pub offset: u64,
    /// When its chunk was written, by the broker's clock.
    pub timestamp: SystemTime,
    /// Its bytes as they are stored, which are usually an AMQP 1.0 message.
    pub data: Vec<u8>,
}

impl Record {
    /// Its bytes, read as an AMQP 1.0 message on demand.
    pub fn message(&self) -> message::Message<'_> {
        message::Message::from_bytes(&self.data)
    }

    /// The message's body, or the whole record if it is not AMQP 1.0.
    pub fn payload(&self) -> BString {
        self.message().payload().into_owned().into()
    }
}

/// An open connection.
///
/// ```
/// # use harewire_client::amqp::Connection;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let broker = harewire_mock::Broker::start()?;
/// let (connection, _) = Connection::connect(&broker.amqp_uri().parse()?).await?;
///
/// let open = &broker.connections()[0];
/// assert_eq!(open.protocol, harewire_mock::Protocol::Amqp);
/// assert!(broker.drop_connection(open.id));
/// assert!(connection.open_channel().await.is_err());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionSnapshot {
    /// The id to pass to [`Broker::drop_connection`](crate::Broker::drop_connection).
    pub id: ConnectionId,
    /// Its protocol.
    pub protocol: Protocol,
    /// The client property `connection_name`.
    pub name: Option<String>,
    /// Whether it has published while publishers are blocked, and so is not being read.
    pub blocked: bool,
}

impl QueueSnapshot {
    pub(crate) fn of(state: &State, name: &str) -> Option<Self> {
        let id = *state.queue_ids.get(name.as_bytes())?;
        let queue = &state.queues[&id];
        let Storage::Messages(backlog) = &queue.storage else { return None };
        Some(Self {
            ready: backlog.items().map(|item| Message::of(&item, state.options.version)).collect(),
            unacknowledged: state.channels.values().map(|channel| channel.holds_from(id)).sum(),
            consumers: queue.consumers.len(),
        })
    }
}

impl Message {
    fn of(item: &store::Item, version: Version) -> Self {
        let (message, redelivered) = item.delivered(version);
        Self {
            exchange: message.exchange.clone(),
            routing_key: message.routing_key.clone(),
            properties: message.properties.clone(),
            body: message.body.to_vec().into(),
            redelivered,
        }
    }
}

impl StreamSnapshot {
    pub(crate) fn of(state: &State, name: &str) -> Option<Self> {
        let queue = &state.queues[state.queue_ids.get(name.as_bytes())?];
        let Storage::Stream(log) = &queue.storage else { return None };
        let (mut records, mut unreadable_batches, mut scratch) = (Vec::new(), 0, Scratch::new());
        for stored in log.chunks().filter(|stored| stored.has_messages()) {
            let timestamp = clock::system_time(stored.time());
            let record =
                |(data, offset): (&[u8], u64)| Record { offset, timestamp, data: data.into() };
            for (offset, entry) in stored.entries() {
                match entry {
                    Entry::Simple(data) => records.push(record((data, offset))),
                    Entry::Batch(batch) => match batch.records(&mut scratch) {
                        Ok(batch) => records.extend(batch.zip(offset..).map(record)),
                        Err(_) => unreadable_batches += 1,
                    },
                }
            }
        }
        Some(Self {
            records,
            unreadable_batches,
            stored_offsets: log.offsets.iter().map(|(name, &at)| (name.to_string(), at)).collect(),
            consumers: queue.consumers.len() + queue.subscriptions.len(),
        })
    }
}

impl ConnectionSnapshot {
    pub(crate) fn of(id: ConnectionId, connection: &Connection) -> Self {
        Self {
            id,
            protocol: connection.protocol(),
            name: connection.name(),
            blocked: connection.blocked_publish.is_some(),
        }
    }
}
