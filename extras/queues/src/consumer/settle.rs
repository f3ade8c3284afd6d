//! Settling deliveries on the channel that they came on.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use harewire_client::amqp::Channel;
use harewire_codec::amqp::{Method, basic};
use tokio::sync::oneshot;

use crate::error::{Error, ErrorKind, Result};

/// One channel of a consumer. The consumer and each unsettled delivery hold a reference to it.
pub(super) struct Origin {
    pub(super) channel: Channel,
    pub(super) queues: Vec<String>,
    /// How many deliveries have been settled, and the highest of their tags.
    settled: AtomicU64,
    highest_settled: AtomicU64,
    /// Its receiver learns that the last reference is gone.
    _released: oneshot::Sender<()>,
}

impl Origin {
    pub(super) fn new(channel: Channel, queues: Vec<String>) -> (Arc<Self>, oneshot::Receiver<()>) {
        let ((_released, released), (settled, highest_settled)) =
            (oneshot::channel(), Default::default());
        (Arc::new(Self { channel, queues, settled, highest_settled, _released }), released)
    }

    #[inline]
    pub(super) fn is_stale(&self) -> bool {
        self.channel.ended().is_some()
    }

    /// Returns whether `multiple` would settle `tags` and nothing else. A channel's tags count from
    /// 1, so that holds if they and the settled ones together leave no gap.
    fn covers_exactly(&self, tags: &Range<u64>) -> bool {
        let settled = self.settled.load(Acquire);
        settled + (tags.end - tags.start) == self.highest_settled.load(Relaxed).max(tags.end - 1)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Disposition {
    Ack,
    Reject {
        requeue: bool,
    },
    /// From RabbitMQ 4.3 on, a nack does not count towards a queue's delivery limit.
    Release,
}

/// Consecutive deliveries of one channel. Dropping them releases them to their queues.
pub(super) struct Unsettled {
    pub(super) origin: Arc<Origin>,
    tags: Range<u64>,
    is_stream: bool,
}

impl Unsettled {
    #[inline]
    pub(super) fn new(origin: &Arc<Origin>, tag: u64, is_stream: bool) -> Self {
        Self { origin: origin.clone(), tags: tag..tag.saturating_add(1), is_stream }
    }

    /// Takes over the tags of `next`, if they follow directly.
    #[inline]
    pub(super) fn absorb(&mut self, next: &mut Self) -> bool {
        let follows = Arc::ptr_eq(&self.origin, &next.origin)
            && (self.tags.end, self.is_stream) == (next.tags.start, next.is_stream);
        if follows {
            self.tags.end = mem::take(&mut next.tags).end;
        }
        follows
    }

    #[inline]
    pub(super) fn settle(&mut self, disposition: Disposition) -> Result<()> {
        let (origin, tags) = (&*self.origin, mem::take(&mut self.tags));
        // A stream keeps its messages whatever is sent, and old brokers accept only an ack.
        let disposition = if self.is_stream { Disposition::Ack } else { disposition };
        let count = tags.end - tags.start;
        let multiple = count > 1 && origin.covers_exactly(&tags);
        for delivery_tag in if multiple { tags.end - 1 } else { tags.start }..tags.end {
            let method: Method<'_> = match disposition {
                Disposition::Ack => basic::Ack { delivery_tag, multiple }.into(),
                Disposition::Reject { requeue } => basic::Reject { delivery_tag, requeue }.into(),
                Disposition::Release => {
                    basic::Nack { delivery_tag, multiple, requeue: true }.into()
                }
            };
            origin.channel.try_send(method).map_err(stale)?;
        }
        origin.highest_settled.fetch_max(tags.end.saturating_sub(1), Relaxed);
        origin.settled.fetch_add(count, Release);
        Ok(())
    }
}

impl Drop for Unsettled {
    #[inline]
    fn drop(&mut self) {
        if !self.tags.is_empty() {
            self.settle(Disposition::Release).ok();
        }
    }
}

fn stale(why: harewire_client::Error) -> Error {
    Error::new(ErrorKind::Stale, format_args!("the delivery can no longer be settled: {why}"))
}
