//! Turning a partition's start, and what is stored under the consumer's name, into an offset.

use std::{ops::Range, sync::Arc, time::UNIX_EPOCH};

use harewire_codec::stream::OffsetSpec;

use super::kept_start::KeptStart;
use super::partition::Partition;
use super::position::{Position, offsets};
use crate::cluster::Role;
use crate::error::Result;
use crate::node::Node;
use crate::{Address, Error, Gap, Start};

/// Asks the broker where a partition starts.
pub(super) struct Resume<'a> {
    pub(super) partition: &'a Partition,
    /// The member that the partition is read from.
    pub(super) node: &'a Arc<Node>,
    pub(super) leader: Option<&'a Address>,
}

impl Resume<'_> {
    pub(super) async fn stored_offset(&self) -> Result<Option<u64>> {
        let Some(name) = &self.partition.settings.name else { return Ok(None) };
        self.node.stored_offset(name, self.partition.stream()).await
    }

    /// Fixes `start` as an offset, so that it means the same whenever it is used.
    pub(super) async fn resolve(&self, mut start: &Start) -> Result<Position> {
        while let Start::Stored { fallback } = start {
            start = fallback;
        }
        let stream = self.partition.stream();
        if let Start::Offset(offset) = *start {
            return Ok(Position::at(offset));
        } else if *start == Start::First {
            let stats = self.node.stats(stream).await?;
            let mut position = Position::at(stats.and_then(|it| it.first_chunk_id).unwrap_or(0));
            position.is_oldest = stats.is_none_or(|stats| stats.first_chunk_id.is_some());
            return Ok(position);
        }
        let (leader, last) = self.last_chunk().await?;
        Ok(match *start {
            Start::Last => {
                let found = leader.probe(stream, OffsetSpec::Last).await?;
                Position::at(found.map_or(last.start, |it| it.first_offset().min(last.start)))
            }
            Start::TimestampMillis(time) => {
                let found = leader.probe(stream, OffsetSpec::TimestampMillis(time)).await?;
                let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
                Position::at_time(time, found, last.end, now)
            }
            _ => Position::at(last.end),
        })
    }

    /// Returns the leader and the offsets of its last chunk. A replica may be far behind.
    pub(super) async fn last_chunk(&self) -> Result<(Arc<Node>, Range<u64>)> {
        let leader = self.leader().await?;
        let last = leader.last_chunk(self.partition.stream()).await?;
        Ok((leader, last.map_or(0..0, offsets)))
    }

    async fn leader(&self) -> Result<Arc<Node>> {
        match self.leader.ok_or_else(|| Error::unavailable("it has no leader"))? {
            leader if *leader == self.node.address => Ok(self.node.clone()),
            leader => self.partition.cluster.node(Role::Consume, leader, false).await,
        }
    }

    /// Stores `own` as the name's start unless it has one. This is done on each subscription, because
    /// a failover can lose what was stored just before it.
    ///
    /// Two members may both find none. Each resolved its start before it asked, and so before the
    /// other had opened, which makes either start early enough for both.
    pub(super) async fn keep_start(&self, own: &Position) -> Result<()> {
        let Partition { cluster, settings, source, .. } = self.partition;
        let (Some(name), stream) = (&settings.name, &source.stream) else { return Ok(()) };
        if self.kept_start().await?.is_some() {
            return Ok(());
        }
        let (name, start) = (KeptStart::name(name), own.to_kept().encode());
        match cluster.store_once(&name, stream, start, None).await {
            // Older brokers let only writers store. A fixed start is the same for each run anyway.
            Err(error) if source.start.is_fixed() => tracing::warn!(%error, "no start was stored"),
            stored => stored?,
        }
        if let Some(listener) = &settings.on_gap
            && (settings.is_group || matches!(source.start, Start::Stored { .. }))
            && self.stored_offset().await?.is_none()
            && let Some(stats) = self.node.stats(stream).await?
            && let Some(first_kept @ 1..) = stats.first_chunk_id
        {
            listener(stream, &Gap::NoStoredOffset { first_kept });
        }
        Ok(())
    }

    /// Returns the position after the `stored` offset, or else the kept start, or else `own`.
    pub(super) async fn resume(&self, stored: Option<u64>, own: &Position) -> Result<Position> {
        let Partition { settings, source, .. } = self.partition;
        let kept = self.kept_start().await?;
        if let Some(offset) = stored {
            let mut position = Position::at(offset.saturating_add(1));
            if let (Some(KeptStart::Offset(due)), Some(_)) = (kept, &settings.filter) {
                position.skipped_to = due;
            }
            return Ok(position);
        }
        let is_overridden = matches!(source.start, Start::Offset(_));
        Ok(match kept.filter(|&kept| !is_overridden && kept != own.to_kept()) {
            None => own.clone(),
            Some(KeptStart::Offset(offset)) => Position::at(offset),
            Some(KeptStart::TimestampMillis(time)) => self.resume_at(time).await?,
            Some(KeptStart::After(id)) => {
                let found = self.node.probe(&source.stream, OffsetSpec::Offset(id)).await?;
                let found = found.map(offsets).filter(|found| found.start == id);
                Position::at(found.map_or(id + 1, |found| found.end))
            }
        })
    }

    /// Returns the position of a kept start that is a time. If even the oldest chunk is that recent,
    /// any that has expired may have been too, so every offset is due.
    async fn resume_at(&self, time: i64) -> Result<Position> {
        let position = self.resolve(&Start::TimestampMillis(time)).await?;
        let oldest =
            self.leader().await?.probe(self.partition.stream(), OffsetSpec::Offset(0)).await?;
        let is_recent = oldest.is_some_and(|oldest| oldest.timestamp() >= time);
        Ok(if is_recent { Position::at(0) } else { position })
    }

    async fn kept_start(&self) -> Result<Option<KeptStart>> {
        let Some(name) = &self.partition.settings.name else { return Ok(None) };
        let kept = self.node.stored_offset(&KeptStart::name(name), self.partition.stream()).await?;
        Ok(kept.and_then(KeptStart::decode))
    }
}
