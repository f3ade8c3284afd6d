//! Inputs that are broken.

use crate::support::{decode, expected, recording};

const JSON: &[&str] = &["--json", "--show-secrets"];

#[test]
fn a_cut_shows_the_frames_before_it() {
    let run = decode(JSON, &recording("amqp/pika-hello.client.bin")[..450])
        .says(1, "the frame at byte 439 is cut short after 11 of its 33 bytes");
    assert_eq!(run.json(), expected("amqp/pika-hello.client.jsonl")[..7]);
}

#[test]
fn a_wrong_end_marker_is_placed() {
    let mut bytes = recording("amqp/pika-hello.client.bin");
    bytes[438] = 0;
    let run = decode(JSON, bytes).says(1, "the frame end at byte 438: unexpected value 0x00");
    assert_eq!(run.json().len(), 6);
}

#[test]
fn a_fault_inside_a_table_is_placed() {
    let mut bytes = recording("amqp/pika-hello.server.bin");
    let tag = bytes.windows(11).position(|window| window == b"basic.nackt").unwrap() + 10;
    bytes[tag] = b'?';
    assert_eq!(decode(&[], bytes).says(1, &format!("at byte {tag}: unexpected")).stdout, "");
}

#[test]
fn every_form_of_output_checks_the_crc() {
    let mut bytes = recording("stream/rstream-hello.server.bin");
    bytes[565] ^= 1;
    for args in [&[][..], JSON, &["--summary"]] {
        decode(args, &bytes)
            .says(1, "byte 482 is broken")
            .says(1, "CRC")
            .shows("subscribe-response");
    }
}

#[test]
fn a_corrupt_batch_is_found() {
    let mut bytes = recording("stream/rstream-batches-1.client.bin");
    let gzip = bytes.windows(3).position(|window| window == [0x1f, 0x8b, 8]).unwrap();
    bytes[gzip + 12] ^= 0xff;
    decode(&[], bytes).says(1, "is broken");
}

#[test]
fn a_huge_size_is_refused_at_once() {
    decode(&["--protocol", "amqp"], b"\x03\0\x01\xff\xff\xff\xff").says(1, "above the limit");
    decode(&["--protocol", "stream"], b"\xff\xff\xff\xff").says(1, "above the limit");
}

#[test]
fn an_empty_input_is_named_whatever_the_protocol() {
    for protocol in ["amqp", "stream"] {
        decode(&["--protocol", protocol], "").says(1, "the input is empty");
    }
}

#[test]
fn a_broken_message_is_a_fault_unless_it_is_given_as_a_record() {
    for cut in [&b"\0\x53\x75\xa0\x05hi"[..], b"00 53 75 a0 05 68 69"] {
        decode(&[], cut).says(1, "the AMQP 1.0 message is broken").says(1, "at byte 5");
        decode(&["--protocol", "message"], cut).says(0, "not AMQP 1.0");
    }
}

#[test]
fn other_inputs_are_named() {
    for (input, words) in [
        (&b""[..], "empty"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (b"\x16\x03\x01\x02\0\x01\0\x01\xfc", "TLS"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "expected"),
        (b"AMQP\x03\x01\0\0\0\0\0\x20\x02\x01\0\0", "AMQP 1.0 connection"),
    ] {
        decode(&[], input).says(1, words);
    }
    decode(&["no/such\x1b[2Jfile"], "").says(1, "cannot open no/such\\x1b[2Jfile");
}
