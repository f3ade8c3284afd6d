//! The tokio codecs, under any split of the bytes into reads.

use std::io::ErrorKind;

use bytes::BytesMut;
use harewire_codec::stream::Side;
use harewire_codec::{CodecError, DecodeErrorKind, Limits, amqp, stream};
use tokio_util::codec::{Decoder, Encoder};

/// How a connection ended.
#[derive(Debug, PartialEq)]
enum End {
    Clean,
    InsideFrame,
    Broken(DecodeErrorKind),
}

/// Reads `data` as a protocol and side, a frame limit, six sizes of read, and the bytes received.
/// Each codec must give the frames and the ending that one pass over all the bytes gives.
pub fn check(data: &[u8]) {
    let Some(([mode, limit, sizes @ ..], input)) = data.split_first_chunk::<8>() else { return };
    let mut limits = Limits::default();
    if *limit > 0 {
        limits.amqp_frame_size = 8 * usize::from(*limit);
        limits.stream_frame_size = 8 * usize::from(*limit);
    }

    macro_rules! compare {
        ($frames:expr, $frame_codec:expr, $batch_codec:expr) => {{
            let mut frames = $frames.with_limits(&limits);
            let (mut expected, mut end) = (Vec::new(), None);
            for frame in frames.by_ref() {
                match frame {
                    Ok(frame) => expected.push(frame),
                    Err(error) => end = Some(End::Broken(error.kind())),
                }
            }
            let (whole, rest) = input.split_at(frames.consumed());
            let end = end.unwrap_or(if rest.is_empty() { End::Clean } else { End::InsideFrame });

            let (mut codec, mut wanted) = ($frame_codec, expected.iter());
            let (mut forward, mut forwarded) = (codec.clone(), BytesMut::new());
            codec.set_limits(&limits);
            let ended = feed(codec, input, sizes, |frame| {
                assert_eq!(Some(&frame.view()), wanted.next());
                assert_eq!(frame.detach(), frame);
                forward.encode(frame, &mut forwarded)
            });
            assert_eq!((&ended, &forwarded[..]), (&end, whole));

            let (mut codec, mut wanted) = ($batch_codec, expected.iter());
            codec.set_limits(&limits);
            let ended = feed(codec, input, sizes, |batch| {
                assert!(!batch.as_bytes().is_empty());
                batch.iter().try_for_each(|frame| {
                    assert_eq!(Some(&frame?), wanted.next());
                    Ok(())
                })
            });
            assert_eq!((ended, wanted.next()), (end, None));
        }};
    }

    match mode % 3 {
        0 => compare!(
            amqp::Frames::new(input),
            amqp::FrameCodec::new(),
            amqp::FrameBatchCodec::new()
        ),
        1 => compare!(
            stream::Frames::new(input, Side::Client),
            stream::FrameCodec::server(),
            stream::FrameBatchCodec::server()
        ),
        _ => compare!(
            stream::Frames::new(input, Side::Server),
            stream::FrameCodec::client(),
            stream::FrameBatchCodec::client()
        ),
    }
}

/// Drives `codec` as `FramedRead` does, with reads of `sizes` in turn.
fn feed<D: Decoder<Error = CodecError>>(
    mut codec: D,
    mut input: &[u8],
    sizes: &[u8],
    mut visit: impl FnMut(D::Item) -> Result<(), CodecError>,
) -> End {
    let mut drive = || {
        let mut buffer = BytesMut::new();
        for &size in sizes.iter().cycle() {
            let len = input.len().min(usize::from(size) + 1);
            if len == 0 {
                break;
            }
            buffer.extend_from_slice(input.split_off(..len).unwrap());
            while let Some(item) = codec.decode(&mut buffer)? {
                visit(item)?;
            }
        }
        while let Some(item) = codec.decode_eof(&mut buffer)? {
            visit(item)?;
        }
        Ok(())
    };
    match drive() {
        Ok(()) => End::Clean,
        Err(CodecError::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => End::InsideFrame,
        Err(CodecError::Decode(error)) => End::Broken(error.kind()),
        Err(other) => panic!("decoding gave {other:?}"),
    }
}
