//! A consumer's sources and settings.

use std::time::Duration;

use harewire_codec::stream::MapBuf;

use super::hooks::{Assigned, Hook, Revoked, StartResult};
use super::start::Start;
use crate::Error;
use crate::error::Result;
use crate::filter::Filter;
use crate::gap::GapListener;
use crate::node::ALL_CHUNKS;
use crate::state::Listener;

#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) stream: String,
    pub(super) super_stream: Option<String>,
    pub(super) start: Start,
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) name: Option<String>,
    pub(super) is_group: bool,
    pub(super) is_until_end: bool,
    pub(super) store_every: Option<Duration>,
    /// `u64::MAX` for never.
    pub(super) store_after: u64,
    pub(super) handover_timeout: Duration,
    pub(super) credit: u16,
    pub(super) filter: Option<Filter>,
    pub(super) listener: Option<Listener>,
    pub(super) on_gap: Option<GapListener>,
    pub(super) on_assigned: Option<Hook<Assigned, StartResult>>,
    pub(super) on_revoked: Option<Hook<Revoked, ()>>,
}

impl Settings {
    pub(super) fn new() -> Self {
        let handover_timeout = Duration::from_secs(10);
        Self { store_after: u64::MAX, handover_timeout, credit: 4, ..Self::default() }
    }

    /// Returns the properties of a subscription to `source`.
    pub(super) fn properties(&self, source: &Source) -> Result<MapBuf> {
        let mut properties = MapBuf::new();
        if let Some(name) = &self.name {
            properties.push(("name", name))?;
        }
        if self.is_group {
            properties.push(("single-active-consumer", "true"))?;
            if let Some(super_stream) = &source.super_stream {
                properties.push(("super-stream", super_stream))?;
            }
        }
        if let Some(filter) = &self.filter {
            for (index, value) in filter.values.iter().enumerate() {
                properties.push((&format!("filter.{index}"), value))?;
            }
            properties.push(("match-unfiltered", &filter.match_unfiltered.to_string()))?;
        } else {
            properties.push(ALL_CHUNKS)?;
        }
        Ok(properties)
    }
}

pub(super) fn needs_name() -> Error {
    Error::invalid("stored offsets and groups need the consumer to have a name")
}
