//! Joining frames into messages.

use harewire_codec::Limits;
use harewire_codec::amqp::{Assembled, Assembler, AssemblyError, OwnedContent, ReplyCode};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::wire::{self, deliver, header};
use crate::support::{check, hex, owned_frames};

fn body(channel: u16, payload: &[u8]) -> Vec<u8> {
    wire::amqp(3, channel, payload)
}

fn feed(assembler: &mut Assembler, frames: &[Vec<u8>]) -> Result<Vec<OwnedContent>, AssemblyError> {
    let mut messages = Vec::new();
    for frame in owned_frames(&frames.concat()) {
        if let Some(Assembled::Content(content)) = assembler.handle_frame(frame)? {
            messages.push(content);
        }
    }
    Ok(messages)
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

        let mut assembler = Assembler::new();
        let messages = feed(&mut assembler, &frames).unwrap();
        let mut actual: Vec<_> =
            messages.iter().map(|m| (m.channel(), m.body().to_vec())).collect();
        actual.sort_by_key(|message| message.0);
        assert_eq!((actual, assembler.held()), (expected, 0));
    });
}

#[test]
fn a_body_in_one_frame_is_not_copied_until_it_is_detached() {
    let frames = owned_frames(&[deliver(1), header(1, 5), body(1, b"hello")].concat());
    let place = frames[2].as_bytes()[7..].as_ptr();
    let mut assembler = Assembler::new();
    let last = frames.into_iter().map(|frame| assembler.handle_frame(frame)).last().unwrap();
    let Ok(Some(Assembled::Content(content))) = last else { panic!("{last:?}") };
    assert_eq!((content.body().as_ptr(), content.size()), (place, 24 + 22 + 5));

    let detached = content.detach();
    assert_eq!(detached, content);
    assert!(detached.into_body().is_unique());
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
        let mut assembler = Assembler::new();
        feed(&mut assembler, &[deliver(2), header(2, 2), body(2, b"o")]).unwrap();
        let error = feed(&mut assembler, &frames).unwrap_err();
        assert_eq!(error.to_string(), format!("unexpected {frame} on channel 1"));
        assert_eq!(error.reply_code(), ReplyCode::UNEXPECTED_FRAME);
        assert_eq!(feed(&mut assembler, &[body(2, b"k")]).unwrap()[0].body(), "ok");
        assert_eq!(assembler.held(), 0);
    }
}

#[test]
fn more_bytes_than_declared_are_an_error() {
    for pieces in [vec![body(1, b"abc")], vec![body(1, b"a"), body(1, b"bc")]] {
        let frames = [vec![deliver(1), header(1, 2)], pieces].concat();
        let error = feed(&mut Assembler::new(), &frames).unwrap_err();
        assert!(matches!(error, AssemblyError::BodyOverrun { channel: 1, size: 2, .. }), "{error}");
        assert_eq!(error.reply_code(), ReplyCode::FRAME_ERROR);
    }
}

#[test]
fn a_discarded_channel_starts_afresh() {
    let mut assembler = Assembler::new();
    feed(&mut assembler, &[deliver(1), header(1, 9), body(1, b"old"), deliver(2)]).unwrap();
    assert_eq!(assembler.held(), 24 + 22 + 3 + 24);
    assembler.discard(1);
    assert_eq!(assembler.held(), 24);
    let messages = feed(&mut assembler, &[deliver(1), header(1, 3), body(1, b"new")]).unwrap();
    assert_eq!(messages[0].body(), "new");
}

#[test]
fn a_message_with_unreadable_headers_still_arrives_and_so_does_the_next() {
    let poison = hex("003c 0000 0000000000000001 3000 00000003 016b3f 02");
    let frames = [deliver(1), wire::amqp(2, 1, &poison), body(1, b"x"), deliver(1), header(1, 0)];
    let messages = feed(&mut Assembler::new(), &frames).unwrap();
    let properties = messages[0].properties();
    assert!(properties.validate(&Limits::default()).is_err());
    assert_eq!((properties.delivery_mode(), properties.as_bytes()), (Ok(Some(2)), &poison[12..]));
    assert_eq!((messages[0].body().len(), messages.len()), (1, 2));
}
