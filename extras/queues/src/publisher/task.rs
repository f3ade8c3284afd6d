//! The task that reads a publisher's confirms, enforces its deadlines, and recovers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use harewire_client::ErrorKind as Raw;
use harewire_client::amqp::{Channel, Confirm, Event, Events};
use harewire_codec::amqp::{ReplyCode, confirm};
use harewire_recovery::lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::ledger::Ledger;
use crate::error::{Error, ErrorKind, Result};
use crate::outcome::Outcome;
use crate::session::{Node, Session};
use crate::state::{Recovery, State};

/// A message is refused once it has been unconfirmed at this many channel closes. After the first,
/// the session declares everything again, which restores an exchange that was deleted.
const MAX_CHANNEL_CLOSES: u8 = 2;
/// The same for closes of the connection, which a failing node can cause with the same code.
const MAX_CONNECTION_CLOSES: u8 = 3;

/// What a publisher and its task share.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) ledger: Mutex<Ledger>,
    /// Signals that messages have their outcomes, or that the publisher is closing or has ended.
    pub(super) progress: Notify,
    pub(super) stop: Notify,
}

impl Shared {
    /// Waits until `is_ready` holds, and returns the lock under which it did.
    #[inline]
    pub(super) async fn lock_when(
        &self,
        mut is_ready: impl FnMut(&mut Ledger) -> bool,
    ) -> MutexGuard<'_, Ledger> {
        loop {
            let progress = {
                let mut ledger = lock(&self.ledger);
                if is_ready(&mut ledger) {
                    return ledger;
                }
                self.progress.notified()
            };
            progress.await;
        }
    }

    /// Changes the ledger, writes what may be written afterwards, and wakes the callers.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let value = change(&mut ledger);
        ledger.write();
        drop(ledger);
        self.progress.notify_waiters();
        value
    }
}

pub(super) struct Task {
    shared: Arc<Shared>,
    session: Session,
    recovery: Recovery,
}

/// A connection whose only channel is in confirm mode.
type Attachment = (Node, Events, Channel);

impl Task {
    /// Connects, and starts the task.
    pub(super) async fn start(
        session: Session,
        confirm_timeout: Duration,
        recovery: Recovery,
    ) -> Result<Arc<Shared>> {
        let shared = Arc::<Shared>::default();
        let task = Self { shared: shared.clone(), session, recovery };
        let (node, events, channel) = task.session.retry(|| task.attach(None, None)).await?;
        task.activate(&node, channel);
        tokio::spawn(task.run(Some((node, events)), confirm_timeout));
        Ok(shared)
    }

    async fn run(self, mut connected: Option<(Node, Events)>, confirm_timeout: Duration) {
        let drained = async {
            self.shared.stop.notified().await;
            drop(self.shared.lock_when(|ledger| ledger.counters.in_flight == 0).await);
        };
        let cause = tokio::select! {
            // Confirms that have arrived count before deadlines that have passed.
            biased;
            Err(cause) = self.keep_publishing(&mut connected) => cause,
            never = self.expire(confirm_timeout) => match never {},
            () = drained => Error::closed("publisher"),
        };
        self.shared.update(|ledger| ledger.abort(cause.clone()));
        if let Some((node, _)) = connected {
            node.connection.close().await.ok();
        }
        self.recovery.report(State::Ended { cause });
    }

    async fn expire(&self, confirm_timeout: Duration) -> Infallible {
        loop {
            let now = Instant::now();
            let next = self.shared.update(|ledger| ledger.handle_timeout(now));
            // A message that is sent meanwhile has a later deadline than either.
            sleep_until(next.unwrap_or(now + confirm_timeout)).await;
        }
    }

