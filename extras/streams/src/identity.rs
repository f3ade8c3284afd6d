//! Telling a stream from a later one of the same name.
//!
//! The protocol has no stream identity, and announces a deletion just as it does a restart. So after
//! a recovery, a chunk that was seen before is fetched again and must be the same.

use harewire_codec::stream::{ChunkHeader, OffsetSpec};

use crate::error::Result;
use crate::node::Node;
use crate::{Error, ErrorKind, StreamStats};

/// A race with a failover or with retention does not repeat this many times in a row.
const MAX_MISMATCHES: u8 = 4;

#[derive(Default)]
pub(crate) struct Identity {
    /// A committed chunk of the stream.
    pub(crate) anchor: Option<ChunkHeader>,
    /// Consecutive signs of a replaced stream that a race could also explain.
    mismatches: u8,
}

impl Identity {
    /// Fetches an anchor if there is none and the stream has a committed chunk.
    pub(crate) async fn fetch_anchor(&mut self, node: &Node, stream: &str) -> Result<()> {
        if self.anchor.is_none() {
            match node.last_chunk(stream).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                found => self.anchor = found?,
            }
        }
        Ok(())
    }

    /// Fails unless `node` has the anchor, or retention has removed it.
    pub(crate) async fn verify(
        &mut self,
        node: &Node,
        stream: &str,
        stats: Option<StreamStats>,
        is_leader: bool,
    ) -> Result<()> {
        let first_kept = stats.and_then(|stats| stats.first_chunk_id);
        self.anchor.take_if(|anchor| first_kept > Some(anchor.first_offset()));
        let Some(anchor) = self.anchor else { return Ok(()) };
        let found = node.probe(stream, OffsetSpec::Offset(anchor.first_offset())).await?;
        self.compare(anchor, found, stats, is_leader)
    }

    fn compare(
        &mut self,
        anchor: ChunkHeader,
        found: Option<ChunkHeader>,
        stats: Option<StreamStats>,
        is_leader: bool,
    ) -> Result<()> {
        let key = |chunk: ChunkHeader| (chunk.first_offset(), chunk.timestamp(), chunk.crc());
        let (id, time, _) = key(anchor);
        let is_mismatch = match found.map(key) {
            Some(found) if found == key(anchor) => false,
            // Without statistics, retention is the likelier reason for a later chunk.
            Some((other, ..)) if other > id => stats.is_some(),
            Some((other, written, _)) if other == id || written > time => return Err(replaced()),
            _ if is_leader && stats.is_some_and(|stats| stats.last_chunk_id < Some(id)) => true,
            _ => return Err(Error::unavailable("the node is behind")),
        };
        self.mismatches = if is_mismatch { self.mismatches + 1 } else { 0 };
        match self.mismatches {
            0 => Ok(()),
            MAX_MISMATCHES.. => Err(replaced()),
            _ => Err(Error::unavailable("it lacks what was read from it")),
        }
    }
}

pub(crate) fn replaced() -> Error {
    Error::deleted("it was deleted and created again")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the outcomes of finding the same chunk four times, with the anchor at offset 20.
    fn find(found: Option<(u64, i64)>, last: u64, is_leader: bool) -> [Option<ErrorKind>; 4] {
        let (mut identity, anchor) = (Identity::default(), ChunkHeader::new(20, 500));
        let found = found.map(|(id, time)| ChunkHeader::new(id, time));
        let stats = Some(StreamStats { last_chunk_id: Some(last), ..Default::default() });
        [(); 4].map(|()| identity.compare(anchor, found, stats, is_leader).err().map(|e| e.kind()))
    }

    #[test]
    fn a_replica_that_is_behind_is_waited_for() {
        assert_eq!(find(Some((20, 500)), 20, false), [None; 4]);
        for found in [None, Some((10, 400))] {
            assert_eq!(find(found, 10, false), [Some(ErrorKind::Unavailable); 4]);
        }
    }

    #[test]
    fn another_stream_of_the_same_name_is_told_apart() {
        for other in [(0, 900), (15, 900), (20, 900)] {
            assert_eq!(find(Some(other), 90, false)[0], Some(ErrorKind::StreamDeleted));
        }
    }

    #[test]
    fn a_race_with_retention_or_a_failover_is_not_mistaken_for_deletion() {
        let expected = [Some(ErrorKind::Unavailable), Some(ErrorKind::StreamDeleted)];
        assert_eq!(find(Some((50, 900)), 90, false)[2..], expected);
        assert_eq!(find(None, 10, true)[2..], expected);
    }
}
