//! Moving a message to the table's dead-letter queue.
//!
//! It is published there under a confirm. The broker's own dead-lettering can drop a message, and
//! would fix the policy in the arguments of the queues.

use harewire_client::codec::amqp::{PropertyFields, Table, TableBuf};
use harewire_queues::{Delivery, Message, Publisher};

use crate::Unparsable;
use crate::error::Result;
use crate::topology::{DEAD, Topology};

/// A reason can quote a value of any length.
const REASON_BYTES: usize = 1000;
/// Properties must fit in one frame, and those other than the headers never need more than this.
const OTHER_PROPERTIES_BYTES: usize = 2200;

/// The message's own headers are left out if they cannot be read or no longer fit.
pub(super) async fn send(
    publisher: &Publisher,
    topology: &Topology,
    message: &Delivery,
    why: &Unparsable,
) -> Result<()> {
    let fields = message.properties().fields().unwrap_or_default();
    let room = (publisher.frame_max() as usize).checked_sub(OTHER_PROPERTIES_BYTES);
    let headers = annotate(fields.headers.unwrap_or_default(), message, why)
        .filter(|headers| room.is_none_or(|room| headers.view().as_bytes().len() <= room))
        .or_else(|| annotate(Table::EMPTY, message, why))
        .expect("the names are short");
    // It must not expire, and the broker refuses the id of another user.
    let kept = PropertyFields { expiration: None, user_id: None, delivery_mode: None, ..fields };
    let queue = topology.name(DEAD);
    let letter = Message::new("", &queue, message.body()).properties(kept).headers(headers.view());
    Ok(publisher.send(letter).await.map(drop)?)
}

fn annotate(own: Table<'_>, message: &Delivery, why: &Unparsable) -> Option<TableBuf> {
    let mut reason = why.placed_reason();
    while reason.len() > REASON_BYTES {
        reason.pop();
    }
    let mut headers = TableBuf::new();
    headers.push("x-harewire-error", reason.as_str()).ok()?;
    headers.push("x-harewire-queue", why.queue.as_str()).ok()?;
    headers.push("x-harewire-routing-key", message.view().routing_key).ok()?;
    for entry in own.iter() {
        let (name, value) = entry.ok()?;
        // The broker would send copies to the queues that `CC` and `BCC` name.
        if name != "CC" && name != "BCC" && !name.starts_with(b"x-harewire-") {
            headers.push(name, value).ok()?;
        }
    }
    Some(headers)
}
