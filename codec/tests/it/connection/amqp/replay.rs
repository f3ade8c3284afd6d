//! Every recorded client, with a server in place of the broker.
//!
//! The application decides as the broker did. What it is told is held to the expected decoding of
//! the client's frames, and what the connection sends by itself to that of the broker's.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Server, reason, server};
use crate::support::corpus::{AMQP, Recording};

/// The conversations whose client breaks the rules, how, and the last that the application is told.
const BREACHES: [(&str, &str, &[&str]); 3] = [
    ("raw-bad-header", "it asks for AMQP 0-10", &["error: violation 501"]),
    ("raw-bad-header-old", "it asks for AMQP 0-10", &["error: violation 501"]),
    ("raw-unexpected-frame", "it sends a body with no method", &["closing 505", "closed"]),
];

/// The frames that a connection sends without the application's spelling them out.
const OWN: [&str; 10] = [
    "protocol-header",
    "connection.start",
    "connection.secure",
    "connection.tune",
    "connection.open-ok",
    "connection.close",
    "connection.close-ok",
    "channel.open-ok",
    "channel.close",
    "channel.close-ok",
];

#[test]
fn every_recorded_client_gets_the_brokers_answers() {
    let mut breaches = 0;
    for [client, broker] in AMQP.as_chunks().0 {
        let name = client.name.strip_suffix(".client").unwrap();
        assert_eq!(broker.name, format!("{name}.server"));
        let (told, sent) = replay(client, broker);

        let own = broker.frames.iter().filter(|frame| OWN.contains(&name_of(frame)));
        let expected = own.map(|frame| match code_of(frame) {
            Some(code) => format!("{} {} {code}", channel_of(frame), name_of(frame)),
            None => format!("{} {}", channel_of(frame), name_of(frame)),
        });
        assert_eq!(sent, expected.collect::<Vec<_>>(), "{name}");

        match BREACHES.iter().find(|breach| breach.0 == name) {
            Some((_, how, last)) => {
                assert_eq!(told[told.len() - last.len()..], **last, "{name}: {how}");
                breaches += 1;
            }
            None => assert_eq!(told, events_of(client), "{name}"),
        }
    }
    assert_eq!(breaches, BREACHES.len());
}

/// Returns what the application was told, and what the connection sent.
fn replay(client: &Recording, broker: &Recording) -> (Vec<String>, Vec<String>) {
    let mut server = server(|options| options.mechanisms.push("RABBIT-CR-DEMO".into()));
    let decisions = ["secure", "tune", "open-ok", "close"].map(|name| format!("connection.{name}"));
    let is_decision = |frame: &&Value| {
        name_of(frame) == "channel.close" || decisions.iter().any(|name| name == name_of(frame))
    };
    let mut decisions = broker.frames.iter().filter(is_decision);
    let mut told = Vec::<String>::new();
    for (frame, bytes) in client.frames.iter().zip(client.pieces()) {
        // The close that this answers is the connection's own, or else the application's.
        if name_of(frame).ends_with(".close-ok") {
            let close = decisions.next().unwrap();
            if server.is_open() {
                decide(&mut server, close);
            }
        }
        for event in server.feed(bytes) {
            if event.starts_with("login ") || event.starts_with("open ") {
                decide(&mut server, decisions.next().unwrap());
            }
            told.push(event);
        }
    }
    decisions.for_each(|close| decide(&mut server, close));
    (told, server.sent())
}

fn decide(server: &mut Server, frame: &Value) {
    let reason = reason(code_of(frame).unwrap_or_default());
    let outcome = match name_of(frame) {
        "connection.secure" => server.challenge(b"?"),
        "connection.close" => server.close(&reason),
        "channel.close" => server.close_channel(channel_of(frame), &reason),
        _ => server.accept(Default::default()),
    };
    outcome.unwrap();
}

/// The events that the frames of a client which keeps the rules stand for.
fn events_of(client: &Recording) -> Vec<String> {
    let (mut mechanism, mut bodies) = ("", BTreeMap::new());
    let events = client.frames.iter().filter_map(|frame| {
        let (channel, fields) = (channel_of(frame), &frame["fields"]);
        Some(match name_of(frame) {
            "protocol-header" | "heartbeat" | "connection.tune-ok" => return None,
            "channel.close-ok" | "basic.publish" => return None,
            "connection.start-ok" | "connection.secure-ok" => {
                mechanism = fields["mechanism"].as_str().unwrap_or(mechanism);
                format!("login {mechanism}")
            }
            "connection.open" => format!("open {}", fields["virtual_host"].as_str().unwrap()),
            "connection.close" | "connection.close-ok" => "closed".into(),
            "channel.open" => format!("{channel} opened"),
            "channel.close" => format!("{channel} closed {}", fields["reply_code"]),
            "content-header" | "content-body" => {
                if let Some(size) = fields["body_size"].as_u64() {
                    bodies.insert(channel, (size as usize, 0));
                }
                let (size, arrived) = bodies.get_mut(&channel).unwrap();
                *arrived += fields["payload"].as_str().map_or(0, str::len);
                *arrived += fields["payload"]["hex"].as_str().map_or(0, |hex| hex.len() / 2);
                (arrived == size).then(|| format!("{channel} publish {size}"))?
            }
            name => format!("{channel} request {name}"),
        })
    });
    events.collect()
}

fn name_of(frame: &Value) -> &str {
    frame["name"].as_str().unwrap()
}

fn channel_of(frame: &Value) -> u16 {
    frame["channel"].as_u64().unwrap_or(0) as u16
}

fn code_of(frame: &Value) -> Option<u16> {
    frame["fields"]["reply_code"].as_u64().map(|code| code as u16)
}
