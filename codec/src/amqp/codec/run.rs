//! Many deliveries under one reference count.

use alloc::{collections::VecDeque, vec::Vec};
use core::{fmt, iter, ops::Range};

use bytes::Bytes;

use crate::amqp::codec::message::{HEADER_START, Layout, OPENING, Storage};
use crate::amqp::frame::ENVELOPE;
use crate::amqp::{Delivery, Message};
use crate::wire::{ByteCount, position};

/// Where the length of the consumer tag is in a `basic.deliver` frame.
const TAG_AT: usize = OPENING + 4;
const WHOLE: &str = "a run holds only whole deliveries";

/// Deliveries that lie in one buffer, kept for the cost of one reference count.
///
/// A driver uses it to pass a consumer's deliveries from one read to another task. Adjacent
/// deliveries take no memory beyond their frames.
///
/// ```
/// use harewire_codec::amqp::{Content, DeliveryRun, Item, Properties, Reader, basic};
///
/// let (method, mut wire) = (basic::Deliver::default(), Vec::new());
/// for body in [b"one", b"two"] {
///     Content { channel: 1, method, properties: Properties::EMPTY, body }.encode(&mut wire, 0)?;
/// }
/// let (wire, mut reader) = (bytes::Bytes::from(wire), Reader::default());
/// let (mut input, mut run) = (&wire[..], None::<DeliveryRun>);
/// while let Some(Item::Message(message)) = reader.read(&mut input)? {
///     let delivery = message.select().unwrap();
///     if !run.as_mut().is_some_and(|run| run.push(&delivery)) {
///         run = Some(DeliveryRun::new(delivery, &wire));
///     }
/// }
/// assert!(run.unwrap().drain().map(|delivery| delivery.body().to_vec()).eq([b"one", b"two"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct DeliveryRun {
    buffer: Bytes,
    spans: Spans,
}

/// The parts of the buffer that hold adjacent deliveries. Only `last` can be empty.
#[derive(Clone, Default)]
struct Spans {
    earlier: VecDeque<Range<usize>>,
    last: Range<usize>,
}

impl DeliveryRun {
    /// Starts a run with a delivery that was read from a slice of `input`. Any other is copied.
    pub fn new(first: Delivery<'_>, input: &Bytes) -> Self {
        let (buffer, last) = match position(input, first.as_bytes()) {
            Some(span) => (input.clone(), span),
            None => (first.share(first.as_bytes()), 0..first.as_bytes().len()),
        };
        Self { buffer, spans: Spans { earlier: VecDeque::new(), last } }
    }

    /// Appends a delivery if it lies in the run's buffer, and returns whether it did.
    #[inline]
    pub fn push(&mut self, delivery: &Delivery<'_>) -> bool {
        let Some(span) = position(&self.buffer, delivery.as_bytes()) else { return false };
        let Spans { earlier, last } = &mut self.spans;
        if last.end != span.start {
            if last.start < last.end {
                earlier.push_back(last.clone());
            }
            last.start = span.start;
        }
        last.end = span.end;
        true
    }

    /// Appends a delivery if it directly follows the run's last in the buffer, with the same channel
    /// and consumer tag. It is then for the same consumer, which saves looking that up.
    #[inline(always)]
    pub fn push_next(&mut self, delivery: &Delivery<'_>) -> bool {
        let (frames, last) = (delivery.as_bytes(), &mut self.spans.last);
        let Some(earlier) = self.buffer.get(last.clone()) else { return false };
        let tag = TAG_AT..TAG_AT + 1 + usize::from(frames[TAG_AT]);
        let is_next = earlier.as_ptr_range().end == frames.as_ptr()
            && frames.len() <= self.buffer.len() - last.end
            && earlier.first_chunk::<3>() == frames.first_chunk()
            && earlier.get(tag.clone()) == frames.get(tag);
        if is_next {
            last.end += frames.len();
        }
        is_next
    }

    /// Removes the first delivery, which gets its own reference to the buffer.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Delivery<'static>> {
        let (span, layout) = self.spans.pop(&self.buffer)?;
        Some(Message::from_parts(Storage::Shared(self.buffer.slice(span)), layout))
    }

    /// Removes the deliveries in order, borrowing from the run. Those not taken stay in it.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = Delivery<'_>> + Send {
        let (buffer, spans) = (&self.buffer[..], &mut self.spans);
        iter::from_fn(move || {
            let (span, layout) = spans.pop(buffer)?;
            Some(Message::from_parts(Storage::Borrowed(&buffer[span]), layout))
        })
    }

    /// Whether no delivery is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.earlier.is_empty() && self.spans.last.is_empty()
    }

    /// The total length of the deliveries' frames.
    pub fn size(&self) -> usize {
        self.slices().map(<[u8]>::len).sum()
    }

    /// Copies the deliveries of `runs` into one run, whose buffer holds nothing else.
    pub fn concat(runs: &[&Self]) -> Self {
        let mut buffer = Vec::with_capacity(runs.iter().map(|run| run.size()).sum());
        runs.iter().flat_map(|run| run.slices()).for_each(|span| buffer.extend_from_slice(span));
        let spans = Spans { earlier: VecDeque::new(), last: 0..buffer.len() };
        Self { buffer: buffer.into(), spans }
    }

    fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let spans = self.spans.earlier.iter().chain([&self.spans.last]);
        spans.map(|span| &self.buffer[span.clone()])
    }
}

