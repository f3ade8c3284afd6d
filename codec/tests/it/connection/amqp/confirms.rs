//! Which publish a confirm or a return settles.

use harewire_codec::SendError;
use harewire_codec::amqp::{ClientEvent, Properties, PropertyFields, TableBuf, Value};
use harewire_codec::amqp::{basic, confirm, queue};
use harewire_testbed::unique_name;

use super::{Client, client, declare, message, method, opened};
use crate::connection::NOTHING;

/// A client that has published each of `bodies` as mandatory, in confirm mode.
fn published(bodies: &[&str]) -> Client {
    let (mut client, _) = opened();
    client.send(1, confirm::Select { nowait: true }).unwrap();
    for &body in bodies {
        let method = basic::Publish { mandatory: true, ..Default::default() };
        client.publish(1, method, Properties::EMPTY, body).unwrap();
    }
    client.written();
    client
}

fn ack(delivery_tag: u64, multiple: bool) -> Vec<u8> {
    method(1, basic::Ack { delivery_tag, multiple })
}

#[test]
fn overlapping_confirms_settle_each_publish_once() {
    let mut client = published(&["x"; 15]);
    let wire = [ack(6, false), ack(10, false), ack(14, false), ack(13, true)].concat();
    let expected = ["6", "10", "14", "1..=5", "7..=9", "11..=13"].map(|n| format!("1 ack {n}"));
    assert_eq!(client.feed(&wire), expected);
    assert_eq!(client.feed(&[ack(14, true), ack(3, false), ack(16, false)].concat()), NOTHING);
    assert_eq!(client.feed(&ack(0, true)), ["1 ack 15"]);
}

#[test]
fn one_return_fails_one_publish() {
    let mut client = published(&["a", "ping", "ping", "ping"]);
    let wire = [message(1, basic::Return::default(), b"ping").concat(), ack(3, false)].concat();
    assert_eq!(client.feed(&wire), ["1 returned 4", "1 unroutable 3"]);
    assert_eq!(client.feed(&ack(4, true)), ["1 ack 1..=2", "1 ack 4"]);
}

#[test]
fn a_header_that_rabbitmq_cannot_read_fails_alone_and_takes_no_number() {
    let mut client = published(&[]);
    let headers = TableBuf::new().with("ratio", f64::NAN).unwrap();
    let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
    let prepared = harewire_codec::amqp::PropertiesBuf::new(&fields).unwrap();
    for outcome in [
        client.publish(1, Default::default(), fields, "x").map(drop),
        client.publish(1, Default::default(), prepared.view(), "x").map(drop),
        client.call(1, queue::Declare { arguments: headers.view(), ..declare("q") }).map(drop),
    ] {
        assert!(matches!(outcome, Err(SendError::BadValue { .. })), "{outcome:?}");
    }
    assert_eq!(client.sent(), NOTHING);
    assert_eq!(client.publish(1, Default::default(), Properties::EMPTY, "x"), Ok(Some(1)));
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_returns_are_told_apart_by_their_headers() {
    let (mut live, name) = (super::rabbitmq(client(|_| ())), unique_name("returns"));
    let wanted = TableBuf::new().with("to", name.as_str()).unwrap();
    let (queue, exchange) = (name.as_str().into(), "amq.headers".into());
    live.end.call(1, queue::Declare { exclusive: true, ..declare(&name) }).unwrap();
    let bind = queue::Bind { queue, exchange, arguments: wanted.view(), ..Default::default() };
    live.end.call(1, bind).unwrap();
    live.end.call(1, confirm::Select::default()).unwrap();
    for to in [&name, &name, "nobody", &name] {
        // The broker sorts the keys and changes the tag of the integer.
        let mut headers = TableBuf::new().with("z", Value::SpecI64(1)).unwrap();
        headers.push("to", to).unwrap();
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        let method = basic::Publish { exchange, mandatory: true, ..Default::default() };
        live.end.publish(1, method, fields, "ping").unwrap();
    }
    let mut outcomes = std::collections::BTreeMap::new();
    while outcomes.len() < 4 {
        let read = live.exchange();
        let note = |_: &mut _, event: ClientEvent<'_>| {
            if let ClientEvent::Confirm(confirm) = event {
                outcomes.extend(confirm.numbers().map(|number| (number, confirm.is_ok())));
            }
        };
        live.end.handle(&read, note).unwrap();
    }
    assert!(outcomes.into_values().eq([true, true, false, true]));
}
