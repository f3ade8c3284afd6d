//! Feeding a sink from a table's shards.

mod batch;
mod consumer;
mod dead;
mod run;
mod subscription;

use std::{error::Error as StdError, fmt, sync::Arc};

use harewire_client::amqp::Connection;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use self::batch::Sink;
use self::run::{Plan, Run, Stage};
use crate::error::{BoxError, Result};
use crate::format::Collect;
use crate::topology::{Role, Topology};
use crate::{Error, ErrorKind, Notice, Origins, Rows, Settings, Summary};

/// Feeds a sink with the rows of a table.
///
/// ```no_run
/// use harewire_ingest::{Reader, Rows, Settings};
///
/// # async fn store(_: Rows) -> std::io::Result<()> { Ok(()) }
/// # async fn run() -> Result<(), harewire_ingest::Error> {
/// let reader = Reader::open(&Settings::new("visits", "events")).await?.until_empty();
/// let summary = reader.run(store, std::future::pending()).await?;
/// println!("{} rows in {} batches", summary.rows, summary.batches);
/// # Ok(())
/// # }
/// ```
///
/// # The sink
///
/// A sink is a function from a batch to a future. **The future must return `Ok` only once the rows
/// are durable**, for their messages are then acknowledged. Each consumer has its own clone of the
/// function and awaits one batch at a time, so up to `num_consumers` batches are written at once.
/// A sink may block its thread: acknowledgements and heartbeats are still sent.
///
/// If the sink fails, the batch goes back to the broker and comes again after a pause, up to
/// [`Settings::sink_retries`] times.
pub struct Reader {
    topology: Topology,
    shards: usize,
    plan: Plan,
}

impl Reader {
    /// Checks the settings, connects once and declares the table. From then on the broker keeps the
    /// table's messages, whether a reader runs or not.
    ///
    /// Safe to cancel: the table may be partly declared, and the next reader completes it.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let topology = Topology::new(settings)?;
        let (connection, _) = Connection::connect(&topology.options("setup")).await?;
        let shards = topology.declare(&connection, Role::Reader).await;
        // Every request has been answered, so the outcome of the close adds nothing.
        connection.close().await.ok();
        let plan = Plan {
            report: Box::new(|_| {}),
            max_rows: None,
            ends_when_empty: false,
            blames_rows: None,
            keeps_origins: true,
        };
        Ok(Self { topology, shards: shards?, plan })
    }

    /// Calls `report` with every [`Notice`]. They are also logged through `tracing`.
    #[must_use]
    pub fn on_notice(mut self, report: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.plan.report = Box::new(report);
        self
    }

    /// Ends the run once the sink has taken exactly this many rows. If that is in the middle of a
    /// message, the message stays in its queue, and the next run gets all its rows.
    #[must_use]
    pub fn max_rows(mut self, rows: u64) -> Self {
        self.plan.max_rows = Some(rows);
        self
    }

    /// Ends the run once the queues are drained. Each consumer ends when it finds its own queues
    /// empty, so what is published later, or is held by another reader, is left for the next run.
    ///
    /// The broker may take a lost connection for such a reader. So a consumer that has reconnected
    /// waits for other readers of its queues to go, for up to three heartbeat intervals.
    #[must_use]
    pub fn until_empty(mut self) -> Self {
        self.plan.ends_when_empty = true;
        self
    }

    /// Narrows a batch to the messages that are at fault, when `blames_rows` says so of the sink's
    /// error.
    ///
    /// The batch is halved again and again, and the parts that the sink takes are acknowledged. A
    /// message that it refuses twice on its own follows [`Settings::on_unparsable`], and its rows
    /// count towards [`max_rows`](Self::max_rows). Any other error is a failure as before.
    ///
    /// **`blames_rows` must say no for a database that is down or full,** or every message would be
    /// skipped or dead-lettered. A sink that refuses a batch should store none of it, since the good
    /// rows come again.
    #[must_use]
    pub fn narrow_when(
        mut self,
        blames_rows: impl Fn(&(dyn StdError + Send + Sync + 'static)) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.plan.blames_rows = Some(Box::new(blames_rows));
        self
    }

    /// Passes the rows to `sink` as bytes, until `shutdown` completes or something fails for good. Rows
    /// have been checked against the format. After a lost connection or a deleted queue, it
    /// connects and declares again for as long as it takes.
    ///
    /// Before it returns, each consumer writes and acknowledges the rows that it holds, within
    /// [`Settings::shutdown_timeout`]. If the sink panics, so does this.
    ///
    /// Safe to cancel: the sink's futures are dropped, and what was not acknowledged comes again.
    pub async fn run<S, F, E>(
        self,
        mut sink: S,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary>
    where
        S: FnMut(Rows) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let sink = move |mut rows: Rows, origins| {
            rows.origins = origins;
            sink(rows)
        };
        self.supervise(sink, shutdown).await
    }

    /// Like [`run`](Self::run), with each row as a `T`. The fields of CSV and TSV are taken by
    /// position, and a raw row is a string, or bytes if it is not UTF-8. A row that does not fit `T`
    /// makes its message unparsable.
    ///
    /// Safe to cancel, in the same way.
    pub async fn run_deserialized<T, S, F, E>(
        mut self,
        mut sink: S,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary>
    where
        T: DeserializeOwned + Send + 'static,
        S: FnMut(Vec<T>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.plan.keeps_origins = false;
        self.supervise(move |rows, _| sink(rows), shutdown).await
    }

    /// Like [`run_deserialized`](Self::run_deserialized), and also tells the sink where each row
    /// came from, as [`Rows::origins`] does.
    ///
    /// Safe to cancel, in the same way.
    pub async fn run_with_origins<T, S, F, E>(
        self,
        sink: S,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary>
    where
        T: DeserializeOwned + Send + 'static,
        S: FnMut(Vec<T>, Origins) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.supervise(sink, shutdown).await
    }

    async fn supervise<B: Collect>(
        self,
        sink: impl Sink<B> + Clone,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary> {
        let run = Arc::new(Run::new(self.topology, self.shards, self.plan));
        let settings = &run.topology.settings;
        let mut consumers = JoinSet::new();
        for index in 0..settings.num_consumers {
            consumers.spawn(consumer::consume(run.clone(), index, sink.clone()));
        }
        drop(sink);
        let mut overdue = std::pin::pin!(async {
            let listening = async {
                shutdown.await;
                run.advance(Stage::Stopping);
                std::future::pending().await
            };
            let counting = async {
                run.reached(Stage::Full).await;
                tokio::time::sleep(settings.shutdown_timeout).await;
            };
            tokio::select! {
                () = listening => {}
                () = counting => {}
            }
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
            run.advance(Stage::Stopping);
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("settings", &self.topology.settings).finish_non_exhaustive()
    }
}
