//! Counts of frames, messages and bytes.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;

use serde::Serialize;

use super::console::Console;
use super::json;
use super::place::{Peers, Place};
use crate::decode::frame::{Frame, Protocol, side_name};

/// A connection's table is printed and dropped when it ends, so memory follows the open ones.
pub(super) struct Summary {
    json: bool,
    /// By connection. An input that is not a capture has the key `None`.
    open: BTreeMap<Option<u64>, Table>,
    printed: u64,
    total: Counts,
}

struct Table {
    protocol: Protocol,
    /// In order of first appearance.
    kinds: Vec<Kind>,
}

#[derive(Serialize)]
struct Kind {
    from: Option<&'static str>,
    name: &'static str,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    frames: u64,
    messages: u64,
    bytes: u64,
}

impl Counts {
    fn add(&mut self, other: Self) {
        self.frames += other.frames;
        self.messages += other.messages;
        self.bytes += other.bytes;
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    connection: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<SocketAddr>,
    protocol: Protocol,
    #[serde(flatten)]
    counts: Counts,
    kinds: &'a [Kind],
}

impl Summary {
    pub(super) fn new(json: bool) -> Self {
        Self { json, open: BTreeMap::new(), printed: 0, total: Counts::default() }
    }

    pub(super) fn count(&mut self, place: &Place, frame: &Frame<'_>) {
        let Table { kinds, .. } = (self.open)
            .entry(place.moment.map(|moment| moment.connection))
            .or_insert_with(|| Table { protocol: frame.protocol(), kinds: Vec::new() });
        let (from, name) = (place.from.map(side_name), frame.name());
        let counts = Counts { frames: 1, messages: frame.messages(), bytes: place.len as u64 };
        // The kinds that carry the traffic come after those of the handshake.
        match kinds.iter_mut().rfind(|kind| kind.name == name && kind.from == from) {
            Some(kind) => kind.counts.add(counts),
            None => kinds.push(Kind { from, name, counts }),
        }
    }

    /// Prints the table of a connection that has ended.
    pub(super) fn close(
        &mut self,
        console: &mut Console,
        peers: Option<&Peers>,
    ) -> anyhow::Result<()> {
        let connection = peers.map(|peers| peers.connection);
        let Some(Table { protocol, mut kinds }) = self.open.remove(&connection) else {
            return Ok(());
        };
        kinds.sort_by_key(|kind| kind.from);
        let mut counts = Counts::default();
        kinds.iter().for_each(|kind| counts.add(kind.counts));
        self.total.add(counts);
        self.printed += 1;

        if self.json {
            let (client, server) = peers.map(|peers| (peers.client, peers.server)).unzip();
            let line = Line { connection, client, server, protocol, counts, kinds: &kinds };
            return json::line(console, &line);
        }
        if self.printed > 1 {
            writeln!(console)?;
        }
        if let Some(Peers { connection, client, server, .. }) = peers {
            write!(console, "#{connection}  {client} → {server}  ")?;
        }
        writeln!(console, "{}", protocol.title())?;
        writeln!(
            console,
            "  {:<42}{:>11}{:>11}{:>13}",
            "from    kind", "frames", "messages", "bytes"
        )?;
        for kind in &kinds {
            row(console, &format!("  {:<8}{}", kind.from.unwrap_or("?"), kind.name), kind.counts)?;
        }
        row(console, "  total", counts)
    }

    pub(super) fn finish(&mut self, console: &mut Console) -> anyhow::Result<()> {
        self.close(console, None)?;
        if self.printed > 1 && !self.json {
            writeln!(console)?;
            row(console, &format!("{} connections", self.printed), self.total)?;
        }
        Ok(())
    }
}

fn row(console: &mut Console, label: &str, counts: Counts) -> anyhow::Result<()> {
    let Counts { frames, messages, bytes } = counts;
    Ok(writeln!(console, "{label:<44} {frames:>10} {messages:>10} {bytes:>12}")?)
}
