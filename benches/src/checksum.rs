//! What each decoding row reads, and the sum that shows it was read.

use crate::values::{self, Field, Message};

/// A running sum of what a decoder has read.
///
/// It costs an addition or two per value, so that it does not hide a fast decoder, and order does
/// not matter, since some libraries sort tables. Per message, the rows add:
///
/// | Rows | [`number`](Self::number) | [`bytes`](Self::bytes) |
/// |---|---|---|
/// | A1, A3, W1, W3, W4, W7 | delivery tag, body size, delivery-mode | routing key, each body frame |
/// | A2, A2mix, W2 | delivery tag, body size | routing key, message-id, `tenant`, each body frame |
/// | A2struct | delivery tag, body size, `attempt`, `created-ms` | routing key, `tenant`, each body frame |
/// | A2all | delivery tag, redelivered, body size, every numeric property and header | consumer tag, exchange, routing key, every other property, every header's key and string (nested too), each body frame |
/// | A4, W9 | delivery tag, multiple | |
/// | W8 | the number of each settled publish | |
/// | W10, W1call, W5credit | 1 | |
/// | W9call, W5confirm, W5call, W5server | the prefetch count, publishing id or offset | |
/// | W1return, W1get | | body |
/// | W1server | 1 for having a confirm number, body size, delivery-mode | routing key, each body frame |
/// | S1 | | body |
/// | W5 | | body, and once the Credit frame |
/// | S2 | | `tenant`, body |
/// | S4 | each publishing id | |
/// | corpus, AMQP | 1 per frame, channel, a content header's body size | each body frame |
/// | corpus, Stream | 1 per frame, a chunk's first offset and record count | |
///
/// A variant of a row, such as A1framed or S1gzip, adds what that row adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum(u64);

impl Checksum {
    /// Adds a number or a flag.
    #[inline(always)]
    pub fn number(&mut self, value: impl Into<u64>) {
        self.0 = self.0.wrapping_add(value.into());
    }

    /// Adds the length and the last byte of a string or a body.
    #[inline(always)]
    pub fn bytes(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.number(value.len() as u64 + u64::from(value.last().copied().unwrap_or(0)));
    }
}

/// The expected sums, from the values that the inputs were written from.
impl Checksum {
    pub(crate) fn of(messages: &[Message], read: fn(&mut Self, &Message)) -> Self {
        let mut sum = Self::default();
        messages.iter().for_each(|message| read(&mut sum, message));
        sum
    }

    pub(crate) fn small_delivery(&mut self, message: &Message) {
        self.delivery(message);
        self.number(values::DELIVERY_MODE);
    }

    pub(crate) fn small_publish(&mut self, message: &Message) {
        self.small_delivery(&Message { id: 1, ..message.clone() });
    }

    pub(crate) fn rich_delivery(&mut self, message: &Message) {
        self.delivery(message);
        self.bytes(&message.message_id);
        self.bytes(values::TENANT);
    }

    pub(crate) fn three_headers(&mut self, message: &Message) {
        self.delivery(message);
        self.number(values::ATTEMPT as u64);
        self.number(values::CREATED_MS as u64);
        self.bytes(values::TENANT);
    }

    pub(crate) fn whole_delivery(&mut self, message: &Message) {
        self.small_delivery(message);
        self.bytes(values::CONSUMER_TAG);
        self.bytes(message.exchange);
        self.bytes(values::CONTENT_TYPE);
        self.bytes(values::CORRELATION_ID);
        self.bytes(&message.message_id);
        self.number(values::TIMESTAMP);
        self.bytes(values::APP_ID);
        self.table(values::HEADERS);
    }

    pub(crate) fn id(&mut self, message: &Message) {
        self.number(message.id);
    }

    pub(crate) fn one(&mut self, _: &Message) {
        self.number(1u8);
    }

    pub(crate) fn plain_message(&mut self, message: &Message) {
        self.bytes(&message.body);
    }

    pub(crate) fn rich_message(&mut self, message: &Message) {
        self.bytes(values::TENANT);
        self.bytes(&message.body);
    }

    fn delivery(&mut self, message: &Message) {
        self.number(message.id);
        self.bytes(message.routing_key);
        self.number(message.body.len() as u64);
        message.body.chunks(values::BODY_MAX).for_each(|fragment| self.bytes(fragment));
    }

    fn table(&mut self, entries: &[(&str, Field)]) {
        for &(key, value) in entries {
            self.bytes(key);
            match value {
                Field::I32(number) => self.number(number as u64),
                Field::I64(number) => self.number(number as u64),
                Field::Text(text) => self.bytes(text),
                Field::Table(nested) => self.table(nested),
            }
        }
    }
}
