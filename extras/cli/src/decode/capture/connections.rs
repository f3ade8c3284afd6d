//! The TCP connections of a capture, in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::bail;

use super::conversation::Conversation;
use super::framer::Framer;
use super::packet::{Contents, Packet};
use super::reassembly::{Reassembly, Segment, Sink};
use crate::decode::session::Session;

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
    packets: u64,
    /// The time and the packet count of the last sweep.
    swept: (Duration, u64),
    /// The size of `table` at which idle connections are evicted.
    evict_at: usize,
    held: Held,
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

/// The bytes that all connections hold together.
#[derive(Default)]
struct Held {
    behind_holes: usize,
    /// For connections that have not shown their protocol.
    unidentified: usize,
}

impl Connections {
    pub(super) fn packet(&mut self, packet: &Packet<'_>, session: &mut Session) {
        self.packets += 1;
        session.start.get_or_insert(packet.time);
        match packet.contents() {
            Contents::Tcp { source, destination, segment } => {
                self.cut_off += u64::from(segment.missing > 0);
                let from = usize::from(source > destination);
                let ends = if from == 0 { [source, destination] } else { [destination, source] };
                self.segment(ends, from, &segment, session);
            }
            Contents::Unreadable => self.unreadable += 1,
            Contents::UnknownLink => self.unknown_link = Some(packet.link.0),
            Contents::Other => {}
        }
        self.sweep(packet.time, session);
        if self.held.behind_holes > MAX_BEHIND_HOLES {
            self.skip_largest_holes(session);
        }
        let is_full = self.table.len() >= self.evict_at.max(2 * MAX_OTHERS);
        if is_full || self.held.unidentified > MAX_OTHERS_BYTES {
            self.evict_idle(session);
        }
    }

    /// Ends every connection, and shows the frames that are still buffered.
    pub(super) fn flush(&mut self, session: &mut Session) {
        let mut connections: Vec<_> = self.table.drain().map(|(_, it)| it).collect();
        connections.sort_by_key(|connection| connection.first);
        for mut connection in connections {
            connection.finish("the capture ends", &mut self.held, session);
        }
    }

