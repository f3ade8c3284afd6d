//! Publishing with confirms.

mod ledger;
mod message;
mod task;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, sync::Arc, time::Duration};

use harewire_client::pace;
use harewire_recovery::{ProducerCounters, bounded, lock};
use tokio::time::Instant;

use self::task::{Shared, Task};
use self::{ledger::Ledger, message::OwnedMessage};
use crate::error::{Error, Result};
use crate::outcome::Receipt;
use crate::session::Session;
use crate::state::{Listener, Recovery, State};

pub use message::Message;

/// Stores each message at least once: what is unconfirmed at a fault is sent again, in order and
/// with the same `message_id`.
///
/// It has a connection of its own. Share it between tasks by reference or in an `Arc`. Dropping it
/// drains and closes it in the background.
///
/// ```no_run
/// use harewire_queues::{Message, Outcome};
///
/// # async fn run(session: harewire_queues::Session) -> Result<(), harewire_queues::Error> {
/// let publisher = session.publisher().open().await?;
/// let receipt = publisher.send(Message::new("shop", "order.placed", "two coffees")).await?;
/// assert_eq!(receipt.outcome().await, Outcome::Confirmed);
///
/// publisher.send(Message::new("shop", "order.placed", "tea")).await?;
/// publisher.close().await?; // Fails unless every message was confirmed.
/// # Ok(())
/// # }
/// ```
pub struct Publisher {
    shared: Arc<Shared>,
    max_unconfirmed: u64,
    max_unconfirmed_bytes: u64,
    confirm_timeout: Duration,
    /// The two halves of the next message id. Both start at random.
    id_prefix: [u8; 16],
    id_counter: AtomicU64,
}

impl Publisher {
    /// Copies a message for sending, and returns its receipt. It waits only while too much is
    /// unconfirmed, and also takes messages during a recovery. After an error nothing was taken.
    ///
    /// Safe to cancel: if the future has not completed, the message was not taken.
    #[inline]
    pub async fn send(&self, message: Message<'_>) -> Result<Receipt> {
        pace().await;
        let message = OwnedMessage::new(&message, || self.new_id())?;
        let has_room = |ledger: &mut Ledger| {
            ledger.closing.is_some()
                || ledger.has_room(self.max_unconfirmed, self.max_unconfirmed_bytes)
        };
        let mut ledger = self.shared.lock_when(has_room).await;
        if let Some(cause) = &ledger.closing {
            return Err(cause.clone());
        }
        let receipt = ledger.push(message, Instant::now() + self.confirm_timeout);
        let refused = ledger.counters.refused;
        ledger.write();
        if ledger.counters.refused > refused {
            // A message that was waiting could not be sent, and a flush may be waiting for it.
            self.shared.progress.notify_waiters();
        }
        Ok(receipt)
    }

    /// Waits until everything sent so far has its outcome. It fails if a message was not confirmed
    /// that no flush has reported yet, whichever task sent it.
    ///
    /// Safe to cancel.
    pub async fn flush(&self) -> Result<()> {
        pace().await;
        let sent = self.counters().sent;
        let failures =
            self.shared.lock_when(|ledger| ledger.has_settled(sent)).await.unreported.take();
        failures.map_or(Ok(()), |(count, first)| Err(Error::unconfirmed(count, first)))
    }

