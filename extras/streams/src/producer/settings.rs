//! A producer's settings.

use std::time::Duration;

use harewire_codec::stream::Compression;

use crate::filter::Extractor;
use crate::state::Listener;

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Standard,
    Named(String),
    SubBatch { size: u16, compression: Compression },
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) kind: Kind,
    pub(super) batch_size: usize,
    pub(super) batch_bytes: usize,
    pub(super) linger: Duration,
    pub(super) max_unconfirmed: usize,
    pub(super) max_unconfirmed_bytes: usize,
    pub(super) confirm_timeout: Duration,
    pub(super) filter: Option<Extractor>,
    pub(super) listener: Option<Listener>,
}

impl Settings {
    pub(super) fn new(kind: Kind) -> Self {
        let entry = if let Kind::SubBatch { size, .. } = kind { usize::from(size) } else { 1 };
        Self {
            kind,
            batch_size: 1000_usize.next_multiple_of(entry.max(1)),
            batch_bytes: 256 << 10,
            linger: Duration::from_millis(1),
            max_unconfirmed: 10_000.max(4 * entry),
            max_unconfirmed_bytes: 32 << 20,
            confirm_timeout: Duration::from_secs(120),
            filter: None,
            listener: None,
        }
    }

    pub(super) fn is_named(&self) -> bool {
        matches!(self.kind, Kind::Named(_))
    }
}
