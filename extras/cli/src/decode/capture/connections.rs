//! The TCP connections of a capture, in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::bail;

use super::conversation::Conversation;
use super::framer::{Framer, Shared};
use super::packet::{Contents, Packet};
use super::reassembly::{Event, Reassembly, Segment};
use crate::decode::hints::Hints;
use crate::decode::output::Output;

/// The most open connections of either protocol.
const MAX_OPEN: usize = 100_000;
/// How many others are remembered, so that their late packets are not taken for new connections,
/// and the most bytes held for those that have not shown their protocol.
const MAX_OTHERS: usize = 4096;
const MAX_OTHERS_BYTES: usize = 512 << 20;
/// The most bytes that wait behind the holes of all connections together.
const MAX_BEHIND_HOLES: usize = 256 << 20;
/// How often holes are checked for their age, in the capture's time.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Connections {
    /// By their two ends, the lower first.
    table: HashMap<[SocketAddr; 2], Box<Connection>>,
    shared: Shared,
    packets: u64,
    /// The time and the packet count of the last sweep.
    swept: (Duration, u64),
    /// The size of `table`, and the bytes held, at which to make room.
    crowded: usize,
    held_for_others: usize,
    behind_holes: usize,
    unreadable: u64,
    cut_off: u64,
    unknown_link: Option<i32>,
}

struct Connection {
    reassembly: Reassembly,
    conversation: Conversation,
    /// The numbers of its first and last packets.
    first: u64,
    last: u64,
}

impl Connections {
    pub(super) fn new(hints: Hints) -> Self {
        let shared = Shared { hints, ..Shared::default() };
        Self { shared, crowded: 2 * MAX_OTHERS, ..Self::default() }
    }

    pub(super) fn packet(
        &mut self,
        packet: &Packet<'_>,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        self.packets += 1;
        self.shared.start.get_or_insert(packet.time);
        match packet.contents() {
            Contents::Tcp { source, destination, segment } => {
                self.cut_off += u64::from(segment.missing > 0);
                let from = usize::from(source > destination);
                let ends = if from == 0 { [source, destination] } else { [destination, source] };
                self.segment(ends, from, &segment, output)?;
            }
            Contents::Unreadable => self.unreadable += 1,
            Contents::UnknownLink => self.unknown_link = Some(packet.link.0),
            Contents::Other => {}
        }
        self.sweep(packet.time, output)?;
        if self.behind_holes > MAX_BEHIND_HOLES {
            self.give_up_holes(output)?;
        }
        if self.table.len() >= self.crowded || self.held_for_others > MAX_OTHERS_BYTES {
            self.make_room(output)?;
        }
        Ok(())
    }

    /// Shows what is still held.
    pub(super) fn flush(&mut self, output: &mut Output) -> anyhow::Result<()> {
        let mut connections: Vec<_> =
            self.table.drain().map(|(_, connection)| connection).collect();
        self.behind_holes = 0;
        connections.sort_by_key(|connection| connection.first);
        for mut connection in connections {
            connection.finish("the capture ends", &mut self.shared, output)?;
        }
        Ok(())
    }

    /// Says what could not be read, and fails if that was everything.
    pub(super) fn report(&self, output: &mut Output) -> anyhow::Result<()> {
        let Shared { found, shown, encrypted, .. } = self.shared;
        if encrypted > 1 {
            output.note(&format!("{encrypted} connections in all are TLS"))?;
        }
        if let Some(link) = self.unknown_link {
            output.note(&format!(
                "packets of link type {link} were skipped: expected Ethernet, Linux cooked, \
                 loopback or raw IP"
            ))?;
        }
        if self.unreadable > 0 {
            let count = self.unreadable;
            output
                .note(&format!("{count} TCP packets are cut off in their headers or fragmented"))?;
        }
        // They may hide a connection, and no fault has told of them.
        if self.cut_off > 0 && !output.has_faults() {
            output.note(&format!("{} packets are cut off (use tcpdump -s 0)", self.cut_off))?;
        }
        match (found, shown, self.packets) {
            (0, _, 0) => bail!("the capture has no packets"),
            (0, _, packets) => bail!(
                "no readable AMQP 0-9-1 or RabbitMQ Stream connection is in the capture's {packets} \
                 packets"
            ),
            (_, 0, _) => bail!("the capture has connections only of the other protocol"),
            _ => Ok(()),
        }
    }

