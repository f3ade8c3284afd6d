//! The frames of `basic.ack`, `basic.nack` and `basic.reject`, which are as frequent as messages
//! and share one fixed layout.

use crate::amqp::frame::identity::Identity;
use crate::amqp::frame::{END, METHOD};
use crate::amqp::{Envelope, Method, RawFrame, basic};
use crate::{SendBuffer, wire::write::Buffer};

const LEN: usize = 21;

/// The size of the payload and the method's id, which follow the frame's type and channel.
const fn size_and_id(id: u32) -> [u8; 8] {
    (13 << 32 | id as u64).to_be_bytes()
}

/// Returns the channel, method and frame of such a frame at the start of `input`, and what follows it.
#[inline(always)]
pub(crate) fn read(input: &[u8]) -> Option<(u16, Method<'static>, RawFrame<'_>, &[u8])> {
    let (frame, rest) = input.split_first_chunk::<LEN>()?;
    let &[METHOD, high, low, ref middle @ .., flags, END] = frame else { return None };
    let delivery_tag = u64::from_be_bytes(*middle.last_chunk()?);
    let (first, second) = (flags & 1 != 0, flags & 2 != 0);
    let method = match *middle.first_chunk()? {
        id if id == size_and_id(basic::Ack::ID) => {
            basic::Ack { delivery_tag, multiple: first }.into()
        }
        id if id == size_and_id(basic::Nack::ID) => {
            basic::Nack { delivery_tag, multiple: first, requeue: second }.into()
        }
        id if id == size_and_id(basic::Reject::ID) => {
            basic::Reject { delivery_tag, requeue: first }.into()
        }
        _ => return None,
    };
    Some((
        u16::from_be_bytes([high, low]),
        method,
        RawFrame { bytes: frame, framing: Envelope },
        rest,
    ))
}

/// One of the three methods, ready to be written.
#[derive(Clone, Copy)]
pub(crate) struct Settlement {
    id: u32,
    flags: u8,
    pub(crate) delivery_tag: u64,
    pub(crate) multiple: bool,
}

impl Settlement {
    #[inline(always)]
    pub(crate) fn of(method: &Method<'_>) -> Option<Self> {
        let (id, delivery_tag, multiple, requeue) = match *method {
            Method::BasicAck(ack) => (basic::Ack::ID, ack.delivery_tag, ack.multiple, 0),
            Method::BasicNack(basic::Nack { delivery_tag, multiple, requeue }) => {
                (basic::Nack::ID, delivery_tag, multiple, u8::from(requeue) << 1)
            }
            Method::BasicReject(basic::Reject { delivery_tag, requeue }) => {
                (basic::Reject::ID, delivery_tag, false, requeue.into())
            }
            _ => return None,
        };
        Some(Self { id, flags: u8::from(multiple) | requeue, delivery_tag, multiple })
    }

    /// Appends the frame. It fits any frame maximum.
    #[inline(always)]
    pub(crate) fn write(self, out: &mut SendBuffer, channel: u16) {
        let mut frame = [END; LEN];
        frame[0] = METHOD;
        frame[3..11].copy_from_slice(&size_and_id(self.id));
        // Bytes that vary are stored in place: copying them from the stack would stall the load.
        let out = out.tail();
        out.add(&frame);
        let frame: &mut [u8; LEN] = out.last_chunk_mut().expect("the frame has been added");
        frame[1..3].copy_from_slice(&channel.to_be_bytes());
        frame[11..19].copy_from_slice(&self.delivery_tag.to_be_bytes());
        frame[19] = self.flags;
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;
    use crate::Limits;
    use crate::amqp::Frame;

    #[test]
    fn agrees_with_the_general_decoder() {
        for (multiple, requeue) in [(false, false), (false, true), (true, false), (true, true)] {
            agrees(basic::Ack { delivery_tag: 258, multiple }.into());
            agrees(basic::Nack { delivery_tag: 258, multiple, requeue }.into());
            agrees(basic::Reject { delivery_tag: 258, requeue }.into());
        }
    }

    fn agrees(ack: Method<'_>) {
        let mut out = SendBuffer::new();
        Settlement::of(&ack).unwrap().write(&mut out, 513);
        let wire = out.chunk();
        assert_eq!(Frame::decode(wire, &Limits::DEFAULT), Ok(Some((Frame::method(513, ack), LEN))));

        for bit in 0..8 * LEN {
            let mut damaged = wire.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let expected = match Frame::decode(&damaged, &Limits::DEFAULT) {
                Ok(Some((frame, _)))
                    if ["basic.ack", "basic.nack", "basic.reject"].contains(&frame.name()) =>
                {
                    Some(frame)
                }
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
