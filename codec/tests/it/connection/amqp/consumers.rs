//! A consumer's life, and which deliveries go back to their queue.

use harewire_codec::amqp::{ClientConnection, PropertyFields, basic, confirm, queue};
use harewire_codec::amqp::{ClientEvent, ConsumerId, Delivery, OffsetSpec, Properties, TableBuf};
use harewire_testbed::unique_name;
use proptest::collection::vec;
use proptest::prelude::any;

use super::{Client, client, declare, message, method, opened};
use crate::connection::NOTHING;
use crate::connection::live::Live;
use crate::support::check;

fn consume<'a>(queue: &'a str, tag: &'a str) -> basic::Consume<'a> {
    basic::Consume { queue: queue.into(), consumer_tag: tag.into(), ..Default::default() }
}

fn consume_ok(tag: &str) -> Vec<u8> {
    method(1, basic::ConsumeOk { consumer_tag: tag.into() })
}

fn cancel_ok(tag: &str) -> Vec<u8> {
    method(1, basic::CancelOk { consumer_tag: tag.into() })
}

fn delivery(tag: &str, delivery_tag: u64) -> Vec<u8> {
    let method = basic::Deliver { consumer_tag: tag.into(), delivery_tag, ..Default::default() };
    message(1, method, b"x").concat()
}

/// A client whose consumer `a` is active.
fn consuming(queue_reused_tags: bool) -> (Client, ConsumerId) {
    let client = client(|o| o.queue_reused_tags = queue_reused_tags);
    let (mut client, _) = super::join_with_channels(client, super::server(|_| ()));
    let (id, _) = client.consume(1, consume("q", "a")).unwrap();
    client.feed(&consume_ok("a"));
    client.written();
    (client, id)
}

#[test]
fn consumers_and_confirms_follow_the_model_in_any_order() {
    check(3000, vec(any::<u8>(), 0..400), |steps| super::model::check(&steps));
}

#[test]
fn a_cancel_waits_for_consume_ok_and_is_sent_once() {
    let (mut client, _) = opened();
    let (id, _) = client.consume(1, consume("q", "a")).unwrap();
    assert!(client.cancel(id) && client.cancel(id));
    assert_eq!(client.sent(), ["1 basic.consume"]);
    client.feed(&consume_ok("a"));
    assert!(client.cancel(id));
    assert_eq!(client.sent(), ["1 basic.cancel"]);
    let rest = [delivery("a", 1), cancel_ok("a")].concat();
    assert_eq!(client.feed(&rest), ["1 delivery 1", "1 consumer ended"]);
    assert!(!client.cancel(id));
}

#[test]
fn a_reply_that_names_a_consumer_goes_to_the_request_that_named_it() {
    let (mut client, _) = opened();
    let tokens = ["a", "b", "c"].map(|tag| client.call(1, consume("q", tag)).unwrap());
    // A name that nobody asked for still answers the oldest.
    let (wire, mut answered) = (["c", "?", "b"].map(consume_ok).concat(), Vec::new());
    let note = |_: &mut _, event: ClientEvent<'_>| match event {
        ClientEvent::Reply { token, .. } => answered.push(token),
        other => panic!("{other:?}"),
    };
    client.handle(&wire, note).unwrap();
    assert_eq!(answered, [2, 0, 1].map(|index| tokens[index]));
}

#[test]
fn a_tag_is_reused_only_after_its_cancel_is_answered() {
    let (mut client, id) = consuming(false);
    client.cancel(id);
    assert!(client.consume(1, consume("q", "a")).is_err());
    client.feed(&cancel_ok("a"));
    client.consume(1, consume("q", "a")).unwrap();

    let (mut client, id) = consuming(true);
    assert!(client.consume(1, consume("q", "a")).is_err());
    client.cancel(id);
    client.consume(1, consume("q", "a")).unwrap();
    assert_eq!(client.sent(), ["1 basic.cancel"]);
    client.feed(&cancel_ok("a"));
    assert_eq!(client.sent(), ["1 basic.consume"]);
}

#[test]
fn a_queued_consumer_that_is_cancelled_never_starts() {
    let (mut client, id) = consuming(true);
    client.abandon(id);
    let (next, _) = client.consume(1, consume("q", "a")).unwrap();
    assert!(client.cancel(next));
    assert_eq!(client.feed(&cancel_ok("a")), ["1 unanswered", "1 consumer ended"]);
    assert_eq!(client.sent(), ["1 basic.cancel"]);
}

