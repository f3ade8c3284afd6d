//! Filter values, which producers attach and consumers check.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use harewire_codec::message::Message;

/// Finds a message's filter value. One that is empty means none, as it does on the wire.
pub(crate) type Extractor = Arc<dyn for<'m> Fn(Message<'m>) -> Cow<'m, [u8]> + Send + Sync>;

pub(crate) fn borrowed(
    extract: impl for<'m> Fn(Message<'m>) -> Option<&'m [u8]> + Send + Sync + 'static,
) -> Extractor {
    Arc::new(move |message| extract(message).unwrap_or_default().into())
}

pub(crate) fn computed<V: Into<Vec<u8>>>(
    compute: impl Fn(Message<'_>) -> Option<V> + Send + Sync + 'static,
) -> Extractor {
    Arc::new(move |message| compute(message).map(V::into).unwrap_or_default().into())
}

/// The exact check after the broker's Bloom filter.
#[derive(Clone)]
pub(crate) struct Filter {
    pub(crate) values: HashSet<Vec<u8>>,
    pub(crate) match_unfiltered: bool,
    pub(crate) extract: Extractor,
}

impl Filter {
    pub(crate) fn new(values: impl IntoIterator<Item: AsRef<[u8]>>, extract: Extractor) -> Self {
        let values = values.into_iter().map(|value| value.as_ref().into()).collect();
        Self { values, match_unfiltered: false, extract }
    }

    pub(crate) fn accepts(&self, record: &[u8]) -> bool {
        match &*(self.extract)(Message::from_bytes(record)) {
            [] => self.match_unfiltered,
            value => self.values.contains(value),
        }
    }
}
