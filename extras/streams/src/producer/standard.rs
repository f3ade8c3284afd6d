//! The producer that stores each message at least once.

use harewire_codec::Payload;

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
    /// Takes a message under the next id, and gathers it with others until a count, a size
    /// or a deadline. It waits only while too much is unconfirmed.
    ///
    /// Bytes and strings are stored as they are; [`Data`](harewire_codec::message::Data) or
    /// a [`MessageBuilder`](harewire_codec::message::MessageBuilder) makes an AMQP 1.0
    /// message. After an error nothing was taken.
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send(&self, message: impl Payload) -> Result<Receipt> {
        self.0.send(None, message).await
    }

    /// Waits until there is room for all of `messages`, and sends them at once. One that
    /// can never fit in a frame is refused alone, in its receipt.
    ///
    /// Safe to cancel: if the future has not completed, none was taken.
    pub async fn send_batch(&self, messages: &[impl Payload]) -> Result<Receipts> {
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
    async fn produce(&self, _: &str, data: &[u8]) -> Result<Receipt> {
        self.send(data).await
    }

    async fn produce_batch(&self, _: &str, records: &[&[u8]]) -> Result<Receipts> {
        self.0.send_batch(records).await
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
