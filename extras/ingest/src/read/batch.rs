//! The messages that a consumer holds: writing their rows, and only then acknowledging them.

use std::mem;

use harewire_client::amqp::Delivery;
use harewire_client::codec::amqp::basic;

use super::dead::DeadLetters;
use super::run::Run;
use super::sink::Sink;
use super::subscription::Subscription;
use super::worker::Worker;
use crate::error::{BoxError, Result};
use crate::format::{Collect, Fault};
use crate::outcome::{Notice, Unparsable};
use crate::{Error, ErrorKind, OnUnparsable, Origins};

/// A batch goes to the sink once its messages have this many bytes, however few rows they hold.
const BATCH_BYTES: usize = 32 << 20;

pub(super) struct Batch<'c, B, S> {
    run: &'c Run,
    pub(super) worker: &'c mut Worker<S>,
    subscription: &'c Subscription,
    rows: B,
    origins: Origins,
    held: Held,
    /// The messages themselves, if the batch may have to be narrowed.
    kept: Vec<Kept>,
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

struct Kept {
    message: Delivery,
    /// How many of its rows are in the batch.
    rows: usize,
    share: Share,
}

#[derive(Clone, Copy)]
enum Share {
    Whole,
    /// The limit on rows fell inside it, so it is never acknowledged.
    Part,
    /// It has been skipped or dead-lettered.
    Rejected,
}

