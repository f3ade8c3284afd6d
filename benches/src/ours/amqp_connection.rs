//! The rows that go through open AMQP 0-9-1 connections.

use std::hint::black_box;

use bytes::Bytes;
use harewire_codec::DecodeError;
use harewire_codec::amqp::{
    ClientConnection, ClientEvent, ConfirmTracker, Delivery, Frame, Method,
};
use harewire_codec::amqp::{Properties, PropertiesBuf, PropertyFields, ServerEvent, Value, basic};

use super::open::{self, NOW, Result, Written, receiver, sender};
use crate::values::{self, CHANNEL, Message};
use crate::{Checksum, Contender, HAREWIRE, Row};

type Read = std::result::Result<(), DecodeError>;

pub(super) fn contenders() -> Vec<Contender> {
    vec![
        borrowed::<false>(Row::W1),
        borrowed::<true>(Row::W2),
        owned(),
        borrowed::<false>(Row::W4),
        borrowed::<false>(Row::W1Mixed),
        answered::<true>(Row::W7),
        answered::<false>(Row::W7Nack),
        publisher(),
        mandatory_publisher(),
        confirms(Row::W8),
        confirms(Row::W8Mixed),
        tracked_confirms(),
        returns(),
        caller(Row::W1Get, |_| basic::Get { queue: values::QUEUE.into(), ..Default::default() }),
        caller(Row::W1Call, |id| basic::Qos { prefetch_count: id, ..Default::default() }),
        publishes(),
        requests(Row::W9),
        requests(Row::W9Nack),
        requests(Row::W9Call),
        deliverer(),
        sender(Row::W8Server, open::amqp().1, |server, message| {
            Ok(server.send(CHANNEL, basic::Ack { delivery_tag: message.id, multiple: false })?)
        }),
        relay(),
    ]
}

fn borrowed<const RICH: bool>(row: Row) -> Contender {
    receiver(row, open::amqp().0, |_, event, sum| {
        if let ClientEvent::Delivery(delivery) = event {
            add::<RICH>(&delivery, sum)?;
        }
        Ok(())
    })
}

fn answered<const ACK: bool>(row: Row) -> Contender {
    receiver(row, open::amqp().0, |client, event, sum| {
        let ClientEvent::Delivery(delivery) = event else { return Ok(()) };
        add::<false>(&delivery, sum)?;
        if ACK {
            client.send(delivery.channel(), delivery.ack())?;
        } else {
            let delivery_tag = delivery.delivery_tag();
            let nack = basic::Nack { delivery_tag, multiple: false, requeue: false };
            client.send(delivery.channel(), nack)?;
        }
        Ok(())
    })
}

fn owned() -> Contender {
    let ((mut connection, _), mut kept) = (open::amqp(), Vec::new());
    // The row's own bytes are static, and sharing those would count no references.
    let read = Bytes::copy_from_slice(&Row::W3.workload().wire);
    let mut receive = move || -> Result<Checksum> {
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
    };
    Contender::decoder(Row::W3, HAREWIRE, move |_| receive().expect("valid frames"))
}

/// This stands for the body of one loop, which several rows share.
#[inline(always)]
fn add<const RICH: bool>(delivery: &Delivery<'_>, sum: &mut Checksum) -> Read {
    let method = delivery.method();
    sum.number(method.delivery_tag);
    sum.bytes(method.routing_key);
    sum.number(delivery.body_size() as u64);
    add_properties::<RICH>(delivery.properties(), sum)?;
    delivery.pieces().for_each(|piece| sum.bytes(piece));
    Ok(())
}

#[inline(always)]
fn add_properties<const RICH: bool>(properties: Properties<'_>, sum: &mut Checksum) -> Read {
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

fn small_properties() -> PropertiesBuf {
    let fields =
        PropertyFields { delivery_mode: Some(values::DELIVERY_MODE), ..Default::default() };
    PropertiesBuf::new(&fields).expect("short fields")
}

#[inline(always)]
fn publish(message: &Message, mandatory: bool) -> basic::Publish<'static> {
    let (exchange, routing_key) = (message.exchange.into(), message.routing_key.into());
    basic::Publish { exchange, routing_key, mandatory, ..Default::default() }
}

fn publisher() -> Contender {
    let (properties, mut published) = (small_properties(), 0);
    sender(Row::W6, open::amqp().0, move |client, message| {
        let number =
            client.publish(CHANNEL, publish(message, false), &properties, &message.body)?;
        published += 1;
        assert!(number == Some(published));
        Ok(())
    })
}

/// The connection remembers a mandatory publish until its confirm, so one confirm follows each hundred.
fn mandatory_publisher() -> Contender {
    let (properties, mut confirm) = (small_properties(), Vec::new());
    sender(Row::W6Mandatory, open::amqp().0, move |client, message| {
        let number = client.publish(CHANNEL, publish(message, true), &properties, &message.body)?;
        if let (100, Some(delivery_tag)) = (message.id, number) {
            confirm.clear();
            Frame::method(CHANNEL, basic::Ack { delivery_tag, multiple: true })
                .encode(&mut confirm)?;
            assert!(client.handle_input(&mut &confirm[..], NOW)?.is_some());
        }
        Ok(())
    })
}

