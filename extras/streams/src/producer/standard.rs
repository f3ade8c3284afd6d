//! The producer that stores each message at least once.

use harewire_codec::message::Publishable;

use super::handle::Handle;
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
#[derive(Debug)]
pub struct Producer(pub(crate) Handle);

impl Producer {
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

    /// The highest confirmed id below which every id has its outcome. Ids count from 1.
    pub fn last_confirmed_id(&self) -> Option<u64> {
        self.0.last_confirmed_id()
    }
}

impl Produce for Producer {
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
