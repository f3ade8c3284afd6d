//! The producer that stores each message exactly once.

use harewire_codec::message::Publishable;

use super::handle::Handle;
use super::packer::checked_id;
use super::{Produce, ProducerCounters, Receipt, Receipts};
use crate::error::Result;

/// Stores each message exactly once, since the broker discards an id that it has already.
///
/// It ends at the first message that is not confirmed, because a later id would make the broker
/// discard that message for ever. To go on, open another and send again from
/// [`last_confirmed_id`](Self::last_confirmed_id), with the same ids.
///
/// A stream remembers only the 255 names that wrote to it last, and stores the ids of any other
/// again. The user needs permission to read the stream as well as to write it.
///
/// Share it between tasks by reference. Dropping it drains and closes it in the background.
///
/// ```no_run
/// use harewire_streams::codec::message::Data;
///
/// # async fn run(environment: harewire_streams::Environment) -> Result<(), harewire_streams::Error> {
/// let producer = environment.deduplicating_producer("monday.log").open("events").await?;
/// // The ids come from the input, so a second run stores nothing.
/// for (number, line) in (1..).zip(["started", "stopped"]) {
///     producer.send_with_id(number, Data(line.as_bytes())).await?;
/// }
/// producer.close().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct DeduplicatingProducer(pub(crate) Handle);

impl DeduplicatingProducer {
    /// Takes a message under the next id, like [`Producer::send`](crate::Producer::send).
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send(&self, message: impl Publishable) -> Result<Receipt> {
        self.0.send(None, message).await
    }

    /// Like [`send`](Self::send), under an id of the caller's, from 1 up.
    ///
    /// An id that is not above this producer's earlier ones is an error. One that the broker has
    /// from an earlier producer of this name is confirmed, and not stored again.
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send_with_id(&self, id: u64, message: impl Publishable) -> Result<Receipt> {
        self.0.send(Some(checked_id(id)?), message).await
    }

    /// Waits until there is room for all of `messages`, and sends them at once, each under its id.
    ///
    /// If an id does not rise or a message can never fit in a frame, that is an error and none is
    /// taken.
    ///
    /// Safe to cancel: if the future has not completed, none was taken.
    pub async fn send_batch_with_ids(
        &self,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        self.0.send_batch_with_ids(messages).await
    }

    /// The highest id that the leader has written under this name, or 0 for a name that is new or
    /// forgotten.
    ///
    /// **It is not safe to resume from.** It counts writes that no quorum has yet, and that a
    /// failover can lose. Use [`last_confirmed_id`](Self::last_confirmed_id), or send again.
    ///
    /// Safe to cancel.
    pub async fn broker_sequence(&self) -> Result<u64> {
        self.0.broker_sequence().await
    }

    /// Waits until everything sent so far has its outcome, like
    /// [`Producer::flush`](crate::Producer::flush).
    ///
    /// Safe to cancel.
    pub async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    /// Refuses further messages, flushes, and ends the producer's task.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.0.close().await
    }

    /// The stream's name.
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// How many messages have no outcome yet.
    pub fn unconfirmed(&self) -> usize {
        self.0.unconfirmed()
    }

    /// What has been sent, and what became of it.
    pub fn counters(&self) -> ProducerCounters {
        self.0.counters()
    }

    /// The highest id up to which every message is confirmed, so that it is safe to resume after it.
    /// Ids that the producer picks count from above the broker's sequence for its name.
    pub fn last_confirmed_id(&self) -> Option<u64> {
        self.0.last_confirmed_id()
    }
}

impl Produce for DeduplicatingProducer {
    async fn produce(&self, _: &str, message: impl Publishable) -> Result<Receipt> {
        self.send(message).await
    }

    async fn produce_batch(&self, _: &str, messages: &[impl Publishable]) -> Result<Receipts> {
        self.0.send_batch(messages).await
    }

    async fn produce_with_id(
        &self,
        _: &str,
        id: u64,
        message: impl Publishable,
    ) -> Result<Receipt> {
        self.send_with_id(id, message).await
    }

    async fn produce_batch_with_ids(
        &self,
        _: &str,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        self.send_batch_with_ids(messages).await
    }

    async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    async fn close(&self) -> Result<()> {
        self.0.close().await
    }

    fn counters(&self) -> ProducerCounters {
        self.0.counters()
    }

    fn last_confirmed_id(&self) -> Option<u64> {
        self.0.last_confirmed_id()
    }
}
