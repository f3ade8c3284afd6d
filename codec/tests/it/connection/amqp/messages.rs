//! Whole messages: lent, kept, interleaved and split across reads.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use harewire_codec::amqp::{ClientEvent, Content, Delivery, Message, Properties, PropertyFields};
use harewire_codec::amqp::{Item, Reader, ServerEvent, basic};
use proptest::collection::vec;

use super::{Client, client, heartbeat, join_with_channels, message, method, opened, server};
use crate::connection::end::{Connection, End};
use crate::connection::{NOTHING, pattern};
use crate::support::allocator::{allocated, retained};
use crate::support::check;
use crate::support::wire::{amqp, deliver, header};

const NOW: Duration = Duration::ZERO;

/// The delivery that fills `wire`.
#[track_caller]
fn only_delivery<'a>(client: &mut Client, mut wire: &'a [u8]) -> Delivery<'a> {
    match client.handle_input(&mut wire, NOW) {
        Ok(Some(ClientEvent::Delivery(delivery))) if wire.is_empty() => delivery,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_delivery_lends_its_parts_from_the_input() {
    let (mut client, mut server) = opened();
    let method =
        basic::Deliver { delivery_tag: 7, routing_key: "jobs".into(), ..Default::default() };
    let fields = PropertyFields { priority: Some(3), ..Default::default() };
    server.send_message(2, method, fields, "hello").unwrap();
    let wire = server.written();

    let delivery = only_delivery(&mut client, &wire);
    assert_eq!((delivery.channel(), delivery.method()), (2, method));
    assert_eq!(delivery.properties().fields().unwrap(), fields);
    assert!(std::ptr::eq(delivery.as_bytes(), &wire[..]));
    let Cow::Borrowed(body) = delivery.body() else { panic!("the body was copied") };
    assert!(body == b"hello" && wire.as_ptr_range().contains(&body.as_ptr()));
    assert_eq!(delivery.ack(), basic::Ack { delivery_tag: 7, multiple: false });

    let Ok(Some(Item::Message(any))) = Reader::default().read(&mut &wire[..]) else { panic!() };
    assert_eq!((any.channel(), any.method()), (2, method.into()));
    assert_eq!(any.select::<basic::Deliver<'_>>(), Ok(delivery));
}

#[test]
fn returned_and_fetched_messages_come_whole() {
    let (mut client, mut server) = opened();
    client.call(2, basic::Get::default()).unwrap();
    server.send_message(1, basic::Return::default(), Properties::EMPTY, "ab").unwrap();
    server.send_message(2, basic::GetOk::default(), Properties::EMPTY, &[0; 200_000]).unwrap();
    assert_eq!(client.hear(&mut server), ["1 returned 2", "2 fetched 200000"]);
}

#[test]
fn properties_that_cannot_be_read_cost_only_their_message() {
    let (mut client, mut server) = opened();
    let broken = Properties::from_bytes(b"\x80\x00\x09");
    server.send_message(1, basic::Deliver::default(), broken, "x").unwrap();
    let wire = server.written();
    let delivery = only_delivery(&mut client, &wire);
    assert!(delivery.properties().fields().is_err());
    client.send(1, delivery.ack()).unwrap();
}

#[test]
fn a_kept_message_shares_the_buffer_and_a_detached_one_does_not() {
    let (mut client, _) = opened();
    let wire = Bytes::from(message(1, basic::Deliver::default(), b"hello").concat());
    let detached = only_delivery(&mut client, &wire).detach();
    let elsewhere = only_delivery(&mut client, &wire).keep(&Bytes::from_static(b"other"));
    assert!(wire.is_unique());

    let kept = only_delivery(&mut client, &wire).keep(&wire);
    let body = kept.share(&kept.body());
    assert!(wire.as_ptr_range().contains(&body.as_ptr()));
    assert_eq!(allocated(|| drop(only_delivery(&mut client, &wire).keep(&wire))), 0);
    drop(wire);
    assert_eq!([detached.body(), elsewhere.body(), kept.body()], [&b"hello"[..]; 3]);
}

#[test]
fn whole_messages_are_received_and_answered_without_allocating() {
    let (mut client, mut server) = opened();
    let (mut up, mut down) = (Vec::new(), Vec::new());
    // Bodies of no frame, of one and of several.
    let bodies = [0, 16, 300_000].map(|len| pattern(0, len));
    let mut round = || {
        let mut received = 0;
        for body in &bodies {
            client.publish(1, basic::Publish::default(), Properties::EMPTY, body).unwrap();
            server.send_message(1, basic::Deliver::default(), Properties::EMPTY, body).unwrap();
        }
        down.clear();
        server.output().write_to(&mut down).unwrap();
        // The first read ends inside the last message.
        let mut used = 0;
        for end in [down.len() / 2, down.len()] {
            let mut input = &down[used..end];
            while let Some(event) = client.handle_input(&mut input, NOW).unwrap() {
                let ClientEvent::Delivery(delivery) = event else { panic!("{event:?}") };
                received += delivery.pieces().map(<[u8]>::len).sum::<usize>();
                client.send(1, delivery.ack()).unwrap();
            }
            used = end - input.len();
        }
        up.clear();
        client.output().write_to(&mut up).unwrap();
        let mut input = &up[..];
        while let Some(event) = server.handle_input(&mut input, NOW).unwrap() {
            if let ServerEvent::Publish { message, .. } = event {
                received += message.pieces().map(<[u8]>::len).sum::<usize>();
            }
        }
        assert_eq!(received, 2 * 300_016);
    };
    // The output keeps its memory from the second large write on.
    round();
    round();
    assert_eq!(allocated(round), 0);
}

#[test]
fn a_message_is_the_same_wherever_its_reads_are_split() {
    let body = pattern(0, 1100);
    let mut frames = message(1, basic::Deliver::default(), &body);
    frames.insert(3, amqp(3, 1, b""));
    let wire = frames.concat();
    let (mut client, _) = opened();
    for cut in 0..wire.len() {
        assert_eq!(client.feed(&wire[..cut]), NOTHING);
        let wanted = client.input_wanted(&client.kept);
        assert!(cut < wanted && wanted <= wire.len(), "{wanted} bytes wanted after {cut}");
        let mut seen = 0;
        let look = |_: &mut _, event: ClientEvent<'_>| {
            let ClientEvent::Delivery(delivery) = event else { panic!("{event:?}") };
            assert!(delivery.pieces().eq(body.chunks(1000)));
            assert_eq!((delivery.body(), delivery.as_bytes()), (body[..].into(), &wire[..]));
            seen += 1;
        };
        client.handle(&wire[cut..], look).unwrap();
        assert_eq!((seen, client.kept.len()), (1, 0));
    }
}

#[test]
fn frames_that_have_been_read_are_not_read_again() {
    let frames = message(1, basic::Deliver::default(), &[0; 3000]);
    let (mut client, _) = opened();
    client.feed(&frames[..4].concat());
    // Parsing the first body frame once more would trip over this end byte.
    client.kept[frames[..3].concat().len() - 1] = 0;
    assert_eq!(client.feed(&frames[4]), ["1 delivery 3000"]);
}

#[test]
fn a_caller_who_does_not_keep_the_input_gets_an_error() {
    let frames = message(1, basic::Deliver::default(), b"x");
    let (mut client, _) = opened();
    client.feed(&frames[..2].concat());
    client.kept.fill(0);
    assert_eq!(client.feed(&frames[2]), ["error: violation 501"]);
}

#[test]
fn interleaved_messages_come_out_whole_in_the_order_of_their_last_frames() {
    let cases = (vec(vec(0..2500usize, 0..4), 2), vec(0..3usize, 0..40), 1..3000usize);
    check(200, cases, |(sizes, turns, read)| {
        // Each frame comes with the message that it completes, if it does.
        let weave = |start: harewire_codec::amqp::Method<'_>| {
            let lanes = sizes.iter().zip(1..).map(|(sizes, channel)| {
                sizes.iter().flat_map(move |&size| {
                    let body = pattern(size, size);
                    let frames = message(channel, start, &body);
                    let last = frames.len() - 1;
                    let done = move |index| (index == last).then(|| (channel, body.clone()));
                    frames.into_iter().enumerate().map(move |(index, frame)| (frame, done(index)))
                })
            });
            let mut lanes: Vec<_> = lanes.collect();
            let mut woven = Vec::new();
            for &turn in &turns {
                let next = lanes.get_mut(turn).and_then(Iterator::next);
                woven.push(next.unwrap_or((heartbeat(0), None)));
            }
            let (frames, done): (Vec<_>, Vec<_>) =
                woven.into_iter().chain(lanes.into_iter().flatten()).unzip();
            (frames.concat(), done.into_iter().flatten().collect::<Vec<_>>())
        };
        let (mut client, mut server) = opened();

        let ((wire, expected), mut seen) = (weave(basic::Deliver::default().into()), Vec::new());
        for read in wire.chunks(read) {
            let note = |_: &mut _, event: ClientEvent<'_>| match event {
                ClientEvent::Delivery(m) => seen.push((m.channel(), m.body().into_owned())),
                other => panic!("{other:?}"),
            };
            client.handle(read, note).unwrap();
        }
        assert_eq!(seen, expected);

        let ((wire, expected), mut seen) = (weave(basic::Publish::default().into()), Vec::new());
        for read in wire.chunks(read) {
            let note = |_: &mut _, event: ServerEvent<'_>| match event {
                ServerEvent::Publish { message: m, .. } => {
                    seen.push((m.channel(), m.body().into()))
                }
                other => panic!("{other:?}"),
            };
            server.handle(read, note).unwrap();
        }
        assert_eq!(seen, expected);
    });
}

