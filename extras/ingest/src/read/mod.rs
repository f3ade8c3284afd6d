//! Feeding a sink from a table's shards.

mod consumer;
mod dead;
mod outcome;
mod run;
mod session;
mod sink;

use std::{error::Error as StdError, fmt, sync::Arc};

use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use self::consumer::Consumer;
pub use self::outcome::{Notice, Summary, Unparsable};
use self::run::{Report, Run};
use self::sink::Sink;
use crate::error::Result;
use crate::format::Collect;
use crate::topology::Topology;
use crate::{Error, ErrorKind, OnUnparsable, Rows, Settings};

/// Feeds a sink with the rows of a table.
///
/// # The sink
///
/// A sink is a function from a batch to a future. **The future must give `Ok` only once the rows
/// are durable**, for their messages are then acknowledged. Each consumer has its own clone of the
/// function and awaits one batch at a time, so up to `num_consumers` batches are written at once.
/// Move work that blocks to `spawn_blocking`, or it holds up heartbeats.
///
/// If the sink fails, the batch goes back to the broker and comes again after a pause, up to
/// [`Settings::sink_retries`] times.
pub struct Reader {
    topology: Topology,
    shards: usize,
    max_rows: Option<u64>,
    report: Report,
}

impl Reader {
    /// Checks the settings, connects once and declares the table. From then on the broker keeps the
    /// table's messages, whether a reader runs or not.
    ///
    /// Safe to cancel: the table may be partly declared, and the next reader completes it.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let topology = Topology::new(settings)?;
        let (connection, _) = topology.connect("setup").await?;
        let shards = topology.declare_for_reading(&connection).await?;
        if settings.on_unparsable == OnUnparsable::DeadLetter {
            let channel = connection.open_channel().await.map_err(Error::connection)?;
            topology.declare_queue(&channel, &topology.dead_letters()).await?;
        }
        connection.close().await.map_err(Error::connection)?;
        Ok(Self { topology, shards, max_rows: None, report: Box::new(|_| {}) })
    }

    /// Calls `report` with every [`Notice`]. They are also logged through `tracing`.
    #[must_use]
    pub fn on_notice(mut self, report: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.report = Box::new(report);
        self
    }

    /// Ends the run once the sink has taken exactly this many rows. If that is in the middle of a
    /// message, the message stays in its queue, and the next run gets all its rows.
    #[must_use]
    pub fn max_rows(mut self, rows: u64) -> Self {
        self.max_rows = Some(rows);
        self
    }

    /// Gives `sink` the rows as bytes, until `shutdown` completes or something fails for good. Rows
    /// have been checked against the format. After a lost connection or a deleted queue, it
    /// connects and declares again for as long as it takes.
    ///
    /// Before it returns, each consumer writes and acknowledges the rows that it holds, within
    /// [`Settings::shutdown_timeout`]. If the sink panics, so does this.
    ///
    /// Safe to cancel: the sink's futures are dropped, and what was not acknowledged comes again.
    pub async fn run<S, F, E>(self, sink: S, shutdown: impl Future<Output = ()>) -> Result<Summary>
    where
        S: FnMut(Rows) -> F + Clone + Send + 'static,
        F: Future<Output = std::result::Result<(), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>> + 'static,
    {
        self.supervise(sink, shutdown).await
    }

    /// Like [`run`](Self::run), with each row as a `T`. The fields of CSV and TSV are taken by
    /// position, and a raw row is a string, or bytes if it is not UTF-8. A row that does not fit `T`
    /// makes its message unparsable.
    ///
    /// Safe to cancel, in the same way.
    pub async fn run_deserialized<T, S, F, E>(
        self,
        sink: S,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary>
    where
        T: DeserializeOwned + Send + 'static,
        S: FnMut(Vec<T>) -> F + Clone + Send + 'static,
        F: Future<Output = std::result::Result<(), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>> + 'static,
    {
        self.supervise(sink, shutdown).await
    }

    async fn supervise<B: Collect>(
        self,
        sink: impl Sink<B> + Clone,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary> {
        let run = Arc::new(Run::new(self.topology, self.max_rows, self.report));
        let settings = &run.topology.settings;
        let mut consumers = JoinSet::new();
        for index in 0..settings.num_consumers {
            consumers.spawn(Consumer::new(run.clone(), index, sink.clone()).run(self.shards));
        }
        drop(sink);
        let mut overdue = std::pin::pin!(async {
            tokio::select! {
                () = shutdown => run.stop(),
                () = run.stopped() => {}
            }
            tokio::time::sleep(settings.shutdown_timeout).await;
        });
        let mut failure = None;
        loop {
            let ended = tokio::select! {
                biased;
                ended = consumers.join_next() => ended,
                () = &mut overdue => {
                    let message = format!(
                        "stopping took over {:?}; what was not acknowledged will come again",
                        settings.shutdown_timeout
                    );
                    return Err(failure.unwrap_or_else(|| Error::new(ErrorKind::Sink, message)));
                }
            };
            let error = match ended {
                None => return failure.map_or_else(|| Ok(run.summary()), Err),
                Some(Ok(Ok(()))) => continue,
                Some(Ok(Err(error))) => error,
                Some(Err(error)) => match error.try_into_panic() {
                    Ok(panic) => std::panic::resume_unwind(panic),
                    Err(error) => Error::caused(ErrorKind::Sink, "a consumer ended", error.into()),
                },
            };
            failure.get_or_insert(error);
            run.stop();
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("settings", &self.topology.settings).finish_non_exhaustive()
    }
}
