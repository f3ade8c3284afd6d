//! Each violation closes with its own code (spec/amqp.md, "Framing" and "Content").

use harewire_codec::amqp::{Table, basic, channel, connection, queue};

use super::{client, declare, heartbeat, join_with_channels, message, method, opened, server};
use crate::connection::NOTHING;
use crate::support::hex;
use crate::support::wire::{amqp, deliver, header};

/// A name, the bytes, and what their sender then sees.
type Case = (&'static str, Vec<u8>, &'static str);

/// What either side can get wrong about frames, given a method that starts a message on channel 1.
fn of_either_side(start: &[u8]) -> Vec<Case> {
    let then = |frames: &[&[u8]]| [start, &frames.concat()].concat();
    let body = amqp(3, 1, b"x");
    let odd_header = |start| amqp(2, 1, &hex(&format!("{start} 0000000000000001 0000")));
    vec![
        ("a wrong end byte", hex("08 0000 00000000 00"), "501"),
        ("an unknown frame type", amqp(9, 0, &[]), "501"),
        ("a heartbeat with a payload", amqp(8, 0, b"x"), "501"),
        ("bytes after the last argument", amqp(1, 1, &hex("0014 0014 01 00")), "501"),
        ("a method that is cut short", amqp(1, 1, &hex("003c 0050 00")), "501"),
        ("a connection method on a channel", method(1, connection::Close::default()), "503"),
        ("another method on channel 0", method(0, basic::Ack::default()), "504"),
        ("a heartbeat on a channel", heartbeat(1), "505"),
        ("a header on channel 0", header(0, 1), "505"),
        ("a header with no method", header(1, 1), "505"),
        ("a body with no method", body.clone(), "505"),
        ("a body with no header", then(&[&body]), "505"),
        ("a second header", then(&[&header(1, 1), &header(1, 1)]), "505"),
        ("a header of another class", then(&[&odd_header("0032 0000")]), "505"),
        ("a header with a weight", then(&[&odd_header("003c 0001")]), "505"),
        ("a close inside a message", then(&[&method(1, channel::Close::default())]), "505"),
        ("a method after an interruption", then(&[&heartbeat(0), start]), "505"),
    ]
}

/// What a client can get wrong, with the answers that RabbitMQ gives.
fn of_a_client() -> Vec<Case> {
    let publish = method(1, basic::Publish::default());
    let mut cases = of_either_side(&publish);
    cases.extend([
        ("a frame above the maximum", amqp(3, 1, &[0; 131_073]), "501"),
        ("a second protocol header", b"AMQP\0\0\x09\x01".to_vec(), "501"),
        ("half a character", amqp(1, 1, &hex("0032 001e 0000 01c3 00")), "501"),
        ("a method of the broker's", method(1, queue::DeclareOk::default()), "503"),
        ("a message of the broker's", [deliver(1), header(1, 0)].concat(), "503"),
        ("a method of the login", method(0, connection::Open::default()), "504"),
        ("a method on a channel that is not open", method(3, declare("a")), "504"),
        ("a publish there", message(3, basic::Publish::default(), b"x").concat(), "504"),
        ("a second channel.open", method(1, channel::Open::default()), "504"),
        ("an unknown method", amqp(1, 1, &hex("0063 0001")), "hang-up"),
    ]);
    cases
}

fn seen_by_the_client(answer: &str) -> [String; 1] {
    [if answer == "hang-up" { "error: Dropped".into() } else { format!("error: closed {answer}") }]
}

