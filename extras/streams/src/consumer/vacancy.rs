//! Making sure that a partition which was handed over has been taken by somebody.
//!
//! If members come or go during a handover, the broker's choice can fall back on the member that is
//! stepping down. RabbitMQ (from 4.1.2) then tells nobody, and the partition is never read again.
//! The protocol cannot show that, so a member that steps down stores a notice, which its successor
//! takes down. If nobody does, it subscribes anew, and the broker chooses again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use harewire_codec::stream::command;
use tokio::time::Instant;

use super::group_start::side_name;
use super::partition::Partition;
use crate::error::Result;
use crate::shared_connection::Lease;

/// What is stored while there is no notice. A notice is any higher value. Both lie above every
/// real offset, so that retention never drops them.
const TAKEN: u64 = 1 << 62;
/// The patience doubles each time that it runs out, or busy members could pass a partition around
/// for ever.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);
const MOST_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Vacancy {
    name: String,
    /// Our notice, and when to look whether it is still there.
    posted: Option<(u64, Instant)>,
    patience: Duration,
}

impl Vacancy {
    /// Only a super stream's partition is handed over while its member stays.
    pub(super) fn new(partition: &Partition) -> Option<Self> {
        let Partition { settings, source, .. } = partition;
        let group = settings.name.as_deref().filter(|_| settings.is_group)?;
        let name = side_name("harewire.handover.", group);
        source.super_stream.is_some().then_some(Self {
            name,
            posted: None,
            patience: LEAST_PATIENCE,
        })
    }

    /// Comes just before the answer that lets the next member start.
    pub(super) fn post(&mut self, partition: &Partition, lease: &Lease) -> Result<()> {
        let notice = TAKEN + 1 + (RandomState::new().hash_one(()) >> 32);
        self.posted = Some((notice, Instant::now() + self.patience));
        self.store(notice, partition, lease)
    }

    pub(super) async fn fill(&mut self, partition: &Partition, lease: &Lease) -> Result<()> {
        self.forget();
        match partition.stored_under(&self.name, lease).await? {
            Some(notice) if notice != TAKEN => self.store(TAKEN, partition, lease),
            _ => Ok(()),
        }
    }

    pub(super) fn forget(&mut self) {
        self.posted = None;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.posted.map(|(_, deadline)| deadline)
    }

    /// Whether our notice is still there, now that its time is up.
    pub(super) async fn is_unfilled(
        &mut self,
        partition: &Partition,
        lease: &Lease,
    ) -> Result<bool> {
        let Some((notice, _)) = self.posted.take() else { return Ok(false) };
        let is_unfilled = partition.stored_under(&self.name, lease).await? == Some(notice);
        self.patience =
            if is_unfilled { MOST_PATIENCE.min(2 * self.patience) } else { LEAST_PATIENCE };
        Ok(is_unfilled)
    }

    fn store(&self, offset: u64, partition: &Partition, lease: &Lease) -> Result<()> {
        let (reference, stream) = (self.name.as_str().into(), (&*partition.inbox.stream).into());
        lease.connection().try_send(command::StoreOffset { reference, stream, offset })?;
        Ok(())
    }
}
