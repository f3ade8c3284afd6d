//! The receive buffer, the send buffer's slices, and what a URI adds to the client's options.

use std::time::Duration;

use bytes::Bytes;
use harewire_codec::amqp::ClientConnection;
use harewire_codec::{Protocol, ReceiveBuffer, Uri};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Reads a message of `len` bytes with the hint `wanted`, and returns the number of reads.
fn receive(buffer: &mut ReceiveBuffer, len: usize, wanted: usize) -> usize {
    let (message, mut reads) = (vec![7; len], 0);
    let mut socket = &message[..];
    while !socket.is_empty() {
        buffer.read_from(&mut socket, wanted).unwrap();
        reads += 1;
    }
    assert!(buffer.unread() == message);
    buffer.consume(len);
    reads
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn every_kind_of_read_and_use_keeps_the_bytes_in_order(
        steps in prop::collection::vec((0..6u8, 0..19u32, 0..22u32, 0..=4usize), 1..60),
    ) {
        let source = pattern(1 << 18);
        let (mut buffer, mut model, mut kept) = (ReceiveBuffer::new(), Vec::new(), Vec::new());
        for (kind, size, wanted, quarters) in steps {
            let (mut bytes, wanted) = (&source[quarters..][..(1 << size) / 2], (1 << wanted) - 1);
            let used = model.len() * quarters / 4;
            match kind {
                0 => {
                    let all = bytes;
                    let len = buffer.read_from(&mut bytes, wanted).unwrap();
                    prop_assert!(len > 0 || all.is_empty());
                    model.extend_from_slice(&all[..len]);
                }
                1 => {
                    buffer.extend_from_slice(bytes);
                    model.extend_from_slice(bytes);
                }
                2 => {
                    let (mut block, room) = buffer.take_room(wanted);
                    let len = room.len().min(bytes.len());
                    block[room.clone()][..len].copy_from_slice(&bytes[..len]);
                    buffer.restore(block, room, len);
                    model.extend_from_slice(&bytes[..len]);
                }
                3 => {
                    buffer.lend(|input| *input = &input[used..]);
                    model.drain(..used);
                }
                4 => {
                    let part: Bytes = buffer.share(|block, input| block.slice_ref(input.split_off(..used).unwrap()));
                    kept.push((part, model.drain(..used).collect::<Vec<_>>()));
                    kept.drain(..kept.len().saturating_sub(2));
                }
                _ => buffer.shrink(),
            }
            prop_assert!(buffer.unread() == model);
            prop_assert!(kept.iter().all(|(part, expected)| part == expected));
        }
    }
}

#[test]
fn memory_follows_the_traffic() {
    for wanted in [0, 1 << 20] {
        let mut buffer = ReceiveBuffer::new();
        assert!(receive(&mut buffer, 1 << 20, wanted) < 12);
        assert_eq!(buffer.capacity(), 0);

        receive(&mut buffer, 1 << 20, wanted);
        assert!(buffer.capacity() >= 1 << 20, "a second large message is a pattern");
        (0..80).for_each(|_| _ = receive(&mut buffer, 8, 0));
        assert_eq!(buffer.capacity(), 4096);
    }
}

#[test]
fn a_claimed_size_allocates_little_and_a_creeping_one_moves_seldom() {
    let mut buffer = ReceiveBuffer::new();
    assert!(buffer.room(usize::MAX).len() <= 2 << 20);

    let (mut buffer, mut moves) = (ReceiveBuffer::new(), 0);
    while buffer.unread().len() < 8 << 20 {
        let before = buffer.unread().as_ptr();
        buffer.read_from(&mut &[0; 1000][..], buffer.unread().len() + 1000).unwrap();
        moves += usize::from(before != buffer.unread().as_ptr());
    }
    assert!(moves < 40, "{moves}");
}

#[test]
fn a_shared_block_is_used_again_once_its_messages_are_gone() {
    let (mut buffer, mut blocks, mut last) = (ReceiveBuffer::new(), Vec::new(), Bytes::new());
    for _ in 0..20 {
        buffer.extend_from_slice(&[1; 3000]);
        last = buffer.share(|block, input| block.slice_ref(std::mem::take(input)));
        blocks.push(last.as_ptr());
    }
    blocks.sort();
    blocks.dedup();
    assert_eq!((blocks.len(), last.len()), (2, 3000));
}

#[test]
fn the_output_lends_plain_slices() {
    let mut connection = ClientConnection::new(Default::default(), Duration::ZERO).unwrap();
    connection.output().shrink();
    assert!(connection.output().chunks().eq([b"AMQP\0\0\x09\x01"]));
}

#[test]
fn a_uri_names_its_protocol_and_what_it_ignored() {
    let text =
        "rabbitmq-stream+tls://h?certfile=me.pem&hartbeat=5&auth_mechanism=x&auth_mechanism=plain";
    let uri: Uri = text.parse().unwrap();
    assert_eq!((uri.protocol, uri.port), (Protocol::Stream, 5551));
    assert_eq!(uri.tls.unwrap().identity_files, Some(("me.pem".into(), "me.pem".into())));
    assert_eq!(
        uri.warnings,
        [
            "ignoring the unknown URI parameter \"hartbeat\"",
            "ignoring an unknown auth_mechanism in the URI"
        ]
    );
    assert_eq!(
        "http://h".parse::<Uri>().unwrap_err().to_string(),
        "invalid URI: it must start with amqp://, amqps://, rabbitmq-stream:// or rabbitmq-stream+tls://"
    );
}

#[test]
fn a_lone_heartbeat_releases_the_memory_of_large_messages() {
    let mut buffer = ReceiveBuffer::new();
    for read in [vec![0; 2 << 20], vec![0; 2 << 20], vec![8, 0, 0, 0, 0, 0, 0, 0xce]] {
        buffer.extend_from_slice(&read);
        buffer.consume(read.len());
    }
    buffer.room(0);
    assert!(buffer.capacity() <= 4096, "{} bytes", buffer.capacity());
}

#[test]
fn a_parameter_that_may_be_part_of_a_password_is_not_named() {
    let parse = |uri| harewire_codec::Uri::parse_as(uri, harewire_codec::Protocol::Amqp);
    let error = parse("amqp://app:p@ss/w?hunter2cert=b&certfile=x@host").unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
    let uri = parse("amqp://app:p@ss/w?hunter2=b&connection_name=x@host").unwrap();
    assert!(!uri.warnings.concat().contains("hunter2"), "{:?}", uri.warnings);
}
