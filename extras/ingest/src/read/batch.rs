//! The messages that a consumer holds: writing their rows, and only then acknowledging them.

use std::{collections::VecDeque, mem, pin::Pin};

use harewire_client::codec::amqp::basic;
use harewire_queues::{self as queues, Delivery};

use super::run::{Run, Stage};
use super::subscription::Subscription;
use crate::error::{BoxError, Result};
use crate::format::{Collect, Fault, Splitter};
use crate::{Error, ErrorKind, Notice, Origins, Summary};

/// A batch goes to the sink once its messages have this many bytes, however few rows they hold.
const BATCH_BYTES: usize = 32 << 20;

pub(super) type Sink<B> = Box<dyn FnMut(B, Origins) -> Written + Send>;
type Written = Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>>;

pub(super) struct Batch<'r, B> {
    run: &'r Run,
    sink: Sink<B>,
    splitter: Splitter,
    held: Held<B>,
    /// Rows that count towards the limit and were not written. The other consumers have stopped at
    /// that limit, so this one continues until it has made them up.
    owed: usize,
    /// Since the last batch that the sink took.
    pub(super) sink_failures: u32,
    /// Since the last acknowledgement.
    pub(super) restarts: u32,
    pub(super) summary: Summary,
}

#[derive(Default)]
struct Held<B> {
    rows: B,
    origins: Origins,
    bytes: usize,
    /// The rows that count towards the limit and have not been written or rejected.
    claimed: usize,
    /// The messages that the next acknowledgement covers, and how many of them were rejected.
    settled: queues::Batch,
    rejected: u64,
    /// The messages that must go back to their queues.
    withheld: queues::Batch,
    /// Takes the place of those lists while the batch may have to be narrowed.
    kept: VecDeque<(Delivery, Share)>,
}

/// How much of a message is in the batch.
#[derive(Clone, Copy)]
enum Share {
    Whole(usize),
    /// The limit on rows fell inside it, so it is never acknowledged.
    Part(usize),
    /// It has been skipped or dead-lettered.
    Rejected,
}

impl<'r, B: Collect> Batch<'r, B> {
    pub(super) fn new(run: &'r Run, sink: Sink<B>) -> Self {
        let (splitter, held) = (Splitter::new(&run.topology.settings, false), Held::default());
        let summary = Summary::default();
        Self { run, sink, splitter, held, owed: 0, sink_failures: 0, restarts: 0, summary }
    }

    /// The stage of the run at which this consumer stops.
    pub(super) fn last_stage(&self) -> Stage {
        if self.owed > 0 { Stage::Stopping } else { Stage::Full }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.settled.is_empty() && self.held.kept.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        let (settings, held) = (&self.run.topology.settings, &self.held);
        // At the prefetch, a queue may send no more until this batch is written.
        held.rows.len() >= settings.batch_size
            || held.settled.len() + held.kept.len() >= settings.prefetch().into()
            || held.bytes >= BATCH_BYTES
    }

    /// Adds the rows of `message`, and returns their number.
    #[inline]
    pub(super) fn split(&mut self, message: &Delivery) -> Result<usize, Fault> {
        self.run.watch_id(|| !id_of(message).is_empty());
        let before = self.held.rows.len();
        self.splitter.split(message.body(), &mut self.held.rows)?;
        Ok(self.held.rows.len() - before)
    }

    /// Holds the message that has just been split. Returns whether the limit allows more rows.
    #[inline]
    pub(super) fn take(&mut self, message: Delivery, rows: usize) -> bool {
        let (claimed, may_go_on) = if self.owed == 0 {
            self.run.claim(rows)
        } else {
            let claimed = rows.min(self.owed);
            self.owed -= claimed;
            (claimed, self.owed > 0)
        };
        self.held.claimed += claimed;
        self.held.note_origin(self.run, &message, claimed);
        if claimed == rows {
            self.hold(message, Share::Whole(rows));
        } else {
            self.held.rows.truncate(self.held.rows.len() - (rows - claimed));
            if claimed > 0 {
                self.run.notify(&Notice::PartlyRead { rows: claimed });
            }
            self.hold(message, Share::Part(claimed));
        }
        may_go_on
    }

