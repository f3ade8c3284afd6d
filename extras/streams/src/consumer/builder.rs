//! Describing a consumer.

use std::collections::HashSet;
use std::{fmt, sync::Arc, time::Duration};

use harewire_codec::message::Message;

use super::settings::{Settings, Source, needs_name};
use crate::arguments::check_name;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::filter::Filter;
use crate::sync::bounded;
use crate::{Consumer, Error, PartitionState, Start};

/// Describes a [`Consumer`].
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
        let (name, store_every, filter, listener) = Default::default();
        Self {
            cluster: cluster.clone(),
            streams: Vec::new(),
            super_streams: Vec::new(),
            match_unfiltered: false,
            settings: Settings { name, is_group: false, store_every, credit: 4, filter, listener },
        }
    }

    /// Reads a stream. For a partition of a [`super_stream`](Self::super_stream) that is read too,
    /// this gives it a start of its own.
    pub fn stream(mut self, stream: &str, start: Start) -> Self {
        self.streams.push((stream.into(), start));
        self
    }

    /// Reads every partition that a super stream has when the consumer is opened.
    pub fn super_stream(mut self, super_stream: &str, start: Start) -> Self {
        self.super_streams.push((super_stream.into(), start));
        self
    }

    /// The name that offsets are stored under, and that of the group.
    pub fn name(mut self, name: &str) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Stores the [marked](crate::Record::mark_processed) offsets this often, and on closing.
    /// Each store adds a small entry to the stream, so think in seconds.
    pub fn store_every(mut self, interval: Duration) -> Self {
        self.settings.store_every = Some(bounded(interval).max(Duration::from_millis(1)));
        self
    }

    /// Joins the group of this consumer's name, in which each partition has one active member at a
    /// time. It needs RabbitMQ 3.11.
    ///
    /// A member stores what was marked before it gives a partition up or closes. The next goes on
    /// after the stored offset, and uses its own start only if there is none.
    pub fn single_active(mut self) -> Self {
        self.settings.is_group = true;
        self
    }

    /// How many chunks may wait for each partition. Default: 4. More helps over a slow network or
    /// with small chunks; a chunk can be several megabytes.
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
        let values = values.into_iter().map(|value| value.as_ref().into()).collect();
        let extract = Arc::new(extract);
        self.settings.filter = Some(Filter { values, match_unfiltered: false, extract });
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
            for stream in self.cluster.partitions(&name).await? {
                let own = self.streams.iter().position(|(own, _)| *own == stream);
                let start = own.map_or_else(|| start.clone(), |own| self.streams.remove(own).1);
                sources.push(Source { stream, super_stream: Some(name.clone()), start });
            }
        }
        let plain = |(stream, start)| Source { stream, super_stream: None, start };
        sources.extend(self.streams.into_iter().map(plain));
        let mut seen = HashSet::new();
        if let Some(again) = sources.iter().find(|source| !seen.insert(&source.stream)) {
            return Err(Error::invalid("it is given twice").about(&again.stream));
        }
        Consumer::open(self.cluster, self.settings, sources).await
    }

    fn check(&self) -> Result<()> {
        let Settings { name, is_group, store_every, filter, .. } = &self.settings;
        let mut starts = self.streams.iter().chain(&self.super_streams).map(|(_, start)| start);
        if starts.clone().next().is_none() {
            return Err(Error::invalid("a consumer needs a stream"));
        }
        if filter.as_ref().is_some_and(|f| f.values.is_empty() || f.values.contains(&[][..])) {
            return Err(Error::invalid("a filter needs values, and none of them empty"));
        }
        let resumes = starts.any(|start| matches!(start, Start::Stored { .. }));
        match name {
            Some(name) => check_name("a consumer's name", name),
            None if resumes || *is_group || store_every.is_some() => Err(needs_name()),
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
