//! The rows of whole messages, through open connections.

use std::error::Error;
use std::hint::black_box;
use std::mem;

use bytes::{Buf, Bytes};
use harewire_codec::amqp::{
    ClientEvent, Delivery, Properties, PropertiesBuf, PropertyFields, ServerEvent, Value, basic,
};
use harewire_codec::stream::{self, Scratch};
use harewire_codec::{DecodeError, SendBuffer, message};

use super::open::{self, NOW};
use crate::{Buffer, Checksum, Contender, HAREWIRE, Row, values};

pub(super) fn contenders() -> Vec<Contender> {
    vec![
        borrowed::<false>(Row::W1),
        borrowed::<true>(Row::W2),
        owned(),
        borrowed::<false>(Row::W4),
        chunks(),
        publisher(),
        server(),
        borrowed::<false>(Row::W1Mixed),
    ]
}

fn reader(
    row: Row,
    mut read: impl FnMut(&[u8]) -> Result<Checksum, Box<dyn Error>> + 'static,
) -> Contender {
    Contender::decoder(row, HAREWIRE, move |input| read(input).expect("valid frames"))
}

fn borrowed<const RICH: bool>(row: Row) -> Contender {
    let (mut connection, _) = open::amqp();
    reader(row, move |mut input| {
        let mut sum = Checksum::default();
        while let Some(event) = connection.handle_input(&mut input, NOW)? {
            if let ClientEvent::Delivery(delivery) = event {
                add::<RICH>(&delivery, &mut sum)?;
            }
        }
        Ok(sum)
    })
}

fn owned() -> Contender {
    let ((mut connection, _), mut kept) = (open::amqp(), Vec::new());
    // The row's own bytes are static, and sharing those would count no references.
    let read = Bytes::copy_from_slice(&Row::W3.workload().wire);
    reader(Row::W3, move |_| {
        let mut input = black_box(&read[..]);
        while let Some(event) = connection.handle_input(&mut input, NOW)? {
            if let ClientEvent::Delivery(delivery) = event {
                kept.push(delivery.keep(&read));
            }
        }
        let mut sum = Checksum::default();
        for delivery in black_box(&mut kept).drain(..) {
            add::<false>(&delivery, &mut sum)?;
        }
        Ok(sum)
    })
}

/// This stands for the body of one loop, which several rows share.
#[inline(always)]
fn add<const RICH: bool>(delivery: &Delivery<'_>, sum: &mut Checksum) -> Result<(), DecodeError> {
    let method = delivery.method();
    sum.number(method.delivery_tag);
    sum.bytes(method.routing_key);
    sum.number(delivery.body_size() as u64);
    add_properties::<RICH>(delivery.properties(), sum)?;
    delivery.pieces().for_each(|piece| sum.bytes(piece));
    Ok(())
}

#[inline(always)]
fn add_properties<const RICH: bool>(
    properties: Properties<'_>,
    sum: &mut Checksum,
) -> Result<(), DecodeError> {
    if !RICH {
        sum.number(properties.delivery_mode()?.unwrap_or(0));
        return Ok(());
    }
    sum.bytes(properties.message_id()?.unwrap_or_default());
    if let Some(Value::String(tenant)) = properties.headers()?.unwrap_or_default().get("tenant")? {
        sum.bytes(tenant);
    }
    Ok(())
}

fn server() -> Contender {
    let (_, mut connection) = open::amqp();
    reader(Row::W1Server, move |mut input| {
        let mut sum = Checksum::default();
        while let Some(event) = connection.handle_input(&mut input, NOW)? {
            if let ServerEvent::Publish { message, number, .. } = event {
                sum.number(number.is_some());
                sum.bytes(message.method().routing_key);
                sum.number(message.body_size() as u64);
                add_properties::<false>(message.properties(), &mut sum)?;
                message.pieces().for_each(|piece| sum.bytes(piece));
            }
        }
        Ok(sum)
    })
}

fn chunks() -> Contender {
    let (mut connection, mut scratch) = (open::stream(), Scratch::new());
    reader(Row::W5, move |mut input| {
        let mut sum = Checksum::default();
        while let Some(event) = connection.handle_input(&mut input, NOW)? {
            let stream::ClientEvent::Delivery { deliver, .. } = event else { continue };
            let mut records = deliver.chunk().records(&mut scratch)?;
            while let Some(record) = records.next_record()? {
                sum.bytes(message::Message::from_bytes(record.data).data()?.unwrap_or_default());
            }
            connection.finish_chunk(deliver.subscription_id());
        }
        sum.bytes(connection.output().chunk());
        let written = connection.output().len();
        connection.output().advance(written);
        Ok(sum)
    })
}

fn publisher() -> Contender {
    let ((mut connection, _), mut published) = (open::amqp(), 0);
    let fields =
        PropertyFields { delivery_mode: Some(values::DELIVERY_MODE), ..Default::default() };
    let properties = PropertiesBuf::new(&fields).expect("short fields");
    Contender::encoder(Row::W6, HAREWIRE, move |messages, out: &mut Written| {
        mem::swap(connection.output(), &mut out.0);
        for message in messages {
            let (exchange, routing_key) = (message.exchange.into(), message.routing_key.into());
            let method = basic::Publish { exchange, routing_key, ..Default::default() };
            let number =
                connection.publish(values::CHANNEL, method, properties.view(), &message.body);
            published += 1;
            assert!(number.expect("short fields") == Some(published));
        }
        mem::swap(connection.output(), &mut out.0);
    })
}

/// A connection's output, taken out as a driver does to write it.
#[derive(Default)]
struct Written(SendBuffer);

impl AsRef<[u8]> for Written {
    fn as_ref(&self) -> &[u8] {
        self.0.chunk()
    }
}

impl Buffer for Written {
    fn clear(&mut self) {
        self.0.advance(self.0.len());
    }
}
