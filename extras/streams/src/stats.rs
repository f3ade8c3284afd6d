//! A stream's statistics.

use harewire_codec::stream::{List, command};

/// A stream's first and last chunks. A chunk's id is its first offset, and an empty stream has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamStats {
    /// The oldest chunk that is kept.
    pub first_chunk_id: Option<u64>,
    /// The newest chunk that a quorum has. It may hold only stored offsets, and never be delivered.
    pub committed_chunk_id: Option<u64>,
    /// The newest chunk that was written.
    pub last_chunk_id: Option<u64>,
}

impl StreamStats {
    pub(crate) fn new<'a>(stats: List<'a, command::Stat<'a>>) -> Self {
        let find = |name: &str| stats.iter().find(|stat| stat.key == name);
        let id = |stat: Option<command::Stat<'_>>| stat?.value.try_into().ok();
        let committed = find("committed_chunk_id");
        Self {
            first_chunk_id: id(find("first_chunk_id")),
            committed_chunk_id: id(committed),
            last_chunk_id: id(find("last_chunk_id").or(committed)),
        }
    }
}
