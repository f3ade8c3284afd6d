//! However the bytes are split into reads, each way of decoding returns the same frames.

use bytes::BytesMut;
use harewire_codec::{CodecError, Limits, amqp, stream};
use tokio_util::codec::{Decoder, Encoder};

use crate::support::corpus::{AMQP, Recording, STREAM};

/// The bytes one at a time, all at once, and in pieces that fall at every place in a frame.
fn splits(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    [1, 2, 3, 7, 8, 61, 4096, usize::MAX].into_iter().map(|len| bytes.chunks(len).collect())
}

/// Feeds each split of `recording` to `step`, which moves the frames that it can decode from its
/// first argument to its second by encoding them. None may come early, late or changed.
fn check(recording: &Recording, mut step: impl FnMut(&mut BytesMut, &mut BytesMut)) {
    let pieces = recording.pieces();
    for reads in splits(&recording.bytes) {
        let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
        let (mut arrived, mut complete, mut pieces) = (0, 0, pieces.iter().peekable());
        for read in reads {
            input.extend_from_slice(read);
            arrived += read.len();
            while let Some(piece) = pieces.next_if(|piece| complete + piece.len() <= arrived) {
                complete += piece.len();
            }
            step(&mut input, &mut output);
            assert_eq!((output.len(), input.len()), (complete, arrived - complete));
        }
        assert!(output == recording.bytes, "{}", recording.name);
    }
}

macro_rules! tests {
    ($module:ident, $protocol:ident, $corpus:ident, |$r:ident| ($($side:expr)?), $new:ident) => {
        mod $module {
            use super::*;

            #[test]
            fn frames() {
                for $r in $corpus.iter() {
                    check($r, |input, output| {
                        let mut frames = $protocol::Frames::new(input $(, $side)?);
                        frames.by_ref().for_each(|frame| frame.unwrap().encode(output).unwrap());
                        let consumed = frames.consumed();
                        drop(input.split_to(consumed));
                    });
                }
            }

            #[test]
            fn owned_frames() {
                let limits = Limits::default();
                for $r in $corpus.iter() {
                    check($r, |input, output| {
                        while let Some(frame) =
                            $protocol::OwnedFrame::decode(input, $($side,)? &limits).unwrap()
                        {
                            frame.view().encode(output).unwrap();
                        }
                    });
                }
            }

            #[test]
            fn batches() {
                let limits = Limits::default();
                for $r in $corpus.iter() {
                    check($r, |input, output| {
                        let batch = $protocol::FrameBatch::decode(input, $($side,)? &limits);
                        for frame in batch.unwrap().iter().flatten() {
                            frame.unwrap().encode(output).unwrap();
                        }
                    });
                }
            }

            #[test]
            fn frame_codec() {
                for $r in $corpus.iter() {
                    let mut codec = $new!($protocol::FrameCodec, $r);
                    check($r, |input, output| {
                        while let Some(frame) = codec.decode(input).unwrap() {
                            codec.encode(frame.view(), output).unwrap();
                        }
                    });
                }
            }

            #[test]
            fn batch_codec() {
                for $r in $corpus.iter() {
                    let mut codec = $new!($protocol::FrameBatchCodec, $r);
                    check($r, |input, output| {
                        if let Some(batch) = codec.decode(input).unwrap() {
                            codec.encode(batch, output).unwrap();
                        }
                    });
                }
            }

            #[test]
            fn the_end_of_input_is_an_error_only_inside_a_frame() {
                for $r in $corpus.iter() {
                    let mut codec = $new!($protocol::FrameCodec, $r);
                    let first = $r.pieces()[0];
                    let (mut input, mut output) = (BytesMut::from(first), BytesMut::new());
                    let frame = codec.decode_eof(&mut input).unwrap().unwrap();
                    codec.encode(frame, &mut output).unwrap();
                    assert_eq!(output, first);
                    assert!(codec.decode_eof(&mut input).unwrap().is_none());

                    let error = codec.decode_eof(&mut first[..first.len() - 1].into()).unwrap_err();
                    assert!(matches!(error, CodecError::Io(_)));
                    assert_eq!(error.to_string(), "the connection ended inside a frame");
                }
            }
        }
    };
}

macro_rules! either_side {
    ($codec:ty, $recording:ident) => {
        <$codec>::default()
    };
}

macro_rules! the_other_side {
    ($codec:ty, $recording:ident) => {
        match $recording.from {
            stream::Side::Client => <$codec>::server(),
            stream::Side::Server => <$codec>::client(),
        }
    };
}

tests!(of_amqp, amqp, AMQP, |recording| (), either_side);
tests!(of_stream, stream, STREAM, |recording| (recording.from), the_other_side);

#[test]
fn a_read_stops_just_behind_a_large_frame_and_a_declared_size_allocates_nothing() {
    let mut frame = Vec::new();
    amqp::Frame::Body { channel: 1, payload: &[7; 100_000] }.encode(&mut frame).unwrap();
    for (capacity, room) in [(1 << 20, 100_008..101_000), (100, 4096..40_000)] {
        let mut input = BytesMut::with_capacity(capacity);
        input.extend_from_slice(&frame[..100]);
        assert!(amqp::FrameCodec::new().decode(&mut input).unwrap().is_none());
        assert!(room.contains(&input.capacity()), "{}", input.capacity());
        input.extend_from_slice(&frame[100..]);
        assert!(*amqp::FrameCodec::new().decode(&mut input).unwrap().unwrap().as_bytes() == frame);
    }
}
