//! Telling a stream that has forgotten a producer's name from a stream that was replaced.
//!
//! Either gives the name a sequence of 0. So a deduplicating producer fetches one chunk after its
//! first confirm, and looks for that chunk again when it is in doubt.

use std::sync::{Arc, OnceLock};

use harewire_client::stream::Event;
use harewire_codec::stream::OffsetSpec;

use super::partition::Partition;
use crate::error::Result;
use crate::identity::{Anchor, Doubts, replaced};
use crate::shared_connection::{Lease, Role, Tenant};
use crate::{Address, Error, ErrorKind};

/// How many producers' names a stream keeps when it starts a segment.
const NAMES_KEPT: u64 = 255;

/// What a deduplicating producer remembers of its stream.
#[derive(Default)]
pub(super) struct NameCheck {
    anchor: Option<Anchor>,
    doubts: Doubts,
}

impl NameCheck {
    /// Fetches the chunk once something is confirmed. It never returns, and after a failure the
    /// next attachment tries again.
    pub(super) async fn watch(&mut self, partition: &Partition, leader: &Address) -> Error {
        if self.anchor.is_none() && partition.settings.is_named() {
            partition.first_confirm().await;
            self.anchor = probe(partition, leader, OffsetSpec::Last).await.ok().flatten();
        }
        std::future::pending().await
    }

    /// Judges a stream that has no sequence for the name, though it confirmed messages under it.
    pub(super) async fn judge(
        &mut self,
        partition: &Partition,
        leader: &Address,
        lease: &Lease,
    ) -> Result<()> {
        let stats = lease.stats(&partition.stream).await?;
        // Each name that pushed ours out took an offset, in a segment before the last one.
        if stats.is_some_and(|stats| stats.last_chunk_id < Some(NAMES_KEPT)) {
            return Err(replaced());
        }
        let Some(anchor) = self.anchor else {
            return Err(Error::new(
                ErrorKind::Unconfirmed,
                format_args!(
                    "it no longer knows this producer's name: it was replaced, or {NAMES_KEPT} \
                     other names have been used since"
                ),
            ));
        };
        if stats.is_some_and(|stats| stats.first_chunk_id > Some(anchor.id)) {
            self.anchor = None;
        } else {
            match probe(partition, leader, OffsetSpec::Offset(anchor.id)).await? {
                Some(found) if found == anchor => {}
                Some(found) if found.id <= anchor.id => return Err(replaced()),
                // Without statistics, retention is the likelier reason for a later chunk.
                Some(_) if stats.is_none() => self.anchor = None,
                _ if stats.is_some_and(|stats| stats.committed_chunk_id < stats.last_chunk_id) => {
                    return Err(Error::unavailable("its end is not committed yet"));
                }
                _ => return Err(self.doubts.raise()),
            }
        }
        self.doubts = Doubts::default();
        tracing::warn!(
            stream = &*partition.stream,
            "the broker has forgotten this producer's name, so what is resent is not deduplicated"
        );
        Ok(())
    }
}

/// The first chunk that a subscription at `start` is sent, if the stream has one.
async fn probe(partition: &Partition, node: &Address, start: OffsetSpec) -> Result<Option<Anchor>> {
    let (Partition { cluster, stream, .. }, found) = (partition, Arc::new(Probe::default()));
    let lease = cluster.lease(Role::Consume, node, stream, found.clone(), false).await?;
    lease.probe(stream, start, cluster.timeout).await?;
    Ok(found.0.get().copied())
}

#[derive(Default)]
struct Probe(OnceLock<Anchor>);

impl Tenant for Probe {
    fn handle_event(&self, event: Event) -> Result<()> {
        if let Event::Delivery(deliver) = event {
            self.0.get_or_init(|| deliver.view().chunk().header().into());
        }
        Ok(())
    }
}
