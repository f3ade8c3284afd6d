//! How the transcript looks.

use harewire_codec::amqp::{Decimal, Frame, TableBuf, Value, queue};

use crate::support::{decode, encode, recording};

fn body(payload: &[u8]) -> Vec<u8> {
    encode(&[Frame::Body { channel: 1, payload }])
}

#[test]
fn amqp_is_aligned_and_leaves_out_what_is_unset() {
    let wanted = r#"
    379 →    1 channel.open
    392 →    1 queue.declare         queue="hello" exclusive
    417 →    1 basic.publish         exchange="" routing_key="hello"
    439 →    1 content-header        body_size=12 content_type="text/plain"
    472 →    1 content-body          "Hello, hare!"
"#;
    decode(&[], recording("amqp/pika-hello.client.bin")).clean().shows(wanted);
}

#[test]
fn stream_shows_ranges_codes_and_bodies() {
    let wanted = r#"
    439 ← publish-confirm            publisher_id=0 publishing_ids=[1-2]
    468 ← subscribe-response         correlation_id=7 response_code=1 (ok)
    482 ← deliver                    subscription_id=0 offsets=[0-1] timestamp=2026-12-25T02:54:11.876Z "Hello" "hare"
"#;
    let bytes = recording("stream/rstream-hello.server.bin");
    decode(&[], &bytes).clean().shows(wanted);
    decode(&["--messages"], &bytes)
        .shows("offset 1\n              data                   \"hare\"\n");
}

#[test]
fn table_values_read_as_they_were_meant() {
    let table = TableBuf::new()
        .with("price", Value::Decimal(Decimal { scale: 3, value: -25 }))
        .and_then(|table| table.with("sent", Value::Timestamp(1_700_000_000)))
        .and_then(|table| table.with("in ms", Value::Timestamp(1_700_000_000_000)))
        .unwrap();
    let declare = queue::Declare { arguments: table.view(), ..Default::default() };
    decode(&[], encode(&[Frame::method(1, declare)]))
        .shows(r#"{price: -0.025, sent: 2023-11-14T22:13:20Z, "in ms": 1700000000000}"#);
}

#[test]
fn controls_are_escaped_wherever_they_are() {
    let text = "some text \x1b[2J\x7f\u{9b}\u{202e}\u{2066}\u{e0041}\n\"\\ é兎";
    let table = TableBuf::new().with(text, text).unwrap();
    let declare =
        queue::Declare { queue: text.into(), arguments: table.view(), ..Default::default() };
    let wire = [encode(&[Frame::method(1, declare)]), body(text.as_bytes())].concat();

    let escaped = r#""some text \x1b[2J\x7f\u{9b}\u{202e}\u{2066}\u{e0041}\n\"\\ é兎""#;
    assert_eq!(decode(&[], &wire).stdout.matches(escaped).count(), 4);
    let json = decode(&["--json"], &wire).shows(r"\u001b[2J\u007f\u009b\u202e\u2066\udb40\udc41");
    assert_eq!(json.json()[1]["fields"]["payload"], text);
}

#[test]
fn long_bodies_are_shortened_between_characters() {
    let text = "兎".repeat(100);
    decode(&[], body(text.as_bytes())).shows(&format!("\"{}\"… (300 bytes)\n", "兎".repeat(21)));
    decode(&["--full"], body(text.as_bytes())).shows(&format!("\"{text}\"\n"));
}

#[test]
fn binary_is_hex_and_stray_bytes_are_escaped() {
    decode(&[], body(&[0, 1, 0xff])).shows(" 0x0001ff\n");
    decode(&[], body(b"caf\xe9 au lait")).shows(r#""caf\xe9 au lait""#);
}

#[test]
fn colour_is_off_in_a_pipe_unless_asked_for() {
    assert!(!decode(&[], body(b"x")).stdout.contains('\x1b'));
    decode(&["--color", "always"], body(b"x")).shows("\x1b[32m\"x\"\x1b[0m");
}
