//! The row that reads headers into a struct.

use harewire_codec::ValueError;
use harewire_codec::amqp::{Frame, Frames, Method, Table, from_table};

use crate::{Checksum, Contender, HAREWIRE, Row};

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Headers<'a> {
    attempt: u32,
    created_ms: u64,
    tenant: &'a str,
}

pub(super) fn contenders() -> [Contender; 2] {
    [
        Contender::decoder(Row::A2Struct, HAREWIRE, |input| {
            deliveries(input, from_table).expect("valid frames")
        }),
        Contender::decoder(Row::A2Struct, "harewire-get", |input| {
            deliveries(input, |table| Ok(look_up(table).expect("three headers")))
                .expect("valid frames")
        }),
    ]
}

/// The same struct, filled by hand.
fn look_up(table: Table<'_>) -> Option<Headers<'_>> {
    Some(Headers {
        attempt: table.get("attempt").ok()??.as_u64()?.try_into().ok()?,
        created_ms: table.get("created-ms").ok()??.as_u64()?,
        tenant: table.get("tenant").ok()??.as_str()?,
    })
}

fn deliveries<'a>(
    input: &'a [u8],
    read: impl Fn(Table<'a>) -> Result<Headers<'a>, ValueError>,
) -> Result<Checksum, ValueError> {
    let mut sum = Checksum::default();
    for frame in Frames::new(input) {
        match frame? {
            Frame::Method { method: Method::BasicDeliver(deliver), .. } => {
                sum.number(deliver.delivery_tag);
                sum.bytes(deliver.routing_key);
            }
            Frame::Header { header, .. } => {
                let headers = read(header.properties.headers()?.unwrap_or_default())?;
                sum.number(header.body_size);
                sum.number(headers.attempt);
                sum.number(headers.created_ms);
                sum.bytes(headers.tenant);
            }
            Frame::Body { payload, .. } => sum.bytes(payload),
            _ => {}
        }
    }
    Ok(sum)
}