#[test]
fn the_frames_of_an_interrupted_message_are_a_sign_of_life() {
    fn test(mut end: End<impl Connection>, frames: &[Vec<u8>]) -> Vec<String> {
        end.feed(&[&frames[0][..], &heartbeat(0)].concat());
        frames[1..].iter().flat_map(|frame| [end.wait(100), end.feed(frame)].concat()).collect()
    }
    let (client, server) = opened();
    let delivery = message(1, basic::Deliver::default(), &[0; 5000]);
    assert_eq!(test(client, &delivery), ["1 delivery 5000"]);
    let publish = message(1, basic::Publish::default(), &[0; 5000]);
    assert_eq!(test(server, &publish), ["1 publish 5000"]);
}

#[test]
fn a_declared_size_allocates_nothing_and_empty_frames_cost_linear_copying() {
    let (mut client, _) = opened();
    let mut feed = |wire: &[u8]| {
        allocated(|| assert!(client.handle_input(&mut &wire[..], NOW).unwrap().is_none()))
    };
    assert!(
        feed(&[deliver(1), header(1, 128 << 20), heartbeat(0), amqp(3, 1, b"x")].concat()) < 2000
    );

    feed(&[deliver(2), header(2, 1), heartbeat(0)].concat());
    let empty_frames = amqp(3, 2, b"").repeat(20_000);
    assert!(feed(&empty_frames) < 12 * empty_frames.len());
}

