//! The application's side of a consumer.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::SystemTime;
use std::{fmt, mem};

use futures_core::Stream;
use harewire_client::amqp::{Event, Received};
use harewire_codec::amqp::{Method, channel, queue};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::attachment::{Attachment, Subscription, cancellation, index_of};
use super::delivery::Delivery;
use super::position::Position;
use super::settle::Unsettled;
use crate::error::{Error, ErrorKind, Result};
use crate::state::State;

/// The deliveries of one or more queues, as one [`Stream`] across lost connections and cancels by
/// the broker.
///
/// After a permanent failure, such as a lost permission, it yields the error and then ends. It goes
/// on after an [`Unreadable`](ErrorKind::Unreadable) error, which stands for a message above the
/// connection's limits, until such messages take up a queue's whole prefetch. Dropping it
/// [closes](Self::close) it in the background.
///
/// ```no_run
/// # async fn run(session: harewire_queues::Session) -> Result<(), harewire_queues::Error> {
/// let mut consumer = session.consumer().queue("orders").open().await?;
/// while let Some(order) = consumer.next().await.transpose()? {
///     println!("attempt {} at {:?}", order.attempt(), order.body());
///     order.ack().await.ok();
/// }
/// # Ok(())
/// # }
/// ```
pub struct Consumer {
    subscription: Arc<Subscription>,
    phase: Phase,
    counters: ConsumerCounters,
    runtime: Handle,
}

enum Phase {
    Active(Attachment),
    Recovering(Error, JoinHandle<Result<Attachment>>),
    /// The error is the last item, and has yet to be yielded.
    Failed(Error),
    Ended(Error),
    Closed,
}

/// What a consumer has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConsumerCounters {
    /// How many deliveries it has yielded.
    pub delivered: u64,
    /// How often it lost its channel and got another.
    pub recoveries: u64,
}

impl Consumer {
    pub(super) async fn open(
        subscription: Arc<Subscription>,
        positions: Vec<Position>,
    ) -> Result<Self> {
        let (session, opened) = (&subscription.session, SystemTime::now());
        let mut attachment = session.retry(|| subscription.attach(positions.clone())).await?;
        attachment.positions.iter_mut().for_each(|position| position.pin(opened));
        let (phase, counters) = (Phase::Active(attachment), Default::default());
        Ok(Self { subscription, phase, counters, runtime: Handle::current() })
    }

