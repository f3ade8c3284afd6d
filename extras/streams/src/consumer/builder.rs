//! Building a consumer.

use std::collections::HashSet;
use std::{fmt, sync::Arc, time::Duration};

use harewire_codec::message::Message;
use harewire_recovery::bounded;

use super::handover::MAX_HANDOVER;
use super::settings::{Settings, Source, needs_name};
use crate::arguments::check_name;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::filter::{self, Filter};
use crate::{Assigned, Consumer, Error, Gap, PartitionState, Revoked, Start};

/// The settings of a [`Consumer`].
#[derive(Clone)]
#[must_use]
pub struct ConsumerBuilder {
    cluster: Arc<Cluster>,
    streams: Vec<(String, Start)>,
    super_streams: Vec<(String, Start)>,
    match_unfiltered: bool,
    settings: Settings,
}

impl ConsumerBuilder {
    pub(crate) fn new(cluster: &Arc<Cluster>) -> Self {
        Self {
            cluster: cluster.clone(),
            streams: Vec::new(),
            super_streams: Vec::new(),
            match_unfiltered: false,
            settings: Settings::new(),
        }
    }

    /// Reads a stream. For a partition of a [`super_stream`](Self::super_stream) that is read too,
    /// this overrides its start.
    pub fn stream(mut self, stream: &str, start: Start) -> Self {
        self.streams.push((stream.into(), start));
        self
    }

    /// Reads every partition that a super stream has when the consumer is opened.
    pub fn super_stream(mut self, super_stream: &str, start: Start) -> Self {
        self.super_streams.push((super_stream.into(), start));
        self
    }

    /// Sets the name that offsets are stored under, which is also the name of the group.
    ///
    /// A named consumer stores its [marks](crate::Record::mark_processed) by time and on closing, and
    /// resumes after the stored offset. Until there is one it uses the start of its first run, which
    /// the broker keeps. Only a plain [`Start::Offset`] overrides that start.
    pub fn name(mut self, name: &str) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Sets how often the [marked](crate::Record::mark_processed) offsets are stored. Default:
    /// 5 seconds. Each store adds a small entry to the stream, so keep this at a second or more.
    pub fn store_every(mut self, interval: Duration) -> Self {
        self.settings.store_every = Some(bounded(interval).max(Duration::from_millis(1)));
        self
    }

    /// Also stores a partition's [marked](crate::Record::mark_processed) offset whenever it has
    /// moved on by `count`.
    pub fn store_after(mut self, count: u64) -> Self {
        self.settings.store_after = count.max(1);
        self
    }

    /// Joins the group of this consumer's name, in which each partition has one active member at a
    /// time. It needs RabbitMQ 3.11.
    ///
    /// Before a member releases a partition or closes, it [waits](Self::handover_timeout) for the
    /// records that it has yielded and stores their marks. The next goes on after the stored offset.
    pub fn single_active(mut self) -> Self {
        self.settings.is_group = true;
        self
    }

    /// Ends each partition after the records that it has when the consumer is opened, so that the
    /// consumer's stream ends. A group's member leaves a partition when it has read that far.
    pub fn until_end(mut self) -> Self {
        self.settings.is_until_end = true;
        self
    }

