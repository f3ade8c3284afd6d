//! Filling Publish frames by encoded size.

use core::fmt;

use super::any::{IDENTITY, SIZE_FIELD};
use super::command;
use crate::stream::chunk::{
    Batch, FilterValue, NULL_FILTER, PublishEntry, append_message, message_len,
};
use crate::wire::write::{fit, fit_frame};
use crate::{EncodeError, Output, Payload};

/// What a frame's size counts before the entries: key, version, publisher id and entry count.
const OVERHEAD: usize = IDENTITY + 1 + 4;
const ID_LEN: usize = 8;

/// Writes Publish frames, starting another whenever the next entry would exceed the frame maximum.
///
/// If an entry can never fit, only that entry fails. Entries with a filter value go in version 2
/// frames and the others in version 1. The last frame is completed when the builder is dropped.
///
/// ```
/// use harewire_codec::message::Data;
/// use harewire_codec::stream::{Frames, PublishBuilder, Side};
///
/// let mut wire = Vec::new();
/// let mut publish = PublishBuilder::new(&mut wire, 0, 4096);
/// for id in 1..=100 {
///     publish.push(id, Data(&[0; 100]))?;
/// }
/// drop(publish);
/// assert_eq!(Frames::new(&wire, Side::Client).count(), 3);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
pub struct PublishBuilder<'o, O: Output> {
    out: &'o mut O,
    publisher_id: u8,
    frame_max: u32,
    frame: OpenFrame,
    /// Whether a frame of version 2 has been written.
    pub(in crate::stream) has_filter_values: bool,
}

/// The frame being filled. There is none while `version` is 0.
#[derive(Clone, Copy, Default)]
struct OpenFrame {
    version: u16,
    start: usize,
    entries: u32,
    room: usize,
}

impl<'o, O: Output> PublishBuilder<'o, O> {
    /// Appends frames for `publisher_id` to `out`. A `frame_max` of 0 means no maximum.
    #[inline]
    pub fn new(out: &'o mut O, publisher_id: u8, frame_max: u32) -> Self {
        let frame_max = if frame_max == 0 { u32::MAX } else { frame_max };
        Self { out, publisher_id, frame_max, frame: OpenFrame::default(), has_filter_values: false }
    }

    /// Adds one message.
    ///
    /// Bytes and strings are written unchanged, so `push(1, "text")` stores a record that is not
    /// AMQP 1.0. Other Stream clients fail to decode it, and the broker closes the connection of
    /// every AMQP 0-9-1 consumer that reaches it. Wrap a body in [`Data`](crate::message::Data).
    #[inline]
    pub fn push(&mut self, publishing_id: u64, message: impl Payload) -> Result<(), EncodeError> {
        let len = message_len(&message)?;
        self.admit(1, ID_LEN + 4 + len)?;
        let mut prefix = [0; ID_LEN + 4];
        prefix[..ID_LEN].copy_from_slice(&publishing_id.to_be_bytes());
        prefix[ID_LEN..].copy_from_slice(&(len as u32).to_be_bytes());
        self.out.add(&prefix);
        message.append_to(self.out, len);
        Ok(())
    }

    /// Adds one message with a filter value, which needs a broker from 3.13 on.
    ///
    /// Bytes and strings are written as they are, which other clients and protocols cannot read.
    /// Wrap a body in [`Data`](crate::message::Data).
    #[inline]
    pub fn push_filtered(
        &mut self,
        publishing_id: u64,
        filter_value: impl AsRef<[u8]>,
        message: impl Payload,
    ) -> Result<(), EncodeError> {
        let len = message_len(&message)?;
        self.begin_entry(publishing_id, FilterValue::Value(filter_value.as_ref().into()), 4 + len)?;
        append_message(self.out, &message, len);
        Ok(())
    }

    /// Adds a sub-entry batch, which is confirmed and deduplicated as one.
    pub fn push_batch(&mut self, publishing_id: u64, batch: Batch<'_>) -> Result<(), EncodeError> {
        self.push_entry(PublishEntry::new(publishing_id, batch.into()))
    }

    /// Adds any entry, such as one that was decoded.
    pub fn push_entry(&mut self, entry: PublishEntry<'_>) -> Result<(), EncodeError> {
        self.begin_entry(entry.publishing_id, entry.filter_value, entry.entry.size()?)?;
        entry.entry.append_to(self.out);
        Ok(())
    }

    /// Writes what goes before an entry of `len` bytes.
    #[inline]
    fn begin_entry(
        &mut self,
        id: u64,
        filter: FilterValue<'_>,
        len: usize,
    ) -> Result<(), EncodeError> {
        let (version, filter_len) = match filter {
            FilterValue::Absent => (1, 0),
            FilterValue::Null => (2, 2),
            FilterValue::Value(value) => {
                (2, 2 + fit(value.len(), (NULL_FILTER - 1).into(), "a filter value")?)
            }
        };
        self.admit(version, ID_LEN + filter_len + len)?;
        self.has_filter_values |= version == 2;
        let mut out = self.out.grow(ID_LEN + filter_len);
        out.u64(id);
        match filter {
            FilterValue::Absent => {}
            FilterValue::Null => out.u16(NULL_FILTER),
            FilterValue::Value(value) => out.bytes16(value),
        }
        Ok(())
    }

    /// Counts an entry of `len` bytes into a frame that has room for it.
    #[inline]
    fn admit(&mut self, version: u16, len: usize) -> Result<(), EncodeError> {
        // The version decides the layout of all entries in a frame (spec/stream.md, "Commands"). An
        // entry cannot be split, and a frame above the maximum can close the connection.
        if self.frame.version != version || len > self.frame.room {
            fit_frame(OVERHEAD + len, self.frame_max, "a message")?;
            let start = next_frame(self.out, self.frame, self.publisher_id, version);
            self.frame =
                OpenFrame { version, start, entries: 0, room: self.frame_max as usize - OVERHEAD };
        }
        self.frame.room -= len;
        self.frame.entries += 1;
        Ok(())
    }
}

/// Completes `previous` and opens a frame, whose position it returns. The builder itself is not
/// passed, so that it can stay in registers.
#[cold]
#[inline(never)]
fn next_frame(out: &mut impl Output, previous: OpenFrame, publisher_id: u8, version: u16) -> usize {
    complete(out, previous);
    let start = out.filled().len();
    let mut header = out.grow(SIZE_FIELD + OVERHEAD);
    header.skip(SIZE_FIELD);
    header.u16(command::Publish::KEY);
    header.u16(version);
    header.u8(publisher_id);
    start
}

/// Fills in the size and the entry count.
#[inline]
fn complete(out: &mut impl Output, frame: OpenFrame) {
    if frame.version != 0 {
        let (size, rest) = out.filled()[frame.start..].split_at_mut(SIZE_FIELD);
        size.copy_from_slice(&(rest.len() as u32).to_be_bytes());
        rest[OVERHEAD - 4..OVERHEAD].copy_from_slice(&frame.entries.to_be_bytes());
    }
}

impl<O: Output> Drop for PublishBuilder<'_, O> {
    #[inline]
    fn drop(&mut self) {
        complete(self.out, self.frame);
    }
}

impl<O: Output> fmt::Debug for PublishBuilder<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublishBuilder")
            .field("publisher_id", &self.publisher_id)
            .field("frame_max", &self.frame_max)
            .finish_non_exhaustive()
    }
}
