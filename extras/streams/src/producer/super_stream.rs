//! Producing to a super stream.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use harewire_client::pace;
use harewire_codec::message::Publishable;
use harewire_codec::stream::{command, partition_for};
use harewire_recovery::lock;

use super::partition::Partition;
use super::routing::{Routing, Rule};
use super::{DeduplicatingProducer, Produce, ProducerCounters, Receipt, Receipts};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::{Error, ErrorKind};

/// A producer of the kind `P` on each partition of a super stream.
///
/// Each partition recovers, applies backpressure and ends independently. Dropping it drains and
/// closes them all in the background.
///
/// ```no_run
/// use harewire_streams::{Routing, codec::message::Data};
///
/// # async fn run(environment: harewire_streams::Environment) -> Result<(), harewire_streams::Error> {
/// let producer = environment.producer().open_super_stream("orders", Routing::hash()).await?;
/// // Messages with one key go to one partition, and so keep their order.
/// producer.send("customer-7", Data(b"two coffees")).await?;
/// producer.send("customer-7", Data(b"make that three")).await?;
/// producer.close().await?;
/// # Ok(())
/// # }
/// ```
pub struct SuperStreamProducer<P> {
    cluster: Arc<Cluster>,
    name: String,
    routing: Routing,
    producers: Vec<P>,
    partitions: Vec<Arc<Partition>>,
    /// Only keys that are bound are kept, so it cannot outgrow the bindings.
    bindings: Mutex<HashMap<String, Arc<[usize]>>>,
}

enum Route {
    One([usize; 1]),
    Bound(Arc<[usize]>),
}

impl Route {
    fn indexes(&self) -> &[usize] {
        match self {
            Self::One(index) => index,
            Self::Bound(indexes) => indexes,
        }
    }
}

impl<P> SuperStreamProducer<P> {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        name: &str,
        routing: Routing,
        partitions: Vec<Arc<Partition>>,
        wrap: fn(Arc<Partition>) -> P,
    ) -> Self {
        let producers = partitions.iter().cloned().map(wrap).collect();
        let (name, bindings) = (name.into(), Mutex::default());
        Self { cluster, name, routing, producers, partitions, bindings }
    }

    /// Returns each partition's producer, in the broker's order. Each has its own ids and sequence.
    ///
    /// A partition with several binding keys is listed once for each, with the same producer.
    pub fn partitions(&self) -> &[P] {
        &self.producers
    }

    /// Returns the producers that `key` leads to, for instance to send one a batch. Only a binding
    /// key can lead to several.
    ///
    /// Safe to cancel.
    pub async fn route(&self, key: &str) -> Result<Vec<&P>> {
        pace().await;
        Ok(self.find(key).await?.indexes().iter().map(|&index| &self.producers[index]).collect())
    }

    /// Sends a message to the partition that `key` leads to. If there are several, it counts as
    /// confirmed once all have confirmed it.
    ///
    /// Safe to cancel if there is one partition. Of several, some may have taken the message after
    /// a cancellation or an error.
    pub async fn send(&self, key: &str, message: impl Publishable) -> Result<Receipt> {
        self.send_as(key, None, message).await
    }

    /// Flushes every partition, and returns the first one's error.
    ///
    /// If cancelled, a failure may go unreported except in its receipt.
    pub async fn flush(&self) -> Result<()> {
        join_all(self.partitions.iter().map(|partition| partition.flush()))
            .await
            .into_iter()
            .collect()
    }

    /// Closes every partition, and returns the first one's error.
    ///
    /// If cancelled, the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        join_all(self.partitions.iter().map(|partition| partition.close()))
            .await
            .into_iter()
            .collect()
    }

    /// Returns the sum of the partitions' counters.
    pub fn counters(&self) -> ProducerCounters {
        let mut seen = HashSet::new();
        let distinct = self.partitions.iter().filter(|partition| seen.insert(&partition.stream));
        distinct.fold(ProducerCounters::default(), |sum, partition| sum + partition.counters())
    }

    async fn send_as(
        &self,
        key: &str,
        id: Option<u64>,
        message: impl Publishable,
    ) -> Result<Receipt> {
        let route = self.find(key).await?;
        if let &[index] = route.indexes() {
            return self.partitions[index].send(id, message).await;
        }
        let mut receipts = Vec::new();
        for &index in route.indexes() {
            receipts.push(self.partitions[index].send(id, &message).await?);
        }
        Ok(Receipt::all(receipts))
    }

    async fn find(&self, key: &str) -> Result<Route> {
        let count = self.partitions.len();
        let route = match &self.routing.0 {
            Rule::Hash => partition_for(key, count).map(|index| Route::One([index])),
            Rule::Custom(pick) => {
                Some(pick(key, count)).filter(|&i| i < count).map(|i| Route::One([i]))
            }
            Rule::BindingKey => {
                let known = lock(&self.bindings).get(key).cloned();
                match known {
                    Some(indexes) => Some(Route::Bound(indexes)),
                    None => Box::pin(self.ask(key)).await?.map(Route::Bound),
                }
            }
        };
        route.ok_or_else(|| {
            let message = format!("the key {key:?} leads to none of its {count} partitions");
            Error::new(ErrorKind::Unroutable, message).about(&self.name)
        })
    }

    async fn ask(&self, key: &str) -> Result<Option<Arc<[usize]>>> {
        let (routing_key, super_stream) = (key.into(), self.name.as_str().into());
        let request = command::Route { correlation_id: 0, routing_key, super_stream };
        let response = self.cluster.ask(request).await.map_err(|e| e.about(&self.name))?;
        let mut seen = HashSet::new();
        let indexes: Option<Arc<[usize]>> = (response.view().streams.iter())
            .filter(|stream| seen.insert(*stream))
            .map(|stream| self.partitions.iter().position(|partition| stream == &*partition.stream))
            .collect();
        let indexes = indexes.filter(|indexes| !indexes.is_empty());
        lock(&self.bindings).extend(indexes.clone().map(|indexes| (key.into(), indexes)));
        Ok(indexes)
    }
}