    async fn keep_publishing(&self, connected: &mut Option<(Node, Events)>) -> Result<Infallible> {
        loop {
            let (node, events) = connected.as_mut().expect("a recovery ends connected");
            let cause = self.serve(node, events).await;
            let (is_connected, mut lost) =
                (cause.raw_kind() == Some(Raw::ChannelClosed), Some(Instant::now()));
            let limit = if is_connected { MAX_CHANNEL_CLOSES } else { MAX_CONNECTION_CLOSES };
            if !is_suspicious(&cause) {
                self.shared.update(Ledger::handle_loss);
            } else if self.shared.update(|ledger| ledger.handle_suspicious_close(&cause, limit)) {
                // The cause is gone, so there is nothing to wait for or to declare.
                self.recovery.reset_backoff();
                lost = None;
            }
            if !is_connected {
                self.session.supervisor().dialer.avoid(node);
                *connected = None;
            }
            let attach = |_: &Error| self.attach(connected.take(), lost);
            let (node, events, channel) = self.recovery.recover(cause, attach).await?;
            lock(&self.shared.ledger).counters.recoveries += 1;
            self.activate(&node, channel);
            *connected = Some((node, events));
        }
    }

    /// Opens a channel, once the session has restored what was declared before `lost`.
    async fn attach(
        &self,
        connected: Option<(Node, Events)>,
        lost: Option<Instant>,
    ) -> Result<Attachment> {
        let supervisor = self.session.supervisor();
        if let Some(lost) = lost
            && let Err(error) = supervisor.redeclare(lost).await
        {
            if error.is_transient() && !error.is_partial() {
                return Err(error);
            }
            // The messages that need what is missing will fail, and the others can go on.
            tracing::warn!(%error, "cannot declare again");
        }
        let (node, events) = match connected {
            Some(connected) => connected,
            None => supervisor.dialer.dial().await?,
        };
        let channel = node.connection.open_channel().await?;
        channel.call(confirm::Select::default()).await?;
        Ok((node, events, channel))
    }

    fn activate(&self, node: &Node, channel: Channel) {
        let frame_max = node.connection.negotiated().frame_max;
        self.recovery.report(State::Active { node: node.address.clone() });
        self.shared
            .update(|ledger| (ledger.channel, ledger.frame_max) = (Some(channel), frame_max));
    }

    /// Handles events until the channel is lost, and returns why it was.
    async fn serve(&self, node: &Node, events: &mut Events) -> Error {
        loop {
            let mut event = events.next().await;
            if let Some(Event::Confirm(_)) = event {
                self.shared.update(|ledger| {
                    while let Some(Event::Confirm(confirm)) = &mut event {
                        self.handle_confirm(ledger, confirm);
                        event = events.try_next();
                    }
                });
            }
            match event {
                Some(Event::ChannelClosed { cause, .. } | Event::Closed(cause)) => {
                    return cause.into();
                }
                Some(Event::Blocked { reason, .. }) => {
                    self.recovery.report(State::Blocked { reason })
                }
                Some(Event::Unblocked) => {
                    self.recovery.report(State::Active { node: node.address.clone() })
                }
                // It may be the `channel.flow` that ends a pause.
                Some(_) => self.shared.update(|_| ()),
                None => {}
            }
        }
    }

    #[inline]
    fn handle_confirm(&self, ledger: &mut Ledger, confirm: &mut Confirm) {
        let outcome = match confirm.returned.take() {
            Some(message) => {
                self.session.supervisor().returned.notify_one();
                Outcome::Returned(Arc::new(message))
            }
            None if confirm.ack => Outcome::Confirmed,
            None => Outcome::refused(
                None,
                "the broker refused the message; a queue is full or unavailable",
            ),
        };
        confirm.numbers().for_each(|number| ledger.handle_answer(number, outcome.clone()));
    }
}

/// No caller is left waiting, even if the runtime ends or a listener panics.
impl Drop for Task {
    fn drop(&mut self) {
        self.shared.update(|ledger| {
            ledger.abort(Error::new(ErrorKind::ClosedLocally, "the publisher's task has ended"));
            ledger.has_ended = true;
        });
    }
}

/// Returns whether a message may have made the broker close the channel or the connection.
fn is_suspicious(cause: &Error) -> bool {
    // An operator, a shutdown or an expired token closes connections with these.
    let unrelated = [
        ReplyCode::SUCCESS,
        ReplyCode::CONNECTION_FORCED,
        ReplyCode::ACCESS_REFUSED,
        ReplyCode::NOT_ALLOWED,
    ];
    match (cause.raw_kind(), cause.reply_code()) {
        (Some(Raw::ChannelClosed), _) => true,
        (Some(Raw::ConnectionClosed), Some(code)) => !unrelated.contains(&code),
        _ => false,
    }
}
