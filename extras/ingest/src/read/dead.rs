//! Moving a message to the table's dead-letter queue.
//!
//! It is published there under a confirm. The broker's own dead-lettering can drop a message, and
//! would fix the policy in the arguments of the queues.

use harewire_client::amqp::Delivery;
use harewire_client::codec::amqp::{PropertiesBuf, PropertyFields, TableBuf};

use crate::error::Result;
use crate::outcome::Unparsable;
use crate::publisher::Publisher;
use crate::topology::Topology;

/// Properties go in one frame, and this much fits the smallest frame that a broker allows.
const ALWAYS_FITS: usize = 4000;
/// A reason can quote a value of any length.
const REASON_BYTES: usize = 1000;

pub(super) struct DeadLetters {
    publisher: Publisher,
    queue: String,
    room: usize,
}

impl DeadLetters {
    pub(super) async fn open(topology: &Topology) -> Result<Self> {
        let (connection, events) =
            harewire_client::amqp::Connection::connect(&topology.options("dead")).await?;
        let room = (connection.negotiated().frame_max as usize).saturating_sub(96).max(ALWAYS_FITS);
        let timeout = topology.settings.connection.timeout;
        let publisher = Publisher::open(connection, events, false, timeout).await?;
        let queue = topology.name(crate::topology::DEAD);
        Ok(Self { publisher, queue, room })
    }

    pub(super) async fn publish(&mut self, message: &Delivery, why: &Unparsable) -> Result<()> {
        let fields = message.properties().fields().unwrap_or_default();
        let properties = annotate(fields, message, why)
            .filter(|properties| properties.view().as_bytes().len() <= self.room)
            .or_else(|| annotate(PropertyFields { headers: None, ..fields }, message, why))
            .expect("what was decoded can be encoded");
        self.publisher.publish("", &self.queue, properties.view(), message.body()).await
    }

    pub(super) async fn settle(&mut self) -> Result<()> {
        self.publisher.settle().await
    }
}

/// The properties of a dead letter, unless the message's headers cannot be read.
fn annotate(
    fields: PropertyFields<'_>,
    message: &Delivery,
    why: &Unparsable,
) -> Option<PropertiesBuf> {
    let mut reason = why.placed_reason();
    while reason.len() > REASON_BYTES {
        reason.pop();
    }
    let mut headers = TableBuf::new();
    headers.push("x-harewire-error", reason.as_str()).ok()?;
    headers.push("x-harewire-queue", why.queue.as_str()).ok()?;
    headers.push("x-harewire-routing-key", message.view().routing_key).ok()?;
    for entry in fields.headers.iter().flat_map(|headers| headers.iter()) {
        let (name, value) = entry.ok()?;
        // The broker would send copies to the queues that `CC` and `BCC` name.
        if name != "CC" && name != "BCC" && !name.starts_with(b"x-harewire-") {
            headers.push(name, value).ok()?;
        }
    }
    // It must not expire, and the broker refuses the id of another user.
    let kept = PropertyFields { expiration: None, user_id: None, delivery_mode: Some(2), ..fields };
    PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..kept }).ok()
}
