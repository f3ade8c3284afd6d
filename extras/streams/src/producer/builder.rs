//! Building a producer.

use std::collections::HashMap;
use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use harewire_codec::message::Message;
use harewire_codec::stream::BatchBuilder;
use harewire_recovery::bounded;

use super::partition::Partition;
use super::settings::{Kind, Settings};
use super::task::Task;
use crate::arguments::check_name;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::{Error, PartitionState, Producer, Routing, SuperStreamProducer, filter, kind};

/// The settings of a producer of the kind `P`. On a super stream, each limit applies per partition.
#[must_use]
pub struct ProducerBuilder<P> {
    cluster: Arc<Cluster>,
    settings: Settings,
    wrap: fn(Arc<Partition>) -> P,
}

impl<P> ProducerBuilder<P> {
    pub(crate) fn new(cluster: &Arc<Cluster>, kind: Kind, wrap: fn(Arc<Partition>) -> P) -> Self {
        Self { cluster: cluster.clone(), settings: Settings::new(kind), wrap }
    }

    /// Sets how many messages `send` gathers into a batch. Default: 1000, rounded up to whole
    /// sub-entries.
    pub fn batch_size(mut self, messages: usize) -> Self {
        self.settings.batch_size = messages;
        self
    }

    /// Sets how many bytes `send` gathers into a batch. Default: 256 KiB. More than 1 GiB means 1
    /// GiB.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        // A block counts its messages in 32 bits.
        self.settings.batch_bytes = bytes.min(1 << 30);
        self
    }

    /// Sets how long `send` waits for a batch to fill. Default: 1 ms. More makes fuller batches
    /// when traffic is light, and delays each message by as much.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = bounded(linger);
        self
    }

    /// Makes senders wait while this many messages have no outcome. Default: 10,000, or four
    /// sub-entries if that is more. A larger batch is admitted alone.
    pub fn max_unconfirmed(mut self, messages: usize) -> Self {
        self.settings.max_unconfirmed = messages;
        self
    }

    /// Makes senders wait while this many bytes have no outcome. Default: 32 MiB.
    pub fn max_unconfirmed_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_unconfirmed_bytes = bytes;
        self
    }

    /// Sets how long a message is kept and resent before its outcome is unknown. Default: 2
    /// minutes, since a cluster with default settings takes over one to replace a frozen leader.
    pub fn confirm_timeout(mut self, timeout: Duration) -> Self {
        self.settings.confirm_timeout = bounded(timeout);
        self
    }

    /// Calls `listener` with a partition's name whenever its state changes. It must not block.
    pub fn on_state(
        mut self,
        listener: impl Fn(&str, &PartitionState) + Send + Sync + 'static,
    ) -> Self {
        self.settings.listener = Some(Arc::new(listener));
        self
    }

    /// Opens the producer on a stream.
    ///
    /// Safe to cancel.
    pub async fn open(self, stream: &str) -> Result<P> {
        let partition = self.start(&self.checked()?, stream);
        // If opening is cancelled, dropping this ends the task.
        let producer = (self.wrap)(partition.clone());
        partition.opened.wait().await.clone().map(|()| producer)
    }

    /// Opens a producer of this kind on each partition of a super stream.
    ///
    /// Safe to cancel.
    pub async fn open_super_stream(
        self,
        super_stream: &str,
        routing: Routing,
    ) -> Result<SuperStreamProducer<P>> {
        let settings = self.checked()?;
        let names = self.cluster.partitions(super_stream).await?;
        // A partition is listed once for each of its binding keys, and routing counts it so.
        let mut started = HashMap::new();
        let start =
            |name| started.entry(name).or_insert_with(|| self.start(&settings, name)).clone();
        let partitions = names.iter().map(String::as_str).map(start).collect();
        let producer =
            SuperStreamProducer::new(self.cluster, super_stream, routing, partitions, self.wrap);
        try_join_all(started.values().map(|it| async { it.opened.wait().await.clone() })).await?;
        Ok(producer)
    }

    fn start(&self, settings: &Arc<Settings>, stream: &str) -> Arc<Partition> {
        let partition = Partition::new(&self.cluster, settings, stream);
        tokio::spawn(Task(partition.clone()).run());
        partition
    }

    fn checked(&self) -> Result<Arc<Settings>> {
        match &self.settings.kind {
            Kind::Standard => {}
            Kind::Named(name) => check_name("a producer's name", name)?,
            Kind::SubBatch { size: 0, .. } => {
                return Err(Error::invalid("a sub-entry must hold at least one message"));
            }
            // This finds a compression that was not compiled in, before any message depends on it.
            Kind::SubBatch { compression, .. } => drop(BatchBuilder::new(*compression).finish()?),
        }
        // The timeout runs while a message gathers, so it would expire before it was written.
        if self.settings.confirm_timeout <= self.settings.linger {
            return Err(Error::invalid("the confirm timeout must be longer than the linger"));
        }
        Ok(Arc::new(self.settings.clone()))
    }
}

// The protocol has no filter values for sub-entries, so the third kind lacks these methods.
impl<K: kind::Filtering> ProducerBuilder<Producer<K>> {
    /// Sets each message's filter value to what `extract` finds in it. The broker does not deliver
    /// the value, so it has to be in the message for consumers to check it. This needs RabbitMQ
    /// 3.13.
    pub fn filter_value(
        mut self,
        extract: impl for<'m> Fn(Message<'m>) -> Option<&'m [u8]> + Send + Sync + 'static,
    ) -> Self {
        self.settings.filter = Some(filter::borrowed(extract));
        self
    }

    /// Like `filter_value`, for a value that has to be computed, such as a `String`. It must return
    /// the same value whenever it sees a message.
    pub fn computed_filter_value<V: Into<Vec<u8>>>(
        mut self,
        compute: impl Fn(Message<'_>) -> Option<V> + Send + Sync + 'static,
    ) -> Self {
        self.settings.filter = Some(filter::computed(compute));
        self
    }
}

impl<P> Clone for ProducerBuilder<P> {
    fn clone(&self) -> Self {
        Self { cluster: self.cluster.clone(), settings: self.settings.clone(), ..*self }
    }
}

impl<P> fmt::Debug for ProducerBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerBuilder").field("kind", &self.settings.kind).finish_non_exhaustive()
    }
}
