//! From a link-layer packet to its TCP segment.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use etherparse::{EtherType, IpNumber, LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_parser::Linktype;

use super::reassembly::{End, Segment};

pub(super) struct Packet<'a> {
    /// Counted from 1970.
    pub(super) time: Duration,
    pub(super) link: Linktype,
    pub(super) data: &'a [u8],
    /// Its length on the wire, which is above that of `data` if the capture cut it off.
    pub(super) len: usize,
}

pub(super) enum Contents<'a> {
    Tcp {
        source: SocketAddr,
        destination: SocketAddr,
        segment: Segment<'a>,
    },
    /// TCP that is cut off before its data, or in IP fragments.
    Unreadable,
    UnknownLink,
    Other,
}

/// Guesses the link type of a packet in a hex dump from its first 24 bytes.
pub(in crate::decode) fn guess_link(start: &[u8]) -> Option<Linktype> {
    let is_ip = |at: usize| matches!(start.get(at), Some(0x45 | 0x60..=0x6f));
    let is_ip_type = |at: usize| matches!(start.get(at..at + 2), Some([8, 0] | [0x86, 0xdd]));
    match start {
        _ if is_ip_type(12) && is_ip(14) => Some(Linktype::ETHERNET),
        [0, ..] if is_ip_type(14) && is_ip(16) => Some(Linktype::LINUX_SLL),
        _ if is_ip_type(0) && is_ip(20) => Some(Linktype::LINUX_SLL2),
        [2 | 24 | 28 | 30, 0, 0, 0, ..] if is_ip(4) => Some(Linktype::NULL),
        [0x45, _, _, _, _, _, _, _, _, 6, ..] | [0x60..=0x6f, _, _, _, _, _, 6, ..] => {
            Some(Linktype::RAW)
        }
        _ => None,
    }
}

impl<'a> Packet<'a> {
    pub(super) fn contents(&self) -> Contents<'a> {
        let data = self.data;
        let cooked = |type_at: usize, len: usize| {
            let ether_type = u16::from_be_bytes(*data.get(type_at..)?.first_chunk()?);
            Some(LaxSlicedPacket::from_ether_type(EtherType(ether_type), data.get(len..)?))
        };
        let ip = |at: usize| LaxSlicedPacket::from_ip(data.get(at..)?).ok();
        let sliced = match self.link {
            Linktype::ETHERNET => LaxSlicedPacket::from_ethernet(data).ok(),
            Linktype::LINUX_SLL => cooked(14, 16),
            Linktype::LINUX_SLL2 => cooked(0, 20),
            // Skip the address family: its values differ between systems, and IP has its own
            // version.
            Linktype::NULL | Linktype::LOOP => ip(4),
            Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 | Linktype(12 | 14) => ip(0),
            _ => return Contents::UnknownLink,
        };
        let Some(sliced) = sliced else { return Contents::Other };

        // The declared length of IPv4 counts from the start of its header, and that of IPv6 from the end.
        let (ends, declared, counted_from, payload) = match &sliced.net {
            Some(LaxNetSlice::Ipv4(ip)) => {
                let header = ip.header();
                let ends = [header.source_addr(), header.destination_addr()].map(IpAddr::from);
                (ends, header.total_len(), header.slice().as_ptr(), ip.payload())
            }
            Some(LaxNetSlice::Ipv6(ip)) => {
                let header = ip.header();
                let ends = [header.source_addr(), header.destination_addr()].map(IpAddr::from);
                (ends, header.payload_length(), header.slice().as_ptr_range().end, ip.payload())
            }
            _ => return Contents::Other,
        };
        let tcp = match &sliced.transport {
            Some(TransportSlice::Tcp(tcp)) => tcp,
            _ if payload.ip_number == IpNumber::TCP => return Contents::Unreadable,
            _ => return Contents::Other,
        };
        let missing = match declared {
            // With TCP segmentation offload, the captured length field is 0.
            0 => self.len.saturating_sub(data.len()),
            _ => {
                let present = payload.payload.as_ptr_range().end.addr() - counted_from.addr();
                usize::from(declared).saturating_sub(present)
            }
        };
        let end = if tcp.rst() { Some(End::Reset) } else { tcp.fin().then_some(End::Closed) };
        Contents::Tcp {
            source: SocketAddr::new(ends[0], tcp.source_port()),
            destination: SocketAddr::new(ends[1], tcp.destination_port()),
            segment: Segment {
                time: self.time,
                sequence: tcp.sequence_number(),
                acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
                syn: tcp.syn(),
                end,
                // A reset may carry a reason, which is no part of the stream.
                data: if tcp.rst() { &[] } else { tcp.payload() },
                missing: u32::try_from(missing).unwrap_or(u32::MAX),
            },
        }
    }
}
