//! A digest of what a return has in common with its publish.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::amqp::{Body, Properties, Table, Value};

/// The fields are in order of how sure a broker is to leave them unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fingerprint {
    /// The exchange, the routing key, the two ids and the size of the body.
    route: u64,
    /// `None` for a return whose body was skipped.
    body: Option<u32>,
    properties: u64,
}

impl Fingerprint {
    pub(super) fn new(
        exchange: &[u8],
        key: &[u8],
        properties: Properties<'_>,
        body: Body<'_>,
    ) -> Self {
        let print = Self::without_body(exchange, key, properties, body.len() as u64);
        Self { body: Some(digest_body(body)), ..print }
    }

    pub(super) fn without_body(
        exchange: &[u8],
        key: &[u8],
        properties: Properties<'_>,
        size: u64,
    ) -> Self {
        let fields = properties.fields().unwrap_or_default();
        let ids = [fields.message_id, fields.correlation_id].map(|id| id.map_or(&[][..], |id| id));
        let route = digest(digest(digest(digest(size, exchange), key), ids[0]), ids[1]);

        let bytes = properties.as_bytes();
        let properties = match fields.headers {
            None => digest(0, bytes),
            Some(headers) => {
                let start = headers.as_bytes().as_ptr().addr() - bytes.as_ptr().addr();
                let (before, after) =
                    (&bytes[..start - 4], &bytes[start + headers.as_bytes().len()..]);
                [before, after].into_iter().fold(digest_headers(headers), digest)
            }
        };
        Self { route, body: None, properties }
    }

    pub(super) fn has_properties_of(self, other: Self) -> bool {
        self.properties == other.properties
    }

    /// The keys of the publishes that differ from this only in what is unknown or can have changed.
    pub(super) fn alike(self) -> RangeInclusive<(Self, u64)> {
        let highest = Self { body: self.body.or(Some(u32::MAX)), properties: u64::MAX, ..self };
        (Self { properties: 0, ..self }, 0)..=(highest, u64::MAX)
    }
}

/// The result does not depend on how the body is split.
fn digest_body(body: Body<'_>) -> u32 {
    /// Below this size the CRC has no vector instructions to use.
    const SHORT: usize = 128;
    if body.len() >= SHORT {
        let mut crc = crc32fast::Hasher::new();
        body.pieces().for_each(|piece| crc.update(piece));
        return crc.finalize();
    }
    match body.pieces().next() {
        Some(whole) if whole.len() == body.len() => digest(0, whole) as u32,
        _ => digest(0, &body.pieces().flatten().copied().collect::<Vec<_>>()) as u32,
    }
}

/// RabbitMQ sorts the keys, changes the tags of some integers and removes `BCC`
/// (spec/amqp.md, "Values" and "Confirms"), so none of that counts.
fn digest_headers(headers: Table<'_>) -> u64 {
    let entries = headers.iter().flatten().filter(|(key, _)| *key != "BCC").map(|(key, value)| {
        let seed = match value {
            Value::Table(table) => digest(1, table.as_bytes()),
            Value::Array(array) => digest(2, array.as_bytes()),
            Value::Bool(flag) => mix(3, flag.into()),
            Value::Timestamp(seconds) => mix(4, seconds),
            _ => match (value.as_bytes(), value.as_i64()) {
                (Some(bytes), _) => digest(5, bytes),
                (_, Some(number)) => mix(6, number as u64),
                _ => value.as_f64().map_or(0, |number| mix(7, number.to_bits())),
            },
        };
        digest(seed, key)
    });
    entries.fold(0, u64::wrapping_add)
}

/// These strings are a few words long, where the set-up of a CRC would cost more than the work.
fn digest(seed: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let state = words.iter().fold(seed, |state, word| mix(state, u64::from_le_bytes(*word)));
    let last = match bytes.last_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    mix(mix(state, bytes.len() as u64), last)
}

/// A multiplication by 2^64 over the golden ratio, with the two halves of the product folded.
fn mix(state: u64, word: u64) -> u64 {
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    let product =
        u128::from(state.wrapping_add(FACTOR).rotate_left(23) ^ word) * u128::from(FACTOR);
    product as u64 ^ (product >> 64) as u64
}