    /// Reports what could not be read, and fails if nothing could.
    pub(super) fn report(&self, session: &mut Session) -> anyhow::Result<()> {
        let &mut Session { ref mut output, found, shown, encrypted, .. } = session;
        if encrypted > 1 {
            output.note(format!("{encrypted} connections in all are TLS"));
        }
        if let Some(link) = self.unknown_link {
            let expected = "expected Ethernet, Linux cooked, loopback or raw IP";
            output.note(format!("packets of link type {link} were skipped: {expected}"));
        }
        if let count @ 1.. = self.unreadable {
            output.note(format!("{count} TCP packets are cut off in their headers or fragmented"));
        }
        // They may hide a connection, and no error has reported them yet.
        if self.cut_off > 0 && !output.has_faults {
            output.note(format!("{} packets are cut off (use tcpdump -s 0)", self.cut_off));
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
        session: &mut Session,
    ) {
        let (held, number) = (&mut self.held, self.packets);
        let fresh = || Connection {
            reassembly: Reassembly::default(),
            conversation: Conversation::new(ends),
            first: number,
            last: number,
        };
        let connection = &mut **self.table.entry(ends).or_insert_with(|| Box::new(fresh()));
        let is_ignored = connection.conversation.is_ignored();
        if connection.reassembly.is_superseded_by(from, segment) || (segment.syn && is_ignored) {
            connection.finish("its ports are used again", held, session);
            *connection = fresh();
        }
        connection.last = number;
        if segment.syn {
            connection.conversation.handle_syn(from, segment.acknowledged.is_some());
        }
        if !connection.conversation.is_ignored() {
            connection
                .drive(held, session, |reassembly, sink| reassembly.push(from, segment, sink));
            if connection.reassembly.is_closed() {
                connection.finish("it was closed", held, session);
            }
        }
    }

    fn sweep(&mut self, now: Duration, session: &mut Session) {
        // A sweep visits every connection, so sweeps get rarer as the table grows.
        let is_due = (self.packets - self.swept.1) * 16 >= self.table.capacity() as u64;
        if !is_due || now.abs_diff(self.swept.0) < SWEEP_INTERVAL {
            return;
        }
        self.swept = (now, self.packets);
        let mut waiting: Vec<_> = self.table.values_mut().filter(|it| it.has_hole()).collect();
        waiting.sort_by_key(|connection| connection.first);
        for connection in waiting {
            connection.drive(&mut self.held, session, |it, sink| it.expire(now, sink));
        }
    }

    /// Skips the holes with the most bytes behind them, so that few gaps free much memory. It frees
    /// an eighth more than needed, so that the scan of all connections is not repeated soon.
    fn skip_largest_holes(&mut self, session: &mut Session) {
        let mut waiting: Vec<_> = self.table.values_mut().filter(|it| it.has_hole()).collect();
        waiting.sort_by_key(|it| (it.reassembly.held_bytes(), Reverse(it.first)));
        while self.held.behind_holes > MAX_BEHIND_HOLES / 8 * 7
            && let Some(connection) = waiting.pop()
        {
            connection.drive(&mut self.held, session, Reassembly::skip_holes);
        }
    }

    /// Forgets the connections that have been quiet for longest.
    fn evict_idle(&mut self, session: &mut Session) {
        let mut by_age: Vec<_> = self.table.iter().map(|(&ends, it)| (it.last, ends)).collect();
        by_age.sort_unstable_by_key(|&(last, _)| Reverse(last));
        let (mut open, mut others, mut bytes) = (0, 0, 0);
        by_age.retain(|(_, ends)| {
            let connection = &self.table[ends];
            if connection.conversation.is_shown() && !connection.reassembly.is_over() {
                open += 1;
                return open > MAX_OPEN;
            }
            let held = bytes + connection.held_unidentified();
            let is_kept = others < MAX_OTHERS && held <= MAX_OTHERS_BYTES / 2;
            if is_kept {
                (others, bytes) = (others + 1, held);
            }
            !is_kept
        });
        if open > MAX_OPEN {
            let text = format!("over {MAX_OPEN} connections are open: the quietest are dropped");
            session.output.note(text);
        }
        for mut connection in by_age.iter().rev().filter_map(|(_, ends)| self.table.remove(ends)) {
            connection.finish("it has gone quiet", &mut self.held, session);
        }
        self.evict_at = self.table.len() + MAX_OTHERS.max(self.table.len() / 4);
    }
}

impl Connection {
    fn has_hole(&self) -> bool {
        self.reassembly.held_bytes() > 0
    }

    fn held_unidentified(&self) -> usize {
        let held = self.reassembly.held_bytes() + self.conversation.held_bytes();
        if self.conversation.is_shown() { 0 } else { held }
    }

    /// Shows the events that `act` takes from the reassembly, and keeps `held` up to date.
    fn drive(
        &mut self,
        held: &mut Held,
        session: &mut Session,
        act: impl FnOnce(&mut Reassembly, Sink<'_>),
    ) {
        held.behind_holes -= self.reassembly.held_bytes();
        held.unidentified -= self.held_unidentified();
        let conversation = &mut self.conversation;
        act(&mut self.reassembly, &mut |from, time, event| {
            Framer { conversation, from, time, session }.handle(event);
        });
        held.behind_holes += self.reassembly.held_bytes();
        held.unidentified += self.held_unidentified();
    }

    fn finish(&mut self, why: &str, held: &mut Held, session: &mut Session) {
        self.drive(held, session, Reassembly::finish);
        held.unidentified -= self.held_unidentified();
        self.conversation.finish(why, &mut session.output);
    }
}
