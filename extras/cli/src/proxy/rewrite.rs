//! Replacing the addresses that Stream nodes advertise.
//!
//! Only two responses hold addresses. They are held until they are whole. Every other frame passes
//! as it comes, however large it is.

use std::borrow::Cow;
use std::mem;
use std::net::SocketAddr;

use harewire_codec::Limits;
use harewire_codec::stream::command::{Broker, MetadataResponse, OpenResponse};
use harewire_codec::stream::{Frame, ListBuf, MapBuf, Side};

use super::upstream::Address;

/// The size, key and version of a frame.
const START: usize = 8;
/// The largest response that is held. It has room for the metadata of some 300,000 streams.
const MAX_HELD: u64 = 16 << 20;

/// Whose address a node has advertised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mention {
    Itself,
    AnyMember,
}

type Relocate = Box<dyn FnMut(&Address, Mention) -> Option<SocketAddr>>;

pub(super) struct Rewriter {
    relocate: Relocate,
    /// How many bytes pass before the next frame starts.
    passing: u64,
    /// The start of a frame that has addresses, or has yet to show that it has none.
    held: Vec<u8>,
}

enum Kind {
    TooShortToTell,
    /// A frame of this length.
    Addresses(usize),
    Other(u64),
}

impl Rewriter {
    /// `relocate` returns the address that replaces a node's, or `None` to leave it.
    pub(super) fn new(
        relocate: impl FnMut(&Address, Mention) -> Option<SocketAddr> + 'static,
    ) -> Self {
        Self { relocate: Box::new(relocate), passing: 0, held: Vec::new() }
    }

    /// Takes the server's next bytes, and returns the client's.
    pub(super) fn feed<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut out = Vec::new();
        // The bytes from `copied` to `at` pass, and are not in `out` yet.
        let (mut copied, mut at) = (0, 0);
        while at < bytes.len() {
            let rest = &bytes[at..];
            if self.passing > 0 {
                let len = self.passing.min(rest.len() as u64);
                self.passing -= len;
                at += len as usize;
            } else if let (true, Kind::Other(len)) = (self.held.is_empty(), kind(rest)) {
                self.passing = len;
            } else {
                out.extend_from_slice(&bytes[copied..at]);
                at += self.hold(rest, &mut out);
                copied = at;
            }
        }
        if copied == 0 {
            return Cow::Borrowed(bytes);
        }
        out.extend_from_slice(&bytes[copied..]);
        Cow::Owned(out)
    }

    /// What is left to pass when the server has closed.
    pub(super) fn into_held(self) -> Vec<u8> {
        self.held
    }

    /// Holds as many of `bytes` as it takes to decide the next thing, and returns their number.
    fn hold(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> usize {
        let wanted = if let Kind::Addresses(len) = kind(&self.held) { len } else { START };
        let taken = bytes.len().min(wanted - self.held.len());
        self.held.extend_from_slice(&bytes[..taken]);
        match kind(&self.held) {
            Kind::Other(len) => {
                self.passing = len - self.held.len() as u64;
                out.append(&mut self.held);
            }
            Kind::Addresses(len) if len == self.held.len() => {
                let frame = mem::take(&mut self.held);
                if self.rewrite(&frame, out).is_none() {
                    out.extend_from_slice(&frame);
                }
            }
            _ => {}
        }
        taken
    }

    /// Appends the new frame, or nothing if this one cannot be read or has no address.
    fn rewrite(&mut self, frame: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match Frame::decode(frame, Side::Server, &Limits::default()).ok()??.0 {
            Frame::OpenResponse(response) => self.rewrite_open(response, out),
            Frame::MetadataResponse(response) => self.rewrite_metadata(response, out),
            _ => None,
        }
    }

    fn rewrite_open(&mut self, response: OpenResponse<'_>, out: &mut Vec<u8>) -> Option<()> {
        const HOST: &str = "advertised_host";
        const PORT: &str = "advertised_port";
        let old = response.properties?;
        let port = str::from_utf8(old.get(PORT)?).ok()?.parse().ok()?;
        let address = self.relocate(old.get(HOST)?, port, Mention::Itself)?;
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let mut new = MapBuf::new();
        for pair in old.iter() {
            match pair.key {
                key if key == HOST => new.push((HOST, &host)),
                key if key == PORT => new.push((PORT, &port)),
                _ => new.push(pair),
            }
            .ok()?;
        }
        Frame::from(OpenResponse { properties: Some(new.view()), ..response }).encode(out).ok()
    }

    fn rewrite_metadata(
        &mut self,
        response: MetadataResponse<'_>,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let mut new = ListBuf::<Broker<'static>>::new();
        for broker in response.brokers.iter() {
            match self.relocate(broker.host, broker.port, Mention::AnyMember) {
                Some(address) => {
                    let (host, port) = (address.ip().to_string(), address.port().into());
                    new.push(Broker { host: host.as_str().into(), port, ..broker })
                }
                None => new.push(broker),
            }
            .ok()?;
        }
        Frame::from(MetadataResponse { brokers: new.view(), ..response }).encode(out).ok()
    }

    fn relocate(&mut self, host: &[u8], port: u32, mention: Mention) -> Option<SocketAddr> {
        // A longer host is no name in the DNS, and would be kept for as long as the proxy runs.
        let host = str::from_utf8(host).ok().filter(|host| host.len() <= 255)?.into();
        (self.relocate)(&Address { host, port: port.try_into().ok()? }, mention)
    }
}

