//! Putting the segments of one TCP connection in order.
//!
//! A segment that arrives early is held until the hole before it is filled or skipped. The other
//! end's replies to it are held too, which keeps the two directions in order across a hole.
//!
//! A fuzz build compiles this module without the rest of the command.

use std::collections::BTreeMap;
use std::time::Duration;

/// The most bytes held for one connection: several times the largest usual receive window.
pub(crate) const MAX_HELD: usize = 32 << 20;
/// What holding a segment costs beside its data.
const OVERHEAD: usize = 128;
/// The largest window that TCP allows. A segment further ahead is not of this connection.
const MAX_WINDOW: i64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment<'a> {
    pub(crate) time: Duration,
    pub(crate) sequence: u32,
    pub(crate) acknowledged: Option<u32>,
    pub(crate) syn: bool,
    pub(crate) end: Option<End>,
    pub(crate) data: &'a [u8],
    /// How many bytes after `data` the capture cut off.
    pub(crate) missing: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Closed,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event<'a> {
    Data(&'a [u8]),
    /// This many bytes are in no packet.
    Gap(u64),
    /// This many bytes were cut off a packet.
    CutOff(u64),
    End(End),
}

/// Receives the events of direction 0 or 1. Their times never go back.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(usize, Duration, Event<'_>);

#[derive(Default)]
pub(crate) struct Reassembly {
    halves: [Half; 2],
    held_bytes: usize,
    arrivals: u64,
    time: Duration,
}

#[derive(Default)]
struct Half {
    /// The sequence number of the byte at offset 0.
    origin: Option<u32>,
    /// The offset of the next byte to deliver.
    next: i64,
    /// The last sequence number that the other end has acknowledged.
    acknowledged: Option<u32>,
    /// By offset, then by arrival.
    held: BTreeMap<(i64, u64), Held>,
    end: Option<End>,
}

