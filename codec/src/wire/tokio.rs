//! What the four `tokio_util` codecs share.

use bytes::BytesMut;

use super::framing::Framing;
use crate::{CodecError, DecodeError};

/// The least room that is made for a read, and the size from which a frame counts as large.
const READ_SIZE: usize = 32 * 1024;
/// What is read beyond a large frame, to learn the size of the next.
const LOOKAHEAD: usize = 256;

/// Passes on what was taken from `src`, and makes room for the next read if that is nothing.
#[inline]
pub(crate) fn or_reserve<F: Framing, T>(item: Option<T>, src: &mut BytesMut) -> Option<T> {
    if item.is_none() {
        make_room(src, F::declared_len(src).unwrap_or(0));
    }
    item
}

/// `FramedRead` alone would read into whatever sliver is left. What is allocated here follows what
/// has arrived, never the length that an unfinished frame declares.
fn make_room(src: &mut BytesMut, frame_len: usize) {
    let end = frame_len.saturating_add(LOOKAHEAD);
    // A read stops just behind a large frame, or the start of the next would have to be moved.
    if frame_len > READ_SIZE && src.try_reclaim(end.saturating_sub(src.len())) {
        drop(src.split_off(end.max(src.len())));
    } else if src.capacity() - src.len() < 4096 {
        src.reserve(src.len().max(READ_SIZE));
    }
}

/// Passes on what was taken from `src` after the last read, when nothing may be left over.
pub(crate) fn or_cut_short<T>(
    taken: Result<Option<T>, DecodeError>,
    src: &BytesMut,
) -> Result<Option<T>, CodecError> {
    use std::io::{Error, ErrorKind::UnexpectedEof};
    match taken? {
        None if !src.is_empty() => {
            Err(Error::new(UnexpectedEof, "the connection ended inside a frame").into())
        }
        item => Ok(item),
    }
}

/// Derives a codec's setters, its `Decoder` of `$item` by `Run::$take`, and its `Encoder` of each
/// frame type in scope. `$wrap` makes the item from the run.
macro_rules! tokio_codec {
    ($name:ident -> $item:ident by $take:ident) => {
        tokio_codec!($name -> $item by $take, $item);
    };
    ($name:ident -> $item:ident by $take:ident, $wrap:path) => {
        impl $name {
            /// Uses other limits on what is received.
            #[must_use]
            pub fn with_limits(mut self, limits: &Limits) -> Self {
                self.set_limits(limits);
                self
            }

            /// Changes the limits on what is received, as a server may after login.
            pub fn set_limits(&mut self, limits: &Limits) {
                self.framing = self.framing.limited(limits);
            }

            /// Sets the agreed maximum for frames that are sent. At first it is 0, meaning none.
            pub fn set_frame_max(&mut self, frame_max: u32) {
                self.frame_max = frame_max;
            }
        }

        impl Decoder for $name {
            type Item = $item;
            type Error = CodecError;

            #[inline]
            fn decode(&mut self, src: &mut BytesMut) -> Result<Option<$item>, CodecError> {
                Ok(or_reserve::<Envelope, _>(Run::$take(src, self.framing)?.map($wrap), src))
            }

            fn decode_eof(&mut self, src: &mut BytesMut) -> Result<Option<$item>, CodecError> {
                Ok(or_cut_short(Run::$take(src, self.framing), src)?.map($wrap))
            }
        }

        impl Encoder<Frame<'_>> for $name {
            type Error = CodecError;

            fn encode(&mut self, frame: Frame<'_>, dst: &mut BytesMut) -> Result<(), CodecError> {
                Ok(frame.encode_within(dst, self.frame_max)?)
            }
        }

        tokio_codec!($name forwards OwnedFrame);
        tokio_codec!($name forwards FrameBatch);
    };
    ($name:ident forwards $owned:ident) => {
        /// Forwards the bytes as they were received, whatever the frame maximum.
        impl Encoder<$owned> for $name {
            type Error = CodecError;

            fn encode(&mut self, owned: $owned, dst: &mut BytesMut) -> Result<(), CodecError> {
                dst.extend_from_slice(owned.as_bytes());
                Ok(())
            }
        }
    };
}
