//! Recognising protocols and sides from the first bytes of an input.

use harewire_codec::Limits;
use harewire_codec::stream::Side;

use super::frame::{Frame, Protocol};

/// How many bytes the functions here need. No frame of either protocol is shorter.
pub(super) const ENOUGH: usize = 8;

/// The protocol of a frame that starts `bytes`, going by its first bytes, so that a frame that is
/// broken or cut short further on is still reported as what it is.
pub(super) fn protocol(bytes: &[u8]) -> Option<Protocol> {
    [Protocol::Amqp, Protocol::Stream].into_iter().find(|&it| frame_len(bytes, it).is_some())
}

/// Returns the length of the frame that starts `bytes`, if its header is plausible.
pub(super) fn frame_len(bytes: &[u8], protocol: Protocol) -> Option<usize> {
    let limits = Limits::default();
    let size = |bytes| u32::from_be_bytes(bytes) as usize;
    match (protocol, *bytes.first_chunk::<ENOUGH>()?) {
        (Protocol::Amqp, [b'A', b'M', b'Q', b'P', 0..=3, ..] | [8, 0, 0, 0, 0, 0, 0, 0xce]) => {
            Some(8)
        }
        // A method or a header starts with a class id, and those are below 256.
        (Protocol::Amqp, [1 | 2, _, _, a, b, c, d, 0] | [3, _, _, a, b, c, d, _]) => {
            Some(size([a, b, c, d]).saturating_add(8)).filter(|&len| len <= limits.amqp_frame_size)
        }
        (Protocol::Stream, [a, b, c, d, 0 | 0x80, 1..=0x3f, 0, 1 | 2]) => {
            Some(size([a, b, c, d]).saturating_add(4))
                .filter(|len| (8..=limits.stream_frame_size).contains(len))
        }
        _ => None,
    }
}

/// Returns the side that sent `bytes`, from the first whole frame that only one side sends.
pub(super) fn sender(mut bytes: &[u8], protocol: Protocol) -> Option<Side> {
    loop {
        let (frame, len) = Frame::skim(bytes, protocol, None).ok()??;
        if let Some(side) = frame.sender() {
            return Some(side);
        }
        bytes = &bytes[len..];
    }
}

/// Whether `bytes` start with the descriptor of an AMQP 1.0 message section.
pub(super) fn is_message(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0, 0x53, 0x70..=0x78, ..]
            | [0, 0x80, 0, 0, 0, 0, 0, 0, ..]
            | [0, 0xa3, _, b'a', b'm', b'q', b'p', b':', ..]
            | [0, 0xb3, 0, 0, 0, _, b'a', b'm', ..]
    )
}

/// Whether `bytes` start with a TLS record.
pub(super) fn is_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [20..=23, 3, 0..=4, 0..=0x48, ..])
}