#[test]
fn a_server_answers_each_violation_with_its_code() {
    let mut cases = of_a_client();
    // RabbitMQ 4.2.5 misses the first, and fails with 541 over the second.
    let publish = method(1, basic::Publish::default());
    cases.push(("a body too long", [publish, header(1, 1), amqp(3, 1, b"xy")].concat(), "501"));
    let arguments = Table::from_bytes(b"\x01a?");
    cases.push(("a broken table", method(1, queue::Declare { arguments, ..declare("") }), "501"));

    for (name, wire, answer) in cases {
        let (mut client, mut server) = opened();
        let [first] = &server.feed(&wire)[..] else { panic!("{name} gave not one event") };
        assert!(!server.is_open(), "{name}");
        let mut seen = client.hear(&mut server);
        if first.starts_with("closing") {
            assert_eq!(*first, format!("closing {answer}"), "{name}");
            assert_eq!(server.hear(&mut client), ["closed"], "{name}");
        } else {
            assert!(first.starts_with("error: violation"), "{name} gave {first}");
            seen = client.hang_up();
        }
        assert_eq!(seen, seen_by_the_client(answer), "{name}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_same_table() {
    // A broker can take three seconds over an answer, so all are asked before any is awaited.
    let asked = of_a_client().into_iter().map(|(name, wire, answer)| {
        let mut live = super::rabbitmq(client(|_| ()));
        live.write(&wire);
        (name, live, answer)
    });
    let differences =
        asked.collect::<Vec<_>>().into_iter().filter_map(|(name, mut live, answer)| {
            let seen = live.next();
            (seen != seen_by_the_client(answer)).then(|| format!("{name}: {seen:?}"))
        });
    assert_eq!(differences.collect::<Vec<_>>(), NOTHING);
}

#[test]
fn a_client_answers_each_violation_with_its_code() {
    let mut cases = of_either_side(&deliver(1));
    cases.extend([
        ("a body too long", [deliver(1), header(1, 1), amqp(3, 1, b"xy")].concat(), "501"),
        ("a frame above the limit", hex("03 0001 01000000"), "501"),
        ("a protocol header", b"AMQP\0\0\x09\x01".to_vec(), "505"),
        ("a delivery on channel 0", [deliver(0), header(0, 0)].concat(), "505"),
        ("a publish", message(1, basic::Publish::default(), b"").concat(), "505"),
        ("a get-ok with no get", message(1, basic::GetOk::default(), b"").concat(), "505"),
    ]);
    for (name, wire, code) in cases {
        let (mut client, _) = opened();
        client.call(2, declare("a")).unwrap();
        let error = format!("error: violation {code}");
        assert_eq!(client.feed(&wire), ["2 unanswered", &error], "{name}");
        assert_eq!(client.sent()[1..], [format!("0 connection.close {code}")], "{name}");
        assert_eq!(client.feed(&heartbeat(0)), [error], "{name}");
        assert_eq!(client.sent(), NOTHING, "{name}");
    }
}

#[test]
fn a_violation_behind_a_close_draws_no_second_one() {
    let (mut client, mut server) = opened();
    client.close(&Default::default()).unwrap();
    server.close(&Default::default()).unwrap();
    assert_eq!(client.feed(b"?"), ["0 unanswered", "error: violation 501"]);
    assert_eq!(server.feed(b"?"), ["error: violation 501"]);
    assert_eq!([client.sent(), server.sent()], [["0 connection.close 200"]; 2]);
}

#[test]
fn a_channel_too_many_is_refused_whatever_its_number() {
    let (_, mut server) = join_with_channels(client(|_| ()), server(|o| o.channel_max = 3));
    assert_eq!(server.feed(&method(60_000, channel::Open::default())), ["60000 opened"]);
    assert_eq!(server.feed(&method(3, channel::Open::default())), ["closing 530"]);
}

#[test]
fn a_server_lets_a_frame_of_eight_bytes_too_many_through() {
    let (_, mut server) = opened();
    let publish = method(1, basic::Publish::default());
    let wire = [publish, header(1, 131_072), amqp(3, 1, &[0; 131_072])].concat();
    assert_eq!(server.feed(&wire), ["1 publish 131072"]);
}

#[test]
fn a_body_at_the_limit_is_taken_and_one_above_it_costs_at_most_the_channel() {
    let (mut client, mut server) = join_with_channels(
        client(|o| o.limits.body_size = 99),
        server(|o| o.limits.body_size = 99),
    );
    let publish =
        |channel, len| message(channel, basic::Publish::default(), &vec![0; len]).concat();
    let wire = [publish(1, 99), publish(1, 100), publish(2, 99)].concat();
    assert_eq!(server.feed(&wire), ["1 publish 99", "1 closed 406", "2 publish 99"]);
    assert_eq!(client.hear(&mut server), ["1 closed 406"]);

    let delivery = |len| message(2, basic::Deliver::default(), &vec![0; len]).concat();
    let wire = [delivery(99), delivery(100)].concat();
    assert_eq!(client.feed(&wire), ["2 delivery 99", "2 oversized 100"]);
}

#[test]
fn unfinished_messages_are_bounded_across_channels() {
    let client = client(|o| o.limits.assembly_size = 3000);
    let (mut client, mut server) =
        join_with_channels(client, server(|o| o.limits.assembly_size = 3000));
    let wire = |start: harewire_codec::amqp::Method<'_>| {
        let (one, two) = (message(1, start, &[0; 2500]), message(2, start, &[0; 2500]));
        // One fits, also twice over, but not beside the start of another.
        [&one[..], &one[..3], &[heartbeat(0)], &one[3..], &one[..4], &two[..3]].concat().concat()
    };
    let expected = ["1 delivery 2500", "1 delivery 2500", "error: violation 506"];
    assert_eq!(client.feed(&wire(basic::Deliver::default().into())), expected);
    let expected = ["1 publish 2500", "1 publish 2500", "closing 506"];
    assert_eq!(server.feed(&wire(basic::Publish::default().into())), expected);
}
