//! What a channel's handles and the connection both hold, and what outlives the channel.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};

use harewire_codec::BStr;
use harewire_codec::amqp::{Confirm, ConfirmTracker, Properties};
use tokio::sync::{Notify, Semaphore};

use crate::error::Result;
use crate::{Error, ErrorKind};

pub(super) struct Status {
    /// Tells this channel from every other in the process, which its number does not.
    pub(super) serial: u64,
    /// Why it ended. A handle checks this before it uses its number, which may be another's by then.
    ending: OnceLock<Error>,
    ended: Notify,
    /// Has one permit, which a request holds until its reply has come. The others queue for it.
    pub(super) next_request: Arc<Semaphore>,
    awaited: Mutex<Awaited>,
    /// Every awaited publish up to this number has been acked, which spares its waiter the lock.
    acked_through: AtomicU64,
}

/// The publishes whose confirms are awaited. One that is not here has been acked.
#[derive(Default)]
struct Awaited {
    unconfirmed: ConfirmTracker<Unconfirmed>,
    /// `Nacked` or `Returned`.
    refused: BTreeMap<u64, ErrorKind>,
    /// The fingerprints and numbers of the unconfirmed ones that are mandatory.
    returnable: BTreeSet<(u64, u64)>,
}

struct Unconfirmed {
    waker: Option<Waker>,
    fingerprint: Option<u64>,
}

impl Awaited {
    /// Settles what a confirm with this `tag` and `multiple` would, and gives the last of that.
    fn settle(&mut self, tag: u64, multiple: bool, refusal: Option<ErrorKind>) -> Option<u64> {
        let mut last = None;
        for (number, publish) in self.unconfirmed.handle_confirm(tag, multiple) {
            if let Some(fingerprint) = publish.fingerprint {
                self.returnable.remove(&(fingerprint, number));
            }
            if let Some(kind) = refusal {
                self.refused.insert(number, kind);
            }
            publish.waker.into_iter().for_each(Waker::wake);
            last = Some(number);
        }
        last
    }
}

/// What a return has in common with its publish. A return has no number (spec/amqp.md, "Confirms"),
/// and the broker rewrites headers, so this is all that there is to go by.
pub(super) fn fingerprint(
    exchange: &BStr,
    key: &BStr,
    properties: Properties<'_>,
    body: &[u8],
) -> u64 {
    let ids = (properties.message_id().ok(), properties.correlation_id().ok());
    BuildHasherDefault::<DefaultHasher>::default().hash_one((exchange, key, ids, body))
}

impl Status {
    pub(super) fn new() -> Arc<Self> {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            serial: LAST_SERIAL.fetch_add(1, Ordering::Relaxed) + 1,
            ending: OnceLock::new(),
            ended: Notify::new(),
            next_request: Arc::new(Semaphore::new(1)),
            awaited: Mutex::default(),
            acked_through: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(super) fn ending(&self) -> Option<&Error> {
        self.ending.get()
    }

    /// Ends the channel, and wakes all who wait on it.
    pub(super) fn end(&self, cause: &Error) {
        self.ending.get_or_init(|| cause.clone());
        self.next_request.close();
        self.ended.notify_waiters();
        let awaited = self.awaited();
        let wakers = awaited.unconfirmed.iter().filter_map(|(_, publish)| publish.waker.as_ref());
        wakers.for_each(Waker::wake_by_ref);
    }

    pub(super) async fn ended(&self) -> Error {
        loop {
            let ended = self.ended.notified();
            if let Some(cause) = self.ending() {
                return cause.clone();
            }
            ended.await;
        }
    }

    /// Must be called under the connection's lock, so that the confirm cannot come first.
    pub(super) fn await_confirm(&self, number: u64, fingerprint: Option<u64>) {
        let mut awaited = self.awaited();
        let publish = Unconfirmed { waker: None, fingerprint };
        awaited.unconfirmed.handle_publish(number, publish).expect("a channel's numbers rise");
        awaited.returnable.extend(fingerprint.map(|fingerprint| (fingerprint, number)));
    }

    pub(super) fn handle_confirm(&self, confirm: Confirm) {
        let (mut awaited, refusal) = (self.awaited(), (!confirm.ack).then_some(ErrorKind::Nacked));
        // Tags do not ascend, so without `multiple` one says nothing of those below it
        // (spec/amqp.md, "Confirms").
        if let Some(last) = awaited.settle(confirm.delivery_tag, confirm.multiple, refusal)
            && confirm.multiple
            && awaited.refused.is_empty()
        {
            self.acked_through.store(last, Ordering::Relaxed);
        }
    }

    /// Fails every publish that the return could be of, since one that was returned must never
    /// count as routed. Says whether there was any.
    pub(super) fn handle_return(&self, fingerprint: u64) -> bool {
        let mut awaited = self.awaited();
        let alike = awaited.returnable.range((fingerprint, 0)..=(fingerprint, u64::MAX));
        let numbers: Vec<_> = alike.map(|&(_, number)| number).collect();
        for &number in &numbers {
            awaited.settle(number, false, Some(ErrorKind::Returned));
        }
        !numbers.is_empty()
    }

    pub(super) fn poll_confirm(&self, number: u64, waker: &Waker) -> Poll<Result<()>> {
        if number <= self.acked_through.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        let Awaited { unconfirmed, refused, .. } = &mut *self.awaited();
        Poll::Ready(match (unconfirmed.get_mut(number), self.ending()) {
            (Some(_), Some(cause)) => Err(cause.clone()),
            (Some(publish), None) => {
                publish.waker = Some(waker.clone());
                return Poll::Pending;
            }
            (None, _) => match refused.get(&number) {
                None => Ok(()),
                Some(&kind @ ErrorKind::Nacked) => {
                    Err(Error::new(kind, "the broker nacked the message"))
                }
                Some(&kind) => Err(Error::new(kind, "no queue took the mandatory message")),
            },
        })
    }

    pub(super) fn forget_confirm(&self, number: u64) {
        let mut awaited = self.awaited();
        // Whoever waited has gone.
        awaited.unconfirmed.get_mut(number).into_iter().for_each(|publish| publish.waker = None);
        awaited.settle(number, false, None);
        awaited.refused.remove(&number);
    }

    fn awaited(&self) -> MutexGuard<'_, Awaited> {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