    /// Sets how long a group's member that releases a partition waits for the records that it has
    /// yielded to be marked or dropped, and how long a hook may take. Default: 10 seconds.
    ///
    /// The next member reads again what is unfinished by then. More than 40 seconds is an error,
    /// since a broker drops a member that keeps it waiting for a minute.
    pub fn handover_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handover_timeout = timeout;
        self
    }

    /// Awaits `hook` before a partition is read: in a group each time that it becomes this
    /// member's, and otherwise once, on opening. If the hook returns a start, reading begins there,
    /// whatever is stored.
    ///
    /// If the hook fails, panics or outlasts the [`handover_timeout`](Self::handover_timeout), the
    /// partition is [`Recovering`](PartitionState::Recovering) and is assigned anew.
    ///
    /// ```
    /// # use harewire_streams::{ConsumerBuilder, Start};
    /// # async fn last_offset_in_database(_: &str) -> std::io::Result<Option<u64>> { Ok(None) }
    /// # fn describe(builder: ConsumerBuilder) -> ConsumerBuilder {
    /// builder.on_assigned(|partition| async move {
    ///     let last = last_offset_in_database(&partition.stream).await?;
    ///     Ok(last.map(|offset| Start::Offset(offset + 1)))
    /// })
    /// # }
    /// ```
    pub fn on_assigned<F>(mut self, hook: impl Fn(Assigned) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Start>, Box<dyn std::error::Error + Send + Sync>>>,
        F: Send + 'static,
    {
        self.settings.on_assigned = Some(Arc::new(move |partition| Box::pin(hook(partition))));
        self
    }

    /// Awaits `hook` once after each assignment, before the partition is released: in a handover,
    /// on closing, or after a group's member has [lost](Revoked::is_lost) it. Marks that the hook
    /// makes are stored, unless the partition was lost.
    ///
    /// No more of the partition's records are yielded by then. The hook is called once those that
    /// the application holds are marked or dropped, or the application asks the consumer for more,
    /// or half of the [`handover_timeout`](Self::handover_timeout) has passed. It is cancelled at
    /// the full timeout.
    ///
    /// The hook may discard records: the next assignment resumes after the stored offset, even if
    /// the partition comes back to this member.
    pub fn on_revoked<F>(mut self, hook: impl Fn(Revoked) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.settings.on_revoked = Some(Arc::new(move |partition| Box::pin(hook(partition))));
        self
    }

    /// Sets how many chunks may wait for each partition. Default: 4. More helps over a slow network
    /// or with small chunks; a chunk can be several megabytes.
    pub fn credit(mut self, chunks: u16) -> Self {
        self.settings.credit = chunks;
        self
    }

    /// Yields only the messages in which `extract` finds one of `values`.
    ///
    /// From 3.13 the broker leaves out most chunks without those filter values. What it sends is
    /// checked here, exactly.
    pub fn filter(
        mut self,
        values: impl IntoIterator<Item: AsRef<[u8]>>,
        extract: impl for<'m> Fn(Message<'m>) -> Option<&'m [u8]> + Send + Sync + 'static,
    ) -> Self {
        self.settings.filter = Some(Filter::new(values, filter::borrowed(extract)));
        self
    }

    /// Like [`filter`](Self::filter), for a value that has to be computed, such as a `String`.
    pub fn computed_filter<V: Into<Vec<u8>>>(
        mut self,
        values: impl IntoIterator<Item: AsRef<[u8]>>,
        compute: impl Fn(Message<'_>) -> Option<V> + Send + Sync + 'static,
    ) -> Self {
        self.settings.filter = Some(Filter::new(values, filter::computed(compute)));
        self
    }

    /// Lets messages with no filter value through the [`filter`](Self::filter) too.
    pub fn match_unfiltered(self) -> Self {
        Self { match_unfiltered: true, ..self }
    }

    /// Calls `listener` with a partition's name whenever its state changes. It must not block.
    pub fn on_state(
        mut self,
        listener: impl Fn(&str, &PartitionState) + Send + Sync + 'static,
    ) -> Self {
        self.settings.listener = Some(Arc::new(listener));
        self
    }

    /// Calls `listener` with a partition's name when retention has removed records that were due,
    /// instead of yielding an [`Expired`](crate::ErrorKind::Expired) error. It must not block.
    pub fn on_gap(mut self, listener: impl Fn(&str, &Gap) + Send + Sync + 'static) -> Self {
        self.settings.on_gap = Some(Arc::new(listener));
        self
    }

    /// Subscribes to every partition. From then on each start is fixed, whatever fails.
    ///
    /// Safe to cancel.
    pub async fn open(mut self) -> Result<Consumer> {
        self.check()?;
        if let Some(filter) = &mut self.settings.filter {
            filter.match_unfiltered = self.match_unfiltered;
        }
        let mut sources = Vec::new();
        for (name, start) in self.super_streams {
            // A partition is listed once for each of its binding keys.
            let (mut partitions, mut seen) =
                (self.cluster.partitions(&name).await?, HashSet::new());
            partitions.retain(|stream| seen.insert(stream.clone()));
            for stream in partitions {
                let own = self.streams.iter().position(|(own, _)| *own == stream);
                let start = own.map_or_else(|| start.clone(), |own| self.streams.remove(own).1);
                sources.push(Source { stream, super_stream: Some(name.clone()), start });
            }
        }
        let plain = |(stream, start)| Source { stream, super_stream: None, start };
        sources.extend(self.streams.into_iter().map(plain));
        let mut seen = HashSet::new();
        // A stream's name is all that tells records, marks and pauses apart.
        if let Some(again) = sources.iter().find(|source| !seen.insert(&source.stream)) {
            return Err(Error::invalid("it is listed twice").about(&again.stream));
        }
        Consumer::open(self.cluster, self.settings, sources).await
    }

    fn check(&self) -> Result<()> {
        let Settings { name, handover_timeout, filter, store_every, store_after, .. } =
            &self.settings;
        let mut starts = self.streams.iter().chain(&self.super_streams).map(|(_, start)| start);
        if starts.clone().next().is_none() {
            return Err(Error::invalid("a consumer needs a stream"));
        }
        // On the wire an empty value means none, and no values mean no filter.
        if filter.as_ref().is_some_and(|f| f.values.is_empty() || f.values.contains(&[][..])) {
            return Err(Error::invalid("a filter needs values, and none of them empty"));
        }
        if *handover_timeout > MAX_HANDOVER {
            return Err(Error::invalid(format!("a handover may take at most {MAX_HANDOVER:?}")));
        }
        let resumes = starts.any(|start| matches!(start, Start::Stored { .. }));
        let stores = self.settings.is_group || store_every.is_some() || *store_after < u64::MAX;
        match name {
            Some(name) => check_name("a consumer's name", name),
            None if resumes || stores => Err(needs_name()),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder")
            .field("streams", &self.streams)
            .field("super_streams", &self.super_streams)
            .finish_non_exhaustive()
    }
}
