//! The values that the workloads carry.
#![allow(missing_docs)] // Each constant is named after the field that it fills.

pub const CHANNEL: u16 = 1;
/// It is not in confirm mode.
pub const OTHER_CHANNEL: u16 = 2;
pub const FRAME_MAX: u32 = 131_072;
/// The most that one body frame holds.
pub const BODY_MAX: usize = FRAME_MAX as usize - 8;

pub const CONSUMER_TAG: &str = "amq.ctag-0123456789abcdefghijkl";
pub const EXCHANGE: &str = "orders";
/// Also the name of the stream.
pub const QUEUE: &str = "orders";
pub const ROUTING_KEY: &str = "orders.eu.created";
/// The only property of a small message.
pub const DELIVERY_MODE: u8 = 2;

pub const CONTENT_TYPE: &str = "application/json";
pub const CORRELATION_ID: &str = "123e4567-e89b-12d3-a456-426614174000";
pub const TIMESTAMP: u64 = 1_700_000_000;
pub const APP_ID: &str = "checkout";

pub const ATTEMPT: i32 = 3;
pub const CREATED_MS: i64 = 1_700_000_000_123;
pub const REGION: &str = "eu-west-1";
pub const SHARD: i32 = 7;
pub const PRIORITY_CLASS: &str = "gold";
pub const SCHEMA_VERSION: i32 = 2;
pub const SOURCE: &str = "checkout-service";
pub const TENANT: &str = "acme-corp";
pub const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// The headers of a rich AMQP 0-9-1 message. They are sorted, so that libraries that sort tables
/// write the same bytes as those that do not.
pub const HEADERS: &[(&str, Field)] = &[
    ("attempt", Field::I32(ATTEMPT)),
    ("created-ms", Field::I64(CREATED_MS)),
    ("meta", Field::Table(&[("region", Field::Text(REGION)), ("shard", Field::I32(SHARD))])),
    ("priority-class", Field::Text(PRIORITY_CLASS)),
    ("schema-version", Field::I32(SCHEMA_VERSION)),
    ("source", Field::Text(SOURCE)),
    ("tenant", Field::Text(TENANT)),
    ("traceparent", Field::Text(TRACEPARENT)),
];

/// The headers that half of the varied messages have.
pub const FEW_HEADERS: &[(&str, Field)] = &[HEADERS[0], HEADERS[6], HEADERS[7]];
/// A varied message's routing key is the first 4 to 40 bytes of this.
pub const LONG_KEY: &str = "orders.eu.created.retail.priority.resent";

pub const PUBLISHER_ID: u8 = 1;
pub const SUBSCRIPTION_ID: u8 = 1;

/// A header's value.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    I32(i32),
    I64(i64),
    Text(&'static str),
    Table(&'static [(&'static str, Field)]),
}

/// What an encoder is given for each message at run time, out of the compiler's sight.
#[derive(Clone, Debug)]
pub struct Message {
    /// The delivery tag or publishing id, from 1.
    pub id: u64,
    pub exchange: &'static str,
    pub routing_key: &'static str,
    /// Sent by rich messages only.
    pub message_id: String,
    pub body: Vec<u8>,
}

impl Message {
    /// The message at `index`, counted from 0.
    pub fn new(index: usize, body_len: usize) -> Self {
        let id = index as u64 + 1;
        Self {
            id,
            exchange: EXCHANGE,
            routing_key: ROUTING_KEY,
            message_id: format!("msg-{id:012}"),
            body: (0..body_len).map(|at| ((at + index) % 251) as u8).collect(),
        }
    }
}