    fn segment(
        &mut self,
        ends: [SocketAddr; 2],
        from: usize,
        segment: &Segment<'_>,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let (shared, number) = (&mut self.shared, self.packets);
        let fresh = || Connection {
            reassembly: Reassembly::default(),
            conversation: Conversation::new(ends),
            first: number,
            last: number,
        };
        let connection = &mut **self.table.entry(ends).or_insert_with(|| Box::new(fresh()));
        let held = connection.held_on_chance();
        self.behind_holes -= connection.reassembly.held_bytes();
        let is_ignored = connection.conversation.is_ignored();
        if connection.reassembly.is_superseded_by(from, segment) || (segment.syn && is_ignored) {
            connection.finish("its ports are used again", shared, output)?;
            *connection = fresh();
        }
        connection.last = number;
        if segment.syn {
            connection.conversation.handle_syn(from, segment.acknowledged.is_some());
        }
        let Connection { reassembly, conversation, .. } = connection;
        if !conversation.is_ignored() {
            reassembly.push(from, segment, &mut |from, time, event: Event<'_>| {
                Framer { conversation, from, time, shared, output }.handle(event)
            })?;
            if reassembly.is_closed() {
                connection.finish("it was closed", shared, output)?;
            }
        }
        self.behind_holes += connection.reassembly.held_bytes();
        self.held_for_others =
            (self.held_for_others + connection.held_on_chance()).saturating_sub(held);
        Ok(())
    }

    fn sweep(&mut self, now: Duration, output: &mut Output) -> anyhow::Result<()> {
        // A sweep visits every connection, so a share of them pays for it in packets.
        let is_paid = (self.packets - self.swept.1) * 16 >= self.table.capacity() as u64;
        if !is_paid || now.abs_diff(self.swept.0) < SWEEP_INTERVAL {
            return Ok(());
        }
        self.swept = (now, self.packets);
        let mut waiting: Vec<_> =
            self.table.values_mut().filter(|it| it.reassembly.held_bytes() > 0).collect();
        waiting.sort_by_key(|connection| connection.first);
        for connection in waiting {
            let Connection { reassembly, conversation, .. } = &mut **connection;
            self.behind_holes -= reassembly.held_bytes();
            reassembly.expire(now, &mut |from, time, event: Event<'_>| {
                Framer { conversation, from, time, shared: &mut self.shared, output }.handle(event)
            })?;
            self.behind_holes += reassembly.held_bytes();
        }
        Ok(())
    }

    /// Makes gaps of the holes that hold the most, which frees the most for each gap. It frees an
    /// eighth more than it must, to pay for its visit to every connection.
    fn give_up_holes(&mut self, output: &mut Output) -> anyhow::Result<()> {
        let mut waiting: Vec<_> =
            self.table.values_mut().filter(|it| it.reassembly.held_bytes() > 0).collect();
        waiting.sort_by_key(|it| (it.reassembly.held_bytes(), Reverse(it.first)));
        while self.behind_holes > MAX_BEHIND_HOLES / 8 * 7
            && let Some(connection) = waiting.pop()
        {
            let held = connection.held_on_chance();
            let Connection { reassembly, conversation, .. } = &mut **connection;
            self.behind_holes -= reassembly.held_bytes();
            reassembly.give_up(&mut |from, time, event: Event<'_>| {
                Framer { conversation, from, time, shared: &mut self.shared, output }.handle(event)
            })?;
            self.held_for_others =
                (self.held_for_others + connection.held_on_chance()).saturating_sub(held);
        }
        Ok(())
    }

    /// Forgets the connections that have been quiet for longest.
    fn make_room(&mut self, output: &mut Output) -> anyhow::Result<()> {
        let mut by_age: Vec<_> = self.table.iter().map(|(&ends, it)| (it.last, ends)).collect();
        by_age.sort_unstable();
        let (mut open, mut others) = (0, 0);
        self.held_for_others = 0;
        by_age.reverse();
        by_age.retain(|(_, ends)| {
            let connection = &self.table[ends];
            if connection.conversation.is_shown() && !connection.reassembly.is_over() {
                open += 1;
                return open > MAX_OPEN;
            }
            let held = self.held_for_others + connection.held_on_chance();
            let is_kept = others < MAX_OTHERS && held <= MAX_OTHERS_BYTES / 2;
            if is_kept {
                (others, self.held_for_others) = (others + 1, held);
            }
            !is_kept
        });
        if open > MAX_OPEN {
            output
                .note(&format!("over {MAX_OPEN} connections are open: the quietest are dropped"))?;
        }
        for (_, ends) in by_age.iter().rev() {
            if let Some(mut connection) = self.table.remove(ends) {
                self.behind_holes -= connection.reassembly.held_bytes();
                connection.finish("it has gone quiet", &mut self.shared, output)?;
            }
        }
        self.crowded = self.table.len() + MAX_OTHERS.max(self.table.len() / 4);
        Ok(())
    }
}

impl Connection {
    fn held_on_chance(&self) -> usize {
        match self.conversation.is_shown() {
            true => 0,
            false => self.reassembly.held_bytes() + self.conversation.held_bytes(),
        }
    }

    fn finish(
        &mut self,
        why: &str,
        shared: &mut Shared,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let Self { reassembly, conversation, .. } = self;
        reassembly.finish(&mut |from, time, event: Event<'_>| {
            Framer { conversation, from, time, shared, output }.handle(event)
        })?;
        conversation.finish(why, output)
    }
}
