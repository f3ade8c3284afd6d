//! Unpacking a broker's chunk into records, in parts of bounded size.

use std::collections::VecDeque;
use std::{fmt::Display, mem};

use bytes::Bytes;
use harewire_client::stream::Received;
use harewire_codec::stream::{Batch, Entry, Scratch, command};

use super::record::{Chunk, Origin, Span};
use crate::error::Result;
use crate::filter::Filter;
use crate::{Error, ErrorKind};

pub(super) type Deliver = Received<command::Deliver<'static>>;

/// Sub-entries are unpacked until they come to this many bytes. A broker merges whatever is waiting
/// into one chunk, and a small one can unpack to gigabytes.
const PART: usize = 4 << 20;

/// What has yet to be yielded of a broker's chunk.
pub(super) struct Delivery {
    origin: Origin,
    wire: Bytes,
    /// The first offset that is wanted, counted from the chunk's.
    floor: u64,
    steps: VecDeque<Step>,
}

enum Step {
    Records(Vec<Span>),
    /// The batch's bytes are at `place`.
    Batch {
        header: Batch<'static>,
        place: Span,
    },
    Error(Error),
}

impl Delivery {
    /// Checks the chunk and finds its entries from `floor` on. Nothing is decompressed yet.
    pub(super) fn new(
        deliver: &Deliver,
        floor: u64,
        origin: Origin,
        filter: Option<&Filter>,
    ) -> Self {
        let chunk = deliver.view().chunk();
        let (header, wire) = (chunk.header(), chunk.data());
        let floor = floor.saturating_sub(header.first_offset());
        let mut this = Self { origin, wire: deliver.share(wire), floor, steps: VecDeque::new() };
        let entries = match chunk.entries() {
            Ok(entries) => entries,
            Err(error) => {
                this.steps.push_back(Step::Error(this.unreadable(error)));
                return this;
            }
        };
        let (mut spans, mut fault) = (Vec::with_capacity(header.num_entries().into()), None);
        // At most 65,535 entries of 65,535 records, so it cannot overflow.
        let mut delta = 0_u32;
        for entry in entries {
            match entry {
                Ok(Entry::Simple(data)) => {
                    if u64::from(delta) >= floor && filter.is_none_or(|filter| filter.accepts(data))
                    {
                        spans.push(Span::locate(wire, data, delta));
                    }
                    delta = delta.wrapping_add(1);
                }
                Ok(Entry::Batch(batch)) => {
                    let place = Span::locate(wire, batch.stored, delta);
                    delta = delta.wrapping_add(batch.num_records.into());
                    if u64::from(delta) > floor {
                        this.push_records(mem::take(&mut spans));
                        let Batch { compression, num_records, uncompressed_length, .. } = batch;
                        let header =
                            Batch { compression, num_records, uncompressed_length, stored: &[] };
                        this.steps.push_back(Step::Batch { header, place });
                    }
                }
                Err(error) => fault = Some(this.unreadable(error)),
            }
        }
        this.push_records(spans);
        let declared = header.num_records();
        if fault.is_none() && delta != declared {
            fault = Some(this.unreadable(format_args!("it has {delta} records, not {declared}")));
        }
        this.steps.extend(fault.map(Step::Error));
        this
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty() || self.origin.is_revoked()
    }

    /// Reads the next part, or `None` if it has no wanted record. What cannot be read becomes an
    /// error in its place.
    pub(super) fn read(
        &mut self,
        filter: Option<&Filter>,
        scratch: &mut Scratch,
    ) -> Option<Result<Chunk>> {
        let (mut spans, mut unpacked, mut read) = (Vec::new(), Vec::new(), 0);
        while read < PART
            && let Some(step) = self.steps.pop_front()
        {
            let (header, place) = match step {
                Step::Batch { header, place } => (header, place),
                Step::Records(records) if spans.is_empty() => {
                    spans = records;
                    continue;
                }
                Step::Records(records) => {
                    spans.extend(records);
                    continue;
                }
                Step::Error(error) if spans.is_empty() => return Some(Err(error)),
                fault @ Step::Error(_) => {
                    self.steps.push_front(fault);
                    break;
                }
            };
            read += (header.uncompressed_length as usize).min(PART);
            let stored = &self.wire[place.start..][..place.len as usize];
            let records = match (Batch { stored, ..header }).records(scratch) {
                Ok(records) => records,
                Err(error) => {
                    self.steps.push_front(Step::Error(self.unreadable(error)));
                    continue;
                }
            };
            for (data, index) in records.zip(0..) {
                let mut span = Span::locate(&self.wire, data, place.delta.wrapping_add(index));
                if u64::from(span.delta) >= self.floor && filter.is_none_or(|f| f.accepts(data)) {
                    if span.start >= self.wire.len() {
                        span.start = self.wire.len() + unpacked.len();
                        unpacked.extend_from_slice(data);
                    }
                    spans.push(span);
                }
            }
        }
        let (origin, wire) = (self.origin.clone(), self.wire.clone());
        (!spans.is_empty()).then(|| Ok(Chunk::new(origin, wire, unpacked, spans)))
    }

    fn push_records(&mut self, spans: Vec<Span>) {
        if !spans.is_empty() {
            self.steps.push_back(Step::Records(spans));
        }
    }

    fn unreadable(&self, why: impl Display) -> Error {
        let Origin { progress, first_offset, .. } = &self.origin;
        let message = format!("the chunk at offset {first_offset} cannot be read in full: {why}");
        Error::new(ErrorKind::Unreadable, message).about(&progress.stream)
    }
}