    /// Applies the policy to a message that cannot be parsed. If that ends the run, the messages
    /// before it are written first.
    pub(super) async fn reject(
        &mut self,
        message: Delivery,
        fault: Fault,
        from: &mut Subscription<'_>,
    ) -> Result<()> {
        let outcome =
            from.reject(&message, fault.line_number_in(message.body()), fault.reason).await;
        self.hold(message, if outcome.is_ok() { Share::Rejected } else { Share::Part(0) });
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unparsable) {
            self.flush(from).await?;
        }
        outcome
    }

    /// Makes everything that is held durable, and only then acknowledges it.
    pub(super) async fn flush(&mut self, from: &mut Subscription<'_>) -> Result<()> {
        match self.write().await? {
            None => self.acknowledge(self.held.kept.len(), from).await,
            refusal => Box::pin(self.narrow(refusal, from)).await,
        }
    }

    /// Drops the rows in hand, whose messages will come again.
    pub(super) fn abandon(&mut self) {
        let claimed = mem::take(&mut self.held).claimed;
        if !self.run.release(claimed) {
            self.owed += claimed;
        }
    }

    /// Finds the messages that made the sink refuse the batch, and writes the others.
    ///
    /// It halves the batch and works from first to last, so that rows keep their order.
    async fn narrow(
        &mut self,
        mut refusal: Option<BoxError>,
        from: &mut Subscription<'_>,
    ) -> Result<()> {
        let mut parts = vec![self.held.kept.len()];
        while let Some(len) = parts.pop() {
            if refusal.take().is_some() || self.offer(len).await?.is_some() {
                if len > 1 {
                    parts.extend([len - len / 2, len / 2]);
                    continue;
                }
                // One refusal may be a passing fault, and a rejection cannot be undone.
                if let Some(cause) = self.offer(1).await? {
                    let (message, share) = &mut self.held.kept[0];
                    from.reject(message, 0, format!("the sink refused it: {cause}")).await?;
                    self.held.claimed -= mem::replace(share, Share::Rejected).rows();
                }
            }
            self.acknowledge(len, from).await?;
        }
        Ok(())
    }

    /// Writes the rows of the first `len` kept messages.
    async fn offer(&mut self, len: usize) -> Result<Option<BoxError>> {
        let kept = mem::take(&mut self.held.kept);
        let mut with_rows = kept.range(..len).filter(|(_, share)| share.rows() > 0);
        let split = with_rows.try_for_each(|(message, share)| {
            let end = self.held.rows.len() + share.rows();
            self.held.note_origin(self.run, message, share.rows());
            self.split(message).map(|_| self.held.rows.truncate(end))
        });
        self.held.kept = kept;
        // A type's `Deserialize` may judge differently the second time.
        split.map_err(|fault| self.sink_failed(fault.reason.into()))?;
        self.write().await
    }

    #[inline]
    fn hold(&mut self, message: Delivery, share: Share) {
        self.held.bytes += message.body().len();
        if self.run.blames_rows.is_some() {
            self.held.bytes += message.properties().as_bytes().len();
            self.held.kept.push_back((message, share));
        } else {
            self.held.settle(message, share);
        }
    }

    /// Passes the rows to the sink. Returns its error if that blames the rows, and fails for others.
    async fn write(&mut self) -> Result<Option<BoxError>> {
        let len = self.held.rows.len();
        if len == 0 {
            return Ok(None);
        }
        let blames_rows = self.run.blames_rows.as_ref();
        match (self.sink)(self.held.rows.take(), mem::take(&mut self.held.origins)).await {
            Err(cause) if blames_rows.is_some_and(|judge| judge(&*cause)) => {
                return Ok(Some(cause));
            }
            written => written.map_err(|cause| self.sink_failed(cause))?,
        }
        (self.sink_failures, self.held.claimed) = (0, self.held.claimed - len);
        self.summary.rows += len as u64;
        self.summary.batches += 1;
        Ok(None)
    }

    /// Acknowledges what is settled, with the first `len` kept messages.
    async fn acknowledge(&mut self, len: usize, from: &mut Subscription<'_>) -> Result<()> {
        let held = &mut self.held;
        for _ in 0..len {
            let (message, share) = held.kept.pop_front().expect("a part of the batch");
            held.settle(message, share);
        }
        from.flush_dead_letters().await?;
        let (messages, rejected) = (held.settled.len() as u64, mem::take(&mut held.rejected));
        held.bytes = 0;
        // If the channel has been lost, the subscription reports that and the messages come again.
        if messages > 0 && held.settled.ack().await.is_ok() {
            self.restarts = 0;
            self.summary.messages += messages;
            self.summary.unparsable += rejected;
        }
        Ok(())
    }

    fn sink_failed(&mut self, cause: BoxError) -> Error {
        self.sink_failures = self.sink_failures.saturating_add(1);
        Error::caused(ErrorKind::Sink, "the sink failed", cause)
    }
}

impl<B> Held<B> {
    #[inline]
    fn settle(&mut self, message: Delivery, share: Share) {
        self.rejected += u64::from(matches!(share, Share::Rejected));
        if let Share::Part(_) = share { &mut self.withheld } else { &mut self.settled }
            .push(message);
    }

    #[inline]
    fn note_origin(&mut self, run: &Run, message: &Delivery, rows: usize) {
        if run.keeps_origins && rows > 0 {
            let basic::Deliver { routing_key, redelivered, .. } = message.view();
            self.origins.push(rows, id_of(message), routing_key, redelivered);
        }
    }
}

impl Share {
    fn rows(self) -> usize {
        if let Self::Whole(rows) | Self::Part(rows) = self { rows } else { 0 }
    }
}

/// Empty if the message has no id.
#[inline]
fn id_of(message: &Delivery) -> &[u8] {
    message.properties().message_id().ok().flatten().map_or(&[], |id| id)
}
