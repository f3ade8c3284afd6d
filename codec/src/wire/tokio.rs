//! The `tokio_util` codecs, which are the same for both protocols.

/// Derives a codec that decodes `$item` and encodes the frame types in scope.
macro_rules! tokio_codec {
    ($(#[$meta:meta])* $name:ident -> $item:ident) => {
        $(#[$meta])*
        ///
        /// It needs the `tokio-util` feature. Since it encodes several types, flushing or closing
        /// a sink has to name one: `SinkExt::<Frame>::flush(&mut framed)`.
        #[derive(Clone, Debug)]
        pub struct $name {
            framing: Framing,
            frame_max: u32,
        }

        impl $name {
            /// Uses other limits on what is received.
            #[must_use]
            pub fn with_limits(mut self, limits: &$crate::Limits) -> Self {
                self.set_limits(limits);
                self
            }

            /// Changes the limits on what is received, as a server may after login.
            pub fn set_limits(&mut self, limits: &$crate::Limits) {
                self.framing = self.framing.limited(limits);
            }

            /// Sets the agreed maximum for frames that are sent. At first it is 0, meaning none.
            pub fn set_frame_max(&mut self, frame_max: u32) {
                self.frame_max = frame_max;
            }
        }

        impl tokio_util::codec::Decoder for $name {
            type Item = $item;
            type Error = $crate::CodecError;

            #[inline]
            fn decode(&mut self, src: &mut bytes::BytesMut) -> Result<Option<$item>, Self::Error> {
                let item = $item::take(src, self.framing)?;
                // `FramedRead` alone would read into whatever sliver is left. The room made here
                // follows what has arrived, never the size that an unfinished frame declares.
                if item.is_none() && src.capacity() - src.len() < 4096 {
                    src.reserve(src.len().max(32 * 1024));
                }
                Ok(item)
            }

            fn decode_eof(&mut self, src: &mut bytes::BytesMut) -> Result<Option<$item>, Self::Error> {
                match $item::take(src, self.framing)? {
                    None if !src.is_empty() => Err(std::io::Error::new(
                        std::io::ErrorKind::UnexpectedEof,
                        "the connection ended inside a frame",
                    )
                    .into()),
                    item => Ok(item),
                }
            }
        }

        impl tokio_util::codec::Encoder<Frame<'_>> for $name {
            type Error = $crate::CodecError;

            fn encode(&mut self, frame: Frame<'_>, dst: &mut bytes::BytesMut) -> Result<(), Self::Error> {
                Ok(frame.encode_within(dst, self.frame_max)?)
            }
        }

        tokio_codec!(@forward $name: OwnedFrame, FrameBatch);
    };
    (@forward $name:ident: $($owned:ident),*) => {$(
        /// Forwards the bytes as they were received, whatever the frame maximum.
        impl tokio_util::codec::Encoder<$owned> for $name {
            type Error = $crate::CodecError;

            fn encode(&mut self, owned: $owned, dst: &mut bytes::BytesMut) -> Result<(), Self::Error> {
                dst.extend_from_slice(owned.as_bytes());
                Ok(())
            }
        }
    )*};
}
