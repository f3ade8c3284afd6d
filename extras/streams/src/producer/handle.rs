//! The application's side of a producer.

use std::{fmt, marker::PhantomData, sync::Arc};

use harewire_codec::message::Publishable;
use harewire_recovery::lock;

use super::partition::Partition;
use super::{Produce, ProducerCounters, Receipt, Receipts};
use crate::error::Result;

/// Stores each message at least once: what is unconfirmed at a fault is sent again.
///
/// Share it between tasks by reference. Dropping it drains and closes it in the background.
///
/// ```no_run
/// use harewire_streams::{Outcome, codec::message::Data};
///
/// # async fn run(environment: harewire_streams::Environment) -> Result<(), harewire_streams::Error> {
/// let producer = environment.producer().open("orders").await?;
/// let receipt = producer.send(Data(b"two coffees")).await?;
/// assert_eq!(receipt.outcome().await, Outcome::Confirmed);
///
/// producer.send_batch(&[Data(b"tea"), Data(b"cake")]).await?;
/// producer.close().await?; // Fails unless every message was confirmed.
/// # Ok(())
/// # }
/// ```
pub struct Producer<K = kind::Standard>(Arc<Partition>, PhantomData<K>);

/// Stores each message exactly once, since the broker discards an id that it has already.
///
/// It ends at the first message that is not confirmed, because a later id would make the broker
/// discard that message for ever. To go on, open another and send again from
/// [`last_confirmed_id`](Producer::last_confirmed_id) with the same ids.
///
/// With [`send`](Producer::send), each producer numbers its messages in a new range of ids. If two
/// use one name, the one with the lower range ends with [`Superseded`](crate::ErrorKind::Superseded).
/// So does [`send_with_id`](Producer::send_with_id) under a name that has been used with `send`.
///
/// A stream remembers only the 255 names that wrote to it last, and stores the ids of any other
/// again. The user needs permission to read the stream as well as to write it.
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
pub type DeduplicatingProducer = Producer<kind::Deduplicating>;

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
pub type SubBatchProducer = Producer<kind::SubBatch>;

/// The kinds of [`Producer`], which decide what methods it and its builder have.
pub mod kind {
    /// The kind of a plain [`Producer`](crate::Producer).
    #[derive(Debug)]
    pub enum Standard {}
    /// The kind of a [`DeduplicatingProducer`](crate::DeduplicatingProducer).
    #[derive(Debug)]
    pub enum Deduplicating {}
    /// The kind of a [`SubBatchProducer`](crate::SubBatchProducer).
    #[derive(Debug)]
    pub enum SubBatch {}

    /// The kinds whose messages can have filter values.
    pub trait Filtering {}
    impl Filtering for Standard {}
    impl Filtering for Deduplicating {}
}

impl<K> Producer<K> {
    pub(crate) fn new(partition: Arc<Partition>) -> Self {
        Self(partition, PhantomData)
    }

    /// Adds a message to the current batch, which is sent when it reaches a count, a size or a
    /// deadline. It waits only while too much is unconfirmed. After an error nothing was taken.
    ///
    /// A message that AMQP 0-9-1 consumers [could not read](Publishable::check) is an error. Bare
    /// bytes and strings do not compile: wrap them in [`Data`](harewire_codec::message::Data), or
    /// in [`Raw`](harewire_codec::message::Raw) to store them unchanged.
    ///
    /// ```compile_fail,E0277
    /// # async fn run(producer: harewire_streams::Producer) {
    /// producer.send("text").await;
    /// # }
    /// ```
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send(&self, message: impl Publishable) -> Result<Receipt> {
        self.0.send(None, message).await
    }

    /// Waits until there is room for all of `messages`, and sends them at once. One that
    /// can never fit in a frame is refused alone, in its receipt. If one fails its
    /// [check](Publishable::check), none is taken.
    ///
    /// Safe to cancel: if the future has not completed, none was taken.
    pub async fn send_batch(&self, messages: &[impl Publishable]) -> Result<Receipts> {
        self.0.send_batch(messages).await
    }

    /// Sends what has gathered and waits until everything sent so far has its outcome. It
    /// fails if any message was not confirmed that no flush has reported yet.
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

    /// Returns the stream's name.
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// Returns how many messages have no outcome yet.
    pub fn unconfirmed(&self) -> usize {
        lock(&self.0.ledger).waiting()
    }

    /// Returns the counts of sent messages and of their outcomes.
    pub fn counters(&self) -> ProducerCounters {
        self.0.counters()
    }

    /// Returns the highest confirmed id below which every id has its outcome. For a deduplicating
    /// producer all of those are confirmed, so it is safe to resume after it. Without a name, ids
    /// count entries from 1.
    pub fn last_confirmed_id(&self) -> Option<u64> {
        self.0.last_confirmed_id()
    }
}

impl DeduplicatingProducer {
    /// Like [`send`](Self::send), under an id of the caller's, from 1 up.
    ///
    /// An id that is not above this producer's earlier ones is an error. One that the broker has
    /// from an earlier producer of this name is confirmed, and not stored again.
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send_with_id(&self, id: u64, message: impl Publishable) -> Result<Receipt> {
        self.0.send(Some(id), message).await
    }

    /// Waits until there is room for all of `messages`, and sends them at once, each under its id.
    /// If an id does not rise or a message can never fit in a frame, none is taken.
    ///
    /// Safe to cancel: if the future has not completed, none was taken.
    pub async fn send_batch_with_ids(
        &self,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        self.0.send_batch_with_ids(messages).await
    }

    /// Returns the highest id that the leader has written under this name, or 0 for a name that is
    /// new or forgotten.
    ///
    /// **It is not safe to resume from.** It counts writes that no quorum has yet, and that a
    /// failover can lose. Use [`last_confirmed_id`](Self::last_confirmed_id), or send again.
    ///
    /// Safe to cancel.
    pub async fn broker_sequence(&self) -> Result<u64> {
        let response = self.0.cluster.ask(self.0.sequence_query()).await;
        Ok(response.map_err(|error| error.about(self.stream()))?.view().sequence)
    }
}

impl<K: Send + Sync> Produce for Producer<K> {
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
        self.0.send(Some(id), message).await
    }

    async fn produce_batch_with_ids(
        &self,
        _: &str,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        self.0.send_batch_with_ids(messages).await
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

impl<K> Drop for Producer<K> {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

impl<K> fmt::Debug for Producer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("stream", &self.stream()).finish_non_exhaustive()
    }
}