#[test]
fn a_message_that_was_copied_from_a_stream_is_requeued_beside_a_stream_consumer() {
    let (mut client, id) = consuming(false);
    let offset = TableBuf::new().with(OffsetSpec::KEY, 7_i64).unwrap();
    client.consume(1, basic::Consume { arguments: offset.view(), ..consume("s", "s") }).unwrap();
    client.abandon(id);
    client.written();
    let (_, mut server) = opened();
    let method = basic::Deliver { consumer_tag: "a".into(), delivery_tag: 1, ..Default::default() };
    let fields = PropertyFields { headers: Some(offset.view()), ..Default::default() };
    server.send_message(1, method, fields, "x").unwrap();
    assert_eq!(client.hear(&mut server), NOTHING);
    assert_eq!(client.sent(), ["1 basic.nack"]);
}

#[test]
fn an_oversized_message_that_needs_no_ack_has_no_reject() {
    let client = client(|o| o.limits.body_size = 0);
    let (mut client, _) = super::join_with_channels(client, super::server(|_| ()));
    client.consume(1, basic::Consume { no_ack: true, ..consume("q", "a") }).unwrap();
    for no_ack in [true, false] {
        client.call(1, basic::Get { no_ack, ..Default::default() }).unwrap();
    }
    let fetched = message(1, basic::GetOk::default(), b"x").concat();
    let mut rejects = Vec::new();
    let note = |_: &mut _, event: ClientEvent<'_>| match event {
        ClientEvent::Oversized { message, .. } => rejects.push(message.reject(false).is_some()),
        other => panic!("{other:?}"),
    };
    client.handle(&[delivery("a", 1), fetched.repeat(2)].concat(), note).unwrap();
    assert_eq!(rejects, [false, false, true]);
}

#[test]
fn the_brokers_cancel_is_answered_with_ours_and_what_trails_it_is_requeued() {
    let (mut client, _) = consuming(false);
    let cancel = method(1, basic::Cancel { consumer_tag: "a".into(), nowait: true });
    assert_eq!(client.feed(&cancel), ["1 cancelled a"]);
    assert_eq!(client.sent(), ["1 basic.cancel"]);
    let rest = [delivery("a", 1), cancel_ok("a"), delivery("a", 2)].concat();
    assert_eq!(client.feed(&rest), NOTHING);
    assert_eq!(client.sent(), ["1 basic.nack"; 2]);
}

#[test]
fn an_oversized_delivery_names_its_consumer_and_the_next_one_arrives() {
    let client = client(|o| o.limits.body_size = 16 << 10);
    let (mut client, _) = super::join_with_channels(client, super::server(|_| ()));
    let (id, _) = client.consume(1, consume("q", "a")).unwrap();
    client.written();
    let start = basic::Deliver { consumer_tag: "a".into(), delivery_tag: 1, ..Default::default() };
    for frame in message(1, start, &[0; 40_000]) {
        let reject = |client: &mut ClientConnection, event: ClientEvent<'_>| {
            let ClientEvent::Oversized { message, consumer, .. } = event else { panic!() };
            assert_eq!((message.body_size(), consumer), (40_000, Some(id)));
            client.send(1, message.reject(false).unwrap()).unwrap();
        };
        client.handle(&frame, reject).unwrap();
        assert!(client.kept.len() < 100);
    }
    assert_eq!(client.sent(), ["1 basic.reject"]);
    assert_eq!(client.feed(&delivery("a", 2)), ["1 delivery 1"]);
}

/// A connection to RabbitMQ with a queue of `kind` that holds `count` messages.
fn filled(kind: &str, count: u64) -> (Live<ClientConnection>, String) {
    let (mut live, name) =
        (super::rabbitmq(client(|o| o.queue_reused_tags = true)), unique_name("consumers"));
    let arguments = TableBuf::new().with("x-queue-type", kind).unwrap();
    let request = queue::Declare { durable: true, arguments: arguments.view(), ..declare(&name) };
    live.end.call(1, request).unwrap();
    live.end.call(1, confirm::Select::default()).unwrap();
    live.end.call(1, basic::Qos { prefetch_count: 50, ..Default::default() }).unwrap();
    let method = basic::Publish { routing_key: name.as_str().into(), ..Default::default() };
    for _ in 0..count {
        live.end.publish(1, method, Properties::EMPTY, "x").unwrap();
    }
    let mut confirmed = 0;
    while confirmed < count {
        let read = live.exchange();
        let note = |_: &mut _, event: ClientEvent<'_>| {
            if let ClientEvent::Confirm(confirm) = event {
                confirmed += confirm.numbers().count() as u64;
            }
        };
        live.end.handle(&read, note).unwrap();
    }
    (live, name)
}

