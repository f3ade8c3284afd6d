//! The producer that packs messages into sub-entries.

use harewire_codec::message::Publishable;

use super::handle::Handle;
use super::{Produce, ProducerCounters, Receipt, Receipts};
use crate::error::Result;

/// Packs messages into sub-entries, perhaps compressed, and stores each at least once.
///
/// It has no name, since other boundaries after a restart would defeat deduplication, and no filter
/// values, which the protocol does not allow on sub-entries:
///
/// ```compile_fail,E0599
/// # use harewire_streams::{Environment, codec::stream::Compression};
/// # fn describe(environment: Environment) {
/// environment.sub_batch_producer(100, Compression::NONE).filter_value(|_| None);
/// # }
/// ```
///
/// Share it between tasks by reference. Dropping it drains and closes it in the background.
///
/// ```no_run
/// use harewire_streams::codec::{message::Data, stream::Compression};
///
/// # async fn run(environment: harewire_streams::Environment) -> Result<(), harewire_streams::Error> {
/// let producer = environment.sub_batch_producer(100, Compression::ZSTD).open("events").await?;
/// for line in ["started", "stopped"] {
///     producer.send(Data(line.as_bytes())).await?;
/// }
/// producer.close().await?; // The last sub-entry goes, however few it holds.
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct SubBatchProducer(pub(crate) Handle);

impl SubBatchProducer {
    /// Takes a message under the next id, like [`Producer::send`](crate::Producer::send).
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send(&self, message: impl Publishable) -> Result<Receipt> {
        self.0.send(None, message).await
    }

    /// Waits until there is room for all of `messages`, and sends them at once. One that
    /// can never fit in a frame is refused alone, in its receipt.
    ///
    /// Safe to cancel: if the future has not completed, none was taken.
    pub async fn send_batch(&self, messages: &[impl Publishable]) -> Result<Receipts> {
        self.0.send_batch(messages).await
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

    /// The highest confirmed id below which every id has its outcome. Ids count entries, from 1.
    pub fn last_confirmed_id(&self) -> Option<u64> {
        self.0.last_confirmed_id()
    }
}

impl Produce for SubBatchProducer {
    async fn produce(&self, _: &str, message: impl Publishable) -> Result<Receipt> {
        self.send(message).await
    }

    async fn produce_batch(&self, _: &str, messages: &[impl Publishable]) -> Result<Receipts> {
        self.0.send_batch(messages).await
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
