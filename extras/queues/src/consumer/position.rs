//! Where a consumer resumes in a stream queue.

use std::mem;
use std::time::{Duration, SystemTime};

use harewire_client::ErrorKind as Raw;
use harewire_client::amqp::{Connection, Delivery};
use harewire_codec::BStr;
use harewire_codec::amqp::{OffsetSpec, Properties, ReplyCode, TableBuf, basic};
use tokio::time::timeout;

use crate::error::Result;

/// What is known about one of a consumer's queues.
#[derive(Clone, Debug)]
pub(super) struct Position {
    /// `None` once the queue is known to be no stream.
    pub(super) start: Option<OffsetSpec>,
    /// Whether it was added as a stream. In any other queue, messages with offsets may only have been
    /// copied from one, so they are requeued like any others.
    pub(super) is_stream: bool,
    /// The last message with an offset, which tells its stream from a later one of the same name.
    pub(super) anchor: Option<Delivery>,
    is_rechecked: bool,
}

impl Position {
    pub(super) fn new(start: Option<OffsetSpec>) -> Self {
        Self { start, is_stream: start.is_some(), anchor: None, is_rechecked: false }
    }

    /// Replaces a start that is relative to the present, so that a recovery before the first
    /// delivery does not skip what was written meanwhile. A stream that was added as a queue starts
    /// at `Next`.
    pub(super) fn pin(&mut self, opened: SystemTime) {
        let back = match self.start {
            None | Some(OffsetSpec::Next | OffsetSpec::Last) => Duration::ZERO,
            Some(OffsetSpec::Interval(interval)) => interval,
            _ => return,
        };
        let opened = opened.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.start = Some(OffsetSpec::TimestampSecs(opened.saturating_sub(back).as_secs()));
    }

    /// Moves past a delivery that is yielded, or to one that is not, unless an earlier one has set
    /// the position.
    #[inline]
    pub(super) fn handle_delivery(&mut self, properties: Properties<'_>, is_yielded: bool) {
        match self.start {
            None => {}
            Some(OffsetSpec::Offset(_)) if !is_yielded => {}
            _ => match OffsetSpec::of_delivery(properties) {
                Ok(Some(offset)) => {
                    self.start = Some(OffsetSpec::Offset(offset.saturating_add(is_yielded.into())));
                }
                _ if self.is_stream => {}
                _ => *self = Self::new(None),
            },
        }
    }

    /// Returns `true`, once, if the first delivery after a recovery may have others before it. Asked
    /// for a time after its last message, RabbitMQ then looks up the end, and skips what was written
    /// in between.
    #[inline]
    pub(super) fn needs_recheck(&mut self, first: Properties<'_>) -> bool {
        matches!(self.start, Some(OffsetSpec::TimestampSecs(_)))
            && matches!(OffsetSpec::of_delivery(first), Ok(Some(1..)))
            && !mem::replace(&mut self.is_rechecked, true)
    }

    /// Starts over in a new stream of the same name, which counts its offsets from 0.
    pub(super) fn rewind(&mut self) {
        (self.start, self.anchor) = (self.start.and(Some(OffsetSpec::First)), None);
    }

    /// Finds out whether `queue` is a stream, and still has the anchor. That takes a channel of its
    /// own, since any other queue refuses an offset by closing the channel.
    ///
    /// A stream that ends before the anchor sends nothing, so `wait` is how long to wait for it.
    pub(super) async fn verify(
        &mut self,
        connection: &Connection,
        queue: &str,
        wait: Duration,
    ) -> Result<()> {
        let offset = self.anchor.as_ref().and_then(|anchor| identity(anchor).0);
        if self.start.is_none() || self.is_stream && offset.is_none() {
            return Ok(());
        }
        let (channel, mut arguments) = (connection.open_channel().await?, TableBuf::new());
        offset.map_or(OffsetSpec::Next, OffsetSpec::Offset).push_to(&mut arguments)?;
        channel.call(basic::Qos { prefetch_count: 1, ..Default::default() }).await?;
        let (queue, arguments) = (queue.into(), arguments.view());
        let mut probe = match channel
            .consume(basic::Consume { queue, arguments, ..Default::default() })
            .await
        {
            Err(error)
                if error.reply_code() == Some(ReplyCode::PRECONDITION_FAILED)
                    && !error.is_transient()
                    && !self.is_stream =>
            {
                *self = Self::new(None);
                return Ok(());
            }
            probe => probe?,
        };
        let Some(anchor) = &self.anchor else { return Ok(()) };
        let found = timeout(wait, probe.next()).await;
        // This fails if the silence was that of a failing node.
        probe.cancel().await?;
        match found.unwrap_or_else(|_| probe.try_next()) {
            Some(Ok(found)) if identity(&found) == identity(anchor) => return Ok(()),
            Some(Err(e)) if !matches!(e.kind(), Raw::Oversized | Raw::ClosedLocally) => {
                return Err(e.into());
            }
            _ => tracing::warn!(%queue, "the stream lacks the last delivery; starting over"),
        }
        // If it was retention that removed the anchor, the first message is the next one anyway.
        self.rewind();
        Ok(())
    }
}

/// A message's offset, id and body. Brokers of different versions may send other headers for it.
fn identity(message: &Delivery) -> (Option<u64>, Option<&BStr>, &BStr) {
    let properties = message.properties();
    let offset = OffsetSpec::of_delivery(properties).ok().flatten();
    (offset, properties.message_id().ok().flatten(), message.body())
}
