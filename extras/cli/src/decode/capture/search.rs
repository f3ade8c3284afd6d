//! Finding a frame boundary in bytes that start anywhere, and may be of any protocol.
//!
//! A place whose first bytes fit is a candidate. It is a boundary if a known frame that is completely
//! valid starts there. A body frame proves little, so it also needs the frame after it.

use harewire_codec::{amqp, stream};

use crate::decode::detect::{self, ENOUGH};
use crate::decode::frame::{Frame, Protocol};

/// The largest candidate that is buffered, unless it is clearly a Deliver. It covers the default
/// frame-max of both protocols, and keeps false candidates in other traffic from filling memory.
const MAX_WAIT: usize = (1 << 20) + 8;
const MAX_CANDIDATES: usize = 64;
/// How many bytes may be checked for each one that is fed, since candidates can overlap.
const EFFORT: usize = 16;
/// A proxy's header is shorter than this.
const PROXY_HEADER: u64 = 1024;

pub(super) struct Search {
    buffer: Vec<u8>,
    /// The offset of `buffer`.
    at: u64,
    /// Where the search began.
    origin: u64,
    /// The first place in `buffer` that has not been looked at.
    scanned: usize,
    /// Those that need more bytes, in order.
    candidates: Vec<Candidate>,
    budget: usize,
}

#[derive(Clone, Copy)]
struct Candidate {
    start: usize,
    protocol: Protocol,
    len: usize,
}

pub(super) enum Outcome {
    /// `bytes` are all that has been fed from the boundary on.
    Found {
        protocol: Protocol,
        at: u64,
        bytes: Vec<u8>,
    },
    Pending,
    /// The connection does not start like either protocol.
    Foreign,
}

impl Search {
    pub(super) fn new(at: u64) -> Self {
        Self { buffer: Vec::new(), at, origin: at, scanned: 0, candidates: Vec::new(), budget: 0 }
    }

    pub(super) fn origin(&self) -> u64 {
        self.origin
    }

    /// The bytes that are kept, if none has been dropped.
    pub(super) fn start(&self) -> &[u8] {
        if self.at == 0 { &self.buffer } else { &[] }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.buffer.capacity()
    }

    /// With `from_start`, these are the first bytes of a connection, so only a proxy's header may
    /// come before a frame.
    pub(super) fn feed(
        &mut self,
        bytes: &[u8],
        known: Option<Protocol>,
        from_start: bool,
    ) -> Outcome {
        self.buffer.extend_from_slice(bytes);
        self.budget = self.budget.saturating_add(EFFORT * bytes.len());
        for candidate in std::mem::take(&mut self.candidates) {
            if self.consider(candidate, known) {
                return self.found(candidate);
            }
        }

        let is_proxied =
            self.buffer.starts_with(b"PROXY ") || self.buffer.starts_with(b"\r\n\r\n\0\r\nQ");
        let last = match from_start {
            true if is_proxied => PROXY_HEADER as usize,
            true => 0,
            false => usize::MAX,
        };
        while self.scanned + ENOUGH <= self.buffer.len() && self.scanned <= last {
            let start = self.scanned;
            self.scanned += 1;
            let bytes = &self.buffer[start..];
            let Some(protocol) = detect::protocol(bytes) else { continue };
            let Some(len) = detect::frame_len(bytes, protocol) else { continue };
            let candidate = Candidate { start, protocol, len };
            if self.consider(candidate, known) {
                return self.found(candidate);
            }
        }

        if from_start {
            let is_foreign = self.scanned > last && self.candidates.is_empty();
            return if is_foreign { Outcome::Foreign } else { Outcome::Pending };
        }
        let unwanted = self.candidates.first().map_or(self.scanned, |candidate| candidate.start);
        if unwanted >= self.buffer.len() / 2 {
            self.buffer = self.buffer[unwanted..].to_vec();
            self.at += unwanted as u64;
            self.scanned -= unwanted;
            self.candidates.iter_mut().for_each(|candidate| candidate.start -= unwanted);
        }
        Outcome::Pending
    }

    /// Returns whether a candidate is a boundary. One that needs more bytes is kept for later.
    fn consider(&mut self, candidate: Candidate, known: Option<Protocol>) -> bool {
        let Candidate { start, protocol, len } = candidate;
        let bytes = &self.buffer[start..];
        let verdict = if known.is_some_and(|known| known != protocol) {
            Some(false)
        } else if len > bytes.len() {
            (len > MAX_WAIT && !may_be_deliver(bytes)).then_some(false)
        } else if protocol == Protocol::Amqp && bytes[0] == 3 {
            is_body(bytes, len, known.is_some())
        } else if let Some(left) = self.budget.checked_sub(len) {
            self.budget = left;
            Some(is_known_frame(bytes, protocol))
        } else {
            Some(false)
        };
        if verdict.is_none() && self.candidates.len() < MAX_CANDIDATES {
            self.candidates.push(candidate);
        }
        verdict == Some(true)
    }

    fn found(&mut self, Candidate { start, protocol, .. }: Candidate) -> Outcome {
        Outcome::Found { protocol, at: self.at + start as u64, bytes: self.buffer.split_off(start) }
    }
}

/// Whether the key and the chunk's first byte are those of a Deliver, as far as they have come.
fn may_be_deliver(bytes: &[u8]) -> bool {
    let magic = match bytes[4..ENOUGH] {
        [0, 8, 0, 1] => 9,
        [0, 8, 0, 2] => 17,
        _ => return false,
    };
    bytes.get(magic).is_none_or(|&byte| byte == 0x50)
}

fn is_known_frame(bytes: &[u8], protocol: Protocol) -> bool {
    match Frame::decode(bytes, protocol, None) {
        Ok(Some((Frame::Amqp(amqp::Frame::Header { header, .. }), _))) => {
            (header.class_id, header.weight) == (amqp::basic::CLASS_ID, 0)
        }
        Ok(Some((
            Frame::Amqp(amqp::Frame::Method { method: amqp::Method::Unknown(_), .. })
            | Frame::Stream(stream::Frame::Unknown(_)),
            _,
        ))) => false,
        decoded => matches!(decoded, Ok(Some(_))),
    }
}

/// Returns whether the first `len` bytes are a body frame, or `None` if more bytes are needed.
fn is_body(bytes: &[u8], len: usize, is_amqp: bool) -> Option<bool> {
    const END: u8 = 0xce;
    let (body, after) = bytes.split_at(len);
    if body[1..3] == [0, 0] || body[len - 1] != END {
        return Some(false);
    }
    if after.len() < ENOUGH {
        return (is_amqp && after.is_empty()).then_some(true);
    }
    match detect::frame_len(after, Protocol::Amqp) {
        Some(next) if next <= MAX_WAIT => after.get(next - 1).map(|&last| last == END),
        _ => Some(false),
    }
}