impl SuperStreamProducer<DeduplicatingProducer> {
    /// Like [`send`](Self::send), under an id that must rise within each partition.
    ///
    /// Cancelling has the same effect as on `send`.
    pub async fn send_with_id(
        &self,
        key: &str,
        id: u64,
        message: impl Publishable,
    ) -> Result<Receipt> {
        self.send_as(key, Some(id), message).await
    }
}

impl<P: Produce> Produce for SuperStreamProducer<P> {
    async fn produce(&self, key: &str, message: impl Publishable) -> Result<Receipt> {
        self.send(key, message).await
    }

    async fn flush(&self) -> Result<()> {
        Self::flush(self).await
    }

    async fn produce_with_id(
        &self,
        key: &str,
        id: u64,
        message: impl Publishable,
    ) -> Result<Receipt> {
        self.send_as(key, Some(id), message).await
    }

    async fn produce_batch(&self, key: &str, messages: &[impl Publishable]) -> Result<Receipts> {
        let mut batches = Vec::new();
        for &index in self.find(key).await?.indexes() {
            batches.push(self.partitions[index].send_batch(messages).await?);
        }
        Ok(Receipts::all(batches))
    }

    async fn produce_batch_with_ids(
        &self,
        key: &str,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        let mut batches = Vec::new();
        for &index in self.find(key).await?.indexes() {
            batches.push(self.partitions[index].send_batch_with_ids(messages).await?);
        }
        Ok(Receipts::all(batches))
    }

    async fn close(&self) -> Result<()> {
        Self::close(self).await
    }

    fn counters(&self) -> ProducerCounters {
        Self::counters(self)
    }

    fn last_confirmed_id(&self) -> Option<u64> {
        self.partitions.iter().map(|partition| partition.last_confirmed_id()).min().flatten()
    }
}

impl<P> fmt::Debug for SuperStreamProducer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SuperStreamProducer")
            .field("name", &self.name)
            .field("routing", &self.routing)
            .finish_non_exhaustive()
    }
}
