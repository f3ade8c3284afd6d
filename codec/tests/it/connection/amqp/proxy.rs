//! Logging in upstream with nothing invented, and passing frames on.

use std::time::Duration;

use harewire_codec::amqp::{self, ClientConnection, TableBuf, basic};
use harewire_codec::{Credentials, Limits};

use super::{ask, client, heartbeat, join, method, opened, server};
use crate::connection::end::{Connection, End};
use crate::connection::pattern;
use crate::support::corpus::AMQP;
use crate::support::{limits, wire};

#[test]
fn the_login_goes_upstream_byte_for_byte() {
    let repeated = TableBuf::new().with("b", 1u8).unwrap().with("a", "x").unwrap().with("b", true);
    for properties in [TableBuf::new(), repeated.unwrap()] {
        let original = || {
            client(|options| {
                let o = &mut options.handshake;
                (o.exact, o.client_properties) = (true, properties.clone());
                (o.credentials, o.virtual_host) =
                    (Credentials::amqplain("app", "x"), "shop".into());
                (o.channel_max, o.frame_max, o.heartbeat) = (7, 4096, Some(0));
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
    }
}

#[test]
fn an_ordinary_client_names_itself_and_asks_for_at_least_8192() {
    let mut client = client(|o| {
        (o.handshake.frame_max, o.handshake.connection_name) = (4096, Some("till".into()));
    });
    let mut server = server(|_| ());
    ask(&mut client, &mut server);
    server.accept(Duration::ZERO).unwrap();
    ask(&mut client, &mut server);
    let asked = server.requested();
    assert_eq!(asked.client_properties.view().get("product"), Ok(Some("harewire".into())));
    assert_eq!((asked.connection_name.as_deref(), asked.frame_max), (Some("till"), 8192));
}

#[test]
fn every_recording_is_forwarded_untouched_however_it_is_read() {
    for (recording, read) in AMQP.iter().flat_map(|r| [(r, 7), (r, usize::MAX)]) {
        let (mut kept, mut out) = (Vec::new(), Vec::new());
        for read in recording.bytes.chunks(read) {
            kept.extend_from_slice(read);
            let mut input = &kept[..];
            amqp::forward(&mut input, &mut out, 131_072, &Limits::default()).unwrap();
            kept.drain(..kept.len() - input.len());
        }
        assert!(out == recording.bytes, "{}", recording.name);
    }
}

#[test]
fn only_bodies_are_split_for_a_smaller_frame_maximum() {
    let body = pattern(0, 4088 + 8177);
    let large_header = [&wire::header(1, body.len() as u64)[7..21], &[0; 5000]].concat();
    let input = [
        method(1, basic::Deliver::default()),
        wire::amqp(2, 1, &large_header),
        wire::amqp(3, 1, &body[..4088]),
        wire::amqp(3, 1, &body[4088..]),
        heartbeat(0),
    ];
    let mut out = Vec::new();
    amqp::forward(&mut &input.concat()[..], &mut out, 4096, &Limits::default()).unwrap();
    let pieces = ["1 content-body 4088"; 3].into_iter().chain(["1 content-body 1", "0 heartbeat"]);
    assert!(ClientConnection::frames(&out)[2..].iter().eq(pieces));
    assert!(out.starts_with(&input[..3].concat()));

    let mut bodies = Vec::new();
    let outcome = opened().0.handle(&out, |_, event| {
        if let amqp::ClientEvent::Delivery(delivery) = event {
            bodies.push(delivery.body().into_owned());
        }
    });
    assert_eq!((outcome, bodies), (Ok(()), vec![body]));
}

#[test]
fn the_frames_before_an_error_are_forwarded() {
    let too_large = wire::amqp(3, 1, &[0; 93]);
    let (wire, mut out) = ([heartbeat(0), too_large.clone()].concat(), Vec::new());
    let mut input = &wire[..];
    assert!(amqp::forward(&mut input, &mut out, 0, &limits(|l| l.amqp_frame_size = 100)).is_err());
    assert_eq!((out, input), (heartbeat(0), &too_large[..]));
}
