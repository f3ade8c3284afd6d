//! Telling a stream from a later one of the same name. There is no I/O here.
//!
//! The protocol gives a stream no identity, and announces a deletion just as it does a restart. So a
//! chunk that was seen before is fetched again, and must be the same.

use harewire_codec::stream::{ChunkHeader, OffsetSpec};

use crate::error::Result;
use crate::{Error, StreamStats};

/// What tells a chunk from that at the same offset in another stream of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor {
    pub(crate) id: u64,
    pub(crate) timestamp: i64,
    crc: u32,
}

impl From<ChunkHeader> for Anchor {
    fn from(chunk: ChunkHeader) -> Self {
        Self { id: chunk.first_offset(), timestamp: chunk.timestamp(), crc: chunk.crc() }
    }
}

/// What the first chunk of a subscription at an anchor turns out to be.
pub(crate) enum Likeness {
    Same,
    /// From a replica that is catching up.
    Earlier,
    /// The anchor is missing, through retention or because the stream is another.
    Later,
}

impl Anchor {
    /// Fails if `found` cannot be in the same stream.
    pub(crate) fn compare(self, found: Self) -> Result<Likeness> {
        if found == self {
            Ok(Likeness::Same)
        } else if found.id > self.id {
            Ok(Likeness::Later)
        } else if found.id < self.id && found.timestamp <= self.timestamp {
            Ok(Likeness::Earlier)
        } else {
            Err(replaced())
        }
    }

    /// Whether retention has spared it.
    pub(crate) fn is_kept(self, stats: StreamStats) -> bool {
        stats.first_chunk_id.is_some_and(|first| first <= self.id)
    }
}

/// Signs of a replaced stream that a race could also explain, in a row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Doubts(u8);

impl Doubts {
    /// Gives an error that is worth another attempt, until there have been too many.
    pub(crate) fn raise(&mut self) -> Error {
        self.0 += 1;
        // A race with a failover or with retention does not come out the same way four times.
        if self.0 < 4 { Error::unavailable("it lacks what was read from it") } else { replaced() }
    }
}

/// An anchor for a subscription that may never be sent a chunk. It is fetched by a probe: a plain
/// subscription for one chunk, which the application never sees.
#[derive(Default)]
pub(crate) struct Witness {
    anchor: Option<Anchor>,
    doubts: Doubts,
}

impl Witness {
    /// Where the probe starts, unless the stream is empty.
    pub(crate) fn begin(&mut self, stats: StreamStats) -> Option<OffsetSpec> {
        self.anchor.take_if(|anchor| stats.first_chunk_id > Some(anchor.id));
        match self.anchor {
            Some(anchor) => Some(OffsetSpec::Offset(anchor.id)),
            None => stats.committed_chunk_id.map(|_| OffsetSpec::Last),
        }
    }

    /// The chunk that the last probe found.
    pub(crate) fn anchor(&self) -> Option<Anchor> {
        self.anchor
    }

    /// Takes what the probe was sent, and says whether that proves the stream to be the same.
    pub(crate) fn handle_probe(
        &mut self,
        found: Option<Anchor>,
        stats: StreamStats,
    ) -> Result<bool> {
        let Some(anchor) = self.anchor else {
            self.anchor = found;
            return Ok(false);
        };
        match found.map(|found| anchor.compare(found)).transpose()? {
            Some(Likeness::Same) => {
                self.doubts = Doubts::default();
                Ok(true)
            }
            Some(Likeness::Later) => Err(self.doubts.raise()),
            _ if stats.committed_chunk_id >= Some(anchor.id) => Err(self.doubts.raise()),
            _ => Err(Error::unavailable("the node is behind")),
        }
    }
}

pub(crate) fn replaced() -> Error {
    Error::deleted("it was deleted and created again")
}
