//! Opening and closing a consumer's channel.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use harewire_client::amqp::{Event, Events};
use harewire_codec::BStr;
use harewire_codec::amqp::{OffsetSpec, TableBuf, basic};
use harewire_recovery::lock;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::position::Position;
use super::settle::{Origin, Unsettled};
use crate::error::{Error, ErrorKind, Result};
use crate::session::Session;
use crate::state::{Recovery, State};

/// A consumer's tag is this and the index of its queue.
const TAG_PREFIX: &str = "harewire-queues-";

/// What a consumer keeps from one channel to the next.
pub(super) struct Subscription {
    pub(super) session: Session,
    /// Its id in the session, which has the current names of its queues.
    pub(super) id: u64,
    pub(super) prefetch: u16,
    pub(super) exclusive: bool,
    pub(super) arguments: TableBuf,
    pub(super) recovery: Recovery,
}

impl Subscription {
    pub(super) fn queues(&self) -> Vec<String> {
        lock(&self.session.supervisor().consumed).get(&self.id).cloned().unwrap_or_default()
    }

    /// Opens a channel and consumes from each queue at its position.
    pub(super) async fn attach(&self, mut positions: Vec<Position>) -> Result<Attachment> {
        let Self { session, prefetch, recovery, .. } = self;
        let node = session.supervisor().node().await?;
        let queues = self.queues();
        for (position, queue) in positions.iter_mut().zip(&queues) {
            position.verify(&node.connection, queue, session.supervisor().timeout).await?;
        }
        let channel = node.connection.open_channel().await?;
        let (mut events, mut early) = (channel.events()?, VecDeque::new());
        channel.call(basic::Qos { prefetch_count: *prefetch, ..Default::default() }).await?;
        for (index, position) in positions.iter().enumerate() {
            let (mut arguments, tag) = (self.arguments.clone(), format!("{TAG_PREFIX}{index}"));
            position.start.map_or(Ok(()), |start| start.push_to(&mut arguments))?;
            let consume = basic::Consume {
                queue: queues[index].as_str().into(),
                consumer_tag: tag.as_str().into(),
                exclusive: self.exclusive,
                arguments: arguments.view(),
                ..Default::default()
            };
            reading(&mut events, |event| early.push_back(event), channel.call(consume)).await?;
        }
        let (oversized, (origin, released)) = (vec![0; queues.len()], Origin::new(channel, queues));
        recovery.report(State::Active { node: node.address.clone() });
        Ok(Attachment { origin, released, events, early, positions, oversized })
    }

    /// Like `attach`, after a failure with `cause`.
    pub(super) async fn reattach(
        &self,
        positions: Vec<Position>,
        cause: Error,
    ) -> Result<Attachment> {
        // The session restores a lost connection by itself, but a queue can go without one.
        if matches!(cause.kind(), ErrorKind::Unavailable | ErrorKind::Refused)
            && let Err(error) = self.session.supervisor().redeclare(Instant::now()).await
            && !error.is_partial()
        {
            return Err(error);
        }
        self.attach(positions).await
    }

    /// Leaves the session, which then no longer restores an auto-delete queue that only this read.
    pub(super) async fn leave(&self) {
        let supervisor = self.session.supervisor();
        let queues = {
            let mut consumed = lock(&supervisor.consumed);
            let mut queues = consumed.remove(&self.id).unwrap_or_default();
            queues.retain(|queue| !consumed.values().flatten().any(|other| other == queue));
            queues
        };
        supervisor.forget_auto_deleted(queues).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.session.supervisor().consumed).remove(&self.id);
    }
}

/// A channel that is consuming.
pub(super) struct Attachment {
    pub(super) origin: Arc<Origin>,
    released: oneshot::Receiver<()>,
    pub(super) events: Events,
    /// What arrived while the channel was being set up. It comes before `events`.
    pub(super) early: VecDeque<Event>,
    pub(super) positions: Vec<Position>,
    /// How much of each queue's prefetch is taken up by messages that were too large to read.
    oversized: Vec<u16>,
}