/// Publishes an empty message, discards it, and returns its number.
fn take_number(client: &mut ClientConnection) -> u64 {
    let number = client.publish(CHANNEL, basic::Publish::default(), Properties::EMPTY, b"");
    open::discard(client.output());
    number.expect("short fields").expect("confirm mode")
}

fn confirms(row: Row) -> Contender {
    let publish = |client: &mut _, count| (0..count).for_each(|_| _ = take_number(client));
    Contender::settler(row, HAREWIRE, open::amqp().0, publish, |client, mut input| {
        let mut sum = Checksum::default();
        while let Some(event) = client.handle_input(&mut input, NOW).expect("valid frames") {
            if let ClientEvent::Confirm(confirm) = event {
                confirm.numbers().for_each(|number| sum.number(number));
            }
        }
        sum
    })
}

/// Also takes a value of the application's for each publish out of a `ConfirmTracker`.
fn tracked_confirms() -> Contender {
    let publish = |(client, tracker): &mut (_, ConfirmTracker<u64>), count| {
        for _ in 0..count {
            let number = take_number(client);
            tracker.handle_publish(number, number).expect("rising numbers");
        }
    };
    let state = (open::amqp().0, ConfirmTracker::new());
    Contender::settler(
        Row::W8,
        "harewire-tracker",
        state,
        publish,
        |(client, tracker), mut input| {
            let mut sum = Checksum::default();
            while let Some(event) = client.handle_input(&mut input, NOW).expect("valid frames") {
                if let ClientEvent::Confirm(confirm) = event {
                    let settled = tracker.handle_confirm(confirm.delivery_tag, confirm.multiple);
                    settled.for_each(|(_, value)| sum.number(value));
                }
            }
            sum
        },
    )
}

fn returns() -> Contender {
    receiver(Row::W1Return, open::amqp().0, |_, event, sum| {
        if let ClientEvent::Returned(message) = event {
            sum.bytes(message.body());
        }
        Ok(())
    })
}

/// Sends one request at a time, and takes its reply.
fn caller<M: Into<Method<'static>>>(row: Row, request: impl Fn(u16) -> M + 'static) -> Contender {
    let (mut client, _) = open::amqp();
    Contender::responder(row, HAREWIRE, move |mut input, out: &mut Written| {
        let mut sum = Checksum::default();
        out.swap(&mut client);
        for id in 1..=100 {
            client.call(CHANNEL, request(id)).expect("short fields");
            match client.handle_input(&mut input, NOW).expect("valid frames") {
                Some(ClientEvent::Fetched { message, .. }) => sum.bytes(message.body()),
                Some(ClientEvent::Reply { .. }) => sum.number(1u8),
                _ => {}
            }
        }
        out.swap(&mut client);
        sum
    })
}

fn publishes() -> Contender {
    receiver(Row::W1Server, open::amqp().1, |_, event, sum| {
        if let ServerEvent::Publish { message, number, .. } = event {
            sum.number(number.is_some());
            sum.bytes(message.method().routing_key);
            sum.number(message.body_size() as u64);
            add_properties::<false>(message.properties(), sum)?;
            message.pieces().for_each(|piece| sum.bytes(piece));
        }
        Ok(())
    })
}

fn requests(row: Row) -> Contender {
    receiver(row, open::amqp().1, |server, event, sum| {
        let ServerEvent::Request { channel, method, .. } = event else { return Ok(()) };
        match method {
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                sum.number(delivery_tag);
                sum.number(multiple);
            }
            Method::BasicQos(qos) => {
                sum.number(qos.prefetch_count);
                server.send(channel, basic::QosOk {})?;
            }
            _ => {}
        }
        Ok(())
    })
}

fn deliverer() -> Contender {
    let properties = small_properties();
    sender(Row::W6Server, open::amqp().1, move |server, message| {
        let method = basic::Deliver {
            consumer_tag: values::CONSUMER_TAG.into(),
            delivery_tag: message.id,
            redelivered: false,
            exchange: message.exchange.into(),
            routing_key: message.routing_key.into(),
        };
        Ok(server.send_message(CHANNEL, method, &properties, &message.body)?)
    })
}

fn relay() -> Contender {
    let (mut upstream, mut server) = (open::amqp().0, open::amqp().1);
    Contender::responder(Row::W10, HAREWIRE, move |mut input, out: &mut Written| {
        let mut sum = Checksum::default();
        out.swap(&mut upstream);
        while let Some(event) = server.handle_input(&mut input, NOW).expect("valid frames") {
            if let ServerEvent::Publish { message: m, .. } = &event {
                let sent = upstream.publish(values::OTHER_CHANNEL, m.method(), m.properties(), m);
                sum.number(sent.is_ok());
            }
        }
        out.swap(&mut upstream);
        sum
    })
}
