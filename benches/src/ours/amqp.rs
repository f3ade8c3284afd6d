//! The AMQP 0-9-1 rows.

use harewire_codec::amqp::{
    Content, Frame, FrameBatchCodec, FrameCodec, Frames, Method, Properties, PropertiesBuf,
};
use harewire_codec::amqp::{PropertyFields, Table, TableBuf, Value, basic};
use harewire_codec::{DecodeError, EncodeError};

use super::decoder::decoder;
use crate::values::{self, Message};
use crate::{Checksum, Contender, HAREWIRE, Row};

type Read = Result<(), DecodeError>;

pub(super) fn contenders() -> Vec<Contender> {
    let small = PropertiesBuf::new(&PropertyFields {
        delivery_mode: Some(values::DELIVERY_MODE),
        ..Default::default()
    });
    let (small, mut rich) = (small.expect("short fields"), Rich::default());
    let prepared = rich.build(&Row::E2Pre.workload().messages[0]).expect("short fields").into();
    let mut all = vec![
        decoder(Row::A1, small_deliveries),
        decoder(Row::A2, rich_deliveries),
        decoder(Row::A2All, whole_deliveries),
        decoder(Row::A2Mix, rich_deliveries),
        decoder(Row::A3, small_deliveries),
        decoder(Row::A4, acks),
        publisher(Row::E1, small.clone()),
        publisher(Row::E2Pre, prepared),
        publisher(Row::E1Large, small),
        Contender::encoder(Row::E2Built, HAREWIRE, move |messages, out: &mut Vec<u8>| {
            for message in messages {
                publish(message, rich.build(message).expect("short fields"), out)
                    .expect("short fields");
            }
        }),
    ];
    all.extend(framed::<false>(Row::A1Framed));
    all.extend(framed::<true>(Row::A2Framed));
    all.extend(framed::<false>(Row::A3Framed));
    all
}

fn framed<const RICH: bool>(row: Row) -> [Contender; 2] {
    [
        Contender::framed(row, HAREWIRE, FrameBatchCodec::new(), |batch, sum| {
            add_all::<RICH>(batch.iter(), sum).expect("valid frames");
        }),
        Contender::framed(row, "harewire-frames", FrameCodec::new(), |frame, sum| {
            add::<RICH>(frame.view(), sum).expect("valid frames");
        }),
    ]
}

fn small_deliveries(input: &[u8]) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    add_all::<false>(Frames::new(input), &mut sum)?;
    Ok(sum)
}

fn rich_deliveries(input: &[u8]) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    add_all::<true>(Frames::new(input), &mut sum)?;
    Ok(sum)
}

/// This and `add` stand for the body of one loop, which several rows share.
#[inline(always)]
fn add_all<const RICH: bool>(frames: Frames<'_>, sum: &mut Checksum) -> Read {
    for frame in frames {
        add::<RICH>(frame?, sum)?;
    }
    Ok(())
}

#[inline(always)]
fn add<const RICH: bool>(frame: Frame<'_>, sum: &mut Checksum) -> Read {
    match frame {
        Frame::Method { method: Method::BasicDeliver(deliver), .. } => {
            sum.number(deliver.delivery_tag);
            sum.bytes(deliver.routing_key);
        }
        Frame::Header { header, .. } if RICH => {
            sum.number(header.body_size);
            sum.bytes(header.properties.message_id()?.unwrap_or_default());
            if let Some(Value::String(tenant)) =
                header.properties.headers()?.unwrap_or_default().get("tenant")?
            {
                sum.bytes(tenant);
            }
        }
        Frame::Header { header, .. } => {
            sum.number(header.body_size);
            sum.number(header.properties.delivery_mode()?.unwrap_or(0));
        }
        Frame::Body { payload, .. } => sum.bytes(payload),
        _ => {}
    }
    Ok(())
}

fn whole_deliveries(input: &[u8]) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    for frame in Frames::new(input) {
        match frame? {
            Frame::Method { method: Method::BasicDeliver(deliver), .. } => {
                sum.bytes(deliver.consumer_tag);
                sum.number(deliver.delivery_tag);
                sum.number(deliver.redelivered);
                sum.bytes(deliver.exchange);
                sum.bytes(deliver.routing_key);
            }
            Frame::Header { header, .. } => {
                sum.number(header.body_size);
                add_fields(header.properties, &mut sum)?;
            }
            Frame::Body { payload, .. } => sum.bytes(payload),
            _ => {}
        }
    }
    Ok(sum)
}

