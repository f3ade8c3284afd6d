//! Awaiting the confirm of one publish.

use std::task::{Context, Poll, ready};
use std::{fmt, pin::Pin};

use tokio::time::{Sleep, sleep_until};

use super::Channel;
use crate::deadline::Deadline;
use crate::{Error, Pace, pace};

/// The outcome of one [`publish_confirmed`](Channel::publish_confirmed).
///
/// | It gives | When |
/// |---|---|
/// | `Ok` | The broker has acked the message. Unless it is mandatory, that includes one that no queue took. |
/// | [`ErrorKind::Returned`](crate::ErrorKind::Returned) | It is mandatory, and no queue took it. |
/// | [`ErrorKind::Nacked`](crate::ErrorKind::Nacked) | The broker has refused it. |
/// | Any other error | The outcome is unknown, because the channel has ended or time has run out. |
///
/// A return has no number. So it fails every unconfirmed mandatory publish with its exchange, routing
/// key, body, `message_id` and `correlation_id`.
///
/// It keeps its channel open. Dropping it leaves nothing behind, and the message is sent all the
/// same.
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
#[must_use = "without awaiting it, a nack goes unnoticed"]
pub struct Confirmation {
    channel: Channel,
    number: u64,
    /// Made once it has to wait.
    timer: Option<Box<(Deadline, Pin<Box<Sleep>>)>>,
    is_acked: bool,
    pace: Pace,
}

impl Confirmation {
    #[inline]
    pub(super) fn new(channel: Channel, number: u64) -> Self {
        Self { channel, number, timer: None, is_acked: false, pace: pace() }
    }
}

impl Future for Confirmation {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let raw = this.channel.raw();
        ready!(this.pace.poll_tick(cx));
        if let Poll::Ready(outcome) = raw.status.poll_confirm(this.number, cx.waker()) {
            this.is_acked = outcome.is_ok();
            return Poll::Ready(outcome);
        }
        let (deadline, sleep) = &mut **this.timer.get_or_insert_with(|| {
            let mut deadline = Deadline::new("waiting for a confirm");
            let at = raw.connection.lock().start(&mut deadline, None);
            Box::new((deadline, Box::pin(sleep_until(at))))
        });
        loop {
            ready!(sleep.as_mut().poll(cx));
            let later = raw.connection.lock().extend(deadline)?;
            sleep.as_mut().reset(later);
        }
    }
}

impl Drop for Confirmation {
    fn drop(&mut self) {
        if !self.is_acked {
            self.channel.raw().status.forget_confirm(self.number);
        }
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Confirmation");
        out.field("channel", &self.channel.id()).field("number", &self.number).finish()
    }
}
