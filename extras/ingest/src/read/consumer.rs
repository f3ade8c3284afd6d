//! One consumer: a connection, its shards, and the batch that it is gathering.

use std::{pin::pin, sync::Arc, time::Duration};

use harewire_client::amqp::{Channel, Connection, Delivery, Event, Events};
use harewire_client::codec::amqp::basic;
use tokio::time::{Instant, sleep, sleep_until};

use super::dead::DeadLetters;
use super::{Notice, Run, Sink, Unparsable};
use crate::error::Result;
use crate::format::{Collect, Fault, Splitter};
use crate::{Error, ErrorKind, OnUnparsable};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A batch goes to the sink once its messages have this many bytes, however few rows they hold.
const BATCH_BYTES: usize = 32 << 20;
/// How many events are taken between looks at the clock and the signal to stop.
const ROUND: usize = 256;

pub(super) struct Consumer<S> {
    run: Arc<Run>,
    index: usize,
    sink: S,
    splitter: Splitter,
    /// Since the last batch that was acknowledged.
    sink_failures: u32,
    pause: Duration,
}

/// Everything that is tied to one connection. Delivery tags live and die with it, so none can be
/// sent on a later channel.
struct Session<B> {
    channel: Channel,
    rows: B,
    held: Held,
    dead_letters: Option<DeadLetters>,
}

/// The messages that the next acknowledgement covers: all up to `last_tag`.
#[derive(Default)]
struct Held {
    last_tag: u64,
    messages: usize,
    unparsable: u64,
    bytes: usize,
}

/// Why a session ends while its channel still works.
enum End {
    Stopped,
    Failed(Error),
}

