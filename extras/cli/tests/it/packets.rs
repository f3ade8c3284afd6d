//! Making captures.

use std::net::{IpAddr, SocketAddr};

use etherparse::PacketBuilder;

pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;
pub(crate) const RAW_IP: u32 = 101;

/// Makes the IP packets of one TCP connection.
pub(crate) struct Tcp {
    ends: [SocketAddr; 2],
    next: [u32; 2],
}

impl Tcp {
    pub(crate) fn new(client: &str, server: &str) -> Self {
        // The client's sequence numbers soon wrap around.
        Self { ends: [client, server].map(|end| end.parse().unwrap()), next: [u32::MAX - 100, 7] }
    }

    pub(crate) fn open(&mut self) -> Vec<Vec<u8>> {
        vec![self.packet(CLIENT, "S", b""), self.packet(SERVER, "SA", b"")]
    }

    pub(crate) fn close(&mut self) -> Vec<Vec<u8>> {
        vec![self.packet(CLIENT, "FA", b""), self.packet(SERVER, "FA", b"")]
    }

    pub(crate) fn send(&mut self, from: usize, bytes: &[u8], size: usize) -> Vec<Vec<u8>> {
        bytes.chunks(size).map(|data| self.packet(from, "A", data)).collect()
    }

    /// A whole connection, in which the client says everything first.
    pub(crate) fn whole(&mut self, client: &[u8], server: &[u8], size: usize) -> Vec<Vec<u8>> {
        [
            self.open(),
            self.send(CLIENT, client, size),
            self.send(SERVER, server, size),
            self.close(),
        ]
        .concat()
    }

    /// Makes the next packet start with bytes that have been sent.
    pub(crate) fn rewind(&mut self, from: usize, len: u32) {
        self.next[from] = self.next[from].wrapping_sub(len);
    }

    /// An IPv4 packet with wrong checksums, which for much data take long to work out.
    pub(crate) fn unchecked_packet(&mut self, from: usize, data: &[u8]) -> Vec<u8> {
        let mut packet = [&self.packet(from, "A", b""), data].concat();
        let len = u16::try_from(packet.len()).unwrap();
        packet[2..4].copy_from_slice(&len.to_be_bytes());
        self.next[from] = self.next[from].wrapping_add(data.len() as u32);
        packet
    }

    pub(crate) fn packet(&mut self, from: usize, flags: &str, data: &[u8]) -> Vec<u8> {
        let (source, target) = (self.ends[from], self.ends[1 - from]);
        let ip = match (source.ip(), target.ip()) {
            (IpAddr::V4(a), IpAddr::V4(b)) => PacketBuilder::ipv4(a.octets(), b.octets(), 64),
            (IpAddr::V6(a), IpAddr::V6(b)) => PacketBuilder::ipv6(a.octets(), b.octets(), 64),
            _ => panic!("two versions of IP"),
        };
        let mut tcp = ip.tcp(source.port(), target.port(), self.next[from], u16::MAX);
        for flag in flags.chars() {
            tcp = match flag {
                'S' => tcp.syn(),
                'F' => tcp.fin(),
                'R' => tcp.rst(),
                _ => tcp.ack(self.next[1 - from]),
            };
        }
        let len = data.len() as u32 + u32::from(flags.contains(['S', 'F']));
        self.next[from] = self.next[from].wrapping_add(len);
        let mut packet = Vec::new();
        tcp.write(&mut packet, data).unwrap();
        packet
    }
}

/// A pcap file with a packet every millisecond.
pub(crate) fn pcap(packets: &[Vec<u8>]) -> Vec<u8> {
    pcap_with(RAW_IP, b"", u32::to_le_bytes, packets)
}

pub(crate) fn pcap_with(
    link: u32,
    header: &[u8],
    word: fn(u32) -> [u8; 4],
    packets: &[Vec<u8>],
) -> Vec<u8> {
    let version = if word(1)[0] == 1 { 0x4_0002 } else { 0x2_0004 };
    let mut file = [0xa1b2_c3d4, version, 0, 0, 262_144, link].map(word).concat();
    for (packet, tick) in packets.iter().zip(0..) {
        let len = (header.len() + packet.len()) as u32;
        file.extend([1_700_000_000 + tick / 1000, tick % 1000 * 1000, len, len].map(word).concat());
        file.extend([header, packet].concat());
    }
    file
}