impl Spans {
    #[inline(always)]
    fn pop(&mut self, buffer: &[u8]) -> Option<(Range<usize>, Layout)> {
        let first = self.earlier.front_mut().unwrap_or(&mut self.last);
        if first.start == first.end {
            return None;
        }
        let (layout, len) = measure(&buffer[first.clone()]);
        let span = first.start..first.start + len;
        first.start = span.end;
        if first.start == first.end {
            self.earlier.pop_front();
        }
        Some((span, layout))
    }
}

/// The layout and length of the message that starts `frames`. Reading its sizes again is cheaper
/// than storing them.
#[inline(always)]
fn measure(frames: &[u8]) -> (Layout, usize) {
    let &[_, high, low, _, _, a, b] = frames.first_chunk().expect(WHOLE);
    let header_at = u16::from_be_bytes([a, b]) + ENVELOPE as u16;
    let header: &[u8; HEADER_START] = frames[header_at.into()..].first_chunk().expect(WHOLE);
    let layout = Layout {
        channel: u16::from_be_bytes([high, low]),
        header_at,
        header_size: payload_size(header),
        body_size: u64::from_be_bytes(*header.last_chunk().expect(WHOLE)) as usize,
    };
    let (mut len, mut missing) = (layout.body_at(), layout.body_size);
    while missing > 0 {
        let piece = payload_size(&frames[len..]) as usize;
        (len, missing) = (len + ENVELOPE + piece, missing - piece);
    }
    (layout, len)
}

#[inline(always)]
fn payload_size(frame: &[u8]) -> u32 {
    let &[_, _, _, a, b, c, d] = frame.first_chunk().expect(WHOLE);
    u32::from_be_bytes([a, b, c, d])
}

impl fmt::Debug for DeliveryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeliveryRun").field(&ByteCount(self.size())).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amqp::{Content, Item, Properties, Reader, basic};

    /// Deliveries with these channels, consumer tags and body sizes, in frames of 64 bytes.
    fn wire(deliveries: &[(u16, &str, usize)]) -> Bytes {
        let mut wire = Vec::new();
        for (delivery_tag, &(channel, tag, size)) in (1..).zip(deliveries) {
            let method =
                basic::Deliver { consumer_tag: tag.into(), delivery_tag, ..Default::default() };
            let (properties, body) = (Properties::EMPTY, &[7; 200][..size]);
            Content { channel, method, properties, body }.encode(&mut wire, 64).unwrap();
        }
        wire.into()
    }

    fn read(mut input: &[u8]) -> Vec<Delivery<'_>> {
        let mut reader = Reader::default();
        iter::from_fn(|| match reader.read(&mut input).unwrap()? {
            Item::Message(message) => message.select().ok(),
            other => panic!("{other:?}"),
        })
        .collect()
    }

    #[test]
    fn any_selection_comes_out_as_it_went_in() {
        let wire = wire(&[(1, "a", 0), (1, "a", 56), (2, "", 57), (1, "bb", 200), (1, "a", 1)]);
        let all = read(&wire);
        for selection in 1..32 {
            let chosen: Vec<_> = (0..5).filter(|at| selection >> at & 1 == 1).collect();
            let chosen: Vec<_> = chosen.into_iter().map(|at| all[at].clone()).collect();
            let mut run = DeliveryRun::new(chosen[0].clone(), &wire);
            assert!(chosen[1..].iter().all(|delivery| run.push(delivery)));
            assert_eq!(run.size(), chosen.iter().map(|d| d.as_bytes().len()).sum());

            let mut twice = DeliveryRun::concat(&[&run, &run]);
            assert!(twice.drain().eq(chosen.iter().chain(&chosen).cloned()) && twice.is_empty());
            assert_eq!(run.drain().next().as_ref(), chosen.first());
            assert!(iter::from_fn(|| run.pop()).eq(chosen[1..].iter().cloned()) && run.is_empty());
        }
    }

    #[test]
    fn only_the_same_consumers_next_delivery_needs_no_lookup() {
        for (second, is_next) in
            [((1, "a", 9), true), ((2, "a", 9), false), ((1, "b", 9), false), ((1, "ab", 9), false)]
        {
            let wire = wire(&[(1, "a", 5), second, (1, "a", 5)]);
            let all = read(&wire);
            let mut run = DeliveryRun::new(all[0].clone(), &wire);
            assert!(!run.push_next(&all[2]));
            assert_eq!(run.push_next(&all[1]), is_next);
        }
    }

    #[test]
    fn a_delivery_from_elsewhere_starts_a_run_but_joins_none() {
        let wire = wire(&[(1, "a", 5), (1, "a", 5)]);
        let all = read(&wire);
        let mut run = DeliveryRun::new(all[0].detach(), &wire);
        assert!(!run.push(&all[1]) && !run.push_next(&all[1]));
        assert!(run.drain().eq([all[0].clone()]));
    }
}
