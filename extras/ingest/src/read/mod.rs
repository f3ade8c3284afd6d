//! Feeding a sink from a table's shards.

mod batch;
mod consumer;
mod dead;
mod run;
mod subscription;

use std::{error::Error as StdError, pin::pin, sync::Arc};

use harewire_client::amqp::Connection;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use self::batch::Sink;
use self::run::{Run, Stage};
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
#[derive(derive_more::Debug)]
#[debug("Reader {{ settings: {:?}, .. }}", run.topology.settings)]
pub struct Reader {
    run: Run,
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
        Ok(Self { run: Run::new(topology, shards?) })
    }

    /// Calls `report` with every [`Notice`]. They are also logged through `tracing`.
    #[must_use]
    pub fn on_notice(mut self, report: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.run.report = Box::new(report);
        self
    }

    /// Ends the run once the sink has taken exactly this many rows. If that is in the middle of a
    /// message, the message stays in its queue, and the next run gets all its rows.
    #[must_use]
    pub fn max_rows(mut self, rows: u64) -> Self {
        self.run.unclaimed = Some(rows.into());
        self
    }

    /// Ends the run once the queues are drained. Each consumer ends when it finds its own queues
    /// empty, so what is published later, or is held by another reader, is left for the next run.
    ///
    /// The broker may take a lost connection for such a reader. So a consumer that has reconnected
    /// waits for other readers of its queues to go, for up to three heartbeat intervals.
    #[must_use]
    pub fn until_empty(mut self) -> Self {
        self.run.ends_when_empty = true;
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
        self.run.blames_rows = Some(Box::new(blames_rows));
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
        self.run.keeps_origins = false;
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

    async fn supervise<B: Collect, F, E>(
        self,
        sink: impl FnMut(B, Origins) -> F + Clone + Send + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Summary>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let (run, mut consumers) = (Arc::new(self.run), JoinSet::new());
        let (settings, timeout) = (&run.topology.settings, run.topology.settings.shutdown_timeout);
        // With a limit of 0, the run is full from the start.
        run.claim(0);
        for (index, mut sink) in std::iter::repeat_n(sink, settings.num_consumers).enumerate() {
            let sink: Sink<B> = Box::new(move |rows, origins| {
                let written = sink(rows, origins);
                Box::pin(async { written.await.map_err(Into::into) })
            });
            consumers.spawn(consumer::consume(run.clone(), index, sink));
        }
        let mut overdue = pin!(async {
            run.reached(Stage::Full).await;
            tokio::time::sleep(timeout).await;
        });
        let (mut shutdown, mut outcome) = (pin!(shutdown), Ok(Summary::default()));
        loop {
            let ended = tokio::select! {
                biased;
                ended = consumers.join_next() => ended,
                () = &mut shutdown, if !run.is_stopping() => {
                    run.advance(Stage::Stopping);
                    continue;
                }
                () = &mut overdue => {
                    let why = format!(
                        "stopping took over {timeout:?}; what was not acknowledged will come again"
                    );
                    return outcome.and(Err(Error::new(ErrorKind::Sink, why)));
                }
            };
            let Some(ended) = ended else { return outcome };
            let ended = ended.unwrap_or_else(|error| match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(error) => Err(Error::caused(ErrorKind::Sink, "a consumer ended", error.into())),
            });
            outcome = outcome.and_then(|total| Ok(total + ended?));
            if outcome.is_err() {
                run.advance(Stage::Stopping);
            }
        }
    }
}
