//! What the tests share.

pub(crate) mod corpus;
pub(crate) mod rebuild;

use harewire_codec::{amqp, stream};

/// Bytes from hex digits, with any white space between them.
pub(crate) fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    assert_eq!(digits.len() % 2, 0, "half a byte in {text}");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The frames that fill `wire`.
#[track_caller]
pub(crate) fn amqp_frames(wire: &[u8]) -> Vec<amqp::Frame<'_>> {
    let mut frames = amqp::Frames::new(wire);
    let all = frames.by_ref().collect::<Result<_, _>>().unwrap();
    assert_eq!(frames.remaining(), [0; 0], "the last frame is incomplete");
    all
}

/// The frames that fill `wire`.
#[track_caller]
pub(crate) fn stream_frames(wire: &[u8], from: stream::Side) -> Vec<stream::Frame<'_>> {
    let mut frames = stream::Frames::new(wire, from);
    let all = frames.by_ref().collect::<Result<_, _>>().unwrap();
    assert_eq!(frames.remaining(), [0; 0], "the last frame is incomplete");
    all
}

/// The frames that fill `wire`, owned.
pub(crate) fn owned_frames(wire: &[u8]) -> Vec<amqp::OwnedFrame> {
    let mut buffer = bytes::BytesMut::from(wire);
    let next = || amqp::OwnedFrame::decode(&mut buffer, &Default::default()).unwrap();
    let all = std::iter::from_fn(next).collect();
    assert!(buffer.is_empty(), "the last frame is incomplete");
    all
}
