//! Logging in upstream with nothing invented, and passing frames on.

use std::time::Duration;

use harewire_codec::stream::{self, ClientConnection, Frame, MapBuf, PublishBuilder, Side};
use harewire_codec::{Credentials, Limits};

use super::{client, heartbeat, join, server};
use crate::connection::end::End;
use crate::connection::pattern;
use crate::support::corpus::STREAM;
use crate::support::{limits, stream_frames, wire};

#[test]
fn the_login_goes_upstream_byte_for_byte() {
    for properties in
        [MapBuf::new(), MapBuf::from_items([("b", "1"), ("a", ""), ("b", "2")]).unwrap()]
    {
        let original = || {
            client(|options| {
                let o = &mut options.handshake;
                (o.exact, o.client_properties) = (true, properties.clone());
                (o.credentials, o.virtual_host) =
                    (Credentials::amqplain("app", "x"), "shop".into());
                (o.frame_max, o.heartbeat) = (4096, Some(0));
            })
        };
        let (_, proxy) = join(original(), server(|_| ()));
        let asked = proxy.requested().clone();
        assert_eq!((&asked.client_properties, asked.frame_max), (&properties, 4096));

        let upstream = End::new(ClientConnection::new(asked.into(), Duration::ZERO).unwrap());
        let [direct, proxied] = [original(), upstream].map(|mut client| {
            let (mut broker, mut wire) = (server(|_| ()), Vec::new());
            while !client.is_open() {
                let written = client.written();
                if !broker.feed(&written).is_empty() {
                    broker.accept(Duration::ZERO).unwrap();
                }
                wire.extend(written);
                client.hear(&mut broker);
            }
            wire
        });
        assert_eq!(direct, proxied);
        // Command versions are left to the client behind the proxy.
        assert_eq!(stream_frames(&proxied, Side::Client).last().unwrap().name(), "open");
    }
}

#[test]
fn every_recording_is_forwarded_untouched_however_it_is_read() {
    for (recording, read) in STREAM.iter().flat_map(|r| [(r, 7), (r, usize::MAX)]) {
        let (mut kept, mut out) = (Vec::new(), Vec::new());
        for read in recording.bytes.chunks(read) {
            kept.extend_from_slice(read);
            let mut input = &kept[..];
            stream::forward(&mut input, recording.from, &mut out, 1 << 20, &Limits::default())
                .unwrap();
            kept.drain(..kept.len() - input.len());
        }
        assert!(out == recording.bytes, "{}", recording.name);
    }
}

fn forward(wire: &[u8], from: Side) -> Vec<u8> {
    let mut out = Vec::new();
    stream::forward(&mut &wire[..], from, &mut out, 1000, &Limits::default()).unwrap();
    out
}

fn publish(sizes: &[usize], is_filtered: bool, frame_max: u32) -> Vec<u8> {
    let mut wire = Vec::new();
    let mut entries = PublishBuilder::new(&mut wire, 7, frame_max);
    for (&size, id) in sizes.iter().zip(1..) {
        let message = &pattern(id as usize, size)[..];
        match is_filtered {
            true => entries.push_filtered(id, "f", message).unwrap(),
            false => entries.push(id, message).unwrap(),
        }
    }
    drop(entries);
    wire
}

#[test]
fn a_publish_is_split_between_its_entries() {
    for is_filtered in [false, true] {
        let out = forward(&publish(&[300; 10], is_filtered, 0), Side::Client);
        assert_eq!(out, publish(&[300; 10], is_filtered, 1000));
        let frames = stream_frames(&out, Side::Client);
        assert!(frames.len() == 4 && frames.iter().all(|f| matches!(f, Frame::Publish(_))));
    }
}

#[test]
fn what_cannot_be_split_passes_whole() {
    let mut one_too_many = publish(&[300; 10], false, 0);
    one_too_many[12] += 1;
    let mut one_too_few = publish(&[300; 10], false, 0);
    one_too_few[12] -= 1;
    for (wire, from) in [
        (publish(&[10, 2000, 10], false, 0), Side::Client),
        (one_too_many, Side::Client),
        (one_too_few, Side::Client),
        (wire::delivery(0, 0, &[0; 2000]), Side::Server),
    ] {
        let wire = [heartbeat(), wire].concat();
        assert!(forward(&wire, from) == wire);
    }
}

#[test]
fn the_frames_before_an_error_are_forwarded() {
    let too_large = publish(&[100], false, 0);
    let (wire, mut out) = ([heartbeat(), too_large.clone()].concat(), Vec::new());
    let (mut input, limits) = (&wire[..], limits(|l| l.stream_frame_size = 100));
    assert!(stream::forward(&mut input, Side::Client, &mut out, 0, &limits).is_err());
    assert_eq!((out, input), (heartbeat(), &too_large[..]));
}