impl<S> Consumer<S> {
    pub(super) fn new(run: Arc<Run>, index: usize, sink: S) -> Self {
        let splitter = Splitter::new(&run.topology.settings);
        Self { run, index, sink, splitter, sink_failures: 0, pause: FIRST_PAUSE }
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
                () = run.stopped() => return Ok(()),
                connected = connect(&run, self.index, shards.take()) => connected,
            };
            let outcome = match connected {
                Ok((connection, channel, events)) => self.serve(connection, channel, events).await,
                Err(error) => Err(error),
            };
            let Err(cause) = outcome else { return Ok(()) };
            let may_retry = match cause.kind() {
                ErrorKind::Sink => self.sink_failures <= run.topology.settings.sink_retries,
                _ => cause.is_transient(),
            };
            if !may_retry || cause.kind() == ErrorKind::Sink && run.is_stopping() {
                return Err(cause);
            }
            let pause = self.pause;
            self.pause = LONGEST_PAUSE.min(pause * 2);
            run.notify(&Notice::Recovering { cause, pause });
            tokio::select! {
                () = run.stopped() => return Ok(()),
                () = sleep(pause) => {}
            }
        }
    }

    /// Reads from one connection, and closes it, which requeues what was not acknowledged.
    async fn serve<B: Collect>(
        &mut self,
        connection: Connection,
        channel: Channel,
        events: Events,
    ) -> Result<()>
    where
        S: Sink<B>,
    {
        let began = Instant::now();
        let mut session =
            Session { channel, rows: B::default(), held: Held::default(), dead_letters: None };
        let outcome = match self.gather(&mut session, events).await {
            Ok(End::Stopped) => self.flush(&mut session).await,
            Ok(End::Failed(error)) => self.flush(&mut session).await.and(Err(error)),
            // The rows in hand will come again, unless the limit on rows counts on them now.
            Err(error) if self.run.release(session.rows.len()) => Err(error),
            Err(error) => self.write(&mut session.rows).await.and(Err(error)),
        };
        if began.elapsed() > LONGEST_PAUSE && self.sink_failures == 0 {
            self.pause = FIRST_PAUSE;
        }
        // Only the answer to the channel's close shows that the acknowledgements have arrived.
        let closed = session.channel.close().await.map_err(Error::connection);
        connection.close().await.ok();
        outcome.and(closed)
    }

    /// Passes batches to the sink. `events` is dropped at the end, so that deliveries that nobody
    /// wants cannot keep the connection from reading.
    async fn gather<B: Collect>(
        &mut self,
        session: &mut Session<B>,
        mut events: Events,
    ) -> Result<End>
    where
        S: Sink<B>,
    {
        let run = self.run.clone();
        let settings = &run.topology.settings;
        let prefetch = usize::from(settings.prefetch());
        let mut stopped = pin!(run.stopped());
        let mut due = pin!(sleep_until(Instant::now()));
        loop {
            let first = tokio::select! {
                biased;
                () = &mut stopped => return Ok(End::Stopped),
                () = &mut due, if session.held.messages > 0 => {
                    self.flush(session).await?;
                    continue;
                }
                event = events.next() => event,
            };
            let mut next = Some(first.ok_or_else(|| lost("the connection has ended"))?);
            let mut taken = 0;
            while let Some(event) = next {
                match event {
                    Event::Delivery(message) => {
                        if session.held.messages == 0 {
                            due.as_mut().reset(Instant::now() + settings.flush_interval);
                        }
                        let end = match self.take(&message, session) {
                            Ok(end) => end,
                            Err(fault) => Box::pin(reject(&run, &message, fault, session)).await?,
                        };
                        if let Some(end) = end {
                            return Ok(end);
                        }
                        // At the prefetch, a queue may send no more until this batch is written.
                        if session.rows.len() >= settings.batch_size
                            || session.held.messages >= prefetch
                            || session.held.bytes >= BATCH_BYTES
                        {
                            self.flush(session).await?;
                            break;
                        }
                    }
                    Event::Cancelled { consumer_tag, .. } => {
                        let queue = queue_of(&run, &consumer_tag);
                        let what = format!("the queue {queue} was deleted or is unavailable");
                        return Ok(End::Failed(lost(&what)));
                    }
                    Event::ChannelClosed { channel, cause, .. }
                        if channel == session.channel.id() =>
                    {
                        return Err(Error::connection(cause));
                    }
                    Event::Closed(cause) => return Err(Error::connection(cause)),
                    _ => {}
                }
                taken += 1;
                next = if taken < ROUND { events.try_next() } else { None };
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Adds the rows of `message` to the batch.
    #[inline]
    fn take<B: Collect>(
        &mut self,
        message: &Delivery,
        session: &mut Session<B>,
    ) -> std::result::Result<Option<End>, Fault> {
        let id = || message.properties().message_id().ok().flatten();
        self.run.watch_id(|| id().is_some_and(|id| !id.is_empty()));
        let before = session.rows.len();
        self.splitter.split(message.body(), &mut session.rows)?;
        let rows = session.rows.len() - before;
        let (claimed, may_go_on) = self.run.claim(rows);
        if claimed == rows {
            session.held.add(message);
        } else {
            session.rows.truncate(before + claimed);
            if claimed > 0 {
                self.run.notify(&Notice::PartlyRead { rows: claimed });
            }
        }
        Ok((!may_go_on).then_some(End::Stopped))
    }

    /// Makes everything that is held durable, and only then acknowledges it.
    async fn flush<B: Collect>(&mut self, session: &mut Session<B>) -> Result<()>
    where
        S: Sink<B>,
    {
        self.write(&mut session.rows).await?;
        let Held { last_tag, messages, unparsable, .. } = std::mem::take(&mut session.held);
        if messages == 0 {
            return Ok(());
        }
        // The connection is not kept: nothing would notice its loss until the next dead letter.
        if let Some(mut dead_letters) = session.dead_letters.take() {
            dead_letters.settle().await?;
        }
        let ack = basic::Ack { delivery_tag: last_tag, multiple: true };
        session.channel.send(ack).await.map_err(Error::connection)?;
        self.pause = FIRST_PAUSE;
        self.run.count(|summary| {
            summary.messages += messages as u64;
            summary.unparsable += unparsable;
        });
        Ok(())
    }

    async fn write<B: Collect>(&mut self, rows: &mut B) -> Result<()>
    where
        S: Sink<B>,
    {
        let len = rows.len();
        if len == 0 {
            return Ok(());
        }
        if let Err(cause) = self.sink.write(rows.take()).await {
            self.sink_failures = self.sink_failures.saturating_add(1);
            if !self.run.release(len) {
                self.run.stop();
            }
            return Err(Error::caused(ErrorKind::Sink, "the sink failed", cause));
        }
        self.sink_failures = 0;
        self.run.count(|summary| {
            summary.rows += len as u64;
            summary.batches += 1;
        });
        Ok(())
    }
}

impl Held {
    #[inline]
    fn add(&mut self, message: &Delivery) {
        self.last_tag = message.view().delivery_tag;
        self.messages += 1;
        self.bytes += message.body().len();
    }
}

/// Connects, declares the table unless its `shards` are known, and consumes this consumer's share.
async fn connect(
    run: &Run,
    index: usize,
    shards: Option<usize>,
) -> Result<(Connection, Channel, Events)> {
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
    }
    if shards.is_none() {
        run.notify(&Notice::Recovered);
    }
    Ok((connection, channel, events))
}

/// Applies the policy to a message that cannot be parsed.
async fn reject<B>(
    run: &Run,
    message: &Delivery,
    fault: Fault,
    session: &mut Session<B>,
) -> Result<Option<End>> {
    let why = Unparsable {
        queue: queue_of(run, message.view().consumer_tag),
        message_id: message.properties().message_id().ok().flatten().map(ToString::to_string),
        line: fault.line(message.body()),
        reason: fault.reason,
    };
    match run.topology.settings.on_unparsable {
        OnUnparsable::Stop => {
            let error = Error::new(ErrorKind::Unparsable, format_args!("cannot parse {why}"));
            let advice = "it stays there until on_unparsable is dead_letter or skip";
            return Ok(Some(End::Failed(error.and(advice))));
        }
        OnUnparsable::Skip => run.notify(&Notice::Skipped(why)),
        OnUnparsable::DeadLetter => {
            let dead_letters = match &mut session.dead_letters {
                Some(dead_letters) => dead_letters,
                none => none.insert(DeadLetters::open(&run.topology).await?),
            };
            dead_letters.publish(message, &why).await?;
            run.notify(&Notice::DeadLettered(why));
        }
    }
    session.held.add(message);
    session.held.unparsable += 1;
    Ok(None)
}

fn queue_of(run: &Run, consumer_tag: &[u8]) -> String {
    run.topology.shard(String::from_utf8_lossy(consumer_tag).parse().unwrap_or_default())
}

fn lost(what: &str) -> Error {
    Error::new(ErrorKind::Connection, what)
}
