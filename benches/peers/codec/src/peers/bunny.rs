//! `bunny-rs`, through its `protocol` module.

use bunny_rs::protocol::codec::AmqpCodec;
use bunny_rs::protocol::frame::{
    ContentHeader, Frame, encode_publish_direct, parse_frame, serialize_frame,
};
use bunny_rs::protocol::method::{BasicPublishArgs, Method};
use bunny_rs::protocol::properties::{parse_basic_properties, serialize_basic_properties};
use bunny_rs::{BasicProperties, FieldTable, FieldValue};
use harewire_benches::values::{self, BODY_MAX, CHANNEL, Message};
use harewire_benches::{Checksum, Contender, Row};

use super::whole::{self, Numbers, Part};

const NAME: &str = "bunny-rs";

pub(super) fn contenders() -> Vec<Contender> {
    let codec = || AmqpCodec::new_framing(values::FRAME_MAX);
    let first_id = Message::new(0, 0).message_id;
    vec![
        whole::each(Row::W1, NAME, small),
        whole::each(Row::W2, NAME, rich),
        whole::collected(Row::W3, NAME, small),
        whole::each(Row::W4, NAME, small),
        whole::acked(NAME, small),
        whole::confirmed::<Frame>(NAME),
        decoder(Row::W9, ack),
        whole::relayed::<Frame>(NAME),
        prepared::<true>(Row::W6, small_properties()),
        prepared_frames::<true>(Row::W6, small_properties()),
        decoder(Row::A1, small),
        decoder(Row::A2, rich),
        decoder(Row::A2All, whole),
        decoder(Row::A2Mix, rich),
        // `parse_frame` copies each body frame. `AmqpCodec` does not, but it must own its buffer,
        // so it cannot read a shared slice: A3framed shows it.
        decoder(Row::A3, small),
        decoder(Row::A4, ack),
        Contender::framed(Row::A1Framed, NAME, codec(), |frame, sum| small(&frame, sum)),
        Contender::framed(Row::A2Framed, NAME, codec(), |frame, sum| rich(&frame, sum)),
        Contender::framed(Row::A3Framed, NAME, codec(), |frame, sum| small(&frame, sum)),
        prepared::<false>(Row::E1, small_properties()),
        prepared_frames::<false>(Row::E1, small_properties()),
        prepared::<false>(Row::E1Large, small_properties()),
        prepared::<false>(Row::E2Pre, rich_properties(&first_id)),
        prepared_frames::<false>(Row::E2Pre, rich_properties(&first_id)),
        Contender::encoder(Row::E2Built, NAME, |messages, out| {
            for message in messages {
                publish(message, &rich_properties(&message.message_id), out);
            }
        }),
    ]
}

impl Part for Frame {
    #[inline(always)]
    fn take(input: &mut &[u8]) -> Self {
        let (rest, frame) = parse_frame(input).unwrap();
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

    type Out = Vec<u8>;

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        serialize_frame(self, out).unwrap();
    }

    #[inline(always)]
    fn set_channel(&mut self, to: u16) {
        if let Self::Method(channel, _) | Self::Header(channel, _) | Self::Body(channel, _) = self {
            *channel = to;
        }
    }

    fn new_ack() -> Self {
        Self::Method(CHANNEL, Box::new(Method::BasicAck { delivery_tag: 0, multiple: false }))
    }

    #[inline(always)]
    fn tag(&mut self) -> &mut u64 {
        let Self::Method(_, method) = self else { panic!("not a method") };
        match &mut **method {
            Method::BasicDeliver { delivery_tag, .. } | Method::BasicAck { delivery_tag, .. } => {
                delivery_tag
            }
            _ => panic!("no delivery tag"),
        }
    }
}