    /// Refuses further messages, waits for every outcome, and closes the connection. It fails unless
    /// every message that was ever sent has been confirmed.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.begin_close();
        let ledger = self.shared.lock_when(|ledger| ledger.has_ended).await;
        let failures = ledger.counters.sent - ledger.counters.confirmed;
        ledger
            .first_failure
            .clone()
            .map_or(Ok(()), |first| Err(Error::unconfirmed(failures, first)))
    }

    /// Closes without waiting. Every message that has no outcome becomes
    /// [`Unknown`](crate::Outcome::Unknown).
    pub fn abort(&self) {
        self.shared.update(|ledger| ledger.abort(Error::closed("publisher")));
        self.shared.stop.notify_one();
    }

    /// Returns the counts of sent messages and of their outcomes.
    pub fn counters(&self) -> ProducerCounters {
        lock(&self.shared.ledger).counters
    }

    /// Returns the largest frame of the latest connection, or 0 for no limit. A message whose
    /// properties do not fit in one frame is refused.
    pub fn frame_max(&self) -> u32 {
        lock(&self.shared.ledger).frame_max
    }

    #[inline]
    fn new_id(&self) -> [u8; 32] {
        let mut id = [0; 32];
        id[..16].copy_from_slice(&self.id_prefix);
        id[16..].copy_from_slice(&hex(self.id_counter.fetch_add(1, Relaxed)));
        id
    }

    fn begin_close(&self) {
        self.shared
            .update(|ledger| _ = ledger.closing.get_or_insert_with(|| Error::closed("publisher")));
        self.shared.stop.notify_one();
    }
}

/// Formats without the `fmt` machinery, which would cost as much as the rest of `send`.
#[inline]
fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 15])
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.begin_close();
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("counters", &self.counters()).finish_non_exhaustive()
    }
}

/// The settings of a [`Publisher`].
#[derive(Clone)]
#[must_use]
pub struct PublisherBuilder {
    session: Session,
    max_unconfirmed: usize,
    max_unconfirmed_bytes: usize,
    confirm_timeout: Duration,
    listener: Option<Listener>,
}

impl Session {
    /// Returns a builder of a publisher.
    pub fn publisher(&self) -> PublisherBuilder {
        PublisherBuilder {
            session: self.clone(),
            max_unconfirmed: 1000,
            max_unconfirmed_bytes: 32 << 20,
            confirm_timeout: Duration::from_secs(120),
            listener: None,
        }
    }
}

impl PublisherBuilder {
    /// When this many messages have no outcome, sending waits until half of them have one. Default:
    /// 1000. It also bounds what one fault makes the publisher resend.
    pub fn max_unconfirmed(self, messages: usize) -> Self {
        Self { max_unconfirmed: messages.max(1), ..self }
    }

    /// Sets the same limit in bytes. Default: 32 MiB. Below it, a message of any size is taken.
    pub fn max_unconfirmed_bytes(self, bytes: usize) -> Self {
        Self { max_unconfirmed_bytes: bytes.max(1), ..self }
    }

    /// Sets how long a message is kept and resent before its outcome is unknown. Default: 2
    /// minutes, since a cluster with default settings takes over one to give up on a frozen node.
    pub fn confirm_timeout(self, timeout: Duration) -> Self {
        Self { confirm_timeout: bounded(timeout), ..self }
    }

    /// Calls `listener` whenever the publisher's state changes. It must not block.
    pub fn on_state(self, listener: impl Fn(&State) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Opens the publisher's connection, trying for three of the session's timeouts.
    ///
    /// Safe to cancel.
    pub async fn open(self) -> Result<Publisher> {
        if self.confirm_timeout.is_zero() {
            return Err(Error::invalid("the confirm timeout must be above zero"));
        }
        let no_ids = |error| Error::unavailable(format_args!("no randomness for ids: {error}"));
        let random = || getrandom::u64().map_err(no_ids);
        let recovery = Recovery::new("publisher", self.listener);
        Ok(Publisher {
            id_prefix: hex(random()?),
            id_counter: random()?.into(),
            max_unconfirmed: self.max_unconfirmed as u64,
            max_unconfirmed_bytes: self.max_unconfirmed_bytes as u64,
            confirm_timeout: self.confirm_timeout,
            shared: Task::start(self.session, self.confirm_timeout, recovery).await?,
        })
    }
}

impl fmt::Debug for PublisherBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublisherBuilder").finish_non_exhaustive()
    }
}
