//! The pcap and pcapng file formats.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use pcap_parser::nom::{Err, IResult, Needed};
use pcap_parser::{Block, Linktype, PcapError, PcapHeader};

use super::packet::Packet;

/// The largest record. Capture tools write packets of up to 256 KiB.
const MAX_RECORD: usize = 16 << 20;
/// The most interfaces in one section.
const MAX_INTERFACES: usize = 65_536;
const PCAPNG: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

pub(in crate::decode) fn is_capture(start: &[u8]) -> bool {
    match start.first_chunk() {
        // The magic of pcapng is also four line ends, but text has no zero after them.
        Some(&PCAPNG) => start[4..].iter().take(4).any(|&byte| byte == 0),
        Some(&magic) => matches!(
            u32::from_le_bytes(magic),
            0xa1b2_c3d4 | 0xa1b2_3c4d | 0xa1b2_cd34 | 0xd4c3_b2a1 | 0x4d3c_b2a1
        ),
        None => false,
    }
}

#[derive(Default)]
pub(super) struct File {
    /// The start of a record whose end has not come.
    pending: Vec<u8>,
    /// The offset of `pending`.
    at: u64,
    format: Format,
}

#[derive(Default)]
enum Format {
    #[default]
    Unknown,
    Pcap(PcapHeader),
    Pcapng(Section),
}

#[derive(Default)]
struct Section {
    is_big_endian: bool,
    interfaces: Vec<Interface>,
    /// The time of the last packet that had one.
    time: Duration,
}

struct Interface {
    link: Linktype,
    snap_len: usize,
    ticks_per_second: u128,
    offset_seconds: i64,
}

/// The length of a record, and its packet if it is one.
type Record<'a> = (usize, Option<Packet<'a>>);

impl File {
    pub(super) fn feed(
        &mut self,
        bytes: &[u8],
        mut emit: impl FnMut(&Packet<'_>),
    ) -> anyhow::Result<()> {
        self.pending.extend_from_slice(bytes);
        let mut used = 0;
        loop {
            let at = self.at + used as u64;
            let record = (self.format.record(&self.pending[used..]))
                .map_err(|error| anyhow!("the capture is damaged at byte {at}: {error}"))?;
            let Some((len, packet)) = record else { break };
            packet.iter().for_each(&mut emit);
            used += len;
        }
        self.pending.drain(..used);
        self.at += used as u64;
        Ok(())
    }

    pub(super) fn finish(&self) -> anyhow::Result<()> {
        let (at, len) = (self.at, self.pending.len());
        ensure!(
            len == 0,
            "the capture file is cut short, {len} bytes into the record at byte {at}"
        );
        Ok(())
    }
}

impl Format {
    /// Reads the record at the start of `input`, if all of it is there.
    fn record<'a>(&mut self, input: &'a [u8]) -> anyhow::Result<Option<Record<'a>>> {
        match self {
            Self::Unknown if input.starts_with(&PCAPNG) => {
                *self = Self::Pcapng(Section::default());
                self.record(input)
            }
            Self::Unknown => {
                let parsed = whole(input, pcap_parser::parse_pcap_header(input))?;
                Ok(parsed.map(|(len, header)| {
                    *self = Self::Pcap(header);
                    (len, None)
                }))
            }
            Self::Pcap(header) => {
                let parse = match (header.is_modified_format(), header.is_bigendian()) {
                    (true, _) => pcap_parser::parse_pcap_frame_modified,
                    (_, true) => pcap_parser::parse_pcap_frame_be,
                    (_, false) => pcap_parser::parse_pcap_frame,
                };
                let unit = if header.is_nanosecond_precision() { 1 } else { 1000 };
                Ok(whole(input, parse(input))?.map(|(len, record)| {
                    let time = Duration::from_secs(record.ts_sec.into())
                        + Duration::from_nanos(u64::from(record.ts_usec) * unit);
                    // The upper bits say whether frames end in a checksum.
                    let link = Linktype(header.network.0 & 0xffff);
                    let packet =
                        Packet { time, link, data: record.data, len: record.origlen as usize };
                    (len, Some(packet))
                }))
            }
            Self::Pcapng(section) => {
                let parsed = match section.is_big_endian {
                    true => pcap_parser::parse_block_be(input),
                    false => pcap_parser::parse_block_le(input),
                };
                let Some((len, block)) = whole(input, parsed)? else { return Ok(None) };
                ensure!(input[4..8] == input[len - 4..len], "a block's two lengths differ");
                Ok(Some((len, section.read(block)?)))
            }
        }
    }
}

impl Section {
    fn read<'a>(&mut self, block: Block<'a>) -> anyhow::Result<Option<Packet<'a>>> {
        let interface = |id: u32| {
            self.interfaces
                .get(id as usize)
                .ok_or_else(|| anyhow!("interface {id} is not described"))
        };
        // The data of a block is padded to four bytes.
        let (interface, data, captured, len) = match block {
            Block::EnhancedPacket(block) => {
                let interface = interface(block.if_id)?;
                self.time =
                    interface.time(u64::from(block.ts_high) << 32 | u64::from(block.ts_low));
                (interface, block.data, block.caplen as usize, block.origlen as usize)
            }
            Block::SimplePacket(block) => {
                let (interface, len) = (interface(0)?, block.origlen as usize);
                (interface, block.data, len.min(interface.snap_len), len)
            }
            Block::SectionHeader(block) => {
                *self = Self { is_big_endian: block.big_endian(), ..Self::default() };
                return Ok(None);
            }
            Block::InterfaceDescription(block) => {
                ensure!(self.interfaces.len() < MAX_INTERFACES, "over {MAX_INTERFACES} interfaces");
                let base: u128 = if block.if_tsresol & 0x80 == 0 { 10 } else { 2 };
                // The parser reads this option as little-endian in any file.
                let offset = block.if_tsoffset;
                self.interfaces.push(Interface {
                    link: block.linktype,
                    snap_len: if block.snaplen == 0 { usize::MAX } else { block.snaplen as usize },
                    ticks_per_second: base.saturating_pow((block.if_tsresol & 0x7f).into()),
                    offset_seconds: if self.is_big_endian { offset.swap_bytes() } else { offset },
                });
                return Ok(None);
            }
            _ => return Ok(None),
        };
        let data = &data[..captured.min(data.len())];
        Ok(Some(Packet { time: self.time, link: interface.link, data, len }))
    }
}

impl Interface {
    fn time(&self, ticks: u64) -> Duration {
        const NANOS: u128 = 1_000_000_000;
        let nanos = u128::from(ticks) * NANOS / self.ticks_per_second;
        let seconds = ((nanos / NANOS) as u64).saturating_add_signed(self.offset_seconds);
        Duration::new(seconds, (nanos % NANOS) as u32)
    }
}

/// Returns the length that a parser consumed and its value, or `None` if it needs more input.
fn whole<T>(
    input: &[u8],
    parsed: IResult<&[u8], T, PcapError<&[u8]>>,
) -> anyhow::Result<Option<(usize, T)>> {
    match parsed {
        Ok((rest, value)) => Ok(Some((input.len() - rest.len(), value))),
        Err(Err::Incomplete(needed)) => {
            let more = if let Needed::Size(more) = needed { more.get() } else { 1 };
            let len = input.len().saturating_add(more);
            ensure!(len <= MAX_RECORD, "a record is above the limit of {MAX_RECORD} bytes");
            Ok(None)
        }
        // The parser's error holds the bytes, which may be secret.
        Err(_) => bail!("a record is malformed"),
    }
}
