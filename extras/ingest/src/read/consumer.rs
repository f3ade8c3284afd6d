//! One consumer: connecting to its shards, and starting over after a failure.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use harewire_client::amqp::Events;
use tokio::time::{Instant, sleep};

use super::run::Run;
use super::session::Session;
use super::sink::Sink;
use super::subscription::Subscription;
use super::worker::Worker;
use crate::ErrorKind;
use crate::error::Result;
use crate::format::Collect;
use crate::outcome::Notice;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

pub(super) struct Consumer<S> {
    run: Arc<Run>,
    index: usize,
    worker: Worker<S>,
    pauses: <ExponentialBuilder as BackoffBuilder>::Backoff,
}

impl<S> Consumer<S> {
    pub(super) fn new(run: Arc<Run>, index: usize, sink: S) -> Self {
        Self { worker: Worker::new(&run, sink), run, index, pauses: PAUSES.build() }
    }

    /// Reads until the run stops. The table has just been declared, and has `shards`.
    pub(super) async fn run<B: Collect>(mut self, shards: usize) -> Result<()>
    where
        S: Sink<B>,
    {
        let (run, mut shards) = (self.run.clone(), Some(shards));
        loop {
            let known = shards.take();
            let connected = tokio::select! {
                biased;
                () = self.worker.stopped(&run) => return Ok(()),
                connected = Subscription::open(&run.topology, self.index, known) => connected,
            };
            let outcome = match connected {
                Ok((subscription, events)) => {
                    if known.is_none() {
                        run.notify(&Notice::Recovered);
                    }
                    self.serve(subscription, events).await
                }
                Err(error) => Err(error),
            };
            let Err(cause) = outcome else { return Ok(()) };
            let may_retry = match cause.kind() {
                ErrorKind::Sink => self.worker.sink_failures <= run.topology.settings.sink_retries,
                _ => cause.is_transient(),
            };
            if !may_retry || cause.kind() == ErrorKind::Sink && run.is_stopping() {
                return Err(cause);
            }
            let pause = self.pauses.next().unwrap_or(LONGEST_PAUSE);
            run.notify(&Notice::Recovering { cause, pause });
            tokio::select! {
                () = self.worker.stopped(&run) => return Ok(()),
                () = sleep(pause) => {}
            }
        }
    }

    /// Reads from one connection, and closes it.
    async fn serve<B: Collect>(&mut self, subscription: Subscription, events: Events) -> Result<()>
    where
        S: Sink<B>,
    {
        let began = Instant::now();
        let outcome = Session::new(&self.run, &mut self.worker, &subscription).serve(events).await;
        let has_lasted = began.elapsed() > LONGEST_PAUSE && self.worker.sink_failures == 0;
        if has_lasted || self.worker.has_acknowledged {
            self.pauses = PAUSES.build();
        }
        outcome.and(subscription.close().await)
    }
}
