//! Generating tables, properties and deliveries.

use alloc::string::ToString;
use alloc::vec::Vec;

use bstr::BStr;

use crate::amqp::frame::FRAME_MIN;
use crate::amqp::{Content, Delivery, ReplyCode, Table, TableBuf, basic};
use crate::amqp::{Properties, PropertiesBuf, PropertyFields};
use crate::generate::choices::{Choices, Generate, VALID};
use crate::generate::fields::{Field, sized};
use crate::wire::format::Plain;

/// The tags, from the simplest on. Those of the most common types appear more than once.
const TAGS: &[u8] = b"VtIIlSSSxbBsuiLTfdDUcCkAF";
const CONTAINER_TAGS: usize = 2;
const MAX_DEPTH: usize = 4;
/// With this much in a table, a method or a content header still fits the smallest frame.
const STRICT_TABLE_SIZE: usize = 1024;

impl Generate for TableBuf {
    fn generate(choices: &mut Choices<'_>) -> Self {
        Self(entries(choices, 1))
    }
}

fn entries(choices: &mut Choices<'_>, depth: usize) -> Vec<u8> {
    let mut out = Vec::new();
    choices.several(|choices| {
        let start = out.len();
        choices.append_text(1, &mut out);
        value(choices, depth, &mut out);
        if choices.is_strict() && out.len() > STRICT_TABLE_SIZE {
            out.truncate(start);
        }
    });
    out
}

fn value(choices: &mut Choices<'_>, depth: usize, out: &mut Vec<u8>) {
    choices.part(|choices| {
        let tags = &TAGS[..TAGS.len() - if depth < MAX_DEPTH { 0 } else { CONTAINER_TAGS }];
        let tag = match choices.pick(tags) {
            b'U' | b'D' | b'c' | b'C' | b'k' if choices.is_strict() => b's',
            tag => tag,
        };
        out.push(tag);
        match tag {
            b'V' => {}
            b't' => out.push(choices.flag().into()),
            b'f' if choices.is_strict() => {
                out.extend((f32::from(choices.byte()) / 8.0).to_be_bytes())
            }
            b'd' if choices.is_strict() => {
                out.extend((f64::from(choices.byte()) / 8.0).to_be_bytes())
            }
            b'b' | b'B' | b'k' => choices.append_number(1, out),
            b's' | b'u' | b'U' => choices.append_number(2, out),
            b'I' | b'i' | b'f' => choices.append_number(4, out),
            b'D' => choices.append_number(5, out),
            b'S' | b'x' | b'c' | b'C' => choices.append_text(4, out),
            b'F' => sized(4, &entries(choices, depth + 1), out),
            b'A' => {
                let mut values = Vec::new();
                choices.several(|choices| value(choices, depth + 1, &mut values));
                sized(4, &values, out);
            }
            _ => choices.append_number(8, out),
        }
    });
}

impl Generate for PropertiesBuf {
    fn generate(choices: &mut Choices<'_>) -> Self {
        choices.part(
            |choices| if choices.below(8) == 0 { Self::default() } else { properties(choices) },
        )
    }
}

fn properties(choices: &mut Choices<'_>) -> PropertiesBuf {
    let headers = choices.maybe(TableBuf::generate);
    let [mut delivery_mode, priority] = [(); 2].map(|()| choices.maybe(|c| c.number(1) as u8));
    let timestamp = choices.maybe(|choices| choices.number(8));
    let mut texts = [(); 10].map(|()| choices.maybe(|choices| choices.text(255)));
    if choices.is_strict() {
        let [expiration, user_id, ..] = &mut texts;
        *expiration = expiration.as_ref().map(|text| (1000 * text.len()).to_string().into());
        *user_id = None;
        delivery_mode = delivery_mode.map(|mode| 1 + mode % 2);
    }
    let [expiration, user_id, others @ ..] =
        texts.each_ref().map(|text| text.as_ref().map(BStr::new));
    let [content_type, content_encoding, correlation_id, reply_to, others @ ..] = others;
    let [message_id, kind, app_id, cluster_id] = others;
    let fields = PropertyFields {
        content_type,
        content_encoding,
        headers: headers.as_ref().map(TableBuf::view),
        delivery_mode,
        priority,
        correlation_id,
        reply_to,
        expiration,
        message_id,
        timestamp,
        kind,
        user_id,
        app_id,
        cluster_id,
    };
    PropertiesBuf::new(&fields).expect(VALID)
}

impl Generate for Delivery<'static> {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let (properties, body) = (PropertiesBuf::generate(choices), choices.body());
        let names = [(); 3].map(|()| choices.text(255));
        let [routing_key, exchange, consumer_tag] = names.each_ref().map(BStr::new);
        // Channels and delivery tags both count from 1.
        let [channel, delivery_tag] = [2, 8].map(|width| choices.number(width).max(1));
        let redelivered = choices.flag();
        let method =
            basic::Deliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key };
        let content =
            Content { channel: channel as u16, method, properties: properties.view(), body: &body };
        // The smallest frame cuts a large body into pieces, but may be too small for the header.
        Self::new(&content, FRAME_MIN).or_else(|_| Self::new(&content, 0)).expect(VALID)
    }
}

impl Field<Table<'_>> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        sized(4, &entries(choices, 1), out);
    }
}

impl Field<Properties<'_>> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        out.extend(PropertiesBuf::generate(choices).view().as_bytes());
    }
}

impl Field<ReplyCode> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let named: Vec<_> = (200..600).filter(|&code| ReplyCode(code).name().is_some()).collect();
        let (named, any) = (choices.pick(&named), choices.number(2) as u16);
        out.extend(if choices.one_in(4) { any } else { named }.to_be_bytes());
    }
}
