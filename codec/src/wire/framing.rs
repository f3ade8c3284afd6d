//! The types that cut a byte stream into frames, which are the same for both protocols.

use bytes::Bytes;

/// `part` as `Bytes`: shared with `whole` if it lies inside it, and copied otherwise.
pub(crate) fn share(whole: &Bytes, part: &[u8]) -> Bytes {
    let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    match start.checked_add(part.len()) {
        Some(end) if end <= whole.len() => whole.slice(start..end),
        _ => Bytes::copy_from_slice(part),
    }
}

/// Derives `Frames`, `OwnedFrame` and `FrameBatch` from the `Frame` and `Framing` in scope.
///
/// `Framing` is a `Copy` value with `new`, `limited`, `split` (the bytes of the next frame, if they
/// are all there), `parse`, and `common` (a shortcut through both for the frames that carry the
/// traffic, with no errors). The arguments are those of its `new`.
macro_rules! framing_types {
    ($($arg:ident: $arg_ty:ty)?) => {
        impl<'a> Frame<'a> {
            /// Decodes the frame at the start of `input`, and gives its length beside it.
            ///
            /// `None` means that more bytes are needed. An error ends the connection.
            #[inline(always)]
            pub fn decode(
                input: &'a [u8],
                $($arg: $arg_ty,)?
                limits: &$crate::Limits,
            ) -> Result<Option<(Self, usize)>, $crate::DecodeError> {
                let framing = Framing::new($($arg)?).limited(limits);
                let mut frames = Frames { input, rest: input, abandoned: 0, framing };
                Ok(frames.next().transpose()?.map(|frame| (frame, frames.consumed())))
            }

            /// Appends this frame to `out`, whatever its size.
            #[inline]
            pub fn encode(&self, out: &mut impl $crate::Output) -> Result<(), $crate::EncodeError> {
                self.encode_within(out, 0)
            }
        }

        /// Iterates over the complete frames at the start of a buffer.
        ///
        /// It ends at the first incomplete frame, or after the first error, which ends the
        /// connection. [`consumed`](Self::consumed) then says how many bytes to drop.
        #[derive(Clone)]
        pub struct Frames<'a> {
            input: &'a [u8],
            rest: &'a [u8],
            /// The bytes from a broken frame on. Moving them out of `rest` ends the iteration
            /// with no flag to test for every frame.
            abandoned: usize,
            framing: Framing,
        }

        impl<'a> Frames<'a> {
            /// Reads `input`, which starts at a frame boundary, with the default limits.
            #[inline]
            pub fn new(input: &'a [u8] $(, $arg: $arg_ty)?) -> Self {
                Self { input, rest: input, abandoned: 0, framing: Framing::new($($arg)?) }
            }

            /// Uses other limits.
            #[inline]
            #[must_use]
            pub fn with_limits(self, limits: &$crate::Limits) -> Self {
                Self { framing: self.framing.limited(limits), ..self }
            }

            /// The length of the frames given so far.
            #[inline]
            pub fn consumed(&self) -> usize {
                self.input.len() - self.rest.len() - self.abandoned
            }

            /// The input after the frames given so far.
            #[inline]
            pub fn remaining(&self) -> &'a [u8] {
                &self.input[self.consumed()..]
            }

            /// Gives the next item, and the length of its frame if it is one.
            #[inline(never)]
            fn next_of_any_kind(
                framing: Framing,
                input: &[u8],
                rest: &'a [u8],
            ) -> (Option<Result<Frame<'a>, $crate::DecodeError>>, usize) {
                let error = match framing.split(rest) {
                    Ok(None) => return (None, 0),
                    Ok(Some((bytes, _))) => match framing.parse(bytes) {
                        Ok(frame) => return (Some(Ok(frame)), bytes.len()),
                        Err(error) => error,
                    },
                    Err(error) => error,
                };
                (Some(Err(error).within(input)), 0)
            }
        }

        impl<'a> Iterator for Frames<'a> {
            type Item = Result<Frame<'a>, $crate::DecodeError>;

            #[inline(always)]
            fn next(&mut self) -> Option<Self::Item> {
                if let Some((frame, rest)) = self.framing.common(self.rest) {
                    self.rest = rest;
                    return Some(Ok(frame));
                }
                $crate::hint::cold();
                // The other path neither borrows the iterator nor writes to the item's own place,
                // either of which would keep it in memory on this path too.
                let (item, len) = Self::next_of_any_kind(self.framing, self.input, self.rest);
                self.rest = &self.rest[len..];
                if let Some(Err(_)) = item {
                    self.abandoned = core::mem::take(&mut self.rest).len();
                }
                item
            }
        }

        impl core::iter::FusedIterator for Frames<'_> {}

        impl core::fmt::Debug for Frames<'_> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct("Frames").field("consumed", &self.consumed()).finish_non_exhaustive()
            }
        }

        /// One frame that owns its bytes and lends a [`Frame`].
        ///
        /// It shares the buffer that it was read into and keeps all of that alive. To keep a small
        /// frame for long, [`detach`](Self::detach) it.
        #[derive(Clone)]
        pub struct OwnedFrame {
            bytes: bytes::Bytes,
            framing: Framing,
        }

        impl OwnedFrame {
            /// Takes the frame at the start of `buffer`, without copying it.
            ///
            /// `None` means that more bytes are needed. An error ends the connection.
            #[inline]
            pub fn decode(
                buffer: &mut bytes::BytesMut,
                $($arg: $arg_ty,)?
                limits: &$crate::Limits,
            ) -> Result<Option<Self>, $crate::DecodeError> {
                Self::take(buffer, Framing::new($($arg)?).limited(limits))
            }

            #[inline]
            pub(super) fn take(
                buffer: &mut bytes::BytesMut,
                framing: Framing,
            ) -> Result<Option<Self>, $crate::DecodeError> {
                let mut frames = Frames { input: buffer, rest: buffer, abandoned: 0, framing };
                let Some(_) = frames.next().transpose()? else { return Ok(None) };
                let len = frames.consumed();
                Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
            }

            /// The decoded frame.
            #[inline(always)]
            pub fn view(&self) -> Frame<'_> {
                let mut frames = Frames { input: &self.bytes, rest: &self.bytes, abandoned: 0, framing: self.framing };
                match frames.next() {
                    Some(Ok(frame)) => frame,
                    _ => unreachable!("an owned frame is parsed before it is made"),
                }
            }

            /// The frame as it was on the wire.
            #[inline]
            pub fn as_bytes(&self) -> &bytes::Bytes {
                &self.bytes
            }

            /// Checks the frame to the bottom, like [`Frame::validate`]. The offset of an error
            /// counts from the start of the frame.
            pub fn validate(&self, limits: &$crate::Limits) -> Result<(), $crate::DecodeError> {
                self.view().validate(limits).within(&self.bytes)
            }

            /// Turns a slice that came from [`view`](Self::view), such as a body, into `Bytes`
            /// without copying it. Any other slice is copied.
            #[inline]
            pub fn share(&self, part: &[u8]) -> bytes::Bytes {
                $crate::wire::share(&self.bytes, part)
            }

            /// A copy that does not keep the read buffer alive.
            #[must_use]
            pub fn detach(&self) -> Self {
                Self { bytes: bytes::Bytes::copy_from_slice(&self.bytes), framing: self.framing }
            }
        }

        impl PartialEq for OwnedFrame {
            fn eq(&self, other: &Self) -> bool {
                self.view() == other.view()
            }
        }

        impl Eq for OwnedFrame {}

        impl core::fmt::Debug for OwnedFrame {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.view().fmt(f)
            }
        }

        /// Every complete frame that had been read, in one buffer.
        ///
        /// This is the fast way to own frames: one reference count serves them all. Only their
        /// envelopes have been checked, so iterating can still give an error.
        #[derive(Clone)]
        pub struct FrameBatch {
            bytes: bytes::Bytes,
            framing: Framing,
        }

        impl FrameBatch {
            /// Takes every complete frame at the start of `buffer`, without copying them.
            ///
            /// `None` means that more bytes are needed. A broken envelope is reported once the
            /// frames before it have been taken, and ends the connection.
            pub fn decode(
                buffer: &mut bytes::BytesMut,
                $($arg: $arg_ty,)?
                limits: &$crate::Limits,
            ) -> Result<Option<Self>, $crate::DecodeError> {
                Self::take(buffer, Framing::new($($arg)?).limited(limits))
            }

            pub(super) fn take(
                buffer: &mut bytes::BytesMut,
                framing: Framing,
            ) -> Result<Option<Self>, $crate::DecodeError> {
                let Some((_, mut rest)) = framing.split(buffer).within(buffer)? else { return Ok(None) };
                while let Ok(Some((_, after))) = framing.split(rest) {
                    rest = after;
                }
                let len = buffer.len() - rest.len();
                Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
            }

            /// The frames, as views.
            #[inline]
            pub fn iter(&self) -> Frames<'_> {
                Frames { input: &self.bytes, rest: &self.bytes, abandoned: 0, framing: self.framing }
            }

            /// The frames as they were on the wire.
            #[inline]
            pub fn as_bytes(&self) -> &bytes::Bytes {
                &self.bytes
            }

            /// Turns a slice that came from [`iter`](Self::iter), such as a body, into `Bytes`
            /// without copying it. Any other slice is copied.
            #[inline]
            pub fn share(&self, part: &[u8]) -> bytes::Bytes {
                $crate::wire::share(&self.bytes, part)
            }
        }

        impl<'a> IntoIterator for &'a FrameBatch {
            type Item = Result<Frame<'a>, $crate::DecodeError>;
            type IntoIter = Frames<'a>;

            #[inline]
            fn into_iter(self) -> Frames<'a> {
                self.iter()
            }
        }

        impl core::fmt::Debug for FrameBatch {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_list().entries(self).finish()
            }
        }
    };
}
