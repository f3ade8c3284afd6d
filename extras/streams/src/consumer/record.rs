//! What a consumer yields.

use std::{borrow::Cow, fmt, sync::Arc};

use bytes::Bytes;
use harewire_codec::message::Message;
use harewire_codec::stream as codec;

use super::tally::{Tally, Tenure};

/// Where a chunk is from.
#[derive(Clone)]
pub(super) struct Provenance {
    pub(super) tally: Arc<Tally>,
    /// Only a group's partition can be taken away.
    pub(super) tenure: Option<Arc<Tenure>>,
    pub(super) timestamp: i64,
    pub(super) first_offset: u64,
}

impl Provenance {
    pub(super) fn is_revoked(&self) -> bool {
        self.tenure.as_ref().is_some_and(|tenure| tenure.is_revoked())
    }
}

/// Wanted records of a chunk, checked and unpacked.
struct Contents {
    provenance: Provenance,
    /// The chunk as it came, and what was decompressed from it. Spans count through both.
    wire: Bytes,
    unpacked: Vec<u8>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: usize,
    pub(super) len: u32,
    /// From the chunk's first offset.
    pub(super) delta: u32,
}

impl Span {
    /// If `data` is no part of `wire`, the start is past its end.
    #[inline]
    pub(super) fn locate(wire: &[u8], data: &[u8], delta: u32) -> Self {
        let start = data.as_ptr().addr().wrapping_sub(wire.as_ptr().addr());
        Self { start, len: data.len() as u32, delta }
    }
}

impl Contents {
    fn new(provenance: Provenance, wire: Bytes, unpacked: Vec<u8>, spans: Vec<Span>) -> Arc<Self> {
        provenance.tally.hold();
        Arc::new(Self { provenance, wire, unpacked, spans })
    }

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
        self.provenance.first_offset.wrapping_add(span.delta.into())
    }

    #[inline]
    fn mark(&self, span: Span) {
        self.provenance.tally.mark(self.offset(span).saturating_add(1));
    }

    /// Counts `records` that end in `last` as yielded, unless the partition has been taken away.
    #[inline]
    fn try_yield(&self, last: Span, records: usize) -> bool {
        let (Provenance { tally, tenure, .. }, end) =
            (&self.provenance, self.offset(last).saturating_add(1));
        let is_ours = tenure.as_ref().is_none_or(|tenure| tenure.extend_to(end));
        if is_ours {
            tally.handle_yielded(end, records);
        }
        is_ours
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.provenance.tally.let_go();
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
        &self.contents.provenance.tally.stream
    }

    /// Its place in the stream. Offsets rise, with gaps.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.contents.offset(self.span)
    }

    /// When the broker wrote its chunk, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.provenance.timestamp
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
    /// be stored. Nothing else is ever stored under the consumer's name.
    #[inline]
    pub fn mark_processed(&self) {
        self.contents.mark(self.span);
    }

    /// A copy that does not keep the chunk alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        let provenance = self.contents.provenance.clone();
        let contents = Contents::new(provenance, Bytes::new(), self.data().into(), Vec::new());
        Self { contents, span: Span { start: 0, ..self.span } }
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
/// without those before the start or outside the filter. If the broker's chunk has many megabytes of
/// sub-entries, it comes as several of these.
///
/// ```no_run
/// # async fn run(mut consumer: harewire_streams::Consumer) -> Result<(), harewire_streams::Error> {
/// while let Some(chunk) = consumer.next_chunk().await {
///     let chunk = chunk?;
///     let bytes: usize = chunk.records().map(|record| record.data.len()).sum();
///     println!("{bytes} bytes from {}", chunk.stream());
///     chunk.mark_processed();
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Chunk {
    contents: Arc<Contents>,
    next: usize,
}

impl Chunk {
    pub(super) fn new(
        provenance: Provenance,
        wire: Bytes,
        unpacked: Vec<u8>,
        spans: Vec<Span>,
    ) -> Self {
        Self { contents: Contents::new(provenance, wire, unpacked, spans), next: 0 }
    }

    /// The stream or partition that it is from.
    pub fn stream(&self) -> &str {
        &self.contents.provenance.tally.stream
    }

    /// When the broker wrote it, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.provenance.timestamp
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

    /// Counts the rest of it as yielded, unless there is none that may be.
    pub(super) fn try_yield(&self) -> bool {
        let rest = &self.contents.spans[self.next..];
        rest.last().is_some_and(|&last| self.contents.try_yield(last, rest.len()))
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Record> {
        let span = *self.contents.spans.get(self.next)?;
        if !self.contents.try_yield(span, 1) {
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