fn kind(bytes: &[u8]) -> Kind {
    /// A size above 256 MiB or below 4 bytes is not a frame's, so there is no next frame to find.
    const LOST: Kind = Kind::Other(u64::MAX);
    let len = |size| 4 + u64::from(u32::from_be_bytes(size));
    match *bytes {
        [0x11..=0xff, ..] | [0, 0, 0, 0..4, ..] => LOST,
        [a, b, c, d, 0x80, 0x0f | 0x15, 0, 1, ..] if len([a, b, c, d]) <= MAX_HELD => {
            Kind::Addresses(len([a, b, c, d]) as usize)
        }
        [a, b, c, d, _, _, _, _, ..] => Kind::Other(len([a, b, c, d])),
        _ => Kind::TooShortToTell,
    }
}

#[cfg(test)]
mod tests {
    use harewire_codec::stream::UnknownCommand;

    use super::*;

    /// A conversation in which the nodes have these addresses.
    fn conversation(host: &str, ports: [u16; 2]) -> Vec<u8> {
        let properties = MapBuf::new()
            .with(("advertised_port", &ports[0].to_string()))
            .and_then(|map| map.with(("other", "kept"))?.with(("advertised_host", host)))
            .unwrap();
        let brokers =
            [(0, ports[0].into()), (1, ports[1].into()), (2, 70_000)].map(|(reference, port)| {
                Broker { reference, host: if port == 70_000 { "odd" } else { host }.into(), port }
            });
        let brokers = ListBuf::<Broker<'static>>::from_items(brokers).unwrap();
        let mut wire = Vec::new();
        for frame in [
            Frame::HEARTBEAT,
            OpenResponse::default().into(),
            OpenResponse { properties: Some(properties.view()), ..Default::default() }.into(),
            UnknownCommand { key: 0x800f, version: 2, body: b"\0\0\0\x04\x80\x0f\0\x01" }.into(),
            UnknownCommand { key: 0x800f, version: 1, body: b"broken" }.into(),
            MetadataResponse { brokers: brokers.view(), ..Default::default() }.into(),
            Frame::HEARTBEAT,
        ] {
            frame.encode(&mut wire).unwrap();
        }
        wire.extend_from_slice(b"\0\0\0\x20\x80\x15\0\x01cut short");
        wire
    }

    #[test]
    fn only_addresses_change_however_the_bytes_are_split() {
        let theirs = conversation("node.internal", [1, 2]);
        for size in 1..=theirs.len() {
            let mut rewriter =
                Rewriter::new(|node, _| Some(([127, 0, 0, 1], node.port + 40_000).into()));
            let mut ours = Vec::new();
            theirs.chunks(size).for_each(|piece| ours.extend_from_slice(&rewriter.feed(piece)));
            ours.extend(rewriter.into_held());
            assert_eq!(ours, conversation("127.0.0.1", [40_001, 40_002]), "in pieces of {size}");
        }
    }

    #[test]
    fn another_protocol_is_not_held_back() {
        for answer in [&b"AMQP"[..], b"HTTP/1.1 400", b"\x15\x03\x03", b"\0\0\0\0\0"] {
            let mut rewriter = Rewriter::new(|_, _| None);
            assert_eq!(rewriter.feed(answer), answer);
            assert_eq!(rewriter.feed(b"\0"), &b"\0"[..]);
        }
    }
}
