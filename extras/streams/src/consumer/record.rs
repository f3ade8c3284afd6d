//! What a consumer yields.

use std::{borrow::Cow, fmt, sync::Arc};

use bytes::Bytes;
use harewire_codec::message::Message;
use harewire_codec::stream as codec;

use super::progress::{Assignment, Progress};

/// The partition, time and first offset of a chunk.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) progress: Arc<Progress>,
    /// Only a group's partition can be taken away.
    pub(super) assignment: Option<Arc<Assignment>>,
    pub(super) timestamp: i64,
    pub(super) first_offset: u64,
}

impl Origin {
    pub(super) fn is_revoked(&self) -> bool {
        self.assignment.as_ref().is_some_and(|assignment| assignment.is_revoked())
    }
}

/// Wanted records of a chunk, checked and unpacked.
struct Contents {
    origin: Origin,
    /// The chunk as it came, and what was decompressed from it. Spans count through both.
    wire: Bytes,
    unpacked: Vec<u8>,
    spans: Vec<Span>,
    /// The end of the record that was yielded before the first of these.
    previous: u64,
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
    fn hold(self) -> Arc<Self> {
        self.origin.progress.hold(self.spans.len());
        Arc::new(self)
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
        self.origin.first_offset.wrapping_add(span.delta.into())
    }

    #[inline]
    fn end(&self, span: Span) -> u64 {
        self.offset(span).saturating_add(1)
    }

    /// Returns the end of the record that was yielded before `span`.
    fn end_before(&self, span: Span) -> u64 {
        let earlier = &self.spans[..self.spans.partition_point(|other| other.delta < span.delta)];
        earlier.last().map_or(self.previous, |&span| self.end(span))
    }

    /// Counts `records` that end in `last` as yielded, unless the partition has been taken away.
    #[inline]
    fn try_yield(&self, last: Span, records: usize) -> bool {
        let (Origin { progress, assignment, .. }, end) = (&self.origin, self.end(last));
        let is_ours = assignment.as_ref().is_none_or(|assignment| assignment.extend_to(end));
        if is_ours {
            progress.handle_yielded(end, records);
        }
        is_ours
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.origin.progress.release(self.spans.len());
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
    /// Returns the stream or partition that it is from.
    #[inline]
    pub fn stream(&self) -> &str {
        &self.contents.origin.progress.stream
    }

    /// Returns its offset in the stream. Offsets rise, with gaps.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.contents.offset(self.span)
    }

    /// Returns when the broker wrote its chunk, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.origin.timestamp
    }

    /// Returns its bytes as they were published.
    #[inline]
    pub fn data(&self) -> &[u8] {
        self.contents.record(self.span).data
    }

    /// Returns its bytes, read as an AMQP 1.0 message on demand.
    #[inline]
    pub fn message(&self) -> Message<'_> {
        Message::from_bytes(self.data())
    }

    /// Returns the message's body, or all its bytes if it is not AMQP 1.0: see
    /// [`Message::payload`].
    #[inline]
    pub fn payload(&self) -> Cow<'_, [u8]> {
        self.message().payload()
    }

    /// Marks this record **and all before it** in its stream as finished, so that its offset may be
    /// stored. If records can finish out of order, use [`mark_done`](Self::mark_done).
    #[inline]
    pub fn mark_processed(&self) {
        self.contents.origin.progress.mark_to(self.contents.end(self.span));
    }

    /// Marks this record alone as finished. The stored offset moves past it once every earlier
    /// record is marked too, so a record that is never marked is read again by the next run.
    pub fn mark_done(&self) {
        let contents = &self.contents;
        let run = contents.end_before(self.span)..contents.end(self.span);
        contents.origin.progress.mark_run(run);
    }

    /// Returns a copy that does not keep the chunk alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        let span = Span { start: 0, ..self.span };
        let contents = Contents {
            origin: self.contents.origin.clone(),
            wire: Bytes::new(),
            unpacked: self.data().into(),
            spans: vec![span],
            previous: self.contents.end_before(span),
        };
        Self { contents: contents.hold(), span }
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
    pub(super) fn new(origin: Origin, wire: Bytes, unpacked: Vec<u8>, spans: Vec<Span>) -> Self {
        let previous = origin.progress.yielded(origin.assignment.as_deref());
        Self { contents: Contents { origin, wire, unpacked, spans, previous }.hold(), next: 0 }
    }

    /// Returns the stream or partition that it is from.
    pub fn stream(&self) -> &str {
        &self.contents.origin.progress.stream
    }

    /// Returns when the broker wrote it, in Unix milliseconds.
    pub fn timestamp(&self) -> i64 {
        self.contents.origin.timestamp
    }

    /// Returns its records, which borrow from the chunk.
    #[inline]
    pub fn records(
        &self,
    ) -> impl ExactSizeIterator<Item = codec::Record<'_>> + DoubleEndedIterator + Clone {
        self.contents.spans[self.next..].iter().map(|&span| self.contents.record(span))
    }

    /// Marks its records and all before them as finished, like [`Record::mark_processed`].
    pub fn mark_processed(&self) {
        if let Some(&last) = self.contents.spans.last() {
            self.contents.origin.progress.mark_to(self.contents.end(last));
        }
    }

    /// Marks its records alone as finished, like [`Record::mark_done`].
    pub fn mark_done(&self) {
        let (contents, spans) = (&self.contents, &self.contents.spans[self.next..]);
        if let Some((&first, &last)) = spans.first().zip(spans.last()) {
            contents.origin.progress.mark_run(contents.end_before(first)..contents.end(last));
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
