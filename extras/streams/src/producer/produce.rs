//! What every producer can do, as a trait that a stand-in can implement.

use harewire_codec::Payload;

use super::{ProducerCounters, Receipt, Receipts};
use crate::Error;
use crate::error::Result;

/// What every producer can do. Write against it to put a stand-in in a producer's place in tests.
///
/// In each method `key` picks a super stream's partition, and means nothing to the producer of one
/// stream. Cancelling does what it does to the producer's own method.
///
/// It is open to your own types. A stand-in needs only [`produce`](Self::produce) and
/// [`flush`](Self::flush), and [`produce_with_id`](Self::produce_with_id) if it deduplicates.
///
/// ```
/// use std::sync::Mutex;
///
/// use harewire_streams::{Error, Outcome, Produce, Receipt};
///
/// struct Recorder(Mutex<Vec<Vec<u8>>>);
///
/// impl Produce for Recorder {
///     async fn produce(&self, _key: &str, data: &[u8]) -> Result<Receipt, Error> {
///         self.0.lock().unwrap().push(data.to_vec());
///         Ok(Outcome::Confirmed.into())
///     }
///
///     async fn flush(&self) -> Result<(), Error> {
///         Ok(())
///     }
/// }
/// ```
pub trait Produce: Send + Sync {
    /// Sends the bytes of one record.
    fn produce(&self, key: &str, data: &[u8]) -> impl Future<Output = Result<Receipt>> + Send;

    /// Waits until everything sent so far has its outcome, and fails unless all are confirmed.
    ///
    /// Safe to cancel.
    fn flush(&self) -> impl Future<Output = Result<()>> + Send;

    /// Sends an AMQP 1.0 message or any other payload. By default its bytes go to
    /// [`produce`](Self::produce).
    fn produce_message(
        &self,
        key: &str,
        message: impl Payload + Send,
    ) -> impl Future<Output = Result<Receipt>> + Send {
        async move {
            let mut data = Vec::new();
            message.encode_payload(&mut data)?;
            self.produce(key, &data).await
        }
    }

    /// Sends the bytes of one record under an id of the caller's. It is an
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a producer that does not deduplicate,
    /// and by default.
    fn produce_with_id(
        &self,
        key: &str,
        id: u64,
        data: &[u8],
    ) -> impl Future<Output = Result<Receipt>> + Send {
        let _ = (key, id, data);
        async { Err(needs_deduplication()) }
    }

    /// Sends records at once. By default each goes to [`produce`](Self::produce).
    fn produce_batch(
        &self,
        key: &str,
        records: &[&[u8]],
    ) -> impl Future<Output = Result<Receipts>> + Send {
        async move {
            let mut receipts = Vec::new();
            for data in records {
                receipts.push(self.produce(key, data).await?);
            }
            Ok(Receipts::from_iter(receipts))
        }
    }

    /// Sends records at once, each under its id. By default each goes to
    /// [`produce_with_id`](Self::produce_with_id).
    fn produce_batch_with_ids(
        &self,
        key: &str,
        records: &[(u64, &[u8])],
    ) -> impl Future<Output = Result<Receipts>> + Send {
        async move {
            let mut receipts = Vec::new();
            for &(id, data) in records {
                receipts.push(self.produce_with_id(key, id, data).await?);
            }
            Ok(Receipts::from_iter(receipts))
        }
    }

    /// Refuses further messages, flushes and ends the producer. By default it only flushes.
    fn close(&self) -> impl Future<Output = Result<()>> + Send {
        self.flush()
    }

    /// What has been sent, and what became of it. By default, all zeros.
    fn counters(&self) -> ProducerCounters {
        ProducerCounters::default()
    }

    /// The id after which a deduplicating producer can safely resume: on a super stream, the lowest
    /// of its partitions'. By default, none.
    fn last_confirmed_id(&self) -> Option<u64> {
        None
    }
}

pub(super) fn needs_deduplication() -> Error {
    Error::invalid("only a deduplicating producer takes ids")
}
