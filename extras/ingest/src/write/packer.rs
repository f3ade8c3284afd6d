//! Packing rows into messages, and spreading those over the shards.

use std::sync::Arc;

use harewire_client::codec::amqp::PropertyFields;

use super::outlet::Outlet;
use crate::error::Result;
use crate::topology::Topology;
use crate::{Format, Rows};

/// Rows are added to a message only up to this size, which is far below any broker's limit.
const MESSAGE_BYTES: usize = 256 * 1024;
/// A hash spreads few messages unevenly, so a small insert is cut into this many for each shard.
const MESSAGES_PER_SHARD: usize = 8;

/// Packs a writer's rows into messages, until an insert fails.
pub(super) struct Packer {
    pub(super) outlet: Outlet,
    shards: usize,
    /// Random, so that ids are unique across connections, processes and hosts.
    prefix: String,
    /// Random too, or writers that live for one message would all choose the same shard.
    next_shard: usize,
    published: u64,
}

impl Packer {
    pub(super) async fn open(topology: &Arc<Topology>) -> Result<Self> {
        let (outlet, shards) = Outlet::open(topology).await?;
        let random = uuid::Uuid::new_v4().as_u128();
        let (prefix, next_shard) = (format!("{random:032x}"), random as usize % shards);
        Ok(Self { outlet, shards, prefix, next_shard, published: 0 })
    }

    pub(super) async fn publish(&mut self, topology: &Topology, rows: &Rows) -> Result<()> {
        let settings = &topology.settings;
        let messages = match self.shards {
            2.. if topology.is_hashed() => self.shards * MESSAGES_PER_SHARD,
            shards => shards,
        };
        let most = match settings.row_delimiter {
            Some(_) => settings.rows_per_message.min(rows.len().div_ceil(messages)),
            None => 1,
        };
        let (mut body, mut packed) = (Vec::new(), 0);
        for row in rows.iter() {
            if packed == most || packed > 0 && body.len() + row.len() >= MESSAGE_BYTES {
                self.send(topology, &body).await?;
                body.clear();
                packed = 0;
            }
            body.extend_from_slice(row);
            body.extend(settings.row_delimiter);
            packed += 1;
        }
        if packed > 0 { self.send(topology, &body).await } else { Ok(()) }
    }

    async fn send(&mut self, topology: &Topology, body: &[u8]) -> Result<()> {
        self.published += 1;
        self.next_shard = (self.next_shard + 1) % self.shards;
        let (mut number, mut shard) = (itoa::Buffer::new(), itoa::Buffer::new());
        let id = [&self.prefix, "-", number.format(self.published)].concat();
        let content_type = match topology.settings.format {
            Format::JsonEachRow => "application/x-ndjson",
            Format::Csv => "text/csv",
            Format::Tsv => "text/tab-separated-values",
            Format::Raw => "application/octet-stream",
        };
        let properties = PropertyFields {
            content_type: Some(content_type.into()),
            delivery_mode: Some(2),
            message_id: Some(id.as_str().into()),
            ..Default::default()
        };
        // LavinMQ hashes the routing key whatever the exchange's arguments say.
        let key = if topology.is_hashed() { &id } else { shard.format(self.next_shard + 1) };
        self.outlet.send(&topology.sharder, key, properties, body).await
    }
}
