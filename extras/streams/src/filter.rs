//! Filter values, which producers attach and consumers check.

use std::{collections::HashSet, sync::Arc};

use harewire_codec::message::Message;

/// Finds a message's filter value.
pub(crate) type Extractor = Arc<dyn for<'m> Fn(Message<'m>) -> Option<&'m [u8]> + Send + Sync>;

/// The exact check after the broker's Bloom filter.
#[derive(Clone)]
pub(crate) struct Filter {
    pub(crate) values: HashSet<Vec<u8>>,
    pub(crate) match_unfiltered: bool,
    pub(crate) extract: Extractor,
}

impl Filter {
    pub(crate) fn accepts(&self, record: &[u8]) -> bool {
        match (self.extract)(Message::from_bytes(record)) {
            None | Some([]) => self.match_unfiltered,
            Some(value) => self.values.contains(value),
        }
    }
}
