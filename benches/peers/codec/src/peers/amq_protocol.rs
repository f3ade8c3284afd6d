//! `amq-protocol`, the codec under lapin.

use std::io::Cursor;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, gen_frame, parse_frame};
use amq_protocol::protocol::basic::{AMQPMethod, Publish};
use amq_protocol::protocol::{AMQPClass, BasicProperties};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use harewire_benches::values::{self, BODY_MAX, CHANNEL, Message};
use harewire_benches::{Checksum, Contender, Row};

use super::slab::Slab;
use super::whole::{self, Numbers, Part};

const NAME: &str = "amq-protocol";

pub(super) fn contenders() -> Vec<Contender> {
    vec![
        whole::each(Row::W1, NAME, small),
        whole::each(Row::W2, NAME, rich),
        whole::collected(Row::W3, NAME, small),
        whole::each(Row::W4, NAME, small),
        whole::acked(NAME, small),
        whole::confirmed::<AMQPFrame>(NAME),
        decoder(Row::W9, ack),
        whole::relayed::<AMQPFrame>(NAME),
        prepared::<true>(Row::W6, small_properties()),
        decoder(Row::A1, small),
        decoder(Row::A2, rich),
        decoder(Row::A2All, whole),
        decoder(Row::A2Mix, rich),
        decoder(Row::A2Struct, three_headers),
        decoder(Row::A3, small),
        decoder(Row::A4, ack),
        prepared::<false>(Row::E1, small_properties()),
        prepared::<false>(Row::E1Large, small_properties()),
        prepared::<false>(Row::E2Pre, rich_properties(&Message::new(0, 0).message_id)),
        built(Row::E2Built),
    ]
}

impl Part for AMQPFrame {
    #[inline(always)]
    fn take(input: &mut &[u8]) -> Self {
        let (rest, frame) = parse_frame(*input).unwrap();
        *input = rest;
        frame
    }

    #[inline(always)]
    fn body_size(&self) -> u64 {
        match self {
            Self::Header(_, header) => header.body_size,
            Self::Body(_, body) => body.len() as u64,
            _ => 0,
        }
    }

    type Out = Slab;

    /// Writes through a cursor: into a `Vec`, the crate allocates for every length prefix.
    #[inline(always)]
    fn write(&self, out: &mut Slab) {
        out.append(|room| gen_frame(self)(Cursor::new(room).into()).unwrap().position as usize);
    }

    #[inline(always)]
    fn set_channel(&mut self, to: u16) {
        if let Self::Method(channel, _) | Self::Header(channel, _) | Self::Body(channel, _) = self {
            *channel = to;
        }
    }

    fn new_ack() -> Self {
        Self::Method(CHANNEL, AMQPClass::Basic(AMQPMethod::Ack(Default::default())))
    }

    #[inline(always)]
    fn tag(&mut self) -> &mut u64 {
        match self {
            Self::Method(_, AMQPClass::Basic(AMQPMethod::Deliver(it))) => &mut it.delivery_tag,
            Self::Method(_, AMQPClass::Basic(AMQPMethod::Ack(it))) => &mut it.delivery_tag,
            _ => panic!("no delivery tag"),
        }
    }
}

fn decoder(row: Row, read: impl Fn(&AMQPFrame, &mut Checksum) + 'static) -> Contender {
    Contender::decoder(row, NAME, move |mut input| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            let (rest, frame) = parse_frame(input).unwrap();
            read(&frame, &mut sum);
            input = rest;
        }
        sum
    })
}

#[inline(always)]
fn delivery(frame: &AMQPFrame, sum: &mut Checksum, read: impl Fn(&BasicProperties, &mut Checksum)) {
    match frame {
        AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Deliver(deliver))) => {
            sum.number(deliver.delivery_tag);
            sum.bytes(deliver.routing_key.as_str());
        }
        AMQPFrame::Header(_, header) => {
            sum.number(header.body_size);
            read(&header.properties, sum);
        }
        AMQPFrame::Body(_, body) => sum.bytes(body),
        _ => {}
    }
}

fn small(frame: &AMQPFrame, sum: &mut Checksum) {
    delivery(frame, sum, |properties, sum| sum.number(properties.delivery_mode().unwrap()));
}

fn rich(frame: &AMQPFrame, sum: &mut Checksum) {
    delivery(frame, sum, |properties, sum| {
        sum.bytes(text(properties.message_id()));
        let headers = properties.headers().as_ref().unwrap();
        if let Some(AMQPValue::LongString(tenant)) = headers.inner().get("tenant") {
            sum.bytes(tenant.as_bytes());
        }
    });
}

/// The crate has no way from a table to a struct, so this looks each header up.
fn three_headers(frame: &AMQPFrame, sum: &mut Checksum) {
    delivery(frame, sum, |properties, sum| {
        let headers = properties.headers().as_ref().unwrap().inner();
        sum.number(headers["attempt"].as_long_int().unwrap() as u64);
        sum.number(headers["created-ms"].as_long_long_int().unwrap() as u64);
        sum.bytes(headers["tenant"].as_long_string().unwrap().as_bytes());
    });
}

