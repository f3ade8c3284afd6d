//! Awaiting the confirm of one publish.

use std::task::{Context, Poll, ready};
use std::{fmt, pin::Pin, sync::Arc};

use harewire_codec::amqp::ClientConnection;

use super::route::ChannelRoute;
use crate::Error;
use crate::shared::{connection::Member, wait::Place, waiters::Topic};

/// The outcome of one [`publish_confirmed`](super::Channel::publish_confirmed).
///
/// | Output | When |
/// |---|---|
/// | `Ok` | The broker has acked the message. Unless it is mandatory, that includes one that no queue took. |
/// | [`ErrorKind::Returned`](crate::ErrorKind::Returned) | It is mandatory, and no queue took it. |
/// | [`ErrorKind::Nacked`](crate::ErrorKind::Nacked) | The broker has refused it. |
/// | Any other error | The outcome is unknown, because the channel has ended or time has run out. |
///
/// It keeps its channel open. If it is dropped, the message is sent all the same, and a close reports
/// a nack or a return.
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
    channel: Arc<Member<ClientConnection>>,
    number: u64,
    place: Place,
    is_acked: bool,
}

impl Confirmation {
    #[inline]
    pub(super) fn new(channel: Arc<Member<ClientConnection>>, number: u64) -> Self {
        Self { channel, number, place: None, is_acked: false }
    }
}

impl Future for Confirmation {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { channel, number, place, is_acked } = self.get_mut();
        let what = Some("waiting for a confirm");
        ready!(channel.shared.poll_wait(place, cx, what, |state| {
            let ChannelRoute { unconfirmed, refused, .. } = &mut state.routes.get(channel.key).own;
            // The first test spares the usual case a search.
            if unconfirmed.iter().next().is_some_and(|(oldest, _)| oldest <= *number)
                && unconfirmed.get_mut(*number).is_some()
            {
                state.routes.open(channel.key)?;
                return Topic::Confirm(*number).wait(channel.key);
            }
            refused.get(number).map_or(Ok(()), |refusal| Err(refusal.seen().into()))
        }))?;
        *is_acked = true;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Confirmation {
    #[inline]
    fn drop(&mut self) {
        if !self.is_acked {
            self.channel.shared.leave(&mut self.place);
            let state = &mut *self.channel.shared.lock();
            let ChannelRoute { unconfirmed, refused, .. } =
                &mut state.routes.get(self.channel.key).own;
            unconfirmed.get_mut(self.number).into_iter().for_each(|is_awaited| *is_awaited = false);
            refused.remove(&self.number);
        }
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Confirmation");
        out.field("channel", &self.channel.id).field("number", &self.number).finish()
    }
}
