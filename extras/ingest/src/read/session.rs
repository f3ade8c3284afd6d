//! Gathering the deliveries of one channel, and choosing when a batch is written.

use std::pin::pin;

use harewire_client::amqp::{Event, Events};
use tokio::time::{Instant, sleep_until};

use super::batch::{Batch, queue_of};
use super::run::Run;
use super::sink::Sink;
use super::subscription::Subscription;
use super::worker::Worker;
use crate::error::Result;
use crate::format::Collect;
use crate::{Error, ErrorKind};

/// How many events are taken between looks at the clock and the signal to stop.
const ROUND: usize = 256;

/// Everything that is tied to one connection. Delivery tags live and die with it, so none can be
/// sent on a later channel.
pub(super) struct Session<'c, B, S> {
    run: &'c Run,
    subscription: &'c Subscription,
    batch: Batch<'c, B, S>,
}

/// Why a session ends while its channel still works.
enum End {
    Stopped,
    Failed(Error),
}

impl<'c, B: Collect, S: Sink<B>> Session<'c, B, S> {
    pub(super) fn new(
        run: &'c Run,
        worker: &'c mut Worker<S>,
        subscription: &'c Subscription,
    ) -> Self {
        Self { run, subscription, batch: Batch::new(run, worker, subscription) }
    }

    /// Reads until the run stops or something fails, and writes what is in hand if it can.
    pub(super) async fn serve(mut self, events: Events) -> Result<()> {
        match self.gather(events).await {
            Ok(End::Stopped) => self.batch.flush().await,
            Ok(End::Failed(error)) => self.batch.flush().await.and(Err(error)),
            Err(error) => self.batch.abandon().await.and(Err(error)),
        }
    }

    /// Passes batches to the sink. `events` is dropped at the end, so that deliveries that nobody
    /// wants cannot keep the connection from reading.
    async fn gather(&mut self, mut events: Events) -> Result<End> {
        let run = self.run;
        let mut stopped = pin!(self.batch.worker.stopped(run));
        let mut due = pin!(sleep_until(Instant::now()));
        loop {
            let first = tokio::select! {
                biased;
                () = &mut stopped => return Ok(End::Stopped),
                () = &mut due, if !self.batch.is_empty() => {
                    self.batch.flush().await?;
                    continue;
                }
                event = events.next() => event,
                asked = self.subscription.drained(), if run.plan.ends_when_empty => {
                    match events.try_next() {
                        None => return asked.map(|()| End::Stopped),
                        event => event,
                    }
                }
            };
            let mut next = Some(first.ok_or_else(|| lost("the connection has ended"))?);
            let mut taken = 0;
            while let Some(event) = next {
                match event {
                    Event::Delivery(message) => {
                        if self.batch.is_empty() {
                            let interval = run.topology.settings.flush_interval;
                            due.as_mut().reset(Instant::now() + interval);
                        }
                        match self.batch.take(&message) {
                            Ok(true) => {}
                            Ok(false) => return Ok(End::Stopped),
                            Err(fault) => {
                                let line = fault.line_number_in(message.body());
                                let rejecting = self.batch.reject(&message, line, fault.reason);
                                match Box::pin(rejecting).await {
                                    Err(error) if error.kind() == ErrorKind::Unparsable => {
                                        return Ok(End::Failed(error));
                                    }
                                    rejected => rejected?,
                                }
                            }
                        }
                        if self.batch.is_full() {
                            // The sink may take long, and the message may be large.
                            drop(message);
                            self.batch.flush().await?;
                            break;
                        }
                    }
                    Event::Cancelled { consumer_tag, .. } => {
                        let queue = queue_of(run, &consumer_tag);
                        let what = format!("the queue {queue} was deleted or is unavailable");
                        return Ok(End::Failed(lost(&what)));
                    }
                    Event::ChannelClosed { channel, cause, .. }
                        if channel == self.subscription.channel_id() =>
                    {
                        return Err(Error::from(cause));
                    }
                    Event::Closed(cause) => return Err(Error::from(cause)),
                    _ => {}
                }
                // A row type or a notice may block the thread, while a backlog keeps events ready.
                harewire_client::pace().await;
                taken += 1;
                next = if taken < ROUND { events.try_next() } else { None };
            }
        }
    }
}

fn lost(what: &str) -> Error {
    Error::new(ErrorKind::Connection, what)
}