#[test]
fn memory_stays_within_twice_the_limit_and_is_given_back_at_the_end() {
    const LIMIT: usize = 20_000;
    fn test(
        mut end: End<impl Connection>,
        start: impl Fn(u16) -> Vec<u8>,
        pieces: &[(u16, usize)],
    ) {
        let starts = [start(1), header(1, 19_000), start(2), header(2, 19_000)];
        let pieces = pieces.iter().map(|&(channel, len)| amqp(3, channel, &vec![0; len]));
        end.kept.reserve(2 * LIMIT);
        let (mut held, mut arrived) = (0, 0);
        for frame in starts.into_iter().chain(pieces) {
            let mut is_refused = false;
            held += retained(|| is_refused = !end.feed(&frame).is_empty());
            arrived += frame.len();
            assert_eq!(is_refused, arrived > LIMIT);
            assert!(
                held + end.kept.len() as isize <= 2 * arrived.min(LIMIT) as isize + 2000,
                "{held} bytes"
            );
            if is_refused {
                break;
            }
        }
        held += retained(|| drop(end.hang_up()));
        assert!(held < 1000, "{held} bytes");
    }
    check(100, vec((1..=2u16, 0..2000usize), 0..40), |pieces| {
        let client = client(|o| o.limits.assembly_size = LIMIT);
        let (client, server) =
            join_with_channels(client, server(|o| o.limits.assembly_size = LIMIT));
        test(client, deliver, &pieces);
        test(server, |channel| method(channel, basic::Publish::default()), &pieces);
    });
}

