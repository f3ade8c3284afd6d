//! Where a consumer resumes in a stream queue.

use std::time::{Duration, SystemTime};

use harewire_codec::amqp::{OffsetSpec, Properties};

/// What is known about one of a consumer's queues.
#[derive(Clone, Copy, Debug)]
pub(super) enum Position {
    Queue,
    Stream(OffsetSpec),
    /// It was added as a queue, and nothing has shown that it is not a stream. Even messages with
    /// offsets may only have been copied from one, so they are requeued like any others.
    MaybeStream(OffsetSpec),
}

impl Position {
    pub(super) fn start(self) -> Option<OffsetSpec> {
        match self {
            Self::Stream(start) | Self::MaybeStream(start) => Some(start),
            Self::Queue => None,
        }
    }

    #[inline]
    pub(super) fn is_stream(self) -> bool {
        matches!(self, Self::Stream(_))
    }

    /// Replaces a start that is relative to the present, so that a recovery before the first
    /// delivery does not skip what was written meanwhile. A stream that was added as a queue starts
    /// at `Next`.
    pub(super) fn pin(&mut self, opened: SystemTime) {
        let back = match self.start() {
            None | Some(OffsetSpec::Next | OffsetSpec::Last) => Duration::ZERO,
            Some(OffsetSpec::Interval(interval)) => interval,
            _ => return,
        };
        let opened = opened.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.set(OffsetSpec::TimestampSecs(opened.saturating_sub(back).as_secs()));
    }

    /// Moves behind a delivery that is yielded, or to one that is not, unless an earlier one has set
    /// the position.
    #[inline]
    pub(super) fn handle_delivery(&mut self, properties: Properties<'_>, is_yielded: bool) {
        match *self {
            Self::Queue => {}
            _ if !is_yielded && matches!(self.start(), Some(OffsetSpec::Offset(_))) => {}
            _ => match OffsetSpec::of_delivery(properties) {
                Ok(Some(offset)) => {
                    self.set(OffsetSpec::Offset(offset.saturating_add(is_yielded.into())))
                }
                _ if self.is_stream() => {}
                _ => *self = Self::Queue,
            },
        }
    }

    /// Whether the first delivery after attaching here may have others before it. Asked for a time
    /// after its last message, RabbitMQ then looks up the end, and skips what was written in between.
    #[inline]
    pub(super) fn may_have_skipped(self, first: Properties<'_>) -> bool {
        matches!(self.start(), Some(OffsetSpec::TimestampSecs(_)))
            && matches!(OffsetSpec::of_delivery(first), Ok(Some(1..)))
    }

    /// The broker cancels a stream's consumer when the stream is deleted. A new stream of that name
    /// counts its offsets from 0.
    pub(super) fn handle_cancel(&mut self) {
        if self.start().is_some() {
            self.set(OffsetSpec::First);
        }
    }

    #[inline]
    fn set(&mut self, start: OffsetSpec) {
        *self = if self.is_stream() { Self::Stream(start) } else { Self::MaybeStream(start) };
    }
}
