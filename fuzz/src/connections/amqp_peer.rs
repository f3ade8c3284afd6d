//! The frames that either side of an AMQP 0-9-1 connection can be sent.

use harewire_codec::amqp::{Content, ContentHeader, Frame, Frames, Message, Method, Properties};
use harewire_codec::amqp::{basic, channel, connection};

/// Appends the frames of the kinds below 10. A message opens with `start`.
pub(super) fn compose(kind: u8, channel: u16, number: u8, start: Method<'_>, wire: &mut Vec<u8>) {
    let (body, properties) = (&[number; 255][..number.into()], Properties::EMPTY);
    let frame = match kind {
        0 | 1 => {
            // A low frame maximum splits the body.
            let content = Content { channel, method: start, properties, body };
            return content.encode(wire, if kind == 0 { 0 } else { 64 }).unwrap();
        }
        2 => Frame::method(channel, start),
        3 => Frame::Header { channel, header: ContentHeader::new(number.into(), properties) },
        4 => Frame::Body { channel, payload: body },
        5 => Frame::Heartbeat { channel: 0 },
        6 if channel == 0 => Frame::method(0, connection::Close::default()),
        6 => Frame::method(channel, channel::Close::default()),
        7 if channel == 0 => Frame::method(0, connection::CloseOk {}),
        7 => Frame::method(channel, channel::CloseOk {}),
        8 => Frame::method(channel, basic::Ack { delivery_tag: number.into(), multiple: false }),
        _ => Frame::method(
            channel,
            basic::Cancel { nowait: number.is_multiple_of(2), ..Default::default() },
        ),
    };
    frame.encode(wire).unwrap();
}

/// The frames that fill `wire`, which must all be valid.
pub(super) fn frames(wire: &[u8]) -> Vec<Frame<'_>> {
    let mut frames = Frames::new(wire);
    let all = frames.by_ref().map(Result::unwrap).collect();
    assert!(frames.remaining().is_empty());
    all
}

/// Holds the accessors of `message` to a plain reading of its frames, and returns its bytes.
pub(super) fn check_message<'a, M>(message: &'a Message<'_, M>) -> &'a [u8] {
    let frames = frames(message.as_bytes());
    let [Frame::Method { .. }, Frame::Header { header, .. }, pieces @ ..] = &frames[..] else {
        panic!("{frames:?}");
    };
    let body = pieces.iter().map(|piece| match piece {
        Frame::Body { payload, .. } => *payload,
        other => panic!("{other:?}"),
    });
    let (body, limits) = (body.collect::<Vec<_>>().concat(), super::limits());
    assert!(frames.iter().all(|frame| frame.channel() == message.channel()));
    assert_eq!(*header, ContentHeader::new(body.len() as u64, message.properties()));
    assert_eq!((message.body_size(), &*message.body()), (body.len(), &body[..]));
    assert_eq!(message.pieces().collect::<Vec<_>>().concat(), body);
    assert!(body.len() <= limits.body_size && message.as_bytes().len() <= limits.assembly_size);
    message.as_bytes()
}