#[test]
fn whole_messages_that_come_with_the_end_of_the_socket_are_events() {
    let (mut client, mut server) = opened();
    server.handle_eof();
    let seen = server.feed(&message(1, basic::Publish::default(), b"x").concat().repeat(5));
    assert_eq!(seen, [["1 publish 1"; 5].as_slice(), &["error: Dropped"]].concat());
    client.handle_eof();
    let seen = client.feed(&message(1, basic::Deliver::default(), b"x").concat().repeat(5));
    assert_eq!(seen, [["1 delivery 1"; 5].as_slice(), &["error: Dropped"]].concat());
}

#[test]
fn a_kept_message_is_relayed_under_another_frame_maximum_without_a_copy() {
    let (mut upstream, mut server) = opened();
    server
        .send_message(1, basic::Deliver::default(), Properties::EMPTY, &pattern(0, 16 << 20))
        .unwrap();
    let wire = Bytes::from(server.written());
    let delivery = only_delivery(&mut upstream, &wire).keep(&wire);

    let narrow = client(|o| o.handshake.frame_max = 100_000);
    let (mut client, mut server) = join_with_channels(narrow, super::server(|_| ()));
    let bytes = allocated(|| {
        client.publish(2, Default::default(), delivery.properties(), &delivery).unwrap();
    });
    assert!(bytes < 100_000, "{bytes} bytes");
    let mut relayed = Vec::new();
    let note = |_: &mut _, event: ServerEvent<'_>| match event {
        ServerEvent::Publish { message, .. } => relayed.push(message.detach()),
        other => panic!("{other:?}"),
    };
    server.handle(&client.written(), note).unwrap();
    assert!(relayed[0].channel() == 2 && relayed[0].body() == delivery.body());
}

#[test]
fn a_relayed_publish_is_written_as_its_parts_would_be() {
    let own =
        basic::Publish { exchange: "from".into(), routing_key: "key".into(), ..Default::default() };
    let persistent = Properties::from_bytes(&[0x10, 0, 2]);
    for (size, frame_max) in [(0, 0), (1, 0), (5000, 0), (5000, 4096), (4040, 4096), (20_000, 0)] {
        let content =
            Content { channel: 1, method: own, properties: persistent, body: &pattern(0, size) };
        let message = Message::<basic::Publish<'static>>::new(&content, 0).unwrap();
        let (same, properties) = (message.method(), message.properties());
        let narrow = client(|o| o.handshake.frame_max = frame_max);
        let (mut client, _) = join_with_channels(narrow, server(|_| ()));
        for (method, properties) in [
            (same, properties),
            (same, Properties::EMPTY),
            (basic::Publish { exchange: "else".into(), ..same }, properties),
            (basic::Publish { exchange: &same.exchange[..2], ..same }, properties),
            (basic::Publish { routing_key: "new".into(), ..same }, properties),
            (basic::Publish { routing_key: &same.routing_key[..2], ..same }, properties),
            (basic::Publish { mandatory: true, ..same }, properties),
            (basic::Publish { immediate: true, ..same }, properties),
            (basic::Publish { ticket: 1, ..same }, properties),
        ] {
            client.publish(2, method, properties, &message).unwrap();
            let relayed = client.written();
            client.publish(2, method, properties, content.body).unwrap();
            assert!(relayed == client.written(), "{method:?} with {size} bytes");
        }
    }
}
