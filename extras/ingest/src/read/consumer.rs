//! One consumer: gathering the deliveries of its shards, and choosing when a batch is written.

use std::{pin::pin, sync::Arc, time::Duration};

use harewire_queues::Delivery;
use tokio::time::{Instant, sleep, sleep_until};

use super::batch::{Batch, Sink};
use super::run::Run;
use super::subscription::{Event, Subscription};
use crate::error::Result;
use crate::format::Collect;
use crate::{ErrorKind, Notice, Summary};

/// How many deliveries are taken between checks of the clock and the signal to stop.
const ROUND: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Reads as consumer number `index` until the run stops.
///
/// The subscription recovers from the broker's faults by itself. It is replaced after other
/// failures, such as the sink's, because closing it requeues the messages in their order.
pub(super) async fn consume<B: Collect>(
    run: Arc<Run>,
    index: usize,
    sink: Sink<B>,
) -> Result<Summary> {
    let (mut batch, mut is_restart) = (Batch::new(&run, sink), false);
    loop {
        let opened = tokio::select! {
            biased;
            () = run.reached(batch.last_stage()) => return Ok(batch.summary),
            opened = Subscription::open(&run, index, is_restart) => opened,
        };
        let outcome = match opened {
            Ok(mut from) => gather(&run, &mut batch, &mut from).await.and(from.close().await),
            Err(error) => Err(error),
        };
        batch.abandon();
        let Err(cause) = outcome else { return Ok(batch.summary) };
        let may_retry = if cause.kind() == ErrorKind::Sink {
            batch.sink_failures <= run.topology.settings.sink_retries && !run.is_stopping()
        } else {
            cause.is_transient()
        };
        if !may_retry {
            return Err(cause);
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << batch.restarts.min(6)));
        (batch.restarts, is_restart) = (batch.restarts.saturating_add(1), true);
        run.notify(&Notice::Recovering { cause, pause });
        tokio::select! {
            () = run.reached(batch.last_stage()) => return Ok(batch.summary),
            () = sleep(pause) => {}
        }
    }
}

/// Passes batches to the sink until the run stops, and then writes the last one.
async fn gather<B: Collect>(
    run: &Run,
    batch: &mut Batch<'_, B>,
    from: &mut Subscription<'_>,
) -> Result<()> {
    let mut stopped = pin!(run.reached(batch.last_stage()));
    let (mut due, mut empty_rounds) = (pin!(sleep_until(Instant::now())), 0);
    // A queue's answer can overtake the last messages that it sent, but its next answer cannot.
    // Both must follow the last acknowledgement, which is void after a consumer timeout.
    while empty_rounds < 2 {
        let event = tokio::select! {
            biased;
            () = &mut stopped => break,
            () = &mut due, if !batch.is_empty() => Event::Idle,
            event = from.next() => event?,
        };
        let is_empty = matches!(event, Event::Empty) && batch.is_empty();
        empty_rounds = if is_empty { empty_rounds + 1 } else { 0 };
        match event {
            Event::Delivery(first) => {
                if batch.is_empty() {
                    due.as_mut().reset(Instant::now() + run.topology.settings.flush_interval);
                }
                if !take_round(batch, first, from).await? {
                    return Ok(());
                }
            }
            Event::Idle | Event::Empty => batch.flush(from).await?,
            Event::Lost => {
                batch.abandon();
                stopped.set(run.reached(batch.last_stage()));
            }
        }
    }
    batch.flush(from).await
}

/// Takes `first` and the deliveries that have arrived behind it. Returns `false` at the row limit.
async fn take_round<B: Collect>(
    batch: &mut Batch<'_, B>,
    first: Delivery,
    from: &mut Subscription<'_>,
) -> Result<bool> {
    let (mut next, mut taken) = (Some(first), 0);
    while let Some(message) = next {
        let may_go_on = match batch.split(&message) {
            Ok(rows) => batch.take(message, rows),
            Err(fault) => Box::pin(batch.reject(message, fault, from)).await.map(|()| true)?,
        };
        if !may_go_on || batch.is_full() {
            return batch.flush(from).await.map(|()| may_go_on);
        }
        // A row type or a notice may block the thread, while a backlog keeps deliveries ready.
        harewire_client::pace().await;
        taken += 1;
        next = if taken < ROUND { from.try_next()? } else { None };
    }
    Ok(true)
}
