//! Packet captures: records, then segments, then ordered bytes, then frames.

use std::time::Duration;

use anyhow::ensure;
use pcap_parser::Linktype;

use self::connections::Connections;
use self::file::File;
pub(super) use self::file::is_capture;
pub(crate) use self::live::Live;
use self::packet::Packet;
pub(super) use self::packet::guess_link;
use super::session::Session;

mod connections;
mod conversation;
mod direction;
mod file;
mod framer;
mod live;
mod packet;
mod reassembly;
mod search;

/// The largest packet in a hex dump.
const MAX_PACKET: usize = 1 << 20;

pub(super) struct Capture {
    source: Source,
    connections: Connections,
}

enum Source {
    File(File),
    /// Packets from a hex dump, which has no times. Each lasts until the offsets start again.
    Dump(Linktype, Vec<u8>),
}

impl Capture {
    /// Reads a dump of packets on `link`, or else a capture file.
    pub(super) fn new(link: Option<Linktype>) -> Self {
        let source =
            link.map_or(Source::File(File::default()), |link| Source::Dump(link, Vec::new()));
        Self { source, connections: Connections::default() }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], session: &mut Session) -> anyhow::Result<()> {
        match &mut self.source {
            Source::File(file) => file
                .feed(bytes, |packet| self.connections.packet(packet, session))
                .inspect_err(|_| self.connections.flush(session)),
            Source::Dump(_, packet) => {
                packet.extend_from_slice(bytes);
                let len = packet.len();
                ensure!(len <= MAX_PACKET, "a packet is above the limit of {MAX_PACKET} bytes");
                Ok(())
            }
        }
    }

    pub(super) fn end_packet(&mut self, session: &mut Session) {
        if let Source::Dump(link, data) = &mut self.source {
            let packet = Packet { time: Duration::ZERO, link: *link, data, len: data.len() };
            self.connections.packet(&packet, session);
            data.clear();
        }
    }

    pub(super) fn finish(&mut self, session: &mut Session) -> anyhow::Result<()> {
        self.end_packet(session);
        self.connections.flush(session);
        if let Source::File(file) = &self.source {
            file.finish()?;
        }
        self.connections.report(session)
    }
}
