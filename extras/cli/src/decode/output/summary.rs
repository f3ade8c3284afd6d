//! Counts of frames, messages and bytes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::ptr;

use harewire_codec::stream::Side;
use serde::{Serialize, Serializer};

use super::console::Console;
use super::json;
use super::place::{Peers, Place};
use crate::decode::frame::{Frame, Protocol, side_name, title};

/// A connection's table is printed and dropped when it ends, so memory follows the open ones.
pub(super) struct Summary {
    json: bool,
    /// By connection. An input that is not a capture has the key `None`.
    open: BTreeMap<Option<u64>, Table>,
    /// The table that was last counted in, which is not in `open`.
    latest: Option<(Option<u64>, Table)>,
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
    #[serde(serialize_with = "serialize_side")]
    from: Option<Side>,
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

    fn columns(self) -> [u64; 3] {
        [self.frames, self.messages, self.bytes]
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
    protocol: &'static str,
    #[serde(flatten)]
    counts: Counts,
    kinds: &'a [Kind],
}

impl Summary {
    pub(super) fn new(json: bool) -> Self {
        Self { json, open: BTreeMap::new(), latest: None, printed: 0, total: Counts::default() }
    }

    #[inline]
    pub(super) fn count(&mut self, place: &Place, frame: &Frame<'_>) {
        let (connection, name) = (place.moment.map(|moment| moment.connection), frame.name());
        let counts = Counts { frames: 1, messages: frame.messages(), bytes: place.len as u64 };
        // Nearly every frame is of the same connection as the last, and of a kind that has come
        // before, with its name at the same address. The kinds that carry the traffic come after
        // those of the handshake.
        if let Some((_, table)) = self.latest.as_mut().filter(|(key, _)| *key == connection)
            && let Some(kind) =
                table.kinds.iter_mut().rfind(|it| ptr::eq(it.name, name) && it.from == place.from)
        {
            return kind.counts.add(counts);
        }
        self.count_any(connection, frame.protocol(), Kind { from: place.from, name, counts });
    }

    #[inline(never)]
    fn count_any(&mut self, connection: Option<u64>, protocol: Protocol, new: Kind) {
        let table = self.take(connection).unwrap_or(Table { protocol, kinds: Vec::new() });
        self.open.extend(self.latest.take());
        let (_, Table { kinds, .. }) = self.latest.insert((connection, table));
        match kinds.iter_mut().rfind(|kind| kind.name == new.name && kind.from == new.from) {
            Some(kind) => kind.counts.add(new.counts),
            None => kinds.push(new),
        }
    }

    fn take(&mut self, connection: Option<u64>) -> Option<Table> {
        let latest = self.latest.take_if(|(key, _)| *key == connection);
        latest.map(|(_, table)| table).or_else(|| self.open.remove(&connection))
    }

    /// Prints the table of a connection that has ended.
    pub(super) fn close(&mut self, console: &mut Console, peers: Option<&Peers>) {
        let connection = peers.map(|peers| peers.connection);
        let Some(Table { protocol, mut kinds }) = self.take(connection) else { return };
        kinds.sort_by_key(|kind| kind.from.map(side_name));
        let mut counts = Counts::default();
        kinds.iter().for_each(|kind| counts.add(kind.counts));
        self.total.add(counts);
        self.printed += 1;

        if self.json {
            let (client, server) = peers.map(|peers| (peers.client, peers.server)).unzip();
            let protocol = if protocol == Protocol::Amqp { "amqp" } else { "stream" };
            let line = Line { connection, client, server, protocol, counts, kinds: &kinds };
            return json::write_line(console, &line).expect("counts and names are valid JSON");
        }
        let gap = if self.printed > 1 { "\n" } else { "" };
        let route = peers.map(|it| format!("#{}  {} → {}  ", it.connection, it.client, it.server));
        console.put(format!("{gap}{}{}\n", route.unwrap_or_default(), title(protocol)).as_bytes());
        row(console, "  from    kind", ["frames", "messages", "bytes"]);
        for Kind { from, name, counts } in kinds {
            row(console, &format!("  {:<8}{name}", from.map_or("?", side_name)), counts.columns());
        }
        row(console, "  total", counts.columns());
    }

    pub(super) fn finish(&mut self, console: &mut Console) {
        self.close(console, None);
        if self.printed > 1 && !self.json {
            console.put(b"\n");
            row(console, &format!("{} connections", self.printed), self.total.columns());
        }
    }
}

fn row(console: &mut Console, label: &str, [frames, messages, bytes]: [impl Display; 3]) {
    console.put(format!("{label:<44} {frames:>10} {messages:>10} {bytes:>12}\n").as_bytes());
}

fn serialize_side<S: Serializer>(side: &Option<Side>, serializer: S) -> Result<S::Ok, S::Error> {
    side.map(side_name).serialize(serializer)
}