fn add_fields(properties: Properties<'_>, sum: &mut Checksum) -> Read {
    let fields = properties.fields()?;
    sum.bytes(fields.content_type.unwrap_or_default());
    sum.bytes(fields.content_encoding.unwrap_or_default());
    sum.number(fields.delivery_mode.unwrap_or(0));
    sum.number(fields.priority.unwrap_or(0));
    sum.bytes(fields.correlation_id.unwrap_or_default());
    sum.bytes(fields.reply_to.unwrap_or_default());
    sum.bytes(fields.expiration.unwrap_or_default());
    sum.bytes(fields.message_id.unwrap_or_default());
    sum.number(fields.timestamp.unwrap_or(0));
    sum.bytes(fields.kind.unwrap_or_default());
    sum.bytes(fields.user_id.unwrap_or_default());
    sum.bytes(fields.app_id.unwrap_or_default());
    sum.bytes(fields.cluster_id.unwrap_or_default());
    add_table(fields.headers.unwrap_or_default(), sum)
}

fn add_table(table: Table<'_>, sum: &mut Checksum) -> Read {
    for entry in table {
        let (key, value) = entry?;
        sum.bytes(key);
        match value {
            Value::I32(number) => sum.number(number as u64),
            Value::I64(number) => sum.number(number as u64),
            Value::String(text) => sum.bytes(text),
            Value::Table(nested) => add_table(nested, sum)?,
            _ => {}
        }
    }
    Ok(())
}

fn acks(input: &[u8]) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    for frame in Frames::new(input) {
        if let Frame::Method { method: Method::BasicAck(ack), .. } = frame? {
            sum.number(ack.delivery_tag);
            sum.number(ack.multiple);
        }
    }
    Ok(sum)
}

fn publisher(row: Row, properties: PropertiesBuf) -> Contender {
    Contender::encoder(row, HAREWIRE, move |messages, out: &mut Vec<u8>| {
        for message in messages {
            publish(message, properties.view(), out).expect("short fields");
        }
    })
}

#[inline(always)]
fn publish(
    message: &Message,
    properties: Properties<'_>,
    out: &mut Vec<u8>,
) -> Result<(), EncodeError> {
    let (exchange, routing_key) = (message.exchange.into(), message.routing_key.into());
    let method = basic::Publish { exchange, routing_key, ..Default::default() };
    Content { channel: values::CHANNEL, method, properties, body: &message.body }
        .encode(out, values::FRAME_MAX)
}

/// The buffers that a rich message's properties are built in.
#[derive(Default)]
struct Rich {
    meta: TableBuf,
    headers: TableBuf,
    properties: PropertiesBuf,
}

impl Rich {
    fn build(&mut self, message: &Message) -> Result<Properties<'_>, EncodeError> {
        let Self { meta, headers, properties } = self;
        meta.clear();
        meta.push("region", values::REGION)?;
        meta.push("shard", values::SHARD)?;
        headers.clear();
        headers.push("attempt", values::ATTEMPT)?;
        headers.push("created-ms", values::CREATED_MS)?;
        headers.push("meta", meta.view())?;
        headers.push("priority-class", values::PRIORITY_CLASS)?;
        headers.push("schema-version", values::SCHEMA_VERSION)?;
        headers.push("source", values::SOURCE)?;
        headers.push("tenant", values::TENANT)?;
        headers.push("traceparent", values::TRACEPARENT)?;
        properties.set(&PropertyFields {
            content_type: Some(values::CONTENT_TYPE.into()),
            headers: Some(headers.view()),
            delivery_mode: Some(values::DELIVERY_MODE),
            correlation_id: Some(values::CORRELATION_ID.into()),
            message_id: Some(message.message_id.as_str().into()),
            timestamp: Some(values::TIMESTAMP),
            app_id: Some(values::APP_ID.into()),
            ..Default::default()
        })?;
        Ok(properties.view())
    }
}
