//! Gathering the deliveries of one channel into batches, and acknowledging them.

use std::pin::pin;

use harewire_client::amqp::{Channel, Delivery, Event, Events};
use harewire_client::codec::amqp::basic;
use tokio::time::{Instant, sleep_until};

use super::dead::DeadLetters;
use super::outcome::{Notice, Unparsable};
use super::run::Run;
use super::sink::Sink;
use crate::error::Result;
use crate::format::{Collect, Fault, Splitter};
use crate::{Error, ErrorKind, OnUnparsable};

/// A batch goes to the sink once its messages have this many bytes, however few rows they hold.
const BATCH_BYTES: usize = 32 << 20;
/// How many events are taken between looks at the clock and the signal to stop.
const ROUND: usize = 256;

/// Everything that is tied to one connection. Delivery tags live and die with it, so none can be
/// sent on a later channel.
pub(super) struct Session<'c, B, S> {
    run: &'c Run,
    worker: &'c mut Worker<S>,
    channel: &'c Channel,
    rows: B,
    held: Held,
    dead_letters: Option<DeadLetters>,
}

/// What a consumer takes from one session to the next.
pub(super) struct Worker<S> {
    sink: S,
    splitter: Splitter,
    /// Since the last batch that the sink took.
    pub(super) sink_failures: u32,
    /// Whether the last session got as far as that.
    pub(super) has_acknowledged: bool,
}

impl<S> Worker<S> {
    pub(super) fn new(run: &Run, sink: S) -> Self {
        let splitter = Splitter::new(&run.topology.settings);
        Self { sink, splitter, sink_failures: 0, has_acknowledged: false }
    }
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

impl<'c, B: Collect, S: Sink<B>> Session<'c, B, S> {
    pub(super) fn new(run: &'c Run, worker: &'c mut Worker<S>, channel: &'c Channel) -> Self {
        worker.has_acknowledged = false;
        Self { run, worker, channel, rows: B::default(), held: Held::default(), dead_letters: None }
    }

    /// Reads until the run stops or something fails, and writes what is in hand if it can.
    pub(super) async fn serve(mut self, events: Events) -> Result<()> {
        match self.gather(events).await {
            Ok(End::Stopped) => self.flush().await,
            Ok(End::Failed(error)) => self.flush().await.and(Err(error)),
            // The rows in hand will come again, unless the limit on rows counts on them now.
            Err(error) if self.run.release(self.rows.len()) => Err(error),
            Err(error) => self.write().await.and(Err(error)),
        }
    }

    /// Passes batches to the sink. `events` is dropped at the end, so that deliveries that nobody
    /// wants cannot keep the connection from reading.
    async fn gather(&mut self, mut events: Events) -> Result<End> {
        let run = self.run;
        let settings = &run.topology.settings;
        let prefetch = usize::from(settings.prefetch());
        let mut stopped = pin!(run.stopped());
        let mut due = pin!(sleep_until(Instant::now()));
        loop {
            let first = tokio::select! {
                biased;
                () = &mut stopped => return Ok(End::Stopped),
                () = &mut due, if self.held.messages > 0 => {
                    self.flush().await?;
                    continue;
                }
                event = events.next() => event,
            };
            let mut next = Some(first.ok_or_else(|| lost("the connection has ended"))?);
            let mut taken = 0;
            while let Some(event) = next {
                match event {
                    Event::Delivery(message) => {
                        if self.held.messages == 0 {
                            due.as_mut().reset(Instant::now() + settings.flush_interval);
                        }
                        let end = match self.take(&message) {
                            Ok(end) => end,
                            Err(fault) => Box::pin(self.reject(&message, fault)).await?,
                        };
                        if let Some(end) = end {
                            return Ok(end);
                        }
                        // At the prefetch, a queue may send no more until this batch is written.
                        if self.rows.len() >= settings.batch_size
                            || self.held.messages >= prefetch
                            || self.held.bytes >= BATCH_BYTES
                        {
                            self.flush().await?;
                            break;
                        }
                    }
                    Event::Cancelled { consumer_tag, .. } => {
                        let queue = queue_of(run, &consumer_tag);
                        let what = format!("the queue {queue} was deleted or is unavailable");
                        return Ok(End::Failed(lost(&what)));
                    }
                    Event::ChannelClosed { channel, cause, .. } if channel == self.channel.id() => {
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
    fn take(&mut self, message: &Delivery) -> std::result::Result<Option<End>, Fault> {
        let id = || message.properties().message_id().ok().flatten();
        self.run.watch_id(|| id().is_some_and(|id| !id.is_empty()));
        let before = self.rows.len();
        self.worker.splitter.split(message.body(), &mut self.rows)?;
        let rows = self.rows.len() - before;
        let (claimed, may_go_on) = self.run.claim(rows);
        if claimed == rows {
            self.held.add(message);
        } else {
            self.rows.truncate(before + claimed);
            if claimed > 0 {
                self.run.notify(&Notice::PartlyRead { rows: claimed });
            }
        }
        Ok((!may_go_on).then_some(End::Stopped))
    }

    /// Makes everything that is held durable, and only then acknowledges it.
    async fn flush(&mut self) -> Result<()> {
        self.write().await?;
        let Held { last_tag, messages, unparsable, .. } = std::mem::take(&mut self.held);
        if messages == 0 {
            return Ok(());
        }
        // The connection is not kept: nothing would notice its loss until the next dead letter.
        if let Some(mut dead_letters) = self.dead_letters.take() {
            dead_letters.settle().await?;
        }
        let ack = basic::Ack { delivery_tag: last_tag, multiple: true };
        self.channel.send(ack).await.map_err(Error::connection)?;
        self.worker.has_acknowledged = true;
        self.run.count(|summary| {
            summary.messages += messages as u64;
            summary.unparsable += unparsable;
        });
        Ok(())
    }

    async fn write(&mut self) -> Result<()> {
        let len = self.rows.len();
        if len == 0 {
            return Ok(());
        }
        if let Err(cause) = self.worker.sink.write(self.rows.take()).await {
            self.worker.sink_failures = self.worker.sink_failures.saturating_add(1);
            if !self.run.release(len) {
                self.run.stop();
            }
            return Err(Error::caused(ErrorKind::Sink, "the sink failed", cause));
        }
        self.worker.sink_failures = 0;
        self.run.count(|summary| {
            summary.rows += len as u64;
            summary.batches += 1;
        });
        Ok(())
    }

    /// Applies the policy to a message that cannot be parsed.
    async fn reject(&mut self, message: &Delivery, fault: Fault) -> Result<Option<End>> {
        let run = self.run;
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
                let dead_letters = match &mut self.dead_letters {
                    Some(dead_letters) => dead_letters,
                    none => none.insert(DeadLetters::open(&run.topology).await?),
                };
                dead_letters.publish(message, &why).await?;
                run.notify(&Notice::DeadLettered(why));
            }
        }
        self.held.add(message);
        self.held.unparsable += 1;
        Ok(None)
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

fn queue_of(run: &Run, consumer_tag: &[u8]) -> String {
    run.topology.shard(String::from_utf8_lossy(consumer_tag).parse().unwrap_or_default())
}

fn lost(what: &str) -> Error {
    Error::new(ErrorKind::Connection, what)
}