/// Handles one read, and returns its deliveries.
fn receive(live: &mut Live<ClientConnection>) -> Vec<(ConsumerId, Delivery<'static>)> {
    let (read, mut deliveries) = (live.exchange(), Vec::new());
    let note = |client: &mut ClientConnection, event: ClientEvent<'_>| match event {
        ClientEvent::Delivery(m) => deliveries.push((client.consumer_of(&m).unwrap(), m.detach())),
        ClientEvent::ChannelClosed { reason, .. } => panic!("{reason:?}"),
        _ => {}
    };
    live.end.handle(&read, note).unwrap();
    deliveries
}

fn delete(mut live: Live<ClientConnection>, name: &str) {
    live.end.call(1, queue::Delete { queue: name.into(), ..Default::default() }).unwrap();
    live.until("1 reply queue.delete-ok");
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_starts_each_further_consumer_of_a_busy_stream_queue_at_its_offset() {
    let (mut live, name) = filled("stream", 5000);
    let arguments = TableBuf::new().with(OffsetSpec::KEY, "first").unwrap();
    let request = basic::Consume { arguments: arguments.view(), ..consume(&name, "") };
    let mut next_offsets = std::collections::BTreeMap::new();
    for _ in 0..10 {
        let (id, _) = live.end.consume(1, request).unwrap();
        next_offsets.insert(id, 0);
        while next_offsets[&id] < 60 {
            for (consumer, delivery) in receive(&mut live) {
                let next = next_offsets.get_mut(&consumer).unwrap();
                assert_eq!(OffsetSpec::of_delivery(delivery.properties()), Ok(Some(*next)));
                *next += 1;
                live.end.send(1, delivery.ack()).unwrap();
            }
        }
    }
    // The deliveries that are on their way must not be nacked, which 3.10.8 would refuse.
    next_offsets.into_keys().for_each(|id| live.end.abandon(id));
    delete(live, &name);
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_gets_back_each_unread_delivery_once() {
    for (kind, through) in [("classic", 0), ("classic", 3), ("quorum", 0), ("quorum", 3)] {
        let (mut live, name) = filled(kind, 200);
        let (id, _) = live.end.consume(1, consume(&name, "a")).unwrap();
        let mut unread = Vec::new();
        // What tag 0 covers is exact only while the broker sends nothing: here the prefetch is used
        // up, and the consumer is cancelled before the nack frees it.
        while unread.len() < if through == 0 { 50 } else { 5 } {
            unread.extend(receive(&mut live));
        }
        if through == 0 {
            live.end.abandon(id);
        }
        let nack = basic::Nack { delivery_tag: through, multiple: true, requeue: true };
        live.end.send(1, nack).unwrap();
        live.end.abandon(id);
        unread.iter().for_each(|(id, delivery)| live.end.requeue(*id, delivery));

        // docs/compatibility.md: 3.10.8 can crash if a quorum queue's tag is reused this soon.
        let can_reuse = kind == "classic" || harewire_testbed::shared().version().at_least(3, 13);
        let tag = if can_reuse { "a" } else { "b" };
        let (next, _) = live.end.consume(1, consume(&name, tag)).unwrap();
        let mut count = 0;
        while count < 200 {
            for (consumer, delivery) in receive(&mut live) {
                assert_eq!(consumer, next);
                live.end.send(1, delivery.ack()).unwrap();
                count += 1;
            }
        }
        delete(live, &name);
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_gets_no_second_nack_for_what_tag_0_covered_in_flight() {
    for kind in ["classic", "quorum"] {
        let (mut live, name) = filled(kind, 200);
        let (id, _) = live.end.consume(1, consume(&name, "a")).unwrap();
        while receive(&mut live).is_empty() {}
        live.end.send(1, basic::Nack { delivery_tag: 0, multiple: true, requeue: true }).unwrap();
        live.end.abandon(id);
        // The nacks for what trails the first reply are sent before the second request.
        live.end.call(1, basic::Qos::default()).unwrap();
        live.until("1 reply basic.qos-ok");
        delete(live, &name);
    }
}
