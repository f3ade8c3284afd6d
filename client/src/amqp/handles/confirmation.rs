//! Awaiting the confirm of one publish.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::{fmt, pin::Pin, sync::Arc};

use super::route::{ChannelRoute, Hold};
use crate::Error;
use crate::shared::{connection::Member, waiters::Place, waiters::Topic};

/// The outcome of one [`publish_confirmed`](super::Channel::publish_confirmed).
///
/// | Output | When |
/// |---|---|
/// | `Ok` | The broker has acked the message. Unless it is mandatory, that includes one that no queue took. |
/// | [`ErrorKind::Returned`](crate::ErrorKind::Returned) | It is mandatory, and no queue took it. |
/// | [`ErrorKind::Nacked`](crate::ErrorKind::Nacked) | The broker has refused it. |
/// | Any other error | The outcome is unknown, because the channel has ended or time has run out. |
///
/// It keeps its channel open. If it is dropped, the message is sent all the same, and a close waits for
/// its confirm and reports a nack or a return.
///
/// ```no_run
/// use harewire_client::codec::amqp::{Properties, basic};
///
/// # async fn run(channel: harewire_client::amqp::Channel) -> Result<(), harewire_client::Error> {
/// // On a channel in confirm mode, publishing all before awaiting any costs one round trip.
/// let publish = basic::Publish { routing_key: "jobs".into(), ..Default::default() };
/// let mut confirmations = Vec::new();
/// for job in ["one", "two", "three"] {
///     confirmations.push(channel.publish_confirmed(publish, Properties::EMPTY, job).await?);
/// }
/// for confirmation in confirmations {
///     confirmation.await?;
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "without awaiting it, a nack goes unnoticed until the close"]
pub struct Confirmation {
    channel: Arc<Hold>,
    number: u64,
    place: Place,
}

impl Confirmation {
    #[inline]
    pub(super) fn new(channel: Arc<Hold>, number: u64) -> Self {
        Self { channel, number, place: None }
    }

    /// Whether it is known to be acked, and has left nothing in the connection.
    #[inline]
    fn is_done(&self) -> bool {
        self.number <= self.channel.acked.load(Relaxed) && self.place.is_none()
    }

    fn poll_locked(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let Member { shared, key, .. } = &self.channel.member;
        shared.poll_wait(&mut self.place, cx, Some("waiting for a confirm"), &mut |state| {
            let ChannelRoute { unconfirmed, refused, .. } = &mut state.routes.get(*key).own;
            if unconfirmed.get_mut(self.number).is_some() {
                state.routes.open(*key)?;
                return Topic::Confirm(self.number).wait(*key);
            }
            refused.get(&self.number).map_or(Ok(()), |refusal| Err(refusal.seen().into()))
        })
    }

    fn forget(&mut self) {
        let Member { shared, key, .. } = &self.channel.member;
        shared.leave(&mut self.place);
        let state = &mut *shared.lock();
        let ChannelRoute { unconfirmed, refused, .. } = &mut state.routes.get(*key).own;
        unconfirmed.get_mut(self.number).into_iter().for_each(|is_awaited| *is_awaited = false);
        refused.remove(&self.number);
    }
}

impl Future for Confirmation {
    type Output = Result<(), Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.is_done() { Poll::Ready(Ok(())) } else { self.get_mut().poll_locked(cx) }
    }
}

impl Drop for Confirmation {
    #[inline]
    fn drop(&mut self) {
        if !self.is_done() {
            self.forget();
        }
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Confirmation");
        out.field("channel", &self.channel.member.id).field("number", &self.number).finish()
    }
}
