//! What a channel's handles and the connection both hold, and what outlives the channel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};

use harewire_codec::amqp::Confirm;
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
}

/// The publishes whose confirms are awaited. One that is in neither has been acked.
#[derive(Default)]
struct Awaited {
    unconfirmed: BTreeMap<u64, Option<Waker>>,
    nacked: BTreeSet<u64>,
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
        self.awaited().unconfirmed.values_mut().filter_map(Option::take).for_each(Waker::wake);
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
    pub(super) fn await_confirm(&self, number: u64) {
        self.awaited().unconfirmed.insert(number, None);
    }

    pub(super) fn handle_confirm(&self, confirm: Confirm) {
        let Awaited { unconfirmed, nacked } = &mut *self.awaited();
        let mut settle = |number, waker: Option<Waker>| {
            if !confirm.ack {
                nacked.insert(number);
            }
            waker.into_iter().for_each(Waker::wake);
        };
        let tag = confirm.delivery_tag;
        if confirm.multiple {
            // The tag 0 covers all.
            while let Some(oldest) =
                unconfirmed.first_entry().filter(|e| tag == 0 || *e.key() <= tag)
            {
                settle(*oldest.key(), oldest.remove());
            }
        } else if let Some(waker) = unconfirmed.remove(&tag) {
            settle(tag, waker);
        }
    }

    pub(super) fn poll_confirm(&self, number: u64, waker: &Waker) -> Poll<Result<()>> {
        let Awaited { unconfirmed, nacked } = &mut *self.awaited();
        match (unconfirmed.get_mut(&number), self.ending()) {
            (Some(_), Some(cause)) => Poll::Ready(Err(cause.clone())),
            (Some(waiter), None) => {
                *waiter = Some(waker.clone());
                Poll::Pending
            }
            (None, _) if nacked.contains(&number) => {
                Poll::Ready(Err(Error::new(ErrorKind::Nacked, "the broker nacked the message")))
            }
            (None, _) => Poll::Ready(Ok(())),
        }
    }

    pub(super) fn forget_confirm(&self, number: u64) {
        let mut awaited = self.awaited();
        awaited.unconfirmed.remove(&number);
        awaited.nacked.remove(&number);
    }

    fn awaited(&self) -> MutexGuard<'_, Awaited> {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
