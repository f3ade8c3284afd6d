//! Awaiting the confirm of one publish.

use std::task::{Context, Poll, ready};
use std::{fmt, pin::Pin, sync::Arc};

use super::routes::{Routes, Topic};
use super::sender::Sender;
use crate::Error;
use crate::shared::handle::Place;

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
    channel: Arc<Sender>,
    number: u64,
    place: Place<Routes>,
    is_acked: bool,
}

impl Confirmation {
    #[inline]
    pub(super) fn new(channel: Arc<Sender>, number: u64) -> Self {
        Self { channel, number, place: None, is_acked: false }
    }
}

impl Future for Confirmation {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { channel, number, place, is_acked } = self.get_mut();
        let what = Some("waiting for a confirm");
        ready!(channel.connection.poll_wait(place, cx, what, |state| {
            let route = state.router.channel(channel.serial);
            if route.is_unconfirmed(*number) {
                route.check_open()?;
                return Err(Topic::Confirm(*number).on(channel.serial));
            }
            route.refused.get(number).map_or(Ok(()), |refusal| Err(refusal.seen().into()))
        }))?;
        *is_acked = true;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Confirmation {
    #[inline]
    fn drop(&mut self) {
        if !self.is_acked {
            let connection = &self.channel.connection;
            connection.leave(&mut self.place);
            connection.lock().router.channel(self.channel.serial).forget_confirm(self.number);
        }
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Confirmation");
        out.field("channel", &self.channel.id).field("number", &self.number).finish()
    }
}