impl Attachment {
    /// Skips a message of `size` bytes whose body was not read, and returns its error. It stays
    /// unsettled until the channel ends, since a requeue would bring it back at once, and a quorum
    /// queue would soon discard it.
    ///
    /// The second error means that such messages leave the queue no room to deliver.
    #[cold]
    pub(super) fn skip(
        &mut self,
        index: usize,
        tag: u64,
        size: u64,
        prefetch: u16,
    ) -> (Error, Option<Error>) {
        if self.positions[index].is_stream {
            drop(Unsettled::new(&self.origin, tag, true));
        } else {
            self.oversized[index] += 1;
        }
        let queue = &self.origin.queues[index];
        let skipped = format!(
            "a message in {queue:?} has {size} bytes, more than the seed's limits.body_size; it \
             stays in its queue"
        );
        let stalled = format!(
            "messages above the seed's limits.body_size take up the whole prefetch of {queue:?}; \
             raise that limit or remove them"
        );
        let stalled = (self.oversized[index] >= prefetch).then(|| Error::unavailable(stalled));
        (Error::new(ErrorKind::Unreadable, skipped), stalled)
    }

    /// Cancels, requeues what is unread, waits for the deliveries that the application holds, and
    /// closes the channel.
    pub(super) async fn stop(self) -> Result<()> {
        let Self { origin, released, mut events, early, positions, .. } = self;
        let (channel, mut unread, mut cancelled) = (origin.channel.clone(), Vec::new(), None);
        let mut keep = |event| match event {
            // A stream has nothing to requeue, and a copy from one goes back with the channel.
            Event::Delivery(message)
                if !matches!(OffsetSpec::of_delivery(message.properties()), Ok(Some(_))) =>
            {
                unread.push(Unsettled::new(&origin, message.view().delivery_tag, false));
            }
            Event::Cancelled { consumer_tag, .. } => {
                cancelled = Some(cancellation(&origin, consumer_tag.as_ref()));
            }
            _ => {}
        };
        early.into_iter().for_each(&mut keep);
        for index in 0..positions.len() {
            let tag = format!("{TAG_PREFIX}{index}");
            let cancel = basic::Cancel { consumer_tag: tag.as_str().into(), nowait: false };
            reading(&mut events, &mut keep, channel.call(cancel)).await?;
        }
        std::iter::from_fn(|| events.try_next()).for_each(keep);
        // Released before the cancel, they would only have been delivered here again.
        drop((unread, origin));
        tokio::select! {
            _ = released => channel.close().await?,
            cause = channel.closed() => return Err(cause.into()),
        }
        cancelled.map_or(Ok(()), Err)
    }
}

/// Awaits `reply` while it passes events to `keep`, since unread ones can hold up the reply.
async fn reading<T>(
    events: &mut Events,
    mut keep: impl FnMut(Event),
    reply: impl Future<Output = T>,
) -> T {
    let mut reply = pin!(reply);
    loop {
        tokio::select! {
            biased;
            reply = &mut reply => return reply,
            Some(event) = events.next() => keep(event),
        }
    }
}

/// Returns which of a consumer's `count` queues `tag` stands for.
#[inline]
pub(super) fn index_of(tag: &BStr, count: usize) -> usize {
    let digits = tag.get(TAG_PREFIX.len()..).filter(|_| count > 1).unwrap_or_default();
    let add =
        |index: usize, digit: &u8| index.saturating_mul(10).saturating_add((digit & 15).into());
    digits.iter().fold(0, add).min(count - 1)
}

pub(super) fn cancellation(origin: &Origin, tag: &BStr) -> Error {
    let queue = &origin.queues[index_of(tag, origin.queues.len())];
    let message = format!(
        "the broker cancelled the consumer of {queue:?}: the queue was deleted or is unavailable, or \
         a delivery timed out"
    );
    Error::unavailable(message)
}
