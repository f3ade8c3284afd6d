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
fn a_nack_leaves_the_return_to_an_identical_publish() {
    for (nacked, acked) in [(1, 2), (2, 1)] {
        let nack = method(1, basic::Nack { delivery_tag: nacked, ..Default::default() });
        let wire = [message(1, basic::Return::default(), b"x").concat(), nack, ack(acked, false)];
        let expected = [format!("1 nack {nacked}"), format!("1 unroutable {acked}")];
        assert_eq!(published(&["x", "x"]).feed(&wire.concat())[1..], expected);
    }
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
    // With the lower limit, the returned body is skipped.
    [1000, 1].into_iter().for_each(return_one_of_four);
}

fn return_one_of_four(body_size: usize) {
    let client = client(|o| o.limits.body_size = body_size);
    let (mut live, name) = (super::rabbitmq(client), unique_name("returns"));
    let wanted = TableBuf::new().with("to", name.as_str()).unwrap();
    let (queue, exchange) = (name.as_str().into(), "amq.headers".into());
    live.end.call(1, queue::Declare { exclusive: true, ..declare(&name) }).unwrap();
    let bind = queue::Bind { queue, exchange, arguments: wanted.view(), ..Default::default() };
    live.end.call(1, bind).unwrap();
    live.end.call(1, confirm::Select::default()).unwrap();
    for to in [&name, &name, "nobody", &name] {
        // The broker sorts the keys, changes the tag of the integer and removes `BCC`.
        let mut headers = TableBuf::new().with("z", Value::SpecI64(1)).unwrap();
        headers.push("to", to).unwrap();
        headers.push("BCC", &harewire_codec::amqp::ArrayBuf::new().with("b").unwrap()).unwrap();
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
