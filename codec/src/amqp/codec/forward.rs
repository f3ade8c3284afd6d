//! Passing frames on, as a proxy does once both logins are done.

use crate::amqp::codec::body::piece_size;
use crate::amqp::{Frame, Frames};
use crate::{DecodeError, Limits, Output};

/// Moves every whole frame from `input` to `out`, for a peer that agreed on `frame_max`.
///
/// Frames are copied byte for byte, except that a body frame above `frame_max` is split. Other
/// frames cannot be split, so a large header is sent whole, as brokers do. A `frame_max` of 0 means
/// no maximum. Heartbeats and closes are forwarded like any other frame, so use the same heartbeat
/// interval for both logins.
///
/// Afterwards `input` holds the start of the next frame. An error is fatal to the connection; the
/// frames before it are in `out`.
///
/// ```
/// use harewire_codec::amqp::{self, Frame, Frames};
///
/// let mut wire = Vec::new();
/// Frame::Body { channel: 1, payload: &[0; 10_000] }.encode(&mut wire)?;
/// let (mut input, mut out) = (&wire[..], Vec::new());
/// amqp::forward(&mut input, &mut out, 4096, &Default::default())?;
/// assert_eq!((input.len(), Frames::new(&out).count()), (0, 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn forward(
    input: &mut &[u8],
    out: &mut impl Output,
    frame_max: u32,
    limits: &Limits,
) -> Result<(), DecodeError> {
    let (all, most) = (*input, piece_size(frame_max));
    let mut frames = Frames::new(all).with_limits(limits);
    // Frames that pass untouched are copied together.
    let mut copied = 0;
    let outcome = loop {
        let start = frames.consumed();
        match frames.next() {
            Some(Ok(Frame::Body { channel, payload })) if payload.len() > most => {
                out.add(&all[copied..start]);
                copied = frames.consumed();
                for payload in payload.chunks(most) {
                    Frame::Body { channel, payload }.encode(out).expect("a piece of a frame fits");
                }
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => break Err(error),
            None => break Ok(()),
        }
    };
    out.add(&all[copied..frames.consumed()]);
    *input = frames.remaining();
    outcome
}
