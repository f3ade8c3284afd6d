//! What every producer can do, as a trait that a test double can implement.

use harewire_codec::message::Publishable;

use super::{ProducerCounters, Receipt, Receipts};
use crate::Error;
use crate::error::Result;

/// What every producer can do. Code that is generic over this trait can use a test double in place
/// of a producer.
///
/// In each method `key` picks a super stream's partition, and is ignored by the producer of one
/// stream. Cancelling has the same effect as on the producer's own method.
///
/// You can implement it for your own types. A test double needs only [`produce`](Self::produce) and
/// [`flush`](Self::flush), and [`produce_with_id`](Self::produce_with_id) if it deduplicates.
///
/// ```
/// use std::sync::Mutex;
///
/// use harewire_streams::codec::message::Publishable;
/// use harewire_streams::{Error, Outcome, Produce, Receipt};
///
/// struct Recorder(Mutex<Vec<Vec<u8>>>);
///
/// impl Produce for Recorder {
///     async fn produce(&self, _key: &str, message: impl Publishable) -> Result<Receipt, Error> {
///         let mut record = Vec::new();
///         message.encode_payload(&mut record)?;
///         self.0.lock().unwrap().push(record);
///         Ok(Outcome::Confirmed.into())
///     }
///
///     async fn flush(&self) -> Result<(), Error> {
///         Ok(())
///     }
/// }
/// ```
pub trait Produce: Send + Sync {
    /// Sends one message.
    fn produce(
        &self,
        key: &str,
        message: impl Publishable,
    ) -> impl Future<Output = Result<Receipt>> + Send;

    /// Waits until everything sent so far has its outcome, and fails unless all are confirmed.
    ///
    /// Safe to cancel.
    fn flush(&self) -> impl Future<Output = Result<()>> + Send;

    /// Sends one message under an id of the caller's. It is an
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a producer that does not deduplicate,
    /// and by default.
    fn produce_with_id(
        &self,
        key: &str,
        id: u64,
        message: impl Publishable,
    ) -> impl Future<Output = Result<Receipt>> + Send {
        let _ = (key, id, message);
        async { Err(needs_deduplication()) }
    }

    /// Sends messages at once. By default each goes to [`produce`](Self::produce).
    fn produce_batch(
        &self,
        key: &str,
        messages: &[impl Publishable],
    ) -> impl Future<Output = Result<Receipts>> + Send {
        async move {
            let mut receipts = Vec::new();
            for message in messages {
                receipts.push(self.produce(key, message).await?);
            }
            Ok(Receipts::from_iter(receipts))
        }
    }

    /// Sends messages at once, each under its id. By default each goes to
    /// [`produce_with_id`](Self::produce_with_id).
    fn produce_batch_with_ids(
        &self,
        key: &str,
        messages: &[(u64, impl Publishable)],
    ) -> impl Future<Output = Result<Receipts>> + Send {
        async move {
            let mut receipts = Vec::new();
            for (id, message) in messages {
                receipts.push(self.produce_with_id(key, *id, message).await?);
            }
            Ok(Receipts::from_iter(receipts))
        }
    }

    /// Refuses further messages, flushes and ends the producer. By default it only flushes.
    fn close(&self) -> impl Future<Output = Result<()>> + Send {
        self.flush()
    }

    /// Returns the counts of sent messages and of their outcomes. By default, all zeros.
    fn counters(&self) -> ProducerCounters {
        ProducerCounters::default()
    }

    /// Returns the id after which a deduplicating producer can safely resume: on a super stream,
    /// the lowest of its partitions'. By default, none.
    fn last_confirmed_id(&self) -> Option<u64> {
        None
    }
}

pub(super) fn needs_deduplication() -> Error {
    Error::invalid("only a deduplicating producer takes ids")
}