    /// Waits for the next delivery, through any recovery.
    ///
    /// Safe to cancel: no delivery is lost.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "it is asynchronous")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<Delivery>>> + Send {
        poll_fn(|cx| self.poll(Some(cx)))
    }

    /// Returns the next delivery, if one has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Result<Delivery>> {
        match self.poll(None) {
            Poll::Ready(item) => item,
            Poll::Pending => None,
        }
    }

    /// Returns the current names of its queues, in the order in which they were added.
    pub fn queues(&self) -> Vec<String> {
        self.subscription.queues()
    }

    /// Asks how many messages and consumers a queue has. The request goes on the consumer's own
    /// channel, behind its acknowledgements, so ask only about a queue that exists. It fails with
    /// [`ErrorKind::Unavailable`] during a recovery.
    ///
    /// Safe to cancel.
    pub fn inspect_queue(
        &self,
        queue: &str,
    ) -> impl Future<Output = Result<Received<queue::DeclareOk<'static>>>> + Send + use<> {
        let channel = match &self.phase {
            Phase::Active(attachment) => Ok(attachment.origin.channel.clone()),
            _ => Err(Error::unavailable("the consumer has no channel")),
        };
        let name = queue.to_owned();
        async move {
            let queue = name.as_str().into();
            Ok(channel?.call(queue::Declare { queue, passive: true, ..Default::default() }).await?)
        }
    }

    /// Returns the counts of deliveries and recoveries.
    pub fn counters(&self) -> ConsumerCounters {
        self.counters
    }

    /// Stops the deliveries, requeues those that are unread, and waits until every [`Delivery`] and
    /// [`Batch`](crate::Batch) that the application holds has been settled or dropped. Settle or
    /// drop your own first.
    ///
    /// `Ok` means that the broker has every acknowledgement sent since the last recovery. If the
    /// channel has been lost or cancelled, that is the error.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(mut self) -> Result<()> {
        self.begin_close().await.unwrap_or_else(|_| Err(runtime_ended()))
    }

    /// Polls for the next item. Without a context it registers no waker and does not yield to the
    /// runtime.
    #[inline]
    fn poll(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<Option<Result<Delivery>>> {
        loop {
            let Phase::Active(attachment) = &mut self.phase else {
                match ready!(self.poll_recovery(cx.as_deref_mut())) {
                    Ok(()) => continue,
                    Err(cause) => return Poll::Ready(cause.map(Err)),
                }
            };
            let Attachment { origin, events, early, positions, .. } = attachment;
            let event = match (early.pop_front(), &mut cx) {
                (Some(event), _) => event,
                (None, Some(cx)) => {
                    ready!(Pin::new(events).poll_next(cx)).expect("an end is an event")
                }
                (None, None) => ready!(events.try_next().map_or(Poll::Pending, Poll::Ready)),
            };
            let (deliver, properties) = match &event {
                Event::Delivery(message) => (message.view(), message.properties()),
                Event::Oversized(message) => match message.method() {
                    Method::BasicDeliver(deliver) => (deliver, message.properties()),
                    _ => continue,
                },
                _ => {
                    self.handle_notice(event);
                    continue;
                }
            };
            let (queue, tag) =
                (index_of(deliver.consumer_tag, positions.len()), deliver.delivery_tag);
            let position = &mut positions[queue];
            if self.counters.recoveries > 0 && position.needs_recheck(properties) {
                self.begin_recovery(Error::new(
                    ErrorKind::Stale,
                    "looking up the start in a stream again",
                ));
                continue;
            }
            // What a lost channel has left unread will be delivered again.
            let is_yielded = !origin.is_stale();
            position.handle_delivery(properties, is_yielded);
            if let (Event::Delivery(message), Some(_)) = (&event, position.start) {
                position.anchor = Some(message.clone());
            }
            match event {
                Event::Delivery(message) if is_yielded => {
                    self.counters.delivered += 1;
                    let unsettled = Unsettled::new(origin, tag, position.is_stream);
                    return Poll::Ready(Some(Ok(Delivery { message, unsettled, queue })));
                }
                Event::Oversized(message) if is_yielded => {
                    let (size, prefetch) = (message.body_size(), self.subscription.prefetch);
                    let (error, stalled) = attachment.skip(queue, tag, size, prefetch);
                    if let Some(cause) = stalled {
                        attachment.origin.channel.try_send(channel::Close::default()).ok();
                        self.phase = Phase::Failed(cause);
                    }
                    return Poll::Ready(Some(Err(error)));
                }
                _ => {}
            }
        }
    }

    #[cold]
    fn handle_notice(&mut self, event: Event) {
        let Phase::Active(Attachment { origin, positions, .. }) = &mut self.phase else {
            return;
        };
        let cause = match event {
            // The broker cancels a stream's consumer when the stream is deleted.
            Event::Cancelled { consumer_tag, .. } => {
                positions[index_of(consumer_tag.as_ref(), origin.queues.len())].rewind();
                cancellation(origin, consumer_tag.as_ref())
            }
            Event::ChannelClosed { cause, .. } | Event::Closed(cause) => cause.into(),
            _ => return,
        };
        self.begin_recovery(cause);
    }

    /// The error is `None` if the end has been reported already.
    #[cold]
    fn poll_recovery(&mut self, cx: Option<&mut Context<'_>>) -> Poll<Result<(), Option<Error>>> {
        let recovered = match &mut self.phase {
            Phase::Recovering(_, task) => {
                let mut cx = Context::from_waker(cx.map_or(Waker::noop(), |cx| cx.waker()));
                ready!(Pin::new(task).poll(&mut cx)).unwrap_or_else(|_| Err(runtime_ended()))
            }
            Phase::Failed(cause) => Err(cause.clone()),
            _ => return Poll::Ready(Err(None)),
        };
        Poll::Ready(match recovered {
            Ok(attachment) => {
                self.phase = Phase::Active(attachment);
                self.counters.recoveries += 1;
                Ok(())
            }
            Err(cause) => {
                self.phase = Phase::Ended(cause.clone());
                self.subscription.recovery.report(State::Ended { cause: cause.clone() });
                Err(Some(cause))
            }
        })
    }

    #[cold]
    fn begin_recovery(&mut self, cause: Error) {
        let Phase::Active(lost) = mem::replace(&mut self.phase, Phase::Closed) else {
            return;
        };
        // After a cancel the channel is still open. Closing it makes its deliveries stale at once.
        let channel = lost.origin.channel.clone();
        channel.try_send(channel::Close::default()).ok();
        let (subscription, positions, first_cause) =
            (self.subscription.clone(), lost.positions, cause.clone());
        let task = self.runtime.spawn(async move {
            channel.closed().await;
            let reattach = |cause: &Error| subscription.reattach(positions.clone(), cause.clone());
            subscription.recovery.recover(first_cause, reattach).await
        });
        self.phase = Phase::Recovering(cause, task);
    }

    fn begin_close(&mut self) -> JoinHandle<Result<()>> {
        let subscription = self.subscription.clone();
        let phase = mem::replace(&mut self.phase, Phase::Closed);
        self.runtime.spawn(async move {
            let has_reported = matches!(phase, Phase::Ended(_));
            let result = match phase {
                Phase::Active(attachment) => attachment.stop().await,
                Phase::Recovering(cause, task) => {
                    task.abort();
                    task.await.ok();
                    Err(cause)
                }
                Phase::Failed(cause) | Phase::Ended(cause) => Err(cause),
                Phase::Closed => Ok(()),
            };
            subscription.leave().await;
            if !has_reported {
                subscription.recovery.report(State::Ended { cause: Error::closed("consumer") });
            }
            result
        })
    }
}

fn runtime_ended() -> Error {
    Error::new(ErrorKind::ClosedLocally, "the consumer's task has ended")
}

impl Stream for Consumer {
    type Item = Result<Delivery>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll(Some(cx))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if !matches!(self.phase, Phase::Closed) {
            drop(self.begin_close());
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("queues", &self.queues()).finish_non_exhaustive()
    }
}
