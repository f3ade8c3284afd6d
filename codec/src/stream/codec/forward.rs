//! Passing frames on, as a proxy does once both logins are done.

use super::decode::Frames;
use crate::side::Side;
use crate::stream::frame::command::Publish;
use crate::stream::frame::{Frame, PublishBuilder, SIZE_FIELD};
use crate::{DecodeError, Limits, Output};

/// Moves every whole frame from `input` to `out`, for a peer that agreed on `frame_max`.
///
/// Frames are copied byte for byte, except that a Publish above `frame_max` is split between its
/// entries. A Publish that cannot be read, or has an entry that can never fit, is forwarded whole
/// for the broker to handle. A `frame_max` of 0 means no maximum. Heartbeats and closes are
/// forwarded like any other frame, so use the same heartbeat interval for both logins.
///
/// Afterwards `input` holds the start of the next frame. An error is fatal to the connection; the
/// frames before it are in `out`.
///
/// ```
/// use harewire_codec::message::Data;
/// use harewire_codec::stream::{self, Frames, PublishBuilder, Side};
///
/// let mut wire = Vec::new();
/// let mut publish = PublishBuilder::new(&mut wire, 0, 0);
/// (1..=100).try_for_each(|id| publish.push(id, Data(&[0; 100])))?;
/// drop(publish);
///
/// let mut out = Vec::new();
/// stream::forward(&mut &wire[..], Side::Client, &mut out, 4096, &Default::default())?;
/// assert_eq!(Frames::new(&out, Side::Client).count(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn forward(
    input: &mut &[u8],
    from: Side,
    out: &mut impl Output,
    frame_max: u32,
    limits: &Limits,
) -> Result<(), DecodeError> {
    let mut frames = Frames::new(input, from).with_limits(limits);
    while let Some(frame) = frames.next() {
        let frame = frame?;
        let bytes = &input[..input.len() - frames.remaining().len()];
        let is_too_large = frame_max != 0 && bytes.len() - SIZE_FIELD > frame_max as usize;
        match frame {
            Frame::Publish(publish) if is_too_large && split(publish, out, frame_max) => {}
            _ => out.add(bytes),
        }
        *input = frames.remaining();
    }
    Ok(())
}

/// Appends the entries in frames that fit, or appends nothing and returns false.
fn split(publish: Publish<'_>, out: &mut impl Output, frame_max: u32) -> bool {
    let start = out.filled().len();
    let mut builder = PublishBuilder::new(out, publish.publisher_id(), frame_max);
    let fits = publish.entries().all(|entry| entry.is_ok_and(|e| builder.push_entry(e).is_ok()));
    drop(builder);
    if !fits {
        out.cut_to(start);
    }
    out.filled().len() > start
}
