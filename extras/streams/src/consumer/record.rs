//! What a consumer yields.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{borrow::Cow, fmt, mem, sync::Arc};

use bytes::Bytes;
use harewire_client::stream::Received;
use harewire_codec::message::Message;
use harewire_codec::stream::{self as codec, Scratch, command};

use crate::error::Result;
use crate::filter::Filter;
use crate::{Error, ErrorKind};

pub(super) type Deliver = Received<command::Deliver<'static>>;

/// One spell of reading a partition. In a group, another begins each time the partition is taken
/// away, so that late marks go nowhere.
pub(super) struct Tenure {
    pub(super) stream: Arc<str>,
    /// The offset after the last that was marked, or 0.
    pub(super) processed: AtomicU64,
    pub(super) is_revoked: AtomicBool,
}

impl Tenure {
    pub(super) fn new(stream: &Arc<str>) -> Arc<Self> {
        Arc::new(Self { stream: stream.clone(), processed: 0.into(), is_revoked: false.into() })
    }
}

/// The wanted records of a chunk, checked and unpacked.
struct Contents {
    tenure: Arc<Tenure>,
    timestamp: i64,
    first_offset: u64,
    /// The chunk as it came, and what was decompressed from it. Spans count through both.
    wire: Bytes,
    unpacked: Vec<u8>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    len: u32,
    /// From the chunk's first offset.
    delta: u32,
}

impl Contents {
    #[inline]
    fn record(&self, span: Span) -> codec::Record<'_> {
        let data = match span.start.checked_sub(self.wire.len()) {
            None => &self.wire[span.start..],
            Some(start) => &self.unpacked[start..],
        };
        codec::Record { offset: self.offset(span), data: &data[..span.len as usize] }
    }

    #[inline]
    fn offset(&self, span: Span) -> u64 {
        self.first_offset.wrapping_add(span.delta.into())
    }

    #[inline]
    fn mark(&self, span: Span) {
        self.tenure.processed.fetch_max(self.offset(span).saturating_add(1), Relaxed);
    }
}

/// One message of a stream.
///
/// It shares its chunk's memory and keeps all of that alive. To keep one for long,
/// [`detach`](Self::detach) it.
#[derive(Clone)]
pub struct Record {
    contents: Arc<Contents>,
    span: Span,
}

impl Record {
    /// The stream or partition that it is from.
    #[inline]
    pub fn stream(&self) -> &str {
        &self.contents.tenure.stream
    }

    /// Its place in the stream. Offsets rise, with gaps.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.contents.offset(self.span)
    }

    /// When the broker wrote its chunk, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.timestamp
    }

    /// Its bytes as they were published.
    #[inline]
    pub fn data(&self) -> &[u8] {
        self.contents.record(self.span).data
    }

    /// Its bytes, read as an AMQP 1.0 message on demand.
    #[inline]
    pub fn message(&self) -> Message<'_> {
        Message::from_bytes(self.data())
    }

    /// The message's body, or all its bytes if it is not AMQP 1.0: see [`Message::payload`].
    #[inline]
    pub fn payload(&self) -> Cow<'_, [u8]> {
        self.message().payload()
    }

    /// Says that this record and all before it in its stream are done with, so that its offset may
    /// be stored. Nothing else is ever stored.
    #[inline]
    pub fn mark_processed(&self) {
        self.contents.mark(self.span);
    }

    /// A copy that does not keep the chunk alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        let Contents { ref tenure, timestamp, first_offset, .. } = *self.contents;
        let (tenure, unpacked) = (tenure.clone(), self.data().into());
        let (wire, spans) = Default::default();
        let contents = Contents { tenure, timestamp, first_offset, wire, unpacked, spans };
        Self { contents: Arc::new(contents), span: Span { start: 0, ..self.span } }
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("stream", &self.stream())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}

/// Records of one stream that the broker wrote together: at least one, checked, decompressed, and
/// without those before the start or outside the filter.
#[derive(Clone)]
pub struct Chunk {
    contents: Arc<Contents>,
    next: usize,
}

impl Chunk {
    /// The stream or partition that it is from.
    pub fn stream(&self) -> &str {
        &self.contents.tenure.stream
    }

    /// When the broker wrote it, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.timestamp
    }

    /// Its records, borrowed.
    #[inline]
    pub fn records(
        &self,
    ) -> impl ExactSizeIterator<Item = codec::Record<'_>> + DoubleEndedIterator + Clone {
        self.contents.spans[self.next..].iter().map(|&span| self.contents.record(span))
    }

    /// Marks its last record as [processed](Record::mark_processed).
    pub fn mark_processed(&self) {
        if let Some(&last) = self.contents.spans.last() {
            self.contents.mark(last);
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.next == self.contents.spans.len() || self.contents.tenure.is_revoked.load(Relaxed)
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Record> {
        let span = *self.contents.spans.get(self.next)?;
        if self.contents.tenure.is_revoked.load(Relaxed) {
            return None;
        }
        self.next += 1;
        Some(Record { contents: self.contents.clone(), span })
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunk")
            .field("stream", &self.stream())
            .field("records", &self.records().len())
            .finish_non_exhaustive()
    }
}

/// Reads a delivery from `floor` on. What cannot be read becomes an error in its place.
pub(super) fn unpack(
    deliver: &Deliver,
    floor: u64,
    tenure: &Arc<Tenure>,
    filter: Option<&Filter>,
    scratch: &mut Scratch,
    out: &mut VecDeque<Result<Chunk>>,
) {
    let chunk = deliver.view().chunk();
    let (header, wire) = (chunk.header(), chunk.data());
    let (first_offset, timestamp) = (header.first_offset(), header.timestamp());
    let unreadable = |error| {
        let message = format!("the chunk at offset {first_offset} cannot be read in full: {error}");
        Err(Error::new(ErrorKind::Unreadable, message).about(&tenure.stream))
    };
    let mut records = match chunk.records_from(floor, scratch) {
        Ok(records) => records,
        Err(error) => return out.push_back(unreadable(error)),
    };
    let (mut spans, mut unpacked) = (Vec::with_capacity(header.num_entries().into()), Vec::new());
    loop {
        let error = match records.next_record() {
            Ok(Some(codec::Record { offset, data })) => {
                if filter.is_none_or(|filter| filter.accepts(data)) {
                    let mut start = data.as_ptr().addr().wrapping_sub(wire.as_ptr().addr());
                    if start >= wire.len() {
                        start = wire.len() + unpacked.len();
                        unpacked.extend_from_slice(data);
                    }
                    let delta = offset.wrapping_sub(first_offset) as u32;
                    spans.push(Span { start, len: data.len() as u32, delta });
                }
                continue;
            }
            Ok(None) => None,
            Err(error) => Some(error),
        };
        if !spans.is_empty() {
            let (spans, unpacked) = (mem::take(&mut spans), mem::take(&mut unpacked));
            let (tenure, wire) = (tenure.clone(), deliver.share(wire));
            let contents = Contents { tenure, timestamp, first_offset, wire, unpacked, spans };
            out.push_back(Ok(Chunk { contents: Arc::new(contents), next: 0 }));
        }
        let Some(error) = error else { return };
        out.push_back(unreadable(error));
    }
}
