//! One consumer: connecting to its shards, and starting over after a failure.

use std::{sync::Arc, time::Duration};

use harewire_client::amqp::{Channel, Connection, Events};
use harewire_client::codec::amqp::basic;
use tokio::time::{Instant, sleep};

use super::run::Run;
use super::session::Session;
use super::sink::Sink;
use super::worker::Worker;
use crate::error::Result;
use crate::format::Collect;
use crate::outcome::Notice;
use crate::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Consumer<S> {
    run: Arc<Run>,
    index: usize,
    worker: Worker<S>,
    pause: Duration,
}

impl<S> Consumer<S> {
    pub(super) fn new(run: Arc<Run>, index: usize, sink: S) -> Self {
        Self { worker: Worker::new(&run, sink), run, index, pause: FIRST_PAUSE }
    }

    /// Reads until the run stops. The table has just been declared, and has `shards`.
    pub(super) async fn run<B: Collect>(mut self, shards: usize) -> Result<()>
    where
        S: Sink<B>,
    {
        let (run, mut shards) = (self.run.clone(), Some(shards));
        loop {
            let connected = tokio::select! {
                biased;
                () = self.worker.stopped(&run) => return Ok(()),
                connected = connect(&run, self.index, shards.take()) => connected,
            };
            let outcome = match connected {
                Ok(consuming) => self.serve(consuming).await,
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
            let pause = self.pause;
            self.pause = LONGEST_PAUSE.min(pause * 2);
            run.notify(&Notice::Recovering { cause, pause });
            tokio::select! {
                () = self.worker.stopped(&run) => return Ok(()),
                () = sleep(pause) => {}
            }
        }
    }

    /// Reads from one connection, and closes it, which requeues what was not acknowledged.
    async fn serve<B: Collect>(&mut self, consuming: Consuming) -> Result<()>
    where
        S: Sink<B>,
    {
        let Consuming { connection, channel, events, queues } = consuming;
        let began = Instant::now();
        let outcome =
            Session::new(&self.run, &mut self.worker, &channel, &queues).serve(events).await;
        let has_lasted = began.elapsed() > LONGEST_PAUSE && self.worker.sink_failures == 0;
        if has_lasted || self.worker.has_acknowledged {
            self.pause = FIRST_PAUSE;
        }
        // Only the answer to the channel's close shows that the acknowledgements have arrived.
        let closed = channel.close().await.map_err(Error::connection);
        connection.close().await.ok();
        outcome.and(closed)
    }
}

struct Consuming {
    connection: Connection,
    channel: Channel,
    events: Events,
    queues: Vec<String>,
}

/// Connects, declares the table unless its `shards` are known, and consumes this consumer's share.
async fn connect(run: &Run, index: usize, shards: Option<usize>) -> Result<Consuming> {
    let topology = &run.topology;
    let (connection, mut events) = topology.connect(&format!("consumer {}", index + 1)).await?;
    let all = match shards {
        Some(shards) => shards,
        None => topology.declare_for_reading(&connection).await?,
    };
    let channel = connection.open_channel().await.map_err(Error::connection)?;
    // These tell of the channels that declared. If the connection has ended, the next call says so.
    while events.try_next().is_some() {}
    let qos = basic::Qos { prefetch_count: topology.settings.prefetch(), ..Default::default() };
    channel.call(qos).await.map_err(Error::connection)?;
    let mut queues = Vec::new();
    for number in (index + 1..=all).step_by(topology.settings.num_consumers) {
        let (queue, tag) = (topology.shard(number), number.to_string());
        // A reply could be stuck behind more of an earlier queue's backlog than is buffered.
        let consume = basic::Consume {
            queue: queue.as_str().into(),
            consumer_tag: tag.as_str().into(),
            nowait: true,
            ..Default::default()
        };
        channel.send(consume).await.map_err(Error::connection)?;
        queues.push(queue);
    }
    if shards.is_none() {
        run.notify(&Notice::Recovered);
    }
    Ok(Consuming { connection, channel, events, queues })
}
