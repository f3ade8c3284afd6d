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
use super::hints::Hints;
use super::output::Output;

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
    pub(super) fn of_file(hints: Hints) -> Self {
        Self { source: Source::File(File::default()), connections: Connections::new(hints) }
    }

    pub(super) fn of_dump(hints: Hints, link: Linktype) -> Self {
        Self { source: Source::Dump(link, Vec::new()), connections: Connections::new(hints) }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], output: &mut Output) -> anyhow::Result<()> {
        match &mut self.source {
            Source::File(file) => {
                let outcome = file.feed(bytes, |packet| self.connections.packet(packet, output));
                if outcome.is_err() {
                    self.connections.flush(output)?;
                }
                outcome
            }
            Source::Dump(_, packet) => {
                packet.extend_from_slice(bytes);
                ensure!(
                    packet.len() <= MAX_PACKET,
                    "a packet is above the limit of {MAX_PACKET} bytes"
                );
                Ok(())
            }
        }
    }

    pub(super) fn end_packet(&mut self, output: &mut Output) -> anyhow::Result<()> {
        if let Source::Dump(link, data) = &mut self.source {
            let packet = Packet { time: Duration::ZERO, link: *link, data, len: data.len() };
            self.connections.packet(&packet, output)?;
            data.clear();
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, output: &mut Output) -> anyhow::Result<()> {
        self.end_packet(output)?;
        self.connections.flush(output)?;
        if let Source::File(file) = &self.source {
            file.finish()?;
        }
        self.connections.report(output)
    }
}