fn whole(frame: &AMQPFrame, sum: &mut Checksum) {
    if let AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Deliver(deliver))) = frame {
        sum.bytes(deliver.consumer_tag.as_str());
        sum.number(deliver.redelivered);
        sum.bytes(deliver.exchange.as_str());
    }
    delivery(frame, sum, |properties, sum| {
        sum.bytes(text(properties.content_type()));
        table(properties.headers().as_ref().unwrap(), sum);
        sum.number(properties.delivery_mode().unwrap());
        sum.bytes(text(properties.correlation_id()));
        sum.bytes(text(properties.message_id()));
        sum.number(properties.timestamp().unwrap());
        sum.bytes(text(properties.app_id()));
    });
}

fn text(property: &Option<ShortString>) -> &str {
    property.as_ref().unwrap().as_str()
}

fn table(entries: &FieldTable, sum: &mut Checksum) {
    for (key, value) in entries {
        sum.bytes(key.as_str());
        match value {
            AMQPValue::LongInt(number) => sum.number(*number as u64),
            AMQPValue::LongLongInt(number) => sum.number(*number as u64),
            AMQPValue::LongString(text) => sum.bytes(text.as_bytes()),
            AMQPValue::FieldTable(nested) => table(nested, sum),
            _ => {}
        }
    }
}

fn ack(frame: &AMQPFrame, sum: &mut Checksum) {
    if let AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Ack(ack))) = frame {
        sum.number(ack.delivery_tag);
        sum.number(ack.multiple);
    }
}

// Frames own their contents. The method and the bodies are made into frames beforehand, so that
// the crate is not charged for copying them.

fn prepared<const CONFIRMS: bool>(row: Row, properties: BasicProperties) -> Contender {
    let (method, bodies) = (method(), bodies(row));
    let header = header(&row.workload().messages[0], properties);
    let mut numbers = Numbers::default();
    Contender::encoder(row, NAME, move |_, out| {
        for body in &bodies {
            publish(&method, &header, body, out);
            numbers.count::<CONFIRMS>();
        }
    })
}

fn built(row: Row) -> Contender {
    let (method, bodies) = (method(), bodies(row));
    Contender::encoder(row, NAME, move |messages, out| {
        for (message, body) in messages.iter().zip(&bodies) {
            publish(&method, &header(message, rich_properties(&message.message_id)), body, out);
        }
    })
}

fn publish(method: &AMQPFrame, header: &AMQPFrame, body: &[AMQPFrame], out: &mut Slab) {
    [method, header].into_iter().chain(body).for_each(|frame| frame.write(out));
}

fn method() -> AMQPFrame {
    let publish = Publish {
        exchange: values::EXCHANGE.into(),
        routing_key: values::ROUTING_KEY.into(),
        mandatory: false,
        immediate: false,
    };
    AMQPFrame::Method(CHANNEL, AMQPClass::Basic(AMQPMethod::Publish(publish)))
}

fn header(message: &Message, properties: BasicProperties) -> AMQPFrame {
    let body_size = message.body.len() as u64;
    AMQPFrame::Header(CHANNEL, AMQPContentHeader { class_id: 60, body_size, properties })
}

fn bodies(row: Row) -> Vec<Vec<AMQPFrame>> {
    let frames = |message: &Message| {
        message.body.chunks(BODY_MAX).map(|part| AMQPFrame::Body(CHANNEL, part.to_vec())).collect()
    };
    row.workload().messages.iter().map(frames).collect()
}

fn small_properties() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(values::DELIVERY_MODE)
}

fn rich_properties(message_id: &str) -> BasicProperties {
    let text = |text: &str| AMQPValue::LongString(text.into());
    let mut meta = FieldTable::default();
    meta.insert("region".into(), text(values::REGION));
    meta.insert("shard".into(), AMQPValue::LongInt(values::SHARD));
    let mut headers = FieldTable::default();
    headers.insert("attempt".into(), AMQPValue::LongInt(values::ATTEMPT));
    headers.insert("created-ms".into(), AMQPValue::LongLongInt(values::CREATED_MS));
    headers.insert("meta".into(), AMQPValue::FieldTable(meta));
    headers.insert("priority-class".into(), text(values::PRIORITY_CLASS));
    headers.insert("schema-version".into(), AMQPValue::LongInt(values::SCHEMA_VERSION));
    headers.insert("source".into(), text(values::SOURCE));
    headers.insert("tenant".into(), text(values::TENANT));
    headers.insert("traceparent".into(), text(values::TRACEPARENT));
    small_properties()
        .with_content_type(values::CONTENT_TYPE.into())
        .with_headers(headers)
        .with_correlation_id(values::CORRELATION_ID.into())
        .with_message_id(message_id.into())
        .with_timestamp(values::TIMESTAMP)
        .with_app_id(values::APP_ID.into())
}
