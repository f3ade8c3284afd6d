//! The `tokio_util` codec.

use core::marker::PhantomData;
use std::io::{Error, ErrorKind::UnexpectedEof};

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use super::frames::Framing;
use super::owned::{FrameBatch, OwnedFrame};
use crate::{CodecError, Limits};

/// The least room that is made for a read, and the size from which a frame counts as large.
const READ_SIZE: usize = 32 * 1024;
/// What is read beyond a large frame, to learn the size of the next.
const LOOKAHEAD: usize = 256;

/// A `tokio_util` codec whose item `T` is an [`OwnedFrame`] or a [`FrameBatch`]. It needs the
/// `tokio-util` feature.
///
/// It encodes a `Frame`, and forwards the bytes of an owned frame or batch unchanged, whatever the
/// frame maximum. Since it encodes several types, flushing or closing a sink must name one:
/// `SinkExt::<Frame>::flush(&mut framed)`.
#[derive(Clone, Debug)]
pub struct Codec<F, T> {
    framing: F,
    max_len: usize,
    pub(crate) frame_max: u32,
    item: PhantomData<T>,
}

impl<F: Framing, T> Codec<F, T> {
    pub(crate) fn with_framing(framing: F) -> Self {
        Self { framing, max_len: F::max_len(&Limits::DEFAULT), frame_max: 0, item: PhantomData }
    }

    /// Replaces the default limits on what is received.
    #[must_use]
    pub fn with_limits(self, limits: &Limits) -> Self {
        Self { max_len: F::max_len(limits), ..self }
    }

    /// Changes the limits on what is received, as a server may after the login.
    pub fn set_limits(&mut self, limits: &Limits) {
        self.max_len = F::max_len(limits);
    }

    /// Sets the agreed maximum for frames that are sent. At first it is 0, meaning none.
    pub fn set_frame_max(&mut self, frame_max: u32) {
        self.frame_max = frame_max;
    }
}

impl<F: Framing> Decoder for Codec<F, OwnedFrame<F>> {
    type Item = OwnedFrame<F>;
    type Error = CodecError;

    #[inline]
    fn decode(&mut self, src: &mut BytesMut) -> Result<Option<Self::Item>, CodecError> {
        Ok(OwnedFrame::take(src, self.framing, self.max_len)?.or_else(|| make_room::<F, _>(src)))
    }

    fn decode_eof(&mut self, src: &mut BytesMut) -> Result<Option<Self::Item>, CodecError> {
        or_cut_short(OwnedFrame::take(src, self.framing, self.max_len)?, src)
    }
}

impl<F: Framing> Decoder for Codec<F, FrameBatch<F>> {
    type Item = FrameBatch<F>;
    type Error = CodecError;

    #[inline]
    fn decode(&mut self, src: &mut BytesMut) -> Result<Option<Self::Item>, CodecError> {
        Ok(FrameBatch::take(src, self.framing, self.max_len)?.or_else(|| make_room::<F, _>(src)))
    }

    fn decode_eof(&mut self, src: &mut BytesMut) -> Result<Option<Self::Item>, CodecError> {
        or_cut_short(FrameBatch::take(src, self.framing, self.max_len)?, src)
    }
}

impl<F: Framing, T> Encoder<OwnedFrame<F>> for Codec<F, T> {
    type Error = CodecError;

    fn encode(&mut self, frame: OwnedFrame<F>, dst: &mut BytesMut) -> Result<(), CodecError> {
        dst.extend_from_slice(frame.as_bytes());
        Ok(())
    }
}

impl<F: Framing, T> Encoder<FrameBatch<F>> for Codec<F, T> {
    type Error = CodecError;

    fn encode(&mut self, batch: FrameBatch<F>, dst: &mut BytesMut) -> Result<(), CodecError> {
        dst.extend_from_slice(batch.as_bytes());
        Ok(())
    }
}

/// Makes room for the next read and returns `None`. `FramedRead` alone would read into whatever
/// sliver is left. The allocation follows what has arrived, never the length that a frame declares.
fn make_room<F: Framing, T>(src: &mut BytesMut) -> Option<T> {
    let frame_len = F::declared_len(src).unwrap_or(0);
    let end = frame_len.saturating_add(LOOKAHEAD);
    // A read stops just behind a large frame, or the start of the next would have to be moved.
    if frame_len > READ_SIZE && src.try_reclaim(end.saturating_sub(src.len())) {
        drop(src.split_off(end.max(src.len())));
    } else if src.capacity() - src.len() < 4096 {
        src.reserve(src.len().max(READ_SIZE));
    }
    None
}

/// Returns what was taken from `src` after the last read, or an error if a partial frame is left.
fn or_cut_short<T>(item: Option<T>, src: &BytesMut) -> Result<Option<T>, CodecError> {
    if item.is_none() && !src.is_empty() {
        return Err(Error::new(UnexpectedEof, "the connection ended inside a frame").into());
    }
    Ok(item)
}