impl<'c, B: Collect, S: Sink<B>> Batch<'c, B, S> {
    pub(super) fn new(
        run: &'c Run,
        worker: &'c mut Worker<S>,
        subscription: &'c Subscription,
    ) -> Self {
        worker.has_acknowledged = false;
        Self {
            run,
            worker,
            subscription,
            rows: B::default(),
            origins: Origins::default(),
            held: Held::default(),
            kept: Vec::new(),
            dead_letters: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.messages == 0
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        let settings = &self.run.topology.settings;
        // At the prefetch, a queue may send no more until this batch is written.
        self.rows.len() >= settings.batch_size
            || self.held.messages >= settings.prefetch().into()
            || self.held.bytes >= BATCH_BYTES
    }

    /// Adds the rows of `message`, and says whether the limit on rows allows more.
    #[inline]
    pub(super) fn take(&mut self, message: &Delivery) -> std::result::Result<bool, Fault> {
        self.run.watch_id(|| id_of(message).is_some());
        let before = self.rows.len();
        self.worker.splitter.split(message.body(), &mut self.rows)?;
        let rows = self.rows.len() - before;
        let (claimed, may_go_on) = self.worker.claim(self.run, rows);
        if claimed == rows {
            self.hold(message, claimed, Share::Whole);
        } else {
            self.rows.truncate(before + claimed);
            if claimed > 0 {
                self.run.notify(&Notice::PartlyRead { rows: claimed });
                self.hold(message, claimed, Share::Part);
            }
        }
        Ok(may_go_on)
    }

    /// Applies the policy to a message that cannot be parsed, or with line 0 that the sink refuses.
    pub(super) async fn reject(
        &mut self,
        message: &Delivery,
        line: u64,
        reason: String,
    ) -> Result<()> {
        let run = self.run;
        let why = Unparsable {
            queue: queue_of(run, message.view().consumer_tag),
            message_id: message.properties().message_id().ok().flatten().map(ToString::to_string),
            line,
            reason,
        };
        match run.topology.settings.on_unparsable {
            OnUnparsable::Stop => {
                let verb = if line == 0 { "store" } else { "parse" };
                let error = Error::new(ErrorKind::Unparsable, format_args!("cannot {verb} {why}"));
                return Err(error.and("it stays there until on_unparsable is dead_letter or skip"));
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
        self.hold(message, 0, Share::Rejected);
        Ok(())
    }

    /// Makes everything that is held durable, and only then acknowledges it.
    pub(super) async fn flush(&mut self) -> Result<()> {
        let rows = self.rows.len();
        match self.write().await {
            Ok(()) => self.acknowledge().await,
            Err(cause) if self.run.blames_rows(&cause) => Box::pin(self.narrow(cause)).await,
            Err(cause) => {
                self.worker.release(self.run, rows);
                Err(self.sink_failed(cause))
            }
        }
    }

    /// Gives up the rows in hand, which can no longer be acknowledged and will come again.
    pub(super) async fn abandon(mut self) -> Result<()> {
        let rows = self.rows.len();
        if self.run.release(rows) {
            return Ok(());
        }
        // The limit on rows has been reached, and counts on these.
        let Err(cause) = self.write().await else { return Ok(()) };
        self.worker.release(self.run, rows);
        Err(self.sink_failed(cause))
    }

    /// Finds the messages for whose sake the sink has refused the batch, and writes the others.
    ///
    /// It halves the batch, and goes from first to last, so that what is settled can be acknowledged
    /// as it goes and rows keep their order.
    async fn narrow(&mut self, refusal: BoxError) -> Result<()> {
        let kept = mem::take(&mut self.kept);
        self.held = Held::default();
        let (mut pending, mut refusal) = (vec![&kept[..]], Some(refusal));
        while let Some(part) = pending.pop() {
            match self.settle(part, refusal.take()).await {
                Ok(true) => {}
                Ok(false) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    pending.extend([second, first]);
                }
                Err(error) => {
                    let unsettled = pending.into_iter().chain([part]).flatten();
                    self.worker.release(self.run, unsettled.map(|kept| kept.rows).sum());
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Writes `part`, unless its `refusal` is known, or rejects it if it is the one guilty message.
    /// Gives `false` if it has to be divided.
    async fn settle(&mut self, part: &[Kept], refusal: Option<BoxError>) -> Result<bool> {
        let mut refusal = match refusal {
            None => self.offer(part).await?,
            known => known,
        };
        if refusal.is_some() {
            if part.len() > 1 {
                return Ok(false);
            }
            // One refusal may have met a passing fault, and a rejection cannot be taken back.
            refusal = self.offer(part).await?;
        }
        match refusal {
            Some(cause) => {
                self.reject(&part[0].message, 0, format!("the sink refused it: {cause}")).await?;
            }
            None => part.iter().for_each(|kept| self.held.add(&kept.message, kept.share)),
        }
        self.acknowledge().await.map(|()| true)
    }

    /// Gives the sink the rows of `part`, and gives its error if that blames the rows.
    async fn offer(&mut self, part: &[Kept]) -> Result<Option<BoxError>> {
        for Kept { message, rows, .. } in part.iter().filter(|kept| kept.rows > 0) {
            let before = self.rows.len();
            // A type's `Deserialize` may judge differently the second time.
            if let Err(fault) = self.worker.splitter.split(message.body(), &mut self.rows) {
                self.rows.truncate(0);
                return Err(self.sink_failed(fault.reason.into()));
            }
            self.rows.truncate(before + rows);
            self.note_origin(message, *rows);
        }
        match self.write().await {
            Err(cause) if !self.run.blames_rows(&cause) => Err(self.sink_failed(cause)),
            written => Ok(written.err()),
        }
    }

    #[inline]
    fn hold(&mut self, message: &Delivery, rows: usize, share: Share) {
        self.held.add(message, share);
        self.note_origin(message, rows);
        if self.run.plan.blames_rows.is_some() {
            // A copy pins no read buffer, so the batch's limit on bytes holds for these too.
            self.held.bytes += message.properties().as_bytes().len();
            self.kept.push(Kept { message: message.detach(), rows, share });
        }
    }

    #[inline]
    fn note_origin(&mut self, message: &Delivery, rows: usize) {
        if self.run.plan.tells_origins && rows > 0 {
            let basic::Deliver { routing_key, redelivered, .. } = message.view();
            self.origins.push(rows, id_of(message), routing_key, redelivered);
        }
    }

    async fn write(&mut self) -> std::result::Result<(), BoxError> {
        let len = self.rows.len();
        if len == 0 {
            return Ok(());
        }
        // A sink may block the thread, and while narrowing nothing else is awaited between calls.
        harewire_client::pace().await;
        self.worker.sink.write(self.rows.take(), mem::take(&mut self.origins)).await?;
        self.worker.sink_failures = 0;
        self.run.count(|summary| {
            summary.rows += len as u64;
            summary.batches += 1;
        });
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<()> {
        self.kept.clear();
        let Held { last_tag, messages, unparsable, .. } = mem::take(&mut self.held);
        if messages == 0 {
            return Ok(());
        }
        // The connection is not kept: nothing would notice its loss until the next dead letter.
        if let Some(mut dead_letters) = self.dead_letters.take() {
            dead_letters.settle().await?;
        }
        self.subscription.acknowledge(last_tag).await?;
        self.worker.has_acknowledged = true;
        self.run.count(|summary| {
            summary.messages += messages as u64;
            summary.unparsable += unparsable;
        });
        Ok(())
    }

    fn sink_failed(&mut self, cause: BoxError) -> Error {
        self.worker.sink_failures = self.worker.sink_failures.saturating_add(1);
        Error::caused(ErrorKind::Sink, "the sink failed", cause)
    }
}

impl Held {
    #[inline]
    fn add(&mut self, message: &Delivery, share: Share) {
        match share {
            Share::Whole => {}
            Share::Part => return,
            Share::Rejected => self.unparsable += 1,
        }
        self.last_tag = message.view().delivery_tag;
        self.messages += 1;
        self.bytes += message.body().len();
    }
}

#[inline]
fn id_of(message: &Delivery) -> Option<&[u8]> {
    let id = message.properties().message_id().ok().flatten()?;
    (!id.is_empty()).then_some(id)
}

pub(super) fn queue_of(run: &Run, consumer_tag: &[u8]) -> String {
    run.topology.name(String::from_utf8_lossy(consumer_tag))
}