fn decoder(row: Row, read: impl Fn(&Frame, &mut Checksum) + 'static) -> Contender {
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
fn delivery(frame: &Frame, sum: &mut Checksum, read: impl Fn(&BasicProperties, &mut Checksum)) {
    match frame {
        Frame::Method(_, method) => {
            if let Method::BasicDeliver { delivery_tag, routing_key, .. } = &**method {
                sum.number(*delivery_tag);
                sum.bytes(routing_key);
            }
        }
        Frame::Header(_, header) => {
            sum.number(header.body_size);
            read(&parse_basic_properties(&header.properties_raw).unwrap().1, sum);
        }
        Frame::Body(_, body) => sum.bytes(body),
        Frame::Heartbeat => {}
    }
}

fn small(frame: &Frame, sum: &mut Checksum) {
    delivery(frame, sum, |properties, sum| {
        sum.number(properties.get_delivery_mode().unwrap() as u8);
    });
}

fn rich(frame: &Frame, sum: &mut Checksum) {
    delivery(frame, sum, |properties, sum| {
        sum.bytes(properties.get_message_id().unwrap());
        if let Some(FieldValue::LongString(text)) = properties.get_headers().unwrap().get("tenant")
        {
            sum.bytes(text);
        }
    });
}

fn whole(frame: &Frame, sum: &mut Checksum) {
    if let Frame::Method(_, method) = frame
        && let Method::BasicDeliver { consumer_tag, redelivered, exchange, .. } = &**method
    {
        sum.bytes(consumer_tag);
        sum.number(*redelivered);
        sum.bytes(exchange);
    }
    delivery(frame, sum, |properties, sum| {
        sum.bytes(properties.get_content_type().unwrap());
        table(properties.get_headers().unwrap(), sum);
        sum.number(properties.get_delivery_mode().unwrap() as u8);
        sum.bytes(properties.get_correlation_id().unwrap());
        sum.bytes(properties.get_message_id().unwrap());
        sum.number(properties.get_timestamp().unwrap());
        sum.bytes(properties.get_app_id().unwrap());
    });
}

fn table(entries: &FieldTable, sum: &mut Checksum) {
    for (key, value) in entries.iter() {
        sum.bytes(key);
        match value {
            FieldValue::I32(number) => sum.number(*number as u64),
            FieldValue::I64(number) => sum.number(*number as u64),
            FieldValue::LongString(text) => sum.bytes(text),
            FieldValue::Table(nested) => table(nested, sum),
            _ => {}
        }
    }
}

fn ack(frame: &Frame, sum: &mut Checksum) {
    if let Frame::Method(_, method) = frame
        && let Method::BasicAck { delivery_tag, multiple } = **method
    {
        sum.number(delivery_tag);
        sum.number(multiple);
    }
}

/// The one call that the crate's own client publishes with.
fn prepared<const CONFIRMS: bool>(row: Row, properties: BasicProperties) -> Contender {
    let mut numbers = Numbers::default();
    Contender::encoder(row, NAME, move |messages, out| {
        for message in messages {
            publish(message, &properties, out);
            numbers.count::<CONFIRMS>();
        }
    })
}

#[inline(always)]
fn publish(message: &Message, properties: &BasicProperties, out: &mut Vec<u8>) {
    let Message { exchange, routing_key, body, .. } = message;
    encode_publish_direct(out, CHANNEL, exchange, routing_key, false, properties, body, BODY_MAX)
        .unwrap();
}

/// Frame by frame, with the properties serialized once and the bodies already held as frames.
fn prepared_frames<const CONFIRMS: bool>(row: Row, properties: BasicProperties) -> Contender {
    let mut raw = Vec::new();
    serialize_basic_properties(&properties, &mut raw).unwrap();
    let messages = &row.workload().messages;
    let arguments = BasicPublishArgs {
        exchange: values::EXCHANGE.into(),
        routing_key: values::ROUTING_KEY.into(),
        mandatory: false,
        immediate: false,
    };
    let method = Frame::Method(CHANNEL, Box::new(Method::BasicPublish(Box::new(arguments))));
    let body_size = messages[0].body.len() as u64;
    let header = Frame::Header(
        CHANNEL,
        ContentHeader { class_id: 60, body_size, properties_raw: raw.into() },
    );
    let bodies: Vec<_> =
        messages.iter().map(|message| Frame::Body(CHANNEL, message.body.clone().into())).collect();

    let mut numbers = Numbers::default();
    Contender::encoder(row, NAME, move |_, out| {
        for body in &bodies {
            for frame in [&method, &header, body] {
                serialize_frame(frame, out).unwrap();
            }
            numbers.count::<CONFIRMS>();
        }
    })
}

fn small_properties() -> BasicProperties {
    BasicProperties::default().persistent()
}

fn rich_properties(message_id: &str) -> BasicProperties {
    // A static string is shared, where `From<&str>` would copy it.
    let text = |text: &'static str| FieldValue::LongString(text.into());
    let mut meta = FieldTable::with_capacity(2);
    meta.insert("region", text(values::REGION));
    meta.insert("shard", values::SHARD);
    let mut headers = FieldTable::with_capacity(8);
    headers.insert("attempt", values::ATTEMPT);
    headers.insert("created-ms", values::CREATED_MS);
    headers.insert("meta", meta);
    headers.insert("priority-class", text(values::PRIORITY_CLASS));
    headers.insert("schema-version", values::SCHEMA_VERSION);
    headers.insert("source", text(values::SOURCE));
    headers.insert("tenant", text(values::TENANT));
    headers.insert("traceparent", text(values::TRACEPARENT));
    small_properties()
        .content_type(values::CONTENT_TYPE)
        .headers(headers)
        .correlation_id(values::CORRELATION_ID)
        .message_id(message_id)
        .timestamp(values::TIMESTAMP)
        .app_id(values::APP_ID)
}
