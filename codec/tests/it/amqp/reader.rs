//! Joining frames into messages.

use harewire_codec::Limits;
use harewire_codec::amqp::{AssemblyError, Item, Reader, ReplyCode};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::decoder::Decoder;
use crate::support::wire::{self, deliver, header};
use crate::support::{check, hex, limits};

fn body(channel: u16, payload: &[u8]) -> Vec<u8> {
    wire::amqp(3, channel, payload)
}

#[test]
fn messages_come_out_whole_however_channels_interleave() {
    let pieces = vec(vec(any::<u8>(), 0..5), 0..4);
    check(256, (vec(vec(pieces, 0..3), 3), vec(0..4usize, 0..60)), |(channels, order)| {
        let (mut queues, mut expected) = (Vec::new(), Vec::new());
        for (channel, mut messages) in (1..).zip(channels) {
            let mut frames = Vec::new();
            for pieces in &mut messages {
                while pieces.pop_if(|piece| piece.is_empty()).is_some() {}
                frames.extend([deliver(channel), header(channel, pieces.concat().len() as u64)]);
                frames.extend(pieces.iter().map(|piece| body(channel, piece)));
                expected.push((channel, pieces.concat()));
            }
            queues.push(frames.into_iter());
        }
        queues.push(vec![wire::amqp(8, 0, &[]); 10].into_iter());
        let mut frames: Vec<_> = order.into_iter().filter_map(|at| queues[at].next()).collect();
        frames.extend(queues.into_iter().flatten());

        let mut decoder = Decoder::default();
        let messages = decoder.feed(&frames).unwrap();
        let mut actual: Vec<_> =
            messages.iter().map(|m| (m.channel(), m.body().to_vec())).collect();
        actual.sort_by_key(|message| message.0);
        assert_eq!((actual, decoder.reader.is_idle()), (expected, true));
    });
}

#[test]
fn a_body_in_one_frame_is_not_copied_until_it_is_detached() {
    let wire = [deliver(1), header(1, 5), body(1, b"hello")].concat();
    let Ok(Some(Item::Message(message))) = Reader::default().read(&mut &wire[..]) else { panic!() };
    assert_eq!(message.body().as_ptr(), wire[24 + 22 + 7..].as_ptr());

    let detached = message.detach();
    assert_eq!(detached, message);
    assert!(!wire.as_ptr_range().contains(&detached.body().as_ptr()));
}

#[test]
fn frames_out_of_order_are_refused_and_spare_other_channels() {
    let close = wire::amqp(1, 1, &hex("0014 0028 00c8 00 0000 0000"));
    let odd_header = |start| wire::amqp(2, 1, &hex(&format!("{start} 0000000000000000 0000")));
    for (frames, frame) in [
        (vec![header(1, 1)], "content-header"),
        (vec![body(1, b"x")], "content-body"),
        (vec![deliver(1), body(1, b"x")], "content-body"),
        (vec![deliver(1), deliver(1)], "basic.deliver"),
        (vec![deliver(1), header(1, 1), header(1, 1)], "content-header"),
        (vec![deliver(1), header(1, 2), body(1, b"x"), close], "channel.close"),
        (vec![deliver(1), header(1, 0), body(1, b"")], "content-body"),
        (vec![deliver(1), odd_header("003c 0001")], "content-header"),
        (vec![deliver(1), odd_header("0032 0000")], "content-header"),
    ] {
        let mut decoder = Decoder::default();
        decoder.feed(&[deliver(2), header(2, 2), body(2, b"o")]).unwrap();
        let error = decoder.feed(&frames).unwrap_err();
        assert_eq!(error.to_string(), format!("unexpected {frame} on channel 1"));
        assert_eq!(error.reply_code(), ReplyCode::UNEXPECTED_FRAME);
        assert_eq!(decoder.feed(&[body(2, b"k")]).unwrap()[0].body(), &b"ok"[..]);
        assert!(decoder.reader.is_idle());
    }
}

#[test]
fn more_bytes_than_declared_are_an_error() {
    for pieces in [vec![body(1, b"abc")], vec![body(1, b"a"), body(1, b"bc")]] {
        let frames = [vec![deliver(1), header(1, 2)], pieces].concat();
        let error = Decoder::default().feed(&frames).unwrap_err();
        assert!(matches!(error, AssemblyError::BodyOverrun { channel: 1, size: 2, .. }), "{error}");
        assert_eq!(error.reply_code(), ReplyCode::FRAME_ERROR);
    }
}

#[test]
fn an_oversized_body_is_skipped_without_being_kept_wherever_reads_are_split() {
    let big = [deliver(1), header(1, 300), body(1, &[7; 200])];
    let between = [deliver(2), header(2, 2), body(2, b"o"), wire::amqp(8, 0, &[])];
    let rest = [body(1, &[7; 100]), body(2, b"k"), deliver(1), header(1, 1), body(1, b"!")];
    let wire = [big.concat(), between.concat(), rest.concat()].concat();
    for read in 1..=wire.len() {
        let (mut decoder, mut bodies) = (Decoder::new(limits(|l| l.body_size = 299)), Vec::new());
        for read in wire.chunks(read) {
            bodies.extend(decoder.feed(&[read]).unwrap().iter().map(|m| m.body().into_owned()));
            assert!(decoder.kept.len() < 70, "{} bytes are kept", decoder.kept.len());
        }
        assert_eq!(bodies, [&b"ok"[..], b"!"]);
        let [skipped] = &decoder.oversized[..] else { panic!("{decoder:?}") };
        assert_eq!((skipped.channel(), skipped.body_size()), (1, 300));
        assert_eq!((skipped.delivery_tag(), decoder.reader.is_idle()), (Some(1), true));
    }
}

#[test]
fn a_message_with_unreadable_headers_still_arrives_and_so_does_the_next() {
    let poison = hex("003c 0000 0000000000000001 3000 00000003 016b3f 02");
    let frames = [deliver(1), wire::amqp(2, 1, &poison), body(1, b"x"), deliver(1), header(1, 0)];
    let messages = Decoder::default().feed(&frames).unwrap();
    let properties = messages[0].properties();
    assert!(properties.validate(&Limits::default()).is_err());
    assert_eq!((properties.delivery_mode(), properties.as_bytes()), (Ok(Some(2)), &poison[12..]));
    assert_eq!((messages[0].body().len(), messages.len()), (1, 2));
}