/// A segment, with its `data` beside it.
type Held = (Segment<'static>, Box<[u8]>);

impl Half {
    /// How far a sequence number lies beyond the next byte.
    fn ahead(&self, sequence: u32) -> i64 {
        let Some(origin) = self.origin else { return 0 };
        (sequence.wrapping_sub(origin).wrapping_sub(self.next as u32) as i32).into()
    }

    fn has_hole(&self) -> bool {
        self.held.first_key_value().is_some_and(|(&(start, _), _)| start > self.next)
    }

    /// Whether `segment`, from the other end, acknowledges bytes that have not been delivered.
    fn is_answered_by(&self, segment: &Segment<'_>) -> bool {
        segment.acknowledged.is_some_and(|sequence| self.ahead(sequence) > 0)
    }
}

/// Whether a number that is this far ahead, with no data to back it, means that bytes are missing.
/// A single one may be a FIN.
fn is_hole(ahead: i64) -> bool {
    (2..=MAX_HELD as i64).contains(&ahead)
}

impl Reassembly {
    /// Whether `segment` opens another connection between the same two ports.
    pub(crate) fn is_superseded_by(&self, from: usize, segment: &Segment<'_>) -> bool {
        let first = segment.sequence.wrapping_add(1);
        segment.syn && (self.is_over() || self.halves[from].origin.is_some_and(|it| it != first))
    }

    /// Whether both ends have finished sending.
    pub(crate) fn is_closed(&self) -> bool {
        self.halves.iter().all(|half| half.end.is_some())
    }

    /// Whether it is closed or reset. After a reset, what the other end had sent can still come.
    pub(crate) fn is_over(&self) -> bool {
        self.is_closed() || self.halves.iter().any(|half| half.end == Some(End::Reset))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub(crate) fn push(&mut self, from: usize, segment: &Segment<'_>, sink: Sink<'_>) {
        self.arrivals += 1;
        if segment.acknowledged.is_some() {
            self.halves[1 - from].acknowledged = segment.acknowledged;
        }
        let half = &mut self.halves[from];
        let sequence = segment.sequence.wrapping_add(segment.syn.into());
        let is_bare = segment.data.is_empty() && segment.missing == 0 && segment.end.is_none();
        // A bare ACK does not set the origin, because a keep-alive's number is one byte behind.
        if half.origin.is_none() && (segment.syn || !is_bare) {
            half.origin = Some(sequence);
        }
        let mut start = half.next + half.ahead(sequence);
        if segment.end == Some(End::Reset) {
            // A reset follows all data. Its sequence number need not be exact, so it shows a hole
            // only if it is slightly ahead.
            let last = half.held.last_key_value().map_or(half.next, |(&(start, _), _)| start);
            start = if is_hole(start - half.next) { start.max(last) } else { last };
        }
        // A bare ACK that is ahead shows a hole, unless it is ahead by one, which may be a FIN.
        let is_new =
            !is_bare || (start > half.next + 1 && half.held.range((start, 0)..).next().is_none());
        if !is_new || start - half.next > MAX_WINDOW {
            return;
        }

        if self.held_bytes == 0 && start <= half.next {
            return self.deliver(from, start, segment, sink);
        }
        let Segment { time, sequence, acknowledged, syn, end, missing, .. } = *segment;
        let header = Segment { time, sequence, acknowledged, syn, end, missing, data: &[] };
        half.held.insert((start, self.arrivals), (header, segment.data.into()));
        self.held_bytes += OVERHEAD + segment.data.len();
        self.release(sink, |this, _| this.held_bytes > MAX_HELD)
    }

    /// Skips the holes that are too old to be filled.
    pub(crate) fn expire(&mut self, now: Duration, sink: Sink<'_>) {
        self.release(sink, |this, from| {
            let half = &this.halves[from];
            let Some((&(_, arrival), (segment, _))) = half.held.first_key_value() else {
                return false;
            };
            // Bytes that were acknowledged are not sent again, so only a capture that is out of
            // order can still have them. Others may be sent again for minutes.
            let timeout = match half.acknowledged.is_some_and(|sequence| half.ahead(sequence) > 0) {
                true if this.arrivals - arrival >= 32 => 1,
                true => 30,
                false => 120,
            };
            now.saturating_sub(segment.time).as_secs() >= timeout
        })
    }

    /// Skips every hole that a segment waits behind, so that nothing is held.
    pub(crate) fn skip_holes(&mut self, sink: Sink<'_>) {
        self.release(sink, |_, _| true)
    }

    /// Skips every hole, including one at the end that only an acknowledgement shows.
    pub(crate) fn finish(&mut self, sink: Sink<'_>) {
        self.skip_holes(sink);
        for (from, half) in self.halves.iter_mut().enumerate() {
            let ahead = half.acknowledged.map_or(0, |sequence| half.ahead(sequence));
            if half.end.is_none() && is_hole(ahead) {
                half.next += ahead;
                sink(from, self.time, Event::Gap(ahead as u64));
            }
        }
    }

    /// Delivers the held segments that are in order, skipping a hole if `should_skip` returns true.
    fn release(&mut self, sink: Sink<'_>, should_skip: impl Fn(&Self, usize) -> bool) {
        loop {
            let rank = |from: usize| {
                let (half, other) = (&self.halves[from], &self.halves[1 - from]);
                let (&(_, arrival), (segment, _)) = half.held.first_key_value()?;
                let is_answer = other.is_answered_by(segment);
                let waits = if half.has_hole() {
                    !should_skip(self, from)
                } else {
                    is_answer && other.has_hole()
                };
                (!waits).then_some((half.has_hole(), is_answer, arrival, from))
            };
            let Some((.., from)) = [0, 1].into_iter().filter_map(rank).min() else { return };
            let Some(((start, _), (header, data))) = self.halves[from].held.pop_first() else {
                return;
            };
            self.held_bytes -= OVERHEAD + data.len();
            self.deliver(from, start, &Segment { data: &data, ..header }, sink);
        }
    }

    /// Delivers the new part of a segment, after reporting any gap before it.
    fn deliver(&mut self, from: usize, start: i64, segment: &Segment<'_>, sink: Sink<'_>) {
        let half = &mut self.halves[from];
        self.time = self.time.max(segment.time);
        let mut emit = |event| sink(from, self.time, event);
        let data_end = start + segment.data.len() as i64;
        let end = data_end + i64::from(segment.missing);
        if half.end.is_none() {
            if start > half.next {
                emit(Event::Gap((start - half.next) as u64));
                half.next = start;
            }
            if data_end > half.next {
                emit(Event::Data(&segment.data[(half.next - start) as usize..]));
                half.next = data_end;
            }
            if end > half.next {
                emit(Event::CutOff((end - half.next) as u64));
                half.next = end;
            }
        }
        if let (None, Some(how)) | (Some(End::Closed), Some(how @ End::Reset)) =
            (half.end, segment.end)
        {
            half.end = Some(how);
            emit(Event::End(how));
        }
    }
}
