//! What holds for the frames of both protocols.

/// Derives `decode_all` and `encode` for the `Frame` and `Frames` in scope.
macro_rules! framing_checks {
    ($($from:ident: $side:ty)?) => {
        /// Returns `visit` each frame of `input` with its bytes. The iterator and the single call
        /// must agree, and a frame that is cut short must ask for more.
        fn decode_all(input: &[u8], $($from: $side,)? visit: impl Fn(Frame<'_>, &[u8])) {
            let decode = |bytes| Frame::decode(bytes, $($from,)? &Default::default());
            let mut frames = Frames::new(input $(, $from)?);
            loop {
                let start = frames.consumed();
                let alone = decode(frames.remaining());
                match frames.next() {
                    None => return assert_eq!(alone, Ok(None)),
                    Some(Err(error)) => {
                        crate::report(&error);
                        assert_eq!(alone.map_err(|error| error.relative_to(input)), Err(error));
                        assert!((start..=input.len()).contains(&error.offset()));
                        assert_eq!((frames.next(), frames.consumed()), (None, start));
                        return;
                    }
                    Some(Ok(frame)) => {
                        let wire = &input[start..frames.consumed()];
                        assert_eq!(alone, Ok(Some((frame, wire.len()))));
                        for cut in [1, wire.len() / 2, wire.len() - 1] {
                            assert_eq!(decode(&wire[..cut]), Ok(None));
                        }
                        crate::show(&frame);
                        crate::show(&frame.redacted());
                        visit(frame, wire);
                    }
                }
            }
        }

        /// The bytes of `frame`, which must be as many as it announces and decode to it again.
        pub(crate) fn encode(frame: Frame<'_> $(, $from: $side)?) -> Vec<u8> {
            let mut out = vec![0xaa];
            frame.encode(&mut out).expect("the frame encodes");
            assert_eq!(out.remove(0), 0xaa, "encoding appends");
            assert_eq!(frame.encoded_len(), Ok(out.len()));
            let again = Frame::decode(&out, $($from,)? &Default::default());
            assert_eq!(again, Ok(Some((frame, out.len()))));
            out
        }
    };
}

pub(crate) use framing_checks;
