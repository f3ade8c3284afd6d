//! Checking that a partition which was handed over has a new active member.
//!
//! If members come or go during a handover, the broker's choice can fall back on the member that is
//! stepping down. RabbitMQ 4.1.2 to 4.3.3 then tells nobody, and the partition is never read again.
//! The protocol cannot show that, so a member that steps down stores a notice, which its successor
//! clears. If nobody does, it subscribes anew, and the broker chooses again.

use std::hash::{BuildHasher, RandomState};
use std::{ops::Range, time::Duration};

use harewire_codec::stream::command;
use tokio::time::Instant;

use super::kept_start::side_name;
use super::partition::Partition;
use crate::error::Result;
use crate::node::Node;

const AFFECTED_VERSIONS: Range<&[u32]> = &[4, 1, 2]..&[4, 3, 4];
/// What is stored while there is no notice. A notice is any higher value. Both lie above every
/// real offset, so that retention never drops them.
const TAKEN: u64 = 1 << 62;
/// The timeout doubles each time that it expires, or busy members could pass a partition around for
/// ever.
const MIN_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Notice<'p> {
    stream: &'p str,
    /// `None` outside a super stream's group, where no partition is handed over while its member stays.
    name: Option<String>,
    /// Our notice, and when to look whether it is still there.
    pub(super) posted: Option<(u64, Instant)>,
    timeout: Duration,
}

impl<'p> Notice<'p> {
    pub(super) fn new(Partition { settings, source, .. }: &'p Partition) -> Self {
        let group = settings.name.as_deref().filter(|_| source.super_stream.is_some());
        let name = group.map(|group| side_name("harewire.handover.", group));
        Self { stream: &source.stream, name, posted: None, timeout: MIN_TIMEOUT }
    }

    /// Stores a notice. Call it just before the answer that lets the next member start.
    pub(super) fn post(&mut self, node: &Node) -> Result<()> {
        let version = node.connection.negotiated().server_properties.view().get("version");
        if self.name.is_none() || !is_affected(&version.unwrap_or_default().to_string()) {
            return Ok(());
        }
        let notice = TAKEN + 1 + (RandomState::new().hash_one(()) >> 32);
        self.posted = Some((notice, Instant::now() + self.timeout));
        self.store(notice, node)
    }

    /// Clears any notice. This is done on every version, since nodes differ during an upgrade.
    pub(super) async fn clear(&mut self, node: &Node) -> Result<()> {
        self.posted = None;
        match self.read(node).await? {
            Some(notice) if notice != TAKEN => self.store(TAKEN, node),
            _ => Ok(()),
        }
    }

    /// Returns whether our notice is still there, now that its time is up.
    pub(super) async fn is_unanswered(&mut self, node: &Node) -> Result<bool> {
        let Some((notice, _)) = self.posted.take() else { return Ok(false) };
        let is_unanswered = self.read(node).await? == Some(notice);
        self.timeout = if is_unanswered { MAX_TIMEOUT.min(2 * self.timeout) } else { MIN_TIMEOUT };
        Ok(is_unanswered)
    }

    async fn read(&self, node: &Node) -> Result<Option<u64>> {
        let Some(name) = &self.name else { return Ok(None) };
        node.stored_offset(name, self.stream).await
    }

    fn store(&self, offset: u64, node: &Node) -> Result<()> {
        let (reference, stream) = (self.name.as_deref().unwrap_or("").into(), self.stream.into());
        node.connection.try_send(command::StoreOffset { reference, stream, offset })?;
        Ok(())
    }
}

/// A version that cannot be read counts as affected.
fn is_affected(version: &str) -> bool {
    let numbers = version.split(['.', '-', '+']).take(3).map(str::parse);
    let numbers: Result<Vec<u32>, _> = numbers.collect();
    numbers.ok().is_none_or(|numbers| AFFECTED_VERSIONS.contains(&numbers.as_slice()))
}

#[test]
fn only_some_versions_need_the_notice() {
    assert!(["4.1.2", "4.2.5", "4.3.3+1.gabc", ""].into_iter().all(is_affected));
    assert!(!["3.13.7", "4.1.1", "4.3.4", "4.10.0-rc.1"].into_iter().any(is_affected));
}
