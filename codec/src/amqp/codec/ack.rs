//! The frame of `basic.ack`, which is as frequent as a message and has a fixed layout.

use crate::amqp::frame::identity::Identity;
use crate::amqp::frame::{END, METHOD, opening};
use crate::amqp::{RawFrame, basic};
use crate::{SendBuffer, wire::write::Buffer};

const LEN: usize = 21;
/// The size of the payload and the method's id, which follow the frame's type and channel.
const SIZE_AND_ID: [u8; 8] = (13 << 32 | basic::Ack::ID as u64).to_be_bytes();

/// Returns the channel, method and frame of an ack at the start of `input`, and what follows it.
#[inline(always)]
pub(crate) fn read(input: &[u8]) -> Option<(u16, basic::Ack, RawFrame<'_>, &[u8])> {
    let (frame, rest) = input.split_first_chunk::<LEN>()?;
    let &[METHOD, high, low, ref middle @ .., flags, END] = frame else { return None };
    if *middle.first_chunk()? != SIZE_AND_ID {
        return None;
    }
    let delivery_tag = u64::from_be_bytes(*middle.last_chunk()?);
    let ack = basic::Ack { delivery_tag, multiple: flags & 1 == 1 };
    Some((u16::from_be_bytes([high, low]), ack, RawFrame(frame), rest))
}

/// Appends an ack. It fits any frame maximum.
#[inline(always)]
pub(crate) fn write(out: &mut SendBuffer, channel: u16, ack: basic::Ack) {
    let mut frame = [END; LEN];
    frame[..3].copy_from_slice(&opening(METHOD, channel, LEN)[..3]);
    frame[3..11].copy_from_slice(&SIZE_AND_ID);
    frame[11..19].copy_from_slice(&ack.delivery_tag.to_be_bytes());
    frame[19] = ack.multiple.into();
    out.tail().add(&frame);
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;
    use crate::Limits;
    use crate::amqp::Frame;

    #[test]
    fn agrees_with_the_general_decoder() {
        let (mut out, ack) = (SendBuffer::new(), basic::Ack { delivery_tag: 258, multiple: true });
        write(&mut out, 513, ack);
        let wire = out.chunk();
        assert_eq!(Frame::decode(wire, &Limits::DEFAULT), Ok(Some((Frame::method(513, ack), LEN))));

        for bit in 0..8 * LEN {
            let mut damaged = wire.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let expected = match Frame::decode(&damaged, &Limits::DEFAULT) {
                Ok(Some((frame, _))) if frame.name() == "basic.ack" => Some(frame),
                _ => None,
            };
            assert_eq!(
                read(&damaged).map(|(channel, ack, ..)| Frame::method(channel, ack)),
                expected
            );
            assert!(read(&wire[..bit / 8]).is_none());
        }
    }
}
